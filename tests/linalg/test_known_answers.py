import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris
from support import BAKERY_FIT, BAKERY_X, BAKERY_Y, exact_least_squares, theta

import fastgd

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{k}" for k in range(1, 6))]


@pytest.mark.parametrize("solver", ["auto", "lstsq", "newton", "gd", "lbfgs"])
def test_bakery_optimum(solver):
    result = fastgd.fit(BAKERY_X, BAKERY_Y, solver=solver)
    assert_allclose(theta(result), BAKERY_FIT, rtol=1e-11)
    assert result.converged
    assert result.objective == pytest.approx(208.650306, abs=1e-6)
    assert_allclose(result.summary()["std_err"], [6.256117087, 0.07814074344, 55.73834415], rtol=1e-9)
    assert result.summary().attrs["r_squared"] == pytest.approx(0.9452358527, abs=1e-10)


def test_bakery_takes_one_newton_step_and_prints_its_equation():
    result = fastgd.fit(
        pd.DataFrame(BAKERY_X, columns=["area", "distance"]), pd.Series(BAKERY_Y, name="turnover"), solver="newton"
    )
    assert result.n_iter == 1
    assert str(result).startswith("turnover = 65.3239 + 41.5135*area - 0.340883*distance\n")


def test_bakery_plain_descent_falls_short_and_says_so():
    with pytest.warns(fastgd.ConvergenceWarning, match="did not converge"):
        result = fastgd.fit(BAKERY_X, BAKERY_Y, learning_rate=1e-5, max_iter=10_000)
    assert_allclose(theta(result), [45.07379835294501, -0.19545314593389823, 5.035288665565543], rtol=1e-10)
    assert result.objective == pytest.approx(368.5174855, abs=1e-6)
    assert (result.converged, result.n_iter, result.solver) == (False, 10_000, "gd")


@pytest.mark.parametrize("budget", [{}, {"max_iter": 3, "tol": None}])
def test_bakery_diverges_and_names_the_largest_stable_rate(budget):
    with pytest.raises(fastgd.DivergenceError, match="5.368e-05") as caught:
        fastgd.fit(BAKERY_X, BAKERY_Y, learning_rate=1e-4, **budget)
    assert np.isfinite(theta(caught.value.result)).all()
    assert not caught.value.result.converged


def test_iris():
    X, y = load_iris(return_X_y=True)
    common = {"fit_intercept": False, "coef_init": np.ones(4), "learning_rate": 1e-4, "tol": None}

    def right(result):
        return round(150 * fastgd.accuracy(y + 1, fastgd.round_to_labels(result.predict(X), [1, 2, 3])))

    batch = fastgd.fit(X, y + 1, max_iter=1000, **common)
    assert_allclose(batch.coef, [-0.15812239, 0.40608263, 0.21757212, 0.74338954], atol=1e-8)
    assert right(batch) == 141
    assert right(fastgd.fit(X, y + 1)) == 146
    for size in (1, 10):
        drawn = fastgd.fit(X, y + 1, sampling="replacement", batch_size=size, max_steps=1000, random_state=0, **common)
        assert drawn.n_steps == 1000
        assert right(drawn) >= 135
        assert_allclose(drawn.coef, batch.coef, atol=0.03)


def test_round_to_labels_takes_halves_up_and_stays_inside():
    assert fastgd.round_to_labels([-9, 1.5, 2.49, 6, 99], [10, 1, 2]).tolist() == [1, 2, 2, 10, 10]
    assert np.isnan(fastgd.round_to_labels([np.nan], [1, 2])).all()


@pytest.mark.parametrize("name", NIST)
def test_nist(outside, name):
    certified = json.loads((outside / "nist/certified.json").read_text())[name]
    table = np.loadtxt(outside / f"nist/{name}.csv", delimiter=",", skiprows=1)
    X = table[:, 1:] if certified["degree"] == 1 else table[:, 1:] ** np.arange(1, certified["degree"] + 1)
    summary = fastgd.fit(X, table[:, 0], fit_intercept=certified["intercept"]).summary()
    shift = int(certified["intercept"])
    assert_allclose(np.roll(summary["coef"], shift), certified["coefficients"], rtol=1e-7 if name == "Filip" else 1e-13)
    assert_allclose(
        np.roll(summary["std_err"], shift),
        certified["standard_errors"],
        rtol=1e-6 if name == "Filip" else 1e-9,
        atol=1e-13,
    )
    assert summary.attrs["residual_sd"] == pytest.approx(certified["residual_sd"], rel=1e-7, abs=1e-13)
    assert summary.attrs["r_squared"] == pytest.approx(certified["r_squared"], rel=1e-9)


@pytest.mark.parametrize("closeness", [1e-1, 1e-3, 1e-6, 1e-9])
def test_ten_digits_on_many_rows_however_close_the_columns(rng, closeness):
    X = rng.standard_normal((40, 1)) + closeness * rng.standard_normal((40, 4)) + [0, 5, 0, 1]
    y = X.sum(axis=1) + rng.standard_normal(40)
    exact, result = exact_least_squares(X, y), fastgd.fit(np.tile(X, (1000, 1)), np.tile(y, 1000))
    assert result.rank == 4
    assert np.linalg.norm(result.coef - exact[:-1]) <= 1e-10 * np.linalg.norm(exact[:-1])
