"""Many small models."""

import numpy as np

import fastgd

from .. import datasets
from ..workload import Workload


def polars_groups(X, y, keys):
    import polars as pl
    import polars_ds as pds

    names = [f"x{j}" for j in range(X.shape[1])]
    frame = pl.DataFrame({**dict(zip(names, X.T.copy())), "y": y, "key": keys})

    def run():
        return frame.group_by("key").agg(pds.lin_reg(*names, target="y", add_bias=True).alias("theta"))

    return run


def squared_error(fitted, X, y, keys):
    theta = fitted.parameters[:, 0] if hasattr(fitted, "coef") else np.array(fitted.sort("key")["theta"].to_list())
    return np.mean((np.einsum("ij,ij->i", X, theta[keys, :-1]) + theta[keys, -1] - y) ** 2) / 2


WORKLOADS = {
    "10000 groups, 1M x 5": Workload(
        datasets.grouped,
        lambda *data: lambda: fastgd.fit_groups(*data),
        {"polars-ds": polars_groups},
        objective=squared_error,
    ),
}
