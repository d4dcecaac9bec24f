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
    errors = y - (result.predict(X) if kind == "squared_error" else result.predict_proba(X)[:, 1])
    points = scatter.collections[0].get_offsets()
    assert len(points) < 6000
    assert np.abs(points[:, 1]).max() == pytest.approx(errors.abs().max())
    for ax in curves, plane, paths, scatter:
        ax.figure.canvas.draw()  # would raise if a name were taken for mathematics


def test_one_column_is_a_line_on_the_given_axes():
    X, y, _ = problem(30, 1)
    result, ax = fastgd.fit(X, y), plt.subplot()
    assert plot.surface(result, X, y, ax=ax) is ax
    assert_allclose(ax.lines[0].get_ydata(), result.predict(ax.lines[0].get_xdata()))
    with pytest.raises(ValueError, match="record_path"):
        plot.contour(result, X, y)
