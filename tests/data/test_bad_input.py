import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from support import assert_same, problem

import fastgd

X, Y, _ = problem(20, 3)


def spoiled(values, at, value):
    values = np.array(values, type(value) if isinstance(value, float) else object)
    values[at] = value
    return values


@pytest.mark.parametrize(
    ("X", "y", "options", "message"),
    [
        (X[:0], Y[:0], {}, "no rows"),
        (X[:, :0], Y, {"fit_intercept": False}, "no columns"),
        (X, Y[:5], {}, "20 rows but y has 5"),
        (X[None], Y, {}, "1-D or 2-D"),
        ([[1, 2], [3]], [1, 2], {}, "ragged"),
        (X + 1j, Y, {}, "complex"),
        (spoiled(X, (4, 1), "?"), Y, {}, "'\\?' in row 4 of column 1"),
        (spoiled(X, (4, 1), None), Y, {}, "column 1 .* row 4"),
        (np.ma.masked_array(X, np.arange(60).reshape(20, 3) == 13), Y, {}, "column 1 .* row 4"),
        (X * [1, 1e200, 1], Y, {}, "column 1 .* too large"),
        (X * [1, 1e-200, 1], Y, {}, "column 1 .* too small"),
        (X, ["a", "b"] * 10, {}, "log_loss"),
        (X, Y - 9, {"loss": "poisson"}, "negative"),
        (X, 0 * Y, {"loss": "poisson"}, "zero in every row"),
        (X, ["a"] * 20, {"loss": "log_loss"}, "one class"),
        (X, ["a", None] * 10, {"loss": "log_loss"}, "y has a missing value .* row 1"),
        (X, Y, {"sample_weight": spoiled(Y * 0, 3, -1.0)}, "negative.* row 3"),
        (X, Y, {"sample_weight": spoiled(Y * 0, 3, np.nan)}, "sample_weight .* row 3"),
        (X, Y, {"sample_weight": Y * 0}, "zero for every row"),
        (X, Y, {"max_iters": 3}, "did you mean 'max_iter'"),
        (X, Y, {"solver": "adam"}, "solver must be one of"),
        (X, Y, {"alpha": -1}, "alpha"),
        (X, Y, {"learning_rate": np.nan}, "learning_rate"),
        (X, Y, {"learning_rate": "constant"}, "pass the rate itself"),
        (X, Y, {"max_iter": 2.5}, "max_iter"),
        (X, Y, {"solver": "gd", "batch_size": 4}, "solver='sgd'"),
        (X, Y, {"solver": "newton", "learning_rate": 0.1}, "cannot honour learning_rate"),
        (X, Y, {"solver": "lstsq", "max_iter": 3}, "cannot honour max_iter"),
        (X, Y, {"solver": "lstsq", "alpha": 1, "l1_ratio": 1}, "no L1"),
        (X, Y, {"momentum": 0.9}, "numeric learning_rate"),
        (X, Y, {"solver": "sgd", "learning_rate": "line_search"}, "needs solver='gd'"),
        (X, Y, {"huber_delta": 1}, "needs loss='huber'"),
        (X, Y, {"fit_intercept": False, "intercept_init": 1}, "fit_intercept"),
        (X, Y, {"solver": "gd", "coef_init": [1, 2]}, "coef_init"),
        (X, Y, {"learning_rate": 0.1, "sampling": [0, 20]}, "20, out of range"),
        (X, Y, {"learning_rate": 0.1, "sampling": [-1]}, "out of range"),
        (X, Y, {"learning_rate": 0.1, "sampling": [0.5]}, "integers"),
    ],
)
def test_is_refused_with_its_cause(X, y, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fastgd.fit(X, y, **options)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("options", [{}, {"solver": "sgd", "learning_rate": 0.01}, {"loss": "huber"}])
def test_missing_values_are_named_or_dropped(value, form, options):
    X, y, _ = problem(20_000, 3)
    with pytest.raises(ValueError, match="X, column 2 .* row 17000"):
        fastgd.fit(form(spoiled(X, (17_000, 2), value)), y, **options)
    with pytest.raises(ValueError, match="y .* row 5"):
        fastgd.fit(form(X), spoiled(y, 5, value), **options)
    if not options:
        result = fastgd.fit(form(spoiled(X, (0, 2), value)), spoiled(y, 1, value), missing="drop")
        assert (result.n_rows, result.n_dropped) == (19_998, 2)
        assert_same(result, fastgd.fit(X[2:], y[2:]))


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize(("part", "value"), [("indices", 99), ("indices", -1), ("indptr", 10**6)])
def test_a_sparse_index_out_of_range(form, part, value):
    broken = form(X)
    getattr(broken, part)[2] = value
    with pytest.raises(ValueError, match="index"):
        fastgd.fit(broken, Y)


def test_newton_on_too_many_columns_is_refused_at_once():
    with pytest.raises(ValueError, match="GB.*lbfgs"):
        fastgd.fit(sparse.hstack([sparse.eye_array(20)] * 10_000), Y, solver="newton")


@pytest.mark.parametrize("options", [{}, {"solver": "gd"}, {"loss": "huber"}])
def test_X_is_never_copied(options):
    import pandas as pd

    X, y, _ = problem(100_000, 40)
    for form in (
        X,
        np.asfortranarray(X),
        X.astype(np.float32),
        pd.DataFrame(X),
        pd.DataFrame(X, copy=False),
        pd.DataFrame(dict(enumerate(X.T.copy())), copy=False),
    ):
        fastgd.fit(form, y, **options)
        tracemalloc.start()
        fastgd.fit(form, y, **options)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 5 * y.nbytes


@pytest.mark.filterwarnings("error")
def test_infinities_in_the_parts_of_two_threads_give_the_error_alone():
    X, y = np.ones((400_000, 4)), np.arange(400_000.0)
    X[1000::2000, 1], X[201_000::2000, 1] = np.inf, 1.0
    X[-1, 1] = -np.inf
    with pytest.raises(ValueError, match="column 1 has an infinite value"):
        fastgd.fit(X, y, n_jobs=2)
