"""A fit with its robust or clustered standard errors."""

import functools

import numpy as np
lazy import statsmodels.api as sm

import fastgd

from .. import datasets
from ..second_environment import Elsewhere
from ..workload import Workload


def clustered():
    X, y = datasets.correlated(1_000_000, 20)
    return X, y, np.random.default_rng(1).integers(50 if datasets.SMALL else 1000, size=len(y))


def ours(X, y, keys, by_cluster):
    options = {"cluster": keys} if by_cluster else {"cov_type": "HC1"}
    return lambda: fastgd.fit(X, y, **options).summary()["std_err"].to_numpy()[:-1]


def statsmodels(X, y, keys, by_cluster):
    options = {"cov_type": "cluster", "cov_kwds": {"groups": keys}} if by_cluster else {"cov_type": "HC1"}
    with_ones = sm.add_constant(X)
    return lambda: sm.OLS(y, with_ones, hasconst=True).fit(**options).bse[1:]


def pyfixest(X, y, keys, by_cluster):
    import pandas as pd
    import pyfixest as pf

    names = [f"x{j}" for j in range(X.shape[1])]
    table = pd.DataFrame(X, columns=names).assign(y=y, key=keys)
    formula, vcov = f"y ~ {' + '.join(names)}", {"CRV1": "key"} if by_cluster else "HC1"
    return lambda: pf.feols(formula, table, vcov=vcov, copy_data=False).se()[names].tolist()


def errors(by_cluster):
    """The objective is the sum of the slopes' errors, on which all should agree."""
    peers = {
        "statsmodels": functools.partial(statsmodels, by_cluster=by_cluster),
        "pyfixest": Elsewhere(pyfixest, lambda *data: {"by_cluster": by_cluster}),
    }
    contender = functools.partial(ours, by_cluster=by_cluster)
    return Workload(clustered, contender, peers, objective=lambda found, *data: float(np.sum(found)))


WORKLOADS = {
    "HC1 errors, 1M x 20": errors(by_cluster=False),
    "errors for 1,000 clusters, 1M x 20": errors(by_cluster=True),
}
