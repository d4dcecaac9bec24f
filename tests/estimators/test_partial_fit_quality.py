"""One pass of `partial_fit` at its defaults ends near the batch fit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.preprocessing import scale
from support import problem

import fastgd
from fastgd import GDClassifier, GDRegressor

# Few columns go to Newton's method; among many empty ones, the same columns go to the leader.
WIDTHS = {"narrow": lambda X: X, "wide": lambda X: sparse.hstack([X, sparse.csr_array((len(X), 600))], format="csr")}
each_width = pytest.mark.parametrize("form", WIDTHS.values(), ids=WIDTHS)


def feed(model, X, y, size=100, **columns):
    classes = {"classes": np.unique(y)} if hasattr(model, "decision_function") else {}
    for start in range(0, len(y), size):
        part = slice(start, start + size)
        model.partial_fit(X[part], y[part], **classes, **{name: values[part] for name, values in columns.items()})
    return model


def excess(model, X, y, **options):
    """Of the objective over the batch fit's, relative to it."""
    best = fastgd.fit(X, y, **options)
    start = {"coef_init": model.coef_[..., : X.shape[1]], "intercept_init": np.squeeze(model.intercept_)}
    still = {"learning_rate": 1e-300, "max_iter": 1, "tol": None}
    return fastgd.fit(X, y, **start, **still, **options | best.family.parameters).objective / best.objective - 1


@each_width
def test_a_heavy_tailed_column(form, rng):
    x = rng.lognormal(0, 3, (50_000, 1))
    y = 0.5 * x[:, 0] + rng.logistic(size=50_000) > 0
    assert feed(GDClassifier(), form(x), y).coef_[0, 0] == pytest.approx(0.5, abs=0.03)


@each_width
def test_a_rare_class_with_a_heavy_weight(form, rng):
    X, y = rng.standard_normal((30_000, 3)), np.arange(30_000) % 300 == 150
    model = feed(GDClassifier(class_weight={False: 1, True: 299}), form(X), y)
    assert model.predict_proba(form(X))[:, 1].mean() == pytest.approx(0.5, abs=0.05)


def test_text_of_many_classes(rng):
    n, p, k = 4000, 3000, 20
    y = rng.integers(k, size=n)
    ranks = (10 * (1 + p / 10) ** rng.random((n, 30)) - 10).astype(np.int32).clip(0, p - 1)
    topics = np.array([rng.permutation(p) for _ in range(k)], np.int32)
    words = np.where(rng.random(ranks.shape) < 0.3, topics[y[:, None], ranks], ranks)
    counts = sparse.csr_array((np.ones(words.size), (np.arange(n, dtype=np.int32).repeat(30), words.ravel())), (n, p))
    X = TfidfTransformer().fit_transform(counts)
    ours, theirs = (
        feed(model, X[:3000], y[:3000]).score(X[3000:], y[3000:])
        for model in (GDClassifier(), SGDClassifier(random_state=0))
    )
    assert ours >= theirs > 0.5


@each_width
@pytest.mark.parametrize("k", [2, 4])
def test_rows_sorted_by_label(form, k, rng):
    y = np.arange(k).repeat(3000)
    X = rng.standard_normal((len(y), 10)) + 0.7 * rng.standard_normal((k, 10))[y]
    raw = form(X * np.geomspace(0.1, 1000, 10) + 50)
    theirs = feed(SGDClassifier(random_state=0), scale(X), y).score(scale(X), y)
    assert feed(GDClassifier(), raw, y).score(raw, y) >= theirs


@each_width
@pytest.mark.parametrize("loss", ["squared_error", "huber"])
def test_slopes_that_change_halfway(form, loss, rng):
    X = rng.standard_normal((10_000, 3))
    y = np.where(np.arange(10_000) < 5000, 1, -1) * (X @ [1, 2, 3]) + rng.standard_normal(10_000)
    raw = form(X * [1, 1000, 0.1] + 50)
    theirs = feed(SGDRegressor(random_state=0), X, y).score(X[5000:], y[5000:])
    assert feed(GDRegressor(loss=loss, half_life=500), raw, y).score(raw[5000:], y[5000:]) > theirs - 1e-3


@each_width
@pytest.mark.parametrize(
    "loss", ["gamma", "tweedie", "negative_binomial", "binomial", "quantile", "hinge", "squared_hinge"]
)
def test_each_loss_on_raw_columns(loss, form, rng):
    X = rng.standard_normal((8000, 4))
    X[:, 2] = rng.random(8000) < 0.02
    mean = np.exp(1 + X @ [0.5, -0.3, 1, 0.2])
    y = {
        "gamma": rng.gamma(2, 500 * mean),
        "binomial": rng.binomial(5, mean / (3 + mean)) / 5,
        "quantile": 1000 * (np.log(mean) + rng.standard_t(3, 8000)),
    }.get(loss, rng.negative_binomial(2, 2 / (2 + mean)))
    X = X * [1, 1000, 1, 0.1] + [0, 0, 0, 500]
    if "hinge" in loss:
        y = y > 2
    options = {"loss": loss, "alpha": 1e-4 if "hinge" in loss else 0.0} | (
        {"quantile": 0.9} if loss == "quantile" else {}
    )
    model = feed((GDClassifier if "hinge" in loss else GDRegressor)(**options), form(X), y)
    assert excess(model, X, y, **options) < 0.01


@each_width
def test_penalties_bounds_and_an_offset(form, rng):
    X, y, loss = problem(8000, 5, "poisson")
    X *= [1, 100, 1, 0.01, 1]
    offset = 0.3 * rng.standard_normal(8000)
    options = loss | {"alpha": 0.05, "l1_ratio": 0.8, "standardize": True, "bounds": (-0.1, None)}
    best = fastgd.fit(X, y, offset=offset, **options)
    coef = feed(GDRegressor(**options), form(X), y, offset=offset).coef_[:5]
    assert_allclose(coef * X.std(axis=0), best.coef * X.std(axis=0), atol=0.02)
    assert (coef == 0).tolist() == (best.coef == 0).tolist()
    assert coef.min() >= -0.1
