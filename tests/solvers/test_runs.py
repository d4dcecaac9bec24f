"""Budgets, history, paths, resuming, callbacks and progress."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from support import assert_same, problem, theta

import fastgd

METHODS = [
    {"learning_rate": 0.05, "momentum": 0.5, "decay": 0.2, "average": True},
    {"learning_rate": "line_search"},
    {"solver": "gd"},
    {"solver": "lbfgs"},
    {"solver": "newton"},
    {"solver": "sgd"},
    {"solver": "sgd", "learning_rate": 0.01},
    {"learning_rate": 0.01, "batch_size": 8, "sampling": "replacement", "decay": 0.3, "average": True, "momentum": 0.3},
]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", ["squared_error", "binary"])
@pytest.mark.parametrize("budget", ["max_iter", "max_steps"])
def test_two_and_three_make_five(method, kind, budget, tmp_path):
    X, y, loss = problem(100, 12, kind)
    options = method | loss | {"tol": None, "random_state": 3, "alpha": 0.01, "record_path": True}
    whole = fastgd.fit(X, y, **options, **{budget: 5})
    fastgd.fit(X, y, **options, **{budget: 2}).save(tmp_path / "two.json")
    two = fastgd.load(tmp_path / "two.json")
    for resumed in (
        fastgd.fit(X, y, resume=two, **options, **{budget: 3}),
        fastgd.fit(X, y, resume=pickle.loads(pickle.dumps(two)), **{budget: 3}),
    ):
        assert_same(resumed, whole, 1e-12)
        assert (resumed.n_iter, resumed.n_steps) == (whole.n_iter, whole.n_steps)
        assert_allclose(resumed.history, whole.history, rtol=1e-11)
        assert_allclose(resumed.path, whole.path, atol=1e-12)


def test_history_and_path_follow_the_updates():
    X, y, _ = problem(30, 2)
    result = fastgd.fit(X, y, learning_rate=0.1, max_iter=4, tol=None, record_path=True)
    steps = [fastgd.reference.fit(X, y, learning_rate=0.1, max_iter=k) for k in range(1, 5)]
    assert_allclose(result.path, [np.zeros(3), *map(theta, steps)])
    assert_allclose(result.history["objective"], [step.objective for step in steps])
    result = fastgd.fit(X, y, learning_rate=0.01, sampling="cyclic", max_steps=70, tol=None, record_path=True)
    assert result.history[["epoch", "step"]].to_numpy().tolist() == [[1, 30], [2, 60], [3, 70]]
    met = (np.einsum("ij,ij->i", X, result.path[:30, :2]) + result.path[:30, 2] - y) ** 2 / 2
    assert result.history["objective"][0] == pytest.approx(met.mean())


def test_a_long_path_is_thinned_evenly():
    X, y, _ = problem(30, 2)
    options = {"learning_rate": 1e-5, "tol": None}
    result = fastgd.fit(X, y, max_iter=25_001, record_path=True, **options)
    assert 5000 <= len(result.path) <= 10_001
    assert_allclose(
        result.path[[0, 100, -1]], [np.zeros(3), theta(fastgd.fit(X, y, max_iter=400, **options)), theta(result)]
    )


@pytest.mark.parametrize("method", METHODS)
def test_a_callback_sees_each_epoch_and_can_stop_the_fit(method):
    X, y, loss = problem(100, 12, "binary")
    seen = []
    result = fastgd.fit(
        X, y, callback=lambda so_far: seen.append(so_far) or so_far.n_iter == 2, random_state=0, **method, **loss
    )
    assert [so_far.n_iter for so_far in seen] == [1, 2]
    assert_same(seen[0], fastgd.fit(X, y, max_iter=1, tol=None, random_state=0, **method, **loss))
    assert_same(seen[1], result)


def test_progress_shows_only_when_wanted(capsys):
    X, y, _ = problem(100, 2)
    fastgd.fit(X, y, solver="gd")
    assert capsys.readouterr().err == ""
    fastgd.fit(X, y, solver="gd", progress=True)
    assert "objective" in capsys.readouterr().err


def test_seeds():
    X, y, _ = problem(100, 2)
    first, again, other, drawn = (
        fastgd.fit(X, y, solver="sgd", learning_rate=0.01, max_iter=1, tol=None, random_state=seed).coef.tolist()
        for seed in (1, 1, 2, np.random.default_rng(1))
    )
    assert first == again != other != drawn


@pytest.mark.parametrize("shape", [(50, 3), (20, 300)])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_stable_rate_is_exact(shape, form):
    X, y, _ = problem(*shape)
    design = np.column_stack([X + 1, np.ones(len(y))])
    with pytest.raises(fastgd.DivergenceError) as caught:
        fastgd.fit(form(X + 1), y, learning_rate=5.0)
    assert caught.value.rate == pytest.approx(2 * len(y) / np.linalg.norm(design, 2) ** 2, rel=1e-6)


@pytest.mark.parametrize("options", [{"solver": "sgd"}, {"batch_size": 8}, {"loss": "poisson"}])
def test_the_suggested_rate_works(options):
    X, y, _ = problem(500, 3, "poisson")
    with pytest.raises(fastgd.DivergenceError, match="try learning_rate") as caught:
        fastgd.fit(X * 30, y, learning_rate=1.0, random_state=0, **options)
    error = pickle.loads(pickle.dumps(caught.value))
    assert np.isfinite(error.result.coef).all()
    assert (
        fastgd.fit(X * 30, y, learning_rate=error.rate, max_iter=20, tol=None, random_state=0, **options).objective < 2
    )


def test_a_short_first_leg_takes_the_route_of_the_whole_run():
    X, y, _ = problem(150, 130)
    two, five = (fastgd.fit(X, y, solver="gd", alpha=1.0, tol=None, max_iter=count) for count in (2, 5))
    assert_same(fastgd.fit(X, y, resume=two, max_iter=3), five, 1e-12)
