"""The workloads, which the asv suite and the side-by-side table share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

import fastgd

from . import contenders as by
from . import datasets
from .contenders import ours, peer, reference
from .datasets import correlated

SKLEARN, INTELEX, GLUM = "sklearn.linear_model.", "sklearnex.linear_model.", "glum.GeneralizedLinearRegressor"
OWN_BASELINES = ("reference", "triple loop")


def objective_of(fitted, X, y, loss="squared_error", alpha=0, l1_ratio=0, huber_delta=0, sample_weight=None, **_):
    """Of fastgd's model or a peer's, by the reference."""
    coef, intercept = (fitted.coef_, fitted.intercept_) if hasattr(fitted, "coef_") else (fitted.coef, fitted.intercept)
    theta = np.vstack([np.atleast_2d(coef).T, np.ravel(intercept)]).astype(float)
    Y = y[:, None] if theta.shape[1] == 1 else np.eye(theta.shape[1])[y]
    penalty = alpha * l1_ratio, alpha * (1 - l1_ratio)
    return fastgd.reference.Problem(X, Y, sample_weight, loss, huber_delta, *penalty, True).objective(theta)


@dataclass
class Workload:
    data: Callable
    fastgd: Callable
    baselines: dict[str, Callable]
    model: dict = field(default_factory=dict)  # the options that define the objective

    def objective(self, fitted, X, y, keys=None):
        if keys is not None:
            is_ours = hasattr(fitted, "coef")
            theta = fitted.parameters[:, 0] if is_ours else np.array(fitted.sort("key")["theta"].to_list())
            return np.mean((np.einsum("ij,ij->i", X, theta[keys, :-1]) + theta[keys, -1] - y) ** 2) / 2
        delta = self.optimal_fit(X, y).huber_delta if self.model.get("loss") == "huber" else 0
        return objective_of(fitted, X, y, **self.model | {"huber_delta": delta})

    def optimal_fit(self, X, y, keys=None):
        return fastgd.fit(X, y, tol=1e-9, **self.model) if keys is None else fastgd.fit_groups(X, y, keys)

    def gap(self, fitted, *data):
        """The objective's distance above the optimum, relative to it."""
        return self.objective(fitted, *data) / self.objective(self.optimal_fit(*data), *data) - 1


def least_squares(data):
    peers = {
        "intelex": peer(INTELEX + "LinearRegression"),
        "Ridge": peer(SKLEARN + "Ridge", alpha=1e-10, solver="cholesky"),
    }
    return Workload(data, ours(), peers | {"normal equations": by.normal_equations, "reference": reference()})


def textbook(data, model=None, baselines=None, **options):
    options |= {"tol": None} | (model or {})
    return Workload(data, ours(**options), (baselines or {}) | {"reference": reference(**options)}, model or {})


def shuffled_sgd(data, rate, alpha=0.0):
    settings = {"penalty": "l2" if alpha else None, "alpha": alpha, "learning_rate": "constant", "eta0": rate}
    theirs = peer(SKLEARN + "SGDRegressor", max_iter=5, tol=None, random_state=0, **settings)
    options = {"solver": "sgd", "learning_rate": rate, "max_iter": 5, "tol": None, "random_state": 0, "alpha": alpha}
    return Workload(data, ours(**options), {"SGDRegressor": theirs}, {"alpha": alpha})


def classifier(data, is_binary=True, alpha=1e-5):
    def strength(n):
        return {"C": 1 / (alpha * n)}

    peers = {
        solver: peer(SKLEARN + "LogisticRegression", strength, solver=solver) for solver in ("lbfgs", "newton-cholesky")
    }
    peers["lbfgs, tol 1e-6"] = peer(SKLEARN + "LogisticRegression", strength, tol=1e-6, max_iter=300)
    peers["intelex"] = peer(INTELEX + "LogisticRegression", strength)
    peers |= {"glum": peer(GLUM, family="binomial", alpha=alpha, l1_ratio=0)} if is_binary else {}
    return Workload(data, ours(loss="log_loss", alpha=alpha), peers, {"loss": "log_loss", "alpha": alpha})


def poisson(data, alpha=1e-5):
    peers = {
        solver: peer(SKLEARN + "PoissonRegressor", alpha=alpha, solver=solver)
        for solver in ("lbfgs", "newton-cholesky")
    }
    peers["glum"] = peer(GLUM, family="poisson", alpha=alpha, l1_ratio=0)
    return Workload(data, ours(loss="poisson", alpha=alpha), peers, {"loss": "poisson", "alpha": alpha})


