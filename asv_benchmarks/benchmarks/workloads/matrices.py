"""One fit of a numeric matrix, in memory or not."""

from functools import partial

import fastgd

from .. import contenders as by
from .. import datasets
from ..contenders import ours, peer, reference
from ..datasets import correlated
from ..second_environment import estimator_elsewhere
from ..workload import SKLEARN, Workload

INTELEX = "sklearnex.linear_model."
GLUM = "glum.GeneralizedLinearRegressor"
LASSO = {"alpha": 0.01, "l1_ratio": 1.0}
RIDGE = {"alpha": 1e-5}


def least_squares(data):
    peers = {
        "intelex": estimator_elsewhere(INTELEX + "LinearRegression"),
        "Ridge": peer(SKLEARN + "Ridge", alpha=1e-10, solver="cholesky"),
    }
    return Workload(data, ours(), peers | {"normal equations": by.normal_equations, "reference": reference()})


def classifier(data, is_binary=True, alpha=1e-5):
    def strength(n):
        return {"alpha": alpha * n}

    peers = {
        solver: peer(SKLEARN + "LogisticRegression", strength, solver=solver) for solver in ("lbfgs", "newton-cholesky")
    }
    peers["lbfgs, tol 1e-6"] = peer(SKLEARN + "LogisticRegression", strength, tol=1e-6, max_iter=300)
    peers["intelex"] = estimator_elsewhere(INTELEX + "LogisticRegression", lambda n: {"C": 1 / (alpha * n)})
    peers |= {"glum": estimator_elsewhere(GLUM, family="binomial", alpha=alpha, l1_ratio=0)} if is_binary else {}
    return Workload(data, ours(loss="log_loss", alpha=alpha), peers, {"loss": "log_loss", "alpha": alpha})


def poisson(data, alpha=1e-5):
    peers = {
        solver: peer(SKLEARN + "PoissonRegressor", alpha=alpha, solver=solver)
        for solver in ("lbfgs", "newton-cholesky")
    }
    peers["glum"] = estimator_elsewhere(GLUM, family="poisson", alpha=alpha, l1_ratio=0)
    return Workload(data, ours(loss="poisson", alpha=alpha), peers, {"loss": "poisson", "alpha": alpha})


def distributed(target, name, **model):
    peers = {"dask-glm newton": by.dask_glm(name, "newton")}  # its lbfgs does not run on SciPy 1.18
    return Workload(
        partial(correlated, 2_000_000, 20, target), by.on_cluster(lambda X, y: fastgd.fit(X, y, **model)), peers, model
    )


WORKLOADS = {
    "default fit, 1M x 10": least_squares(partial(correlated, 1_000_000, 10)),
    "default fit, 1M x 100": least_squares(partial(correlated, 1_000_000, 100)),
    "default fit, flights": least_squares(datasets.flights),
    "default fit, 50k x 1000": least_squares(partial(correlated, 50_000, 1000)),
    "default fit, 150 x 4": Workload(
        partial(correlated, 150, 4), ours(), {"LinearRegression": peer(SKLEARN + "LinearRegression")}
    ),
    "logistic, flights": classifier(partial(datasets.flights, late=True)),
    "logistic, 500k x 50": classifier(partial(correlated, 500_000, 50, "binary")),
    "softmax, 5 classes, 200k x 50": classifier(partial(correlated, 200_000, 50, "classes"), is_binary=False),
    "poisson, 500k x 50": poisson(partial(correlated, 500_000, 50, "counts")),
    "huber, flights": Workload(
        datasets.flights, ours(loss="huber"), {"HuberRegressor": peer(SKLEARN + "HuberRegressor")}, {"loss": "huber"}
    ),
    "lasso, 500k x 50": Workload(
        partial(correlated, 500_000, 50),
        ours(**LASSO),
        {"Lasso": peer(SKLEARN + "Lasso", alpha=0.01, precompute=True), "glum": estimator_elsewhere(GLUM, **LASSO)},
        LASSO,
    ),
    "sparse ridge, 500k x 100k": Workload(
        datasets.skewed_sparse,
        ours(**RIDGE),
        {
            solver: peer(SKLEARN + "Ridge", lambda n: {"alpha": 1e-5 * n}, solver=solver)
            for solver in ("sparse_cg", "lsqr")
        },
        RIDGE,
    ),
    "stream of 10 chunks, 1M x 20": Workload(
        partial(correlated, 1_000_000, 20), by.streamed(), {"normal equations": by.normal_equations}
    ),
    "dask least squares, 2M x 20": distributed("linear", "LinearRegression"),
    "dask logistic, 2M x 20": distributed("binary", "LogisticRegression", loss="log_loss"),
}
