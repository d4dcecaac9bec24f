"""The worked examples."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..api.fit import fit
from ..api.metrics import accuracy, round_to_labels
from ..api.minimize import minimize
from ..errors import import_extra
from ..results.storage import replacing

# Figures from Takahashi, The Manga Guide to Regression Analysis.
BAKERY = {
    "area": [10, 8, 8, 5, 7, 8, 7, 9, 6, 9],
    "distance": [80, 0, 200, 200, 300, 230, 40, 0, 330, 180],
    "turnover": [469, 366, 371, 208, 246, 297, 363, 436, 198, 364],
}
Picture = Callable[[Any], Any]  # draws with the module fastgd.plot


def _timed_fit(X: Any, y: Any, **options: Any) -> tuple[Any, str]:
    fit(X, y, **options)  # the first call loads or compiles the kernels
    began = time.perf_counter()
    result = fit(X, y, **options)
    return result, f"{1e3 * (time.perf_counter() - began):6.2f} ms"


def _iris() -> dict[str, Picture]:
    from sklearn.datasets import load_iris

    X, classes = load_iris(return_X_y=True)
    y, common = classes + 1, {"fit_intercept": False, "coef_init": np.ones(4), "learning_rate": 1e-4, "tol": None}
    drawn = {"sampling": "replacement", "max_steps": 1000, "random_state": 0}
    print("Iris (Fisher 1936): classes 1, 2 and 3 regressed on four measurements, and predictions rounded to a class.")
    print("Each descent makes 1,000 updates at rate 1e-4, from ones, with no intercept.\n")
    runs = {}
    for name, options in {
        "batch descent": common | {"solver": "gd", "max_iter": 1000},
        "stochastic descent": common | drawn,
        "mini-batches of 10": common | drawn | {"batch_size": 10},
        "least squares, with an intercept": {},
    }.items():
        runs[name], seconds = _timed_fit(X, y, **options)
        right = accuracy(y, round_to_labels(runs[name].predict(X), [1, 2, 3]))
        print(f"  {name:34}accuracy {right:5.1%} ({round(right * len(y))} of {len(y)})  {seconds}")
    return {"iris_loss": lambda plot: plot.loss(dict(list(runs.items())[:3]))}


def _bakery() -> dict[str, Picture]:
    import pandas

    table = pandas.DataFrame(BAKERY)
    X, y = table[["area", "distance"]], table["turnover"]
    print("\nThe bakery: monthly turnover from floor area and the distance to the station.\n")
    print(f"  {'':34}{'area':>9}{'distance':>10}{'intercept':>11}{'objective':>11}{'epochs':>8}")
    methods: dict[str, dict[str, Any]] = {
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

    def paths(plot: Any) -> Any:
        scaled = (X - X.mean()) / X.std()
        options: dict[str, Any] = {"record_path": True, "tol": None, "coef_init": [-30, -70], "fit_intercept": False}
        settings: dict[str, dict[str, Any]] = {
            "batch descent": {"learning_rate": 0.3, "max_iter": 40},
            "with momentum": {"learning_rate": 0.3, "momentum": 0.6, "max_iter": 40},
            "stochastic descent": {"solver": "sgd", "learning_rate": 0.1, "max_iter": 8, "random_state": 0},
            "Newton's method": {"solver": "newton", "max_iter": 1},
        }
        runs = {name: fit(scaled, y - y.mean(), **options, **more) for name, more in settings.items()}
        ax = plot.contour(runs, scaled, y - y.mean())
        ax.set_title("Four ways down to the bakery's coefficients (standardised columns)", fontsize=11)
        return ax

    return {
        "bakery_plane": lambda plot: plot.surface(best, X, y),
        "bakery_residuals": lambda plot: plot.residuals(best, X, y),
        "bakery_paths": paths,
    }


def _bowl() -> dict[str, Picture]:
    def f(x: Any) -> Any:
        return x[0] ** 2 / 3 + x[1] ** 2 / 2

    derivative: dict[str, Any] = {"grad": lambda x: x * [2 / 3, 1], "record_path": True}
    steepest = minimize(f, [3, 2], learning_rate="line_search", **derivative)
    newton = minimize(f, [3, 2], hess=lambda x: np.diag([2 / 3, 1]), **derivative)
    assert steepest.path is not None
    print("\nSteepest descent with exact steps on f = x1^2/3 + x2^2/2, from (3, 2).\n")
    for k, x in enumerate(steepest.path[:5]):
        print(f"  step {k}  x = ({x[0]:7.4f}, {x[1]:7.4f})  f = {f(x):.3g}")
    print(f"\n  It zigzags to the minimum in {steepest.n_iter} steps; Newton's method takes {newton.n_iter}.")
    return {"steepest_descent": lambda plot: plot.contour({"steepest descent": steepest, "Newton's method": newton})}


def run(folder: str | None) -> None:
    if folder:
        import_extra("matplotlib", "plot").use("Agg")
        Path(folder).mkdir(parents=True, exist_ok=True)
    pictures = _iris() | _bakery() | _bowl()
    if folder:
        from .. import plot

        for name, draw in pictures.items():
            with replacing(Path(folder, f"{name}.png")) as draft:
                draw(plot).figure.savefig(draft, dpi=110)
        print(f"\nWrote {len(pictures)} pictures to {folder}")
