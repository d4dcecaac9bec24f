"""Each function takes the data and returns the call to time. That call returns a model with coefficients."""

import importlib
from types import SimpleNamespace

import numpy as np

import fastgd


def ours(**options):
    return lambda X, y: lambda: fastgd.fit(X, y, **options)


def reference(**options):
    return lambda X, y: lambda: fastgd.reference.fit(X, y, **options)


def peer(path, options=lambda n: {}, **fixed):
    """An estimator by its dotted name; `options` gives the settings that depend on the number of rows."""

    def prepare(X, y):
        module, _, name = path.rpartition(".")
        estimator = getattr(importlib.import_module(module), name)
        return lambda: estimator(**fixed, **options(X.shape[0])).fit(X, y)

    return prepare


def normal_equations(X, y):
    def solve():
        mean, level = np.ones(len(y)) @ X / len(y), y.mean()
        coef = np.linalg.solve(X.T @ X - len(y) * np.outer(mean, mean), X.T @ y - len(y) * mean * level)
        return SimpleNamespace(coef=coef, intercept=level - mean @ coef)

    return solve


def triple_loop(rate, epochs):
    """Batch descent as it is first taught: over epochs, parameters and rows."""

    def prepare(X, y):
        rows, targets = [[*row, 1.0] for row in X.tolist()], y.tolist()

        def descend():
            theta = [0.0] * len(rows[0])
            for _ in range(epochs):
                moved = []
                for j in range(len(theta)):
                    slope = 0.0
                    for row, target in zip(rows, targets):
                        slope += (sum(t * x for t, x in zip(theta, row)) - target) * row[j]
                    moved.append(theta[j] - rate * slope / len(rows))
                theta = moved
            return SimpleNamespace(coef=np.array(theta[:-1]), intercept=theta[-1])

        return descend

    return prepare


def scaled_sgd(X, y):
    from sklearn.linear_model import SGDRegressor
    from sklearn.preprocessing import StandardScaler

    def run():
        scaler = StandardScaler().fit(X)
        model = SGDRegressor(random_state=0).fit(scaler.transform(X), y)
        coef = model.coef_ / scaler.scale_
        return SimpleNamespace(coef=coef, intercept=model.intercept_[0] - scaler.mean_ @ coef)

    return run


def row_by_row(make, method):
    """A thousand one-row calls."""

    def prepare(X, y):
        rows = [(X[i : i + 1], y[i : i + 1]) for i in range(1000)]
        fitted = make().fit(X, y)

        def learn():
            model = make()
            for row in rows:
                model.partial_fit(*row)
            return SimpleNamespace(coef=model.coef_, intercept=model.intercept_)

        def predict():
            for row, _ in rows:
                fitted.predict(row)
            return fitted

        return learn if method == "partial_fit" else predict

    return prepare


def streamed(**options):
    def prepare(X, y):
        step = len(y) // 10
        return lambda: fastgd.fit_stream(
            [(X[i : i + step], y[i : i + step]) for i in range(0, len(y), step)], **options
        )

    return prepare


_clients = []


def on_cluster(fit):
    """`fit(X, y)` on arrays held by two worker processes."""

    def prepare(X, y):
        import dask.array as da
        from distributed import Client, wait

        if not _clients:
            loopback = {"host": "127.0.0.1", "dashboard_address": None}
            scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
            _clients.append(Client(n_workers=2, threads_per_worker=1, scheduler_kwargs=scheduler, **loopback))
        step = len(y) // 8
        parts = [_clients[0].scatter([part[i : i + step] for i in range(0, 8 * step, step)]) for part in (X, y)]
        arrays = [
            da.concatenate([da.from_delayed(piece, (step, *part.shape[1:]), float) for piece in pieces]).persist()
            for part, pieces in zip((X, y), parts)
        ]
        wait(arrays)
        return lambda: fit(*arrays)

    return prepare


def close_cluster():
    while _clients:
        _clients.pop().shutdown()


def dask_glm(name, solver):
    def fit(X, y):
        from dask_glm import estimators

        return getattr(estimators, name)(solver=solver, lamduh=0.0, regularizer="l2").fit(X, y)

    return on_cluster(fit)
