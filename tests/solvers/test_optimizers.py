"""The update rules, and descent under uneven penalties, bounds and offsets."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from support import assert_same, problem

import fastgd
from fastgd import reference

OPTIMIZERS = [
    {"optimizer": "nesterov", "momentum": 0.8},
    {"optimizer": "adagrad"},
    {"optimizer": "rmsprop"},
    {"optimizer": "rmsprop", "momentum": 0.5},
    {"optimizer": "adam"},
]
UNEVEN = {
    "alpha": 0.05,
    "l1_ratio": 0.5,
    "penalty_factor": [0, 1, 3, 1, 0.5],
    "standardize": True,
    "bounds": ([0.1, -np.inf, -0.02, -1, 0], 0.2),
}


def check(X, y, given=None, **options):
    fast = fastgd.fit(X if given is None else given, y, tol=None, **options)
    assert_same(fast, reference.fit(X, y, **options))


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("more", [{}, {"alpha": 0.05, "decay": 0.3, "average": True}, UNEVEN, {"fit_intercept": False}])
def test_the_kernels_follow_the_reference(optimizer, more):
    X, y, _ = problem(61, 5)
    options = optimizer | more | {"learning_rate": 0.01}
    check(X, y, max_iter=30, **options)
    for batch_size in (1, 7):
        check(X, y, sampling="cyclic", batch_size=batch_size, max_steps=75, sample_weight=np.arange(61) % 4, **options)


@pytest.mark.parametrize("more", [{}, {"batch_size": 4, "decay": 0.2, "fit_intercept": False}, {"alpha": 0.1}])
def test_adagrad_on_sparse_rows_of_three_classes(more, rng):
    X, y, loss = problem(61, 5, "softmax")
    X *= rng.random(X.shape) < 0.3
    options = {"optimizer": "adagrad", "learning_rate": 0.1, "sampling": "cyclic", "max_iter": 2}
    check(X, y, sparse.csr_array(X), **options, **loss, **more)


@pytest.mark.parametrize(
    ("optimizer", "expected"),
    [
        ({"optimizer": "nesterov", "momentum": 0.5}, 0.6975),
        ({"optimizer": "adagrad"}, 0.9 - 0.09 / np.sqrt(1.81)),
        ({"optimizer": "adam"}, 0.9 - 0.1 * (0.18 / 0.19) / np.sqrt((0.000999 + 0.00081) / 0.001999)),
    ],
)
def test_two_steps_worked_by_hand(optimizer, expected):
    """On w²/2 from one, at a rate of 0.1."""
    options = {"fit_intercept": False, "coef_init": [1.0], "learning_rate": 0.1, "max_iter": 2, "tol": None}
    assert fastgd.fit([[1.0]], [0.0], **options, **optimizer).coef[0] == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_the_lasso_optimum_is_each_rules_fixed_point(optimizer):
    X, y, _ = problem(200, 5)
    best = fastgd.fit(X, y, alpha=0.2, l1_ratio=1)
    rate = {"learning_rate": 0.3} if optimizer["optimizer"] in ("adagrad", "nesterov") else {"learning_rate": 0.002}
    found = fastgd.fit(X, y, alpha=0.2, l1_ratio=1, max_iter=20_000, tol=None, **rate, **optimizer)
    assert 0 < np.count_nonzero(best.coef) < 5
    assert (found.coef == 0).tolist() == (best.coef == 0).tolist()
    assert_allclose(found.coef, best.coef, atol=2e-3 if optimizer["optimizer"] == "rmsprop" else 1e-6)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("method", [{}, {"batch_size": 8, "average": True, "decay": 0.1}])
def test_a_saved_run_goes_on_as_it_would_have(optimizer, method, tmp_path):
    X, y, _ = problem(100, 5)
    options = optimizer | method | {"learning_rate": 0.01, "tol": None, "random_state": 1}
    fastgd.fit(X, y, max_steps=20, **options).save(tmp_path / "model.json")
    first = pickle.loads(pickle.dumps(fastgd.load(tmp_path / "model.json")))
    assert_same(fastgd.fit(X, y, resume=first, max_steps=30), fastgd.fit(X, y, max_steps=50, **options), 1e-12)


def test_another_optimizer_starts_its_own_averages():
    X, y, _ = problem(100, 5)
    first = fastgd.fit(X, y, learning_rate=0.01, optimizer="adagrad", max_iter=5, tol=None)
    start = {"coef_init": first.coef, "intercept_init": first.intercept}
    afresh = reference.fit(X, y, learning_rate=0.01, optimizer="adam", max_iter=3, **start)
    assert_same(fastgd.fit(X, y, resume=first, optimizer="adam", max_iter=3), afresh)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"optimizer": "adam"}, "numeric learning_rate"),
        ({"optimizer": "nesterov", "learning_rate": 0.1}, "needs momentum"),
        ({"optimizer": "adam", "learning_rate": 0.1, "momentum": 0.9}, "cannot honour momentum"),
        ({"optimizer": "adam", "solver": "newton"}, "cannot honour optimizer"),
        ({"optimizer": "adamw", "learning_rate": 0.1}, "one of 'plain'"),
    ],
)
def test_what_an_optimizer_needs(options, message):
    with pytest.raises(ValueError, match=message):
        fastgd.fit([1.0, 2.0], [1.0, 2.0], **options)


@pytest.mark.parametrize("kind", ["poisson", "softmax"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("penalty", [{"alpha": 0.1}, UNEVEN, UNEVEN | {"momentum": 0.5, "average": True}])
def test_plain_steps_with_an_offset(kind, form, penalty, rng):
    X, y, loss = problem(61, 5, kind)
    offset = rng.standard_normal((61, 3) if kind == "softmax" else 61)
    options = loss | penalty | {"learning_rate": 0.02, "offset": offset}
    check(X, y, form(X), sampling="cyclic", max_steps=75, **options)
    check(X, y, form(X), max_iter=10, **options)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("penalty", [UNEVEN, {"alpha": 0.1, "penalty_factor": [0, 1, 3, 1, 9]}])
def test_tuning_free_sgd_finds_the_constrained_optimum(form, penalty, rng):
    X, y, loss = problem(200, 5, "poisson")
    X[:, 1] += 3 * X[:, 0]
    options = loss | penalty | {"offset": rng.standard_normal(200)}
    found = fastgd.fit(form(X), y, solver="sgd", tol=1e-6, random_state=0, **options)
    assert found.converged
    assert_same(found, reference.fit(X, y, solver="newton", **options), 1e-5)


@pytest.mark.parametrize("p", [64, 65, 150])
@pytest.mark.parametrize("alpha", [0.0, 1e-3])
def test_tuning_free_sgd_whitens_nearly_square_data(p, alpha):
    X, y, _ = problem(p + 9, p)
    options = {"solver": "sgd", "alpha": alpha, "random_state": 0}
    found = fastgd.fit(X, y, **options)
    assert found.objective == pytest.approx(fastgd.fit(X, y, alpha=alpha).objective, rel=1e-4)
    assert found.n_iter < 60
    first = fastgd.fit(X, y, max_steps=found.n_steps - 100, tol=None, **options)
    assert_same(fastgd.fit(X, y, resume=first, max_steps=100), found, 1e-8)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_minimize_takes_the_same_steps(optimizer):
    X, y, _ = problem(30, 3)
    options = optimizer | {"learning_rate": 0.05, "decay": 0.1, "max_iter": 20, "tol": None}
    found = fastgd.minimize(
        lambda w: np.mean((X @ w - y) ** 2) / 2, np.zeros(3), grad=lambda w: X.T @ (X @ w - y) / 30, **options
    )
    assert_allclose(found.x, reference.fit(X, y, fit_intercept=False, **options).coef, atol=1e-9)


@pytest.mark.parametrize("n", [99_999, 100_000])
def test_orders_drawn_by_a_second_thread_change_nothing(n):
    X, y, _ = problem(n, 2)
    options = {"solver": "sgd", "learning_rate": 1e-3, "tol": None, "random_state": 0}
    alone = fastgd.fit(X, y, max_iter=3, n_jobs=1, **options)
    first = fastgd.fit(X, y, max_steps=n + 400, n_jobs=2, **options)
    assert_same(fastgd.fit(X, y, resume=first, max_steps=2 * n - 400, n_jobs=2), alone, 1e-12)


@pytest.mark.parametrize("method", [{"solver": "sgd"}, {"solver": "gd"}, {"solver": "lbfgs"}, {"solver": "newton"}])
@pytest.mark.parametrize("kind", ["squared_error", "binary", "poisson", "huber"])
@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_resuming_on_rescaled_data_finds_the_optimum(method, kind, scale):
    X, y, loss = problem(300, 4, kind)
    first = fastgd.fit(X, y, max_iter=2, tol=None, random_state=0, **method, **loss)
    resumed = fastgd.fit(X * scale + 5, y, resume=first, tol="auto")
    assert resumed.converged
    assert resumed.objective == pytest.approx(fastgd.fit(X, y, **loss).objective, rel=1e-4)
