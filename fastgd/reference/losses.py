"""Each loss and its derivatives. `parameter` is the loss's own option, if it has one."""

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[np.float64]


def loss_values(loss: str, Y: Array, Z: Array, parameter: float) -> Array:
    """The loss of each row and target at the scores Z."""
    if loss == "squared_error":
        return (Z - Y) ** 2 / 2
    if loss == "huber":
        size = np.abs(Z - Y)
        return np.where(size <= parameter, size**2 / 2, parameter * (size - parameter / 2))
    if loss == "poisson":  # half the deviance
        return Y * (np.log(np.where(Y > 0, Y, 1)) - Z) + np.exp(Z) - Y
    if Z.shape[1] == 1:
        return np.logaddexp(0, Z) - Y * Z
    return Y * (np.logaddexp.reduce(Z, axis=1, keepdims=True) - Z)


def loss_slopes(loss: str, Y: Array, Z: Array, parameter: float) -> Array:
    """Its derivative in each score."""
    if loss == "squared_error":
        return Z - Y
    if loss == "huber":
        return np.clip(Z - Y, -parameter, parameter)
    if loss == "poisson":
        return np.exp(Z) - Y
    total = np.logaddexp(0, Z) if Z.shape[1] == 1 else np.logaddexp.reduce(Z, axis=1, keepdims=True)
    return np.exp(Z - total) - Y


def loss_curvatures(loss: str, Y: Array, Z: Array, parameter: float) -> Array:
    """Its second derivatives, (n, k, k)."""
    mean, identity = loss_slopes(loss, Y, Z, parameter) + Y, np.eye(Z.shape[1])
    if loss == "log_loss":
        return mean[:, :, None] * (identity - mean[:, None, :])
    curvature = mean if loss == "poisson" else np.abs(Z - Y) <= parameter if loss == "huber" else np.ones_like(Z)
    return curvature[:, :, None] * identity
