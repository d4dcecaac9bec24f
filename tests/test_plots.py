import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import problem

import fastgd
from fastgd import plot


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize("kind", ["squared_error", "binary"])
def test_plots_show_the_fit_under_its_own_names(kind):
    X, y, loss = problem(20_000, 2, kind)
    X, y = pd.DataFrame(X, columns=["$\\oops$", "b"]), pd.Series(y, name="target")
    result = fastgd.fit(X, y, solver="gd", record_path=True, **loss)
    curves, plane, paths = (
        plot.loss({"_$\\run$": result}),
        plot.surface(result, X[["b", "$\\oops$"]], y),
        plot.contour(result, X, y),
    )
    assert_allclose(curves.lines[0].get_ydata(), result.history["objective"])
    assert curves.get_legend().get_texts()[0].get_text() == "_$\\run$"
    assert (plane.get_xlabel(), plane.get_ylabel(), "target" in plane.get_zlabel()) == ("$\\oops$", "b", True)
    assert_allclose(paths.lines[0].get_xydata(), result.path[:, :2])
    scatter = plot.residuals(result, X, y)
    if kind == "squared_error":
        errors = np.abs(y - result.predict(X))
    else:
        errors = np.sqrt(-2 * np.log(result.predict_proba(X)[np.arange(len(y)), y]))
    points = scatter.collections[0].get_offsets()
    assert len(points) < 6000
    assert np.abs(points[:, 1]).max() == pytest.approx(errors.max())
    for ax in curves, plane, paths, scatter:
        ax.figure.canvas.draw()  # would raise if a name were taken for mathematics


def test_one_column_is_a_line_on_the_given_axes():
    X, y, _ = problem(30, 1)
    result, ax = fastgd.fit(X, y), plt.subplot()
    assert plot.surface(result, X, y, ax=ax) is ax
    assert_allclose(ax.lines[0].get_ydata(), result.predict(ax.lines[0].get_xdata()))
    with pytest.raises(ValueError, match="record_path"):
        plot.contour(result, X, y)


def test_the_band_is_the_interval_of_the_mean():
    X, y, loss = problem(60, 1, "poisson")
    result = fastgd.fit(X, y, **loss)
    ax = plot.surface(result, X, y, level=0.8)
    expected = result.predict_interval(ax.lines[0].get_xdata(), level=0.8)
    edge = ax.collections[1].get_paths()[0].vertices[:, 1]
    assert_allclose(np.unique(edge), np.unique(expected[["low", "high"]]))
    assert len(plot.surface(fastgd.fit(X, y, alpha=0.1), X, y).collections) == 1


def test_deviance_residuals_add_up_to_the_deviance(rng):
    X, y, loss = problem(60, 2, "poisson")
    X = pd.DataFrame(X, columns=["x", "exposure"]).assign(w=rng.uniform(1, 2, 60), unused="text")
    result = fastgd.fit(X.drop(columns="unused"), y, offset="exposure", sample_weight="w", **loss)
    points = plot.residuals(result, X, y, sample_weight="w").collections[0].get_offsets()
    assert_allclose(points[:, 0], result.predict(X))
    assert (points[:, 1] ** 2).sum() == pytest.approx(result.summary().attrs["deviance"])
    rates = plot.surface(result, X, y).collections[0].get_offsets()[:, 1]
    assert_allclose(rates, y / np.exp(X["exposure"]))


def test_coefficients_with_their_intervals():
    X, y, _ = problem(60, 3)
    X = pd.DataFrame(X[:, [0, 1, 2, 2]], columns=["$\\a$", "b", "c", "d"])
    result = fastgd.fit(X, y)
    ax = plot.coefficients(result, level=0.9)
    ends = [segment[:, 0] for segment in ax.collections[0].get_segments()[:2]]
    assert_allclose(ends, result.summary(0.9)[["ci_low", "ci_high"]][:2])
    assert [tick.get_text() for tick in ax.get_yticklabels()][::2] == ["$\\a$", "c (not estimable)"]
    ax.figure.canvas.draw()
    X, y, loss = problem(300, 60, "softmax")
    ax = plot.coefficients(fastgd.fit(X, y, alpha=0.1, **loss))
    assert ax.get_yticklabels()[-1].get_text() == "... and 20 more columns"
    assert len(ax.get_legend().get_texts()) == 3


@pytest.mark.parametrize("is_given", [False, True])
def test_a_path_with_its_held_out_loss(is_given):
    X, y, _ = problem(60, 14)
    path = fastgd.fit_path(X, y, alphas=20, cv=3)
    ax = plot.path(path, ax=plt.subplot() if is_given else None)
    [other] = [one for one in ax.figure.axes if one is not ax]
    assert_allclose(other.lines[0].get_ydata(), path.summary()["cv_loss"])
    first = int(ax.get_legend().get_texts()[0].get_text()[1:])
    assert path.coef[1, first] != 0
    assert_allclose(ax.lines[-10].get_ydata(), path.coef[:, first])
    ax.figure.canvas.draw()


def test_a_classifier_without_probabilities():
    X, y, _ = problem(60, 1, "binary")
    result = fastgd.fit(X, y, loss="squared_hinge", alpha=0.1)
    line = plot.surface(result, X, y).lines[0]
    assert_allclose(line.get_ydata(), result.decision_function(line.get_xdata()))


def test_the_validation_loss_is_a_second_curve():
    X, y, _ = problem(60, 2)
    result = fastgd.fit(X[:30], y[:30], learning_rate=0.05, max_iter=20, tol=None, validation=(X[30:], y[30:]))
    assert_allclose(plot.loss(result).lines[1].get_ydata(), result.history["validation"])
