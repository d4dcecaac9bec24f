"""The fast code against the plain numpy rules."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from support import KINDS, assert_same, problem, run_python

import fastgd
from fastgd import reference

RULES = [
    {},
    {"alpha": 0.1},
    {"alpha": 0.05, "l1_ratio": 0.6},
    {"momentum": 0.7, "alpha": 0.05, "l1_ratio": 0.5},
    {"decay": 0.4, "average": True, "alpha": 0.1},
    {"average": True, "alpha": 0.05, "l1_ratio": 1.0},
    {"fit_intercept": False, "momentum": 0.5, "coef_init": np.linspace(-0.2, 0.2, 5)},
    {"intercept_init": 0.3, "sample_weight": np.arange(61) % 4, "decay": 0.2},
]


def check(X, y, given=None, **options):
    fast, plain = fastgd.fit(X if given is None else given, y, **options), reference.fit(X, y, **options)
    assert_same(fast, plain)
    assert fast.objective == pytest.approx(plain.objective, rel=1e-9, abs=1e-20)
    return fast, plain


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("kind", KINDS)
def test_batch_descent(kind, rule):
    X, y, loss = problem(61, 5, kind)
    check(X, y, solver="gd", learning_rate=0.1, max_iter=25, tol=None, **loss, **rule)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("batch_size", [1, 7])
def test_stochastic_descent(kind, rule, batch_size, rng):
    X, y, loss = problem(61, 5, kind)
    for order in (
        {"sampling": "cyclic", "max_iter": 3},
        {"sampling": rng.integers(61, size=150)},
        {"sampling": "cyclic", "max_steps": 75},
    ):
        fast, plain = check(X, y, learning_rate=0.02, batch_size=batch_size, tol=None, **order, **loss, **rule)
        assert fast.n_steps == plain.n_steps


@pytest.mark.parametrize(
    "rule", [*RULES, {"alpha": 45.0, "average": True}, {"alpha": 50.0}, {"alpha": 60.0, "l1_ratio": 0.001}]
)
@pytest.mark.parametrize(("kind", "batch_size"), [("squared_error", 1), ("squared_error", 4), ("softmax", 1)])
def test_sparse_steps_are_the_dense_ones(kind, batch_size, rule, rng):
    X, y, loss = problem(61, 5, kind)
    X *= rng.random(X.shape) < 0.3
    check(
        X,
        y,
        sparse.csr_array(X),
        learning_rate=0.02,
        batch_size=batch_size,
        sampling="cyclic",
        max_steps=140,
        tol=None,
        **loss,
        **rule,
    )


@pytest.mark.parametrize("kind", KINDS)
def test_line_search_and_newton(kind):
    X, y, loss = problem(200, 4, kind)
    check(X + 0.5, y, learning_rate="line_search", max_iter=4, tol=None, alpha=0.01, **loss)
    fast, plain = (
        fastgd.fit(X, y, solver="newton", alpha=0.01, tol=1e-11, **loss),
        reference.fit(X, y, solver="newton", alpha=0.01, **loss),
    )
    assert_same(fast, plain)


@pytest.mark.parametrize("p", [1, 2, 3, 4, 5, 6, 7, 8, 9, 14, 15, 16, 17, 31, 33, 126, 127, 129, 193])
def test_sizes_around_block_and_tile_edges(p, rng):
    for n in (1, 7, 8, 9, 31, 33, 63, 64, 65, 127, 129, 257, 385):
        X, y, _ = problem(n, p, seed=n)
        check(X, y, alpha=0.1, sample_weight=rng.random(n) if n % 2 else None)
        check(X, y, loss="huber", huber_delta=1.0, learning_rate=0.1 / p, max_iter=2, tol=None)
        check(X, y, learning_rate=0.1 / p, sampling="cyclic", max_iter=1, tol=None)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    "form", [np.ascontiguousarray, np.asfortranarray, pd.DataFrame, lambda X: np.hstack([X, X])[:, : X.shape[1]]]
)
@pytest.mark.parametrize("shape", [(40_003, 3), (5001, 19)])
def test_layouts_that_are_read_in_place(dtype, form, shape, rng):
    X, y, _ = problem(*shape)
    X, weights = X.astype(dtype), rng.random(len(y))
    fast, _ = check(X, y, form(X), sample_weight=weights)
    assert_allclose(fast.predict(form(X)), X.astype(float) @ fast.coef + fast.intercept, atol=1e-12)
    check(
        X, y, form(X), loss="huber", huber_delta=1.0, learning_rate=0.2, momentum=0.3, alpha=0.1, max_iter=3, tol=None
    )
    check(X, y, form(X), learning_rate=0.01, sampling=rng.integers(len(y), size=500), tol=None)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"alpha": 0.1},
        {"learning_rate": 0.1, "max_iter": 9, "tol": None},
        {"learning_rate": 0.01, "sampling": "cyclic", "max_iter": 2, "tol": None},
    ],
)
def test_several_targets(options, rng):
    X = rng.standard_normal((50, 3))
    fast, _ = check(X, rng.standard_normal((50, 4)), **options)
    assert (fast.coef.shape, fast.intercept.shape, fast.predict(X).shape) == ((4, 3), (4,), (50, 4))


@pytest.mark.parametrize("alpha", [0.0, 0.1])
@pytest.mark.parametrize("shape", [(6, 20), (30, 400)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_more_columns_than_rows(shape, alpha, fit_intercept, rng):
    X, y, _ = problem(*shape)
    check(X, y, alpha=alpha, fit_intercept=fit_intercept, sample_weight=rng.integers(3, size=len(y)))
    check(
        np.vstack([X, X[:2]]) * np.geomspace(1, 100, shape[1]),
        np.append(y, [0, 1]),
        alpha=alpha,
        fit_intercept=fit_intercept,
    )


def test_the_reference_stands_alone():
    code = "import sys, fastgd.reference; print(*(m for m in sys.modules if m.startswith(('numba', 'fastgd.'))))"
    assert {".".join(name.split(".")[:2]) for name in run_python(code).split()} == {"fastgd.reference"}
