"""Each loss and its derivatives. `parameter` is the loss's own option, if it has one. Labels are 0 or 1."""

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[np.float64]


def _simplest(loss: str, parameter: float) -> str:
    """Some losses are limits of others."""
    limits = {("tweedie", 1.0): "poisson", ("tweedie", 2.0): "gamma", ("negative_binomial", np.inf): "poisson"}
    return limits.get((loss, parameter), loss) if np.isscalar(parameter) else loss


def _times_own_log(Y: Array) -> Array:
    return Y * np.log(np.where(Y > 0, Y, 1))


def _log_total(Z: Array) -> Array:
    """Of the classes' odds. A single score is against a class whose score is zero."""
    return np.logaddexp(0, Z) if Z.shape[1] == 1 else np.logaddexp.reduce(Z, axis=1, keepdims=True)


def loss_values(loss: str, Y: Array, Z: Array, parameter: float) -> Array:
    """The loss of each row and target at the scores Z. That of a distribution is half its deviance."""
    match _simplest(loss, parameter):
        case "squared_error":
            return (Z - Y) ** 2 / 2
        case "huber":
            size = np.abs(Z - Y)
            return np.where(size <= parameter, size**2 / 2, parameter * (size - parameter / 2))
        case "quantile":
            return np.maximum(parameter * (Y - Z), (1 - parameter) * (Z - Y))
        case "poisson":
            return _times_own_log(Y) - Y * Z + np.exp(Z) - Y
        case "gamma":
            return Y * np.exp(-Z) - 1 - np.log(Y) + Z
        case "tweedie":
            a, b = 1 - parameter, 2 - parameter
            return Y**b / (a * b) - Y * np.exp(a * Z) / a + np.exp(b * Z) / b
        case "negative_binomial":
            return _times_own_log(Y) - Y * Z - (Y + parameter) * np.log((Y + parameter) / (np.exp(Z) + parameter))
        case "binomial":
            return np.logaddexp(0, Z) - Y * Z + _times_own_log(Y) + _times_own_log(1 - Y)
        case "log_loss":
            return _log_total(Z) - Y * Z if Z.shape[1] == 1 else Y * (_log_total(Z) - Z)
        case "hinge":
            return np.maximum(0, 1 - (2 * Y - 1) * Z)
        case "squared_hinge":
            return np.maximum(0, 1 - (2 * Y - 1) * Z) ** 2
    raise ValueError(f"unknown loss {loss!r}")


def loss_slopes(loss: str, Y: Array, Z: Array, parameter: float) -> Array:
    """Its derivative in each score, or at a kink a subgradient."""
    match _simplest(loss, parameter):
        case "squared_error":
            return Z - Y
        case "huber":
            return np.clip(Z - Y, -parameter, parameter)
        case "quantile":
            return (1 - parameter) * (Z > Y) - parameter * (Z < Y)
        case "poisson":
            return np.exp(Z) - Y
        case "gamma":
            return 1 - Y * np.exp(-Z)
        case "tweedie":
            return (np.exp(Z) - Y) * np.exp((1 - parameter) * Z)
        case "negative_binomial":
            return parameter * (np.exp(Z) - Y) / (np.exp(Z) + parameter)
        case "binomial":
            return np.exp(Z - np.logaddexp(0, Z)) - Y
        case "log_loss":
            return np.exp(Z - _log_total(Z)) - Y
        case "hinge":
            return (1 - 2 * Y) * ((2 * Y - 1) * Z <= 1)
        case "squared_hinge":
            return 2 * (1 - 2 * Y) * np.maximum(0, 1 - (2 * Y - 1) * Z)
    raise ValueError(f"unknown loss {loss!r}")


def loss_curvatures(loss: str, Y: Array, Z: Array, parameter: float) -> Array:
    """Its second derivatives, (n, k, k)."""
    identity = np.eye(Z.shape[1])
    if loss == "log_loss":
        shares = np.exp(Z - _log_total(Z))
        return shares[:, :, None] * (identity - shares[:, None, :])
    return _own_curvatures(loss, Y, Z, parameter)[:, :, None] * identity


def _own_curvatures(loss: str, Y: Array, Z: Array, parameter: float) -> Array:
    match _simplest(loss, parameter):
        case "squared_error":
            return np.ones_like(Z)
        case "huber":
            return np.where(np.abs(Z - Y) <= parameter, 1.0, 0.0)
        case "poisson":
            return np.exp(Z)
        case "gamma":
            return Y * np.exp(-Z)
        case "tweedie":
            return ((2 - parameter) * np.exp(Z) + (parameter - 1) * Y) * np.exp((1 - parameter) * Z)
        case "negative_binomial":
            return parameter * (Y + parameter) * np.exp(Z) / (np.exp(Z) + parameter) ** 2
        case "binomial":
            return np.exp(Z - 2 * np.logaddexp(0, Z))
        case "squared_hinge":
            return np.where((2 * Y - 1) * Z <= 1, 2.0, 0.0)
    raise ValueError(f"loss={loss!r} has no second derivative; the reference needs a numeric learning_rate for it")
