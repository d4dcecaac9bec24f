"""Support vector machines and quantile regression."""

from functools import partial
from types import SimpleNamespace

import numpy as np

from fastgd.reference.losses import loss_values

from .. import datasets
from ..contenders import ours, peer
from ..workload import Workload

QUANTILE = 0.9


def text(n=200_000, p=50_000, words=60):
    """TF-IDF of Zipf-distributed words, with rows of unit length and noisy labels."""
    from scipy import sparse
    from sklearn.feature_extraction.text import TfidfTransformer

    n, p = (2000, 500) if datasets.SMALL else (n, p)
    rng = np.random.default_rng(0)
    frequencies = 1 / np.arange(1, p + 1)
    columns = rng.choice(p, n * words, p=frequencies / frequencies.sum()).astype(np.int32)
    counts = sparse.csr_array((np.ones(n * words), columns, np.arange(0, n * words + 1, words, dtype=np.int32)), (n, p))
    counts.sum_duplicates()
    X = TfidfTransformer().fit_transform(counts)
    z = X @ rng.standard_normal(p)
    return X, (2 * (z - z.mean()) / z.std() + rng.logistic(size=n) > 0).astype(float)


def objective(loss, parameter, is_penalised, fitted, X, y):
    coef, intercept = (fitted.coef_, fitted.intercept_) if hasattr(fitted, "coef_") else (fitted.coef, fitted.intercept)
    coef = np.ravel(coef)
    losses = loss_values(loss, y[:, None], (X @ coef + intercept)[:, None], parameter)
    return losses.mean() + (coef @ coef / (2 * len(y)) if is_penalised else 0.0)


def support_vectors(loss, **settings):
    """alpha = 1 / n is scikit-learn's C = 1."""
    return Workload(
        text,
        lambda X, y: ours(loss=loss, alpha=1 / len(y))(X, y),
        {"LinearSVC": peer("sklearn.svm.LinearSVC", loss=loss, random_state=0, **settings)},
        objective=partial(objective, loss, 0.0, True),
    )


def quant_reg(X, y):
    import statsmodels.api as sm

    def run():
        theta = sm.QuantReg(y, sm.add_constant(X, prepend=False)).fit(QUANTILE).params
        return SimpleNamespace(coef=theta[:-1], intercept=theta[-1])

    return run


WORKLOADS = {
    "hinge, text": support_vectors("hinge", max_iter=100_000),
    "squared hinge, text": support_vectors("squared_hinge"),
    "quantile 0.9, 200k x 20": Workload(
        partial(datasets.correlated, 200_000, 20),
        ours(loss="quantile", quantile=QUANTILE),
        {"QuantReg": quant_reg},
        objective=partial(objective, "quantile", QUANTILE, False),
    ),
}
