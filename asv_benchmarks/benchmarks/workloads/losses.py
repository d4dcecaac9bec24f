"""Support vector machines and quantile regression."""

from functools import partial
from types import SimpleNamespace

import numpy as np

from fastgd.reference.losses import loss_values

from .. import datasets
from ..contenders import ours, peer
from ..workload import Workload
from .paths import text

QUANTILE = 0.9


def objective(loss, parameter, is_penalised, fitted, X, y):
    coef, intercept = (fitted.coef_, fitted.intercept_) if hasattr(fitted, "coef_") else (fitted.coef, fitted.intercept)
    coef = np.ravel(coef)
    losses = loss_values(loss, y[:, None], (X @ coef + intercept)[:, None], parameter)
    return losses.mean() + (coef @ coef / (2 * len(y)) if is_penalised else 0.0)


def support_vectors(loss, **forms):
    """alpha = 1 / n is scikit-learn's C = 1."""
    return Workload(
        text,
        lambda X, y: ours(loss=loss, alpha=1 / len(y))(X, y),
        {
            f"LinearSVC, {form}": peer("sklearn.svm.LinearSVC", loss=loss, random_state=0, dual=is_dual)
            for form, is_dual in forms.items()
        },
        objective=partial(objective, loss, 0.0, True),
    )


def quant_reg(X, y):
    import statsmodels.api as sm

    def run():
        theta = sm.QuantReg(y, sm.add_constant(X, prepend=False)).fit(QUANTILE).params
        return SimpleNamespace(coef=theta[:-1], intercept=theta[-1])

    return run


WORKLOADS = {
    "hinge, text": support_vectors("hinge", dual=True),
    "squared hinge, text": support_vectors("squared_hinge", dual=True, primal=False),
    "quantile 0.9, 200k x 20": Workload(
        partial(datasets.correlated, 200_000, 20),
        ours(loss="quantile", quantile=QUANTILE),
        {"QuantReg": quant_reg},
        objective=partial(objective, "quantile", QUANTILE, False),
    ),
}
