"""The worked examples."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
lazy import pandas
lazy from matplotlib import pyplot
lazy from matplotlib.figure import Figure
lazy from sklearn.datasets import load_iris

from ..api.fit import fit
from ..api.metrics import accuracy, round_to_labels
from ..api.minimize import minimize
from ..errors import import_extra
from ..kernels.simd import Array
from ..results.fit_result import FitResult
from ..results.storage import replacing
lazy from .. import plot

# Figures from Takahashi, The Manga Guide to Regression Analysis.
BAKERY = {
    "area": [10, 8, 8, 5, 7, 8, 7, 9, 6, 9],
    "distance": [80, 0, 200, 200, 300, 230, 40, 0, 330, 180],
    "turnover": [469, 366, 371, 208, 246, 297, 363, 436, 198, 364],
}
type Pictures = dict[str, Callable[[], Figure]]
type Methods = dict[str, dict[str, object]]  # the options of each


def _timed_fit(X: Array | pandas.DataFrame, y: Array | pandas.Series, **options: object) -> tuple[FitResult, str]:
    fit(X, y, **options)  # the first call loads or compiles the kernels
    began = time.perf_counter()
    result = fit(X, y, **options)
    return result, f"{1e3 * (time.perf_counter() - began):6.2f} ms"


def _iris() -> Pictures:
    X, classes = load_iris(return_X_y=True)
    y = classes + 1
    common = {"fit_intercept": False, "coef_init": np.ones(4), "learning_rate": 1e-4, "tol": None}
    drawn = {"sampling": "replacement", "max_steps": 1000, "random_state": 0}
    methods: Methods = {
        "batch descent": common | {"solver": "gd", "max_iter": 1000},
        "stochastic descent": common | drawn,
        "mini-batches of 10": common | drawn | {"batch_size": 10},
        "least squares, with an intercept": {},
    }
    print("Iris (Fisher 1936): classes 1, 2 and 3 regressed on four measurements, and predictions rounded to a class.")
    print("Each descent makes 1,000 updates at rate 1e-4, from ones, with no intercept.\n")
    runs = {}
    for name, options in methods.items():
        runs[name], seconds = _timed_fit(X, y, **options)
        right = accuracy(y, round_to_labels(runs[name].predict(X), [1, 2, 3]))
        print(f"  {name:34}accuracy {right:5.1%} ({round(right * len(y))} of {len(y)})  {seconds}")
    return {"iris_loss": lambda: plot.loss(dict(list(runs.items())[:3])).figure}


def _bakery_table() -> tuple[pandas.DataFrame, pandas.Series]:
    table = pandas.DataFrame(BAKERY)
    return table[["area", "distance"]], table["turnover"]


def _bakery() -> Pictures:
    X, y = _bakery_table()
    print("\nThe bakery: monthly turnover from floor area and the distance to the station.\n")
    print(f"  {'':34}{'area':>9}{'distance':>10}{'intercept':>11}{'objective':>11}{'epochs':>8}")
    methods: Methods = {
        "plain descent, rate 1e-5": {"learning_rate": 1e-5, "max_iter": 10_000, "tol": None},
        "descent, learning_rate='auto'": {"solver": "gd"},
        "Newton's method": {"solver": "newton"},
        "least squares": {},
    }
    for name, options in methods.items():
        best, seconds = _timed_fit(X, y, **options)
        figures = f"{best.coef[0]:9.4f}{best.coef[1]:10.4f}{best.intercept:11.4f}{best.objective:11.3f}{best.n_iter:8,}"
        print(f"  {name:34}{figures}  {seconds}")
    design = np.column_stack([X, np.ones(len(X))])
    least, _, most = np.linalg.eigvalsh(design.T @ design / len(X))
    print(f"""
  10,000 plain epochs fall short because the Hessian's condition number is {most / least:.0e}.
  Any rate above {2 / most:.3e} diverges in the steepest direction, and at 1e-5 the flattest
  needs {1e5 / least:,.0f} epochs to shrink by a factor of e. Newton's method and
  learning_rate='auto' allow for the columns' scales.

  {str(best).splitlines()[0]}""")
    return {
        "bakery_plane": lambda: plot.surface(best, X, y).figure,
        "bakery_residuals": lambda: plot.residuals(best, X, y).figure,
        "bakery_paths": _four_ways_down,
    }


def _standardised_runs(methods: Methods, start: list[int]) -> tuple[dict[str, FitResult], pandas.DataFrame, Array]:
    X, y = _bakery_table()
    X = (X - X.mean()) / X.std()
    y = y - y.mean()
    common = {"record_path": True, "tol": None, "coef_init": start, "fit_intercept": False}
    return {name: fit(X, y, **common, **options) for name, options in methods.items()}, X, y


def _four_ways_down() -> Figure:
    methods: Methods = {
        "batch descent": {"learning_rate": 0.3, "max_iter": 40},
        "with momentum": {"learning_rate": 0.3, "momentum": 0.6, "max_iter": 40},
        "stochastic descent": {"solver": "sgd", "learning_rate": 0.1, "max_iter": 8, "random_state": 0},
        "Newton's method": {"solver": "newton", "max_iter": 1},
    }
    ax = plot.contour(*_standardised_runs(methods, [-30, -70]))
    ax.set_title("Four ways down to the bakery's coefficients (standardised columns)", fontsize=11)
    return ax.figure


def _optimizers() -> Pictures:
    methods: Methods = {
        "plain": {"learning_rate": 0.3},
        "momentum": {"learning_rate": 0.3, "momentum": 0.7},
        "Nesterov": {"learning_rate": 0.3, "momentum": 0.7, "optimizer": "nesterov"},
        "AdaGrad": {"learning_rate": 30.0, "optimizer": "adagrad"},
        "RMSProp": {"learning_rate": 1.5, "optimizer": "rmsprop"},
        "Adam": {"learning_rate": 10.0, "optimizer": "adam"},
    }
    runs, X, y = _standardised_runs({name: options | {"max_iter": 50} for name, options in methods.items()}, [-30, -90])
    print("\nSix update rules on the bakery's standardised columns, for 50 epochs from (-30, -90).\n")
    print(f"  {'':12}{'rate':>6}{'objective after 5':>20}{'20':>10}{'50':>10}")
    for name, run in runs.items():
        early, later, last = run.history["objective"][[4, 19, 49]]
        print(f"  {name:12}{methods[name]['learning_rate']:6g}{early:20.2f}{later:10.2f}{last:10.2f}")

    def side_by_side() -> Figure:
        figure, panels = pyplot.subplots(2, 3, figsize=(12, 7), sharex=True, sharey=True, layout="constrained")
        for ax, (name, run) in zip(panels.flat, runs.items()):
            plot.contour(runs, X, y, ax=ax)  # all of them, so that each panel has the same contours
            _show_one_path(ax, run)
            ax.set_title(name)
            ax.label_outer()
        return figure

    return {"bakery_optimizers": side_by_side}


def _show_one_path(ax: pyplot.Axes, run: FitResult) -> None:
    """The others stay as faint lines."""
    assert run.path is not None
    for line in ax.lines:
        if not np.array_equal(line.get_xydata()[-1], run.path[-1, :2]):
            line.set(color="0.88", marker="", zorder=1)
    if legend := ax.get_legend():
        legend.remove()


def _bowl() -> Pictures:
    def f(x: Array) -> float:
        return x[0] ** 2 / 3 + x[1] ** 2 / 2

    def grad(x: Array) -> Array:
        return x * [2 / 3, 1]

    steepest = minimize(f, [3, 2], grad=grad, learning_rate="line_search", record_path=True)
    newton = minimize(f, [3, 2], grad=grad, hess=lambda x: np.diag([2 / 3, 1]), record_path=True)
    assert steepest.path is not None
    print("\nSteepest descent with exact steps on f = x1^2/3 + x2^2/2, from (3, 2).\n")
    for k, x in enumerate(steepest.path[:5]):
        print(f"  step {k}  x = ({x[0]:7.4f}, {x[1]:7.4f})  f = {f(x):.3g}")
    print(f"\n  It zigzags to the minimum in {steepest.n_iter} steps; Newton's method takes {newton.n_iter}.")
    return {"steepest_descent": lambda: plot.contour({"steepest descent": steepest, "Newton's method": newton}).figure}


def run(folder: str | None) -> None:
    if folder:
        import_extra("matplotlib", "plot").use("Agg")
        Path(folder).mkdir(parents=True, exist_ok=True)
    pictures = _iris() | _bakery() | _optimizers() | _bowl()
    if folder:
        for name, draw in pictures.items():
            with replacing(Path(folder, f"{name}.png")) as draft:
                draw().savefig(draft, dpi=110)
        print(f"\nWrote {len(pictures)} pictures to {folder}")
