"""Data and independent answers for the tests."""

import os
import subprocess
import sys
from fractions import Fraction

import numpy as np
from scipy import sparse

from fastgd import reference

BAKERY_X = np.array([[10, 8, 8, 5, 7, 8, 7, 9, 6, 9], [80, 0, 200, 200, 300, 230, 40, 0, 330, 180]], float).T
BAKERY_Y = np.array([469, 366, 371, 208, 246, 297, 363, 436, 198, 364], float)
BAKERY_FIT = [41.51347825643848, -0.3408826856636194, 65.32391638894833]
KINDS = ("squared_error", "huber", "poisson", "binary", "softmax")


def problem(n, p, kind="squared_error", seed=0):
    """X, y, and the options that name the loss."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    z = X @ rng.standard_normal(p) / np.sqrt(p)
    noisy = z + rng.standard_normal(n)
    if kind in ("binary", "softmax"):
        return X, np.digitize(noisy, [0] if kind == "binary" else [-0.6, 0.6]), {"loss": "log_loss"}
    if kind == "poisson":
        return X, rng.poisson(np.exp(0.5 * z)).astype(float), {"loss": kind}
    return X, 2 + noisy, {"loss": kind} | ({"huber_delta": 0.8} if kind == "huber" else {})


def theta(fitted):
    """Coefficients with the intercept last."""
    return np.concatenate([fitted.coef, np.asarray(fitted.intercept)[..., None]], axis=-1)


def assert_same(first, second, tolerance=1e-9):
    np.testing.assert_allclose(theta(first), theta(second), rtol=tolerance, atol=tolerance)


def objective(
    X, y, coef, intercept, loss="squared_error", alpha=0.0, l1_ratio=0.0, huber_delta=0.0, sample_weight=None
):
    parameters = np.vstack([np.atleast_2d(coef).T, np.ravel(intercept)])
    Y = y[:, None] if parameters.shape[1] == 1 else np.eye(parameters.shape[1])[y]
    X = X.toarray() if sparse.issparse(X) else X
    return reference.Problem(
        X, Y, sample_weight, loss, huber_delta, alpha * l1_ratio, alpha * (1 - l1_ratio), True
    ).objective(parameters)


def exact_least_squares(X, y):
    """In rational arithmetic, the intercept last."""
    rows = [[*map(Fraction, row), Fraction(1), Fraction(target)] for row, target in zip(X.tolist(), y.tolist())]
    m = X.shape[1] + 1
    system = [[sum(row[i] * row[j] for row in rows) for j in range(m + 1)] for i in range(m)]
    for i in range(m):
        system[i] = [value / system[i][i] for value in system[i]]
        for other in set(range(m)) - {i}:
            system[other] = [a - system[other][i] * b for a, b in zip(system[other], system[i])]
    return np.array([float(line[m]) for line in system])


def start_python(code, cwd=None, **environment):
    env = os.environ | {name: str(value) for name, value in environment.items()}
    return subprocess.Popen(
        [sys.executable, "-c", code], env=env, cwd=cwd, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )


def output_of(process):
    out, errors = process.communicate(timeout=240)
    assert process.returncode == 0, errors
    return out.strip()


def run_python(code, **settings):
    return output_of(start_python(code, **settings))
