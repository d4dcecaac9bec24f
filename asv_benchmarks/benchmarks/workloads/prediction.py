"""Predicting with a model that is already fitted."""

import numpy as np

import fastgd

from .. import datasets
from ..workload import Workload

FITTED_ROWS = 5000  # the fit is not timed


def narrow_frame():
    import pandas as pd

    X, y = datasets.correlated(2_000_000, 3)
    return pd.DataFrame(X.astype(np.float32), columns=list("abc")), y.astype(np.float32)


def embeddings():
    X, y = datasets.correlated(50_000, 384, "classes", classes=50)
    return X.astype(np.float32), y


def our_means(X, y):
    model = fastgd.fit(X[:FITTED_ROWS], y[:FITTED_ROWS])
    return lambda: model.predict(X)


def their_means(X, y):
    from sklearn.linear_model import LinearRegression

    model = LinearRegression().fit(X[:FITTED_ROWS], y[:FITTED_ROWS])
    return lambda: model.predict(X)


def our_probabilities(X, y):
    model = fastgd.fit(X[:FITTED_ROWS], y[:FITTED_ROWS], loss="log_loss", alpha=0.1)
    return lambda: model.predict_proba(X)


def their_probabilities(X, y):
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(alpha=0.1 * len(X[:FITTED_ROWS])).fit(X[:FITTED_ROWS], y[:FITTED_ROWS])
    return lambda: model.predict_proba(X)


def squared_error(predicted, X, y):
    return np.mean((predicted.astype(float) - y) ** 2) / 2


def log_loss(probabilities, X, y):
    classes = np.unique(y[:FITTED_ROWS])
    rows = np.flatnonzero(np.isin(y, classes))
    return -np.log(probabilities[rows, np.searchsorted(classes, y[rows])].astype(float)).mean()


WORKLOADS = {
    "predict, float32 frame of 2M x 3": Workload(
        narrow_frame, our_means, {"LinearRegression": their_means}, objective=squared_error
    ),
    "predict_proba, 50k x 384 float32, 50 classes": Workload(
        embeddings, our_probabilities, {"LogisticRegression": their_probabilities}, objective=log_loss
    ),
}
