"""A job, with fastgd's way of doing it and its peers'."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

import fastgd

SKLEARN = "sklearn.linear_model."
OWN_BASELINES = ("reference", "triple loop")


def objective_of(fitted, X, y, loss="squared_error", alpha=0, l1_ratio=0, huber_delta=0, sample_weight=None, **_):
    """Of fastgd's model or a peer's, by the reference."""
    coef, intercept = (fitted.coef_, fitted.intercept_) if hasattr(fitted, "coef_") else (fitted.coef, fitted.intercept)
    theta = np.vstack([np.atleast_2d(coef).T, np.ravel(intercept)]).astype(float)
    Y = y[:, None] if theta.shape[1] == 1 else np.eye(theta.shape[1])[y]
    penalty = alpha * l1_ratio, alpha * (1 - l1_ratio)
    return fastgd.reference.Problem(X, Y, sample_weight, loss, huber_delta, *penalty, True).objective(theta)


@dataclass
class Pair:
    """A call and a peer's, for the sweep."""

    ours: Callable
    theirs: Callable  # a partial of an estimator's fit can be given more iterations
    objective: Callable | None = None  # of either side's model
    repeats: float = 1.0  # of the peer's call, to do the same work


@dataclass
class Workload:
    """A contender takes the data and returns the call to time."""

    data: Callable  # returns a tuple
    fastgd: Callable
    baselines: dict[str, Callable]
    model: dict = field(default_factory=dict)  # the options that define the objective
    objective: Callable | None = None  # of (what a call returned, *data), where `model` on (X, y) does not give it

    def gaps(self, outputs, *data):
        """Each objective's distance above the least known, relative to it."""
        if self.objective:
            values = [self.objective(output, *data) for output in outputs]
        else:
            best = fastgd.fit(*data, tol=1e-9, **self.model)
            model = self.model | {"huber_delta": best.huber_delta or 0}
            values = [objective_of(output, *data, **model) for output in (*outputs, best)]
        return [(value - min(values)) / (abs(min(values)) or 1.0) for value in values[: len(outputs)]]
