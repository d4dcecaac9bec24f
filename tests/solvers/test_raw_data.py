"""Inputs on which other libraries go wrong, under every solver at its defaults."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_diabetes
from support import assert_same, problem, theta

import fastgd

X = np.random.default_rng(0).standard_normal((500, 3))
B = np.array([1.0, -2, 3])
Y = X @ B + 4
seeds = st.integers(0, 10_000)


@pytest.fixture(params=["auto", "lstsq", "newton", "lbfgs", "gd", "sgd"])
def fit(request):
    return lambda X, y, **options: fastgd.fit(X, y, solver=request.param, random_state=0, **options)


def gap(result, best):
    return result.objective / best.objective - 1


def allowed(result):
    return 1e-3 if result.solver == "sgd" else 1e-9


@pytest.mark.parametrize("scales", [[1, 100, 1e4], [1e7, 1, 1], [1e-90, 1, 1e90]])
def test_mixed_scales(fit, scales):
    assert_allclose(fit(X * scales, Y).coef, B / scales, rtol=1e-6)


def test_units_do_not_change_the_number_of_epochs(fit):
    y = Y + np.sin(np.arange(500))
    plain = fit(X, y)
    for x_unit, y_unit in (1, 1e-4), (1, 1e4), (1e-3, 1):
        scaled = fit(X * x_unit, y * y_unit)
        assert_allclose(scaled.coef, plain.coef * y_unit / x_unit, rtol=1e-8)
        assert scaled.n_iter == plain.n_iter


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_offsets(fit, form):
    assert_allclose(fit(form(X + [1e8, 0, 0]), Y).coef, B, rtol=1e-6)
    milliseconds = 1.7e12 + np.round(X[:, 0] * 1e4)
    y = (milliseconds - 1.7e12) * 1e-4 + X[:, 1:] @ B[1:]
    assert_allclose(fit(form(np.column_stack([milliseconds, X[:, 1:]])), y).coef, [1e-4, -2, 3], rtol=1e-6)
    assert fit(form(X), Y + 96).intercept == pytest.approx(100, rel=1e-7)


def test_float32_far_from_zero(fit):
    narrow, y = (np.tile(X, (400, 1)) + 5000).astype(np.float32), np.tile(Y, 400)
    assert_same(fit(narrow, y), fit(narrow.astype(float), y), 1e-9)
    assert_allclose(fit(narrow, y).coef, B, rtol=1e-4)


def test_dependent_columns(fit):
    twin, ones = fit(np.column_stack([X, X[:, 2] + 7]), Y), fit(np.column_stack([X, np.ones(500)]), Y)
    assert_allclose(twin.predict(np.column_stack([X, X[:, 2] + 7])), Y, atol=1e-5)
    assert_allclose(theta(ones), [1, -2, 3, 0, 4], atol=1e-6)
    if twin.solver in ("lstsq", "newton"):
        assert (twin.rank, ones.rank) == (3, 3)
        assert_allclose(twin.coef, [1, -2, 1.5, 1.5], rtol=1e-12)


@pytest.mark.parametrize("offset", [0, 1e6, 1e12])
def test_the_shortest_solution_is_in_the_users_units(offset):
    result = fastgd.fit(np.column_stack([X[:, 0] * 1e-9, X[:, 1:], 3 * X[:, 2] + offset]), Y)
    assert result.rank == 3
    assert_allclose(result.coef, [1e9, -2, 0.3, 0.9], rtol=max(1e-12, offset * 1e-16))


def test_integers_near_their_limits(fit, rng):
    small, large = rng.integers(250, 256, (500, 2), np.uint8), 2**63 - 1 - rng.integers(0, 2**50, (500, 2))
    for columns in (small, large):
        assert_same(fit(columns, Y), fit(columns.astype(float), Y))


def test_weights_are_repeat_counts(fit, rng):
    y, weights = Y + rng.standard_normal(500), rng.random(500) < 0.1
    result = fit(X, y, sample_weight=weights, alpha=0.1)
    assert abs(gap(result, fastgd.fit(X[weights], y[weights], alpha=0.1))) <= allowed(result)
    counts = rng.integers(200, 1000, 20)
    result = fit(X[:20], y[:20], sample_weight=counts)
    assert abs(gap(result, fastgd.fit(X[:20].repeat(counts, axis=0), y[:20].repeat(counts)))) <= allowed(result)


@pytest.mark.parametrize("copies", [1, 30])
def test_unusual_arrays(fit, tmp_path, copies):
    values = np.tile(X.astype(np.float16).astype(float), (copies, 1))
    np.save(tmp_path / "X.npy", values)
    unaligned = np.frombuffer(b"\0" + values.tobytes(), offset=1).reshape(values.shape)
    strided = values.repeat(2, axis=1)[:, ::2]
    backwards = values[::-1].copy()[::-1]
    for form in (
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        unaligned,
        strided,
        backwards,
        values.astype(">f8"),
        values.astype(np.float16),
    ):
        assert_allclose(fit(form, values @ B + 4).coef, B, rtol=1e-6)


def test_odd_sparse_matrices(fit):
    tidy = sparse.csr_array(X)
    columns = np.tile([2, 0, 1, 2], 500)
    values = (X[:, [2, 0, 1, 2]] * [0.5, 1, 1, 0.5]).ravel()
    untidy = sparse.csr_array((values, columns.astype(np.int64), np.arange(0, 2001, 4, dtype=np.int64)))
    for form in untidy, tidy.tocsc(), tidy.tocoo(), tidy.tolil(), tidy.todok(), tidy.tobsr(), sparse.csr_matrix(X):
        assert_allclose(fit(form, Y).coef, B, rtol=1e-6)
    assert untidy.nnz == 2000, "the input was modified"


def hard_table(name):
    rng = np.random.default_rng(1)
    if name == "diabetes":
        return load_diabetes(return_X_y=True, scaled=False)
    if hasattr(sm.datasets, name):
        data = getattr(sm.datasets, name).load_pandas()
        return data.exog.to_numpy(float), data.endog.to_numpy(float)
    X = rng.standard_normal((20_000, 8))
    if name == "correlated":
        X = X[:, :1] + 1e-3 * X
    elif name == "heavy tails":
        X = rng.standard_t(1.2, X.shape)
    else:
        X[:, 3:] = np.arange(len(X))[:, None] % [20_000, 9001, 7001, 3001, 101] == np.arange(5)
    y = X / X.std(axis=0) @ rng.standard_normal(8) + rng.standard_normal(len(X))
    return X[np.argsort(y)], np.sort(y)


@pytest.mark.parametrize(
    "name",
    ["diabetes", "longley", "stackloss", "scotland", "copper", "randhie", "correlated", "heavy tails", "rare levels"],
)
def test_descent_needs_no_tuning(name, rng):
    X, y = hard_table(name)
    for weights in None, np.exp(3 * rng.standard_normal(len(y))):
        best = fastgd.fit(X, y, sample_weight=weights)
        for options in (
            {"solver": "gd"},
            {"solver": "sgd"},
            {"batch_size": 64},
            {"sampling": "cyclic"},
            {"sampling": "replacement"},
        ):
            result = fastgd.fit(X, y, sample_weight=weights, random_state=0, **options)
            assert result.converged
            assert gap(result, best) <= allowed(result)


@pytest.mark.parametrize("solver", ["gd", "sgd"])
def test_descent_does_not_hand_over_to_a_direct_solve(solver):
    X, y = hard_table("diabetes")
    assert gap(fastgd.fit(X, y, solver=solver, max_steps=1, tol=None), fastgd.fit(X, y)) > 0.01


@pytest.mark.parametrize(
    "options", [{"learning_rate": 0.2}, {"learning_rate": "line_search"}, {"learning_rate": 0.02, "batch_size": 500}]
)
def test_slow_progress_is_not_convergence(options, rng):
    twins = np.column_stack([X[:, 0], X[:, 0] + 1e-7 * X[:, 1]])
    with pytest.warns(fastgd.ConvergenceWarning):
        assert not fastgd.fit(twins, Y, max_iter=3000, **options).converged
    assert fastgd.fit(X, Y + rng.standard_normal(500), **options).converged


@pytest.mark.parametrize("solver", ["gd", "sgd"])
def test_several_targets_each_converge(solver, rng):
    targets = np.column_stack([1e6 * Y, 1e-6 * (X[:, 0] + rng.standard_normal(500))])
    skewed = X @ [[1, 0.9, 0], [0, 0.3, 0.9], [0, 0, 0.3]]
    assert_allclose(
        fastgd.fit(skewed, targets, solver=solver, random_state=0).coef[1],
        fastgd.fit(skewed, targets[:, 1]).coef,
        atol=1e-7,
    )


@given(seeds, st.integers(-8, 8), st.integers(0, 6), st.sampled_from(["squared_error", "poisson", "binary"]))
def test_rescaling_or_shifting_a_column_changes_only_its_units(seed, power, distance, kind):
    X, y, loss = problem(120, 3, kind, seed)
    moved = fastgd.fit((X + [10.0**distance, 0, 0]) * [10.0**power, 1, 1], y, **loss)
    assert_allclose(moved.coef * [10.0**power, 1, 1], fastgd.fit(X, y, **loss).coef, atol=1e-7)


@given(seeds, st.sampled_from(["squared_error", "huber", "poisson", "softmax"]), st.floats(1e-6, 1e6))
def test_row_order_and_weights_against_repeats(seed, kind, unit):
    X, y, loss = problem(60, 3, kind, seed)
    loss.pop("huber_delta", None)
    rng = np.random.default_rng(seed)
    counts = rng.integers(4, size=60)
    repeated = rng.permutation(np.arange(60).repeat(counts))
    assert_same(
        fastgd.fit(X, y, sample_weight=counts * unit, alpha=0.01, **loss),
        fastgd.fit(X[repeated], y[repeated], alpha=0.01, **loss),
        1e-7,
    )


@given(seeds, st.integers(1, 40))
def test_precision_and_order_do_not_change_a_bit(seed, p):
    X, y, _ = problem(40_000 // p, p, seed=seed)
    narrow = X.astype(np.float32)
    results = [theta(fastgd.fit(form, y)) for form in (narrow, narrow.astype(float), np.asfortranarray(narrow))]
    assert (results[0] == results[1]).all()
    assert (results[0] == results[2]).all()