def one_row(method):
    def sgd_regressor():
        from sklearn.linear_model import SGDRegressor

        return SGDRegressor(random_state=0)

    theirs = {"SGDRegressor": by.row_by_row(sgd_regressor, method)}
    return Workload(partial(correlated, 1000, 10), by.row_by_row(lambda: fastgd.GDRegressor(), method), theirs)


def distributed(target, name, **model):
    peers = {f"dask-glm {solver}": by.dask_glm(name, solver) for solver in ("lbfgs", "newton")}
    return Workload(
        partial(correlated, 2_000_000, 20, target), by.on_cluster(lambda X, y: fastgd.fit(X, y, **model)), peers, model
    )


HUBER, LASSO, RIDGE = {"loss": "huber", "huber_delta": 1.0}, {"alpha": 0.01, "l1_ratio": 1.0}, {"alpha": 1e-5}
WORKLOADS = {
    "default fit, 1M x 10": least_squares(partial(correlated, 1_000_000, 10)),
    "default fit, 1M x 100": least_squares(partial(correlated, 1_000_000, 100)),
    "default fit, flights": least_squares(datasets.flights),
    "default fit, 50k x 1000": least_squares(partial(correlated, 50_000, 1000)),
    "default fit, 150 x 4": Workload(
        partial(correlated, 150, 4), ours(), {"LinearRegression": peer(SKLEARN + "LinearRegression")}
    ),
    "gd, bakery, 10000 epochs": Workload(
        datasets.bakery,
        ours(learning_rate=1e-5, max_iter=10_000, tol=None),
        {"triple loop": by.triple_loop(1e-5, 10_000)},
    ),
    "gd, 1000 epochs, 150 x 4": textbook(partial(correlated, 150, 4), learning_rate=0.01, max_iter=1000),
    "gd, 1000 epochs, 100k x 20": textbook(partial(correlated, 100_000, 20), learning_rate=0.01, max_iter=1000),
    "sgd, 5 epochs, 1M x 10": shuffled_sgd(partial(correlated, 1_000_000, 10), 1e-4),
    "sgd, 5 epochs, 1M x 100": shuffled_sgd(partial(correlated, 1_000_000, 100), 1e-4),
    "sgd, 5 epochs, 10k x 20": shuffled_sgd(partial(correlated, 10_000, 20), 1e-3),
    "sgd, 5 epochs, 50k x 1000": shuffled_sgd(partial(correlated, 50_000, 1000), 1e-4),
    "sgd, batches of 32, 100k x 20": textbook(
        partial(correlated, 100_000, 20), learning_rate=0.01, batch_size=32, max_iter=5, random_state=0
    ),
    "sgd at its defaults, flights": Workload(
        datasets.flights, ours(solver="sgd", random_state=0), {"scaler + SGDRegressor": by.scaled_sgd}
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
        {"Lasso": peer(SKLEARN + "Lasso", alpha=0.01, precompute=True), "glum": peer(GLUM, **LASSO)},
        LASSO,
    ),
    "huber gd, 20 epochs, 1M x 10": textbook(partial(correlated, 1_000_000, 10), HUBER, learning_rate=0.3, max_iter=20),
    "huber gd, 20 epochs, 1M x 100": textbook(
        partial(correlated, 1_000_000, 100), HUBER, learning_rate=0.3, max_iter=20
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
    "sparse sgd, 5 epochs": shuffled_sgd(datasets.skewed_sparse, 1e-3, **RIDGE),
    "10000 groups, 1M x 5": Workload(
        datasets.grouped, lambda *data: lambda: fastgd.fit_groups(*data), {"polars-ds": by.polars_groups}
    ),
    "1000 one-row partial_fit calls": one_row("partial_fit"),
    "1000 one-row predict calls": one_row("predict"),
    "stream of 10 chunks, 1M x 20": Workload(
        partial(correlated, 1_000_000, 20), by.streamed(), {"normal equations": by.normal_equations}
    ),
    "dask least squares, 2M x 20": distributed("linear", "LinearRegression"),
    "dask logistic, 2M x 20": distributed("binary", "LogisticRegression", loss="log_loss"),
}

_SMALL_DATA = "import numpy as np; X = np.random.default_rng(0).random((150, 4)); y = X.sum(axis=1); "
FIRST_FIT = _SMALL_DATA + "import fastgd; fastgd.fit(X, y)"
PEER_FIRST_FIT = _SMALL_DATA + "from sklearn.linear_model import LinearRegression; LinearRegression().fit(X, y)"
