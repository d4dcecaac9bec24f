"""Pictures of fits. Each function draws on `ax`, or on a new figure, and returns the axes."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .api.minimize import MinimizeResult
from .data.inputs import prepare
from .data.partitions import is_dask
from .data.rows import Rows
from .errors import import_extra
from .kernels.simd import Array
from .linalg.moments import take_moments
from .model.options import Options
from .objectives.penalties import build_penalty
from .objectives.problem import Problem
from .objectives.quadratic import make_objective
from .results.fit_result import FitResult
from .results.prediction import from_scores

__all__ = ["contour", "loss", "residuals", "surface"]

_MOST_POINTS = 5000
_GRID = 70
_AS_TEXT = {"parse_math": False, "usetex": False}  # a name may hold dollar signs


def _axes(ax: Any, projection: str | None = None) -> Any:
    if ax is None:
        return import_extra("matplotlib.pyplot", "plot").figure(layout="constrained").add_subplot(projection=projection)
    if projection and ax.name != projection:
        raise ValueError("a plane needs 3-D axes: make them with fig.add_subplot(projection='3d')")
    return ax


def _label(ax: Any, *names: str) -> None:
    for axis, name in zip("xyz", names):
        getattr(ax, f"set_{axis}label")(name, **_AS_TEXT)


def _legend(ax: Any, lines: list[Any], runs: dict[str, Any]) -> None:
    for text, name in zip(ax.legend(lines, ["run"] * len(lines), loc="best").get_texts(), runs):
        text.set(text=name, **_AS_TEXT)


def _runs(results: Any) -> dict[str, Any]:
    runs = list(results.values()) if isinstance(results, Mapping) else [results]
    if not runs or not all(isinstance(run, FitResult | MinimizeResult) for run in runs):
        raise TypeError("pass a result of fit or minimize, or a dict of them by label")
    return (
        {str(name): run for name, run in results.items()} if isinstance(results, Mapping) else {results.solver: results}
    )


def _rows(result: FitResult, X: Any, y: Any, sample_weight: Any = None) -> Rows:
    if X is None or y is None:
        raise ValueError("this plot needs the data: pass X and y")
    if is_dask(X):
        raise TypeError("a plot needs rows in memory; compute a sample of the Dask collection first")
    schema = result.description.schema
    if schema is not None and hasattr(X, "columns"):
        X = X[[name for name in X.columns if str(name) in schema.names]]
    rows = prepare(X, y, sample_weight, Options(loss=result.loss, missing="drop"), schema, is_part=True)[0]
    if (rows.X.p, len(rows.Y)) != (result.description.p, result.description.n_targets) or not rows.X.n:
        raise ValueError(f"X and y must have some complete rows, and the model's {result.description.p} columns")
    return rows if result.classes is None else rows.with_classes(result.classes)


def _sample(rows: Rows) -> Rows:
    if rows.X.n <= _MOST_POINTS:
        return rows
    return rows.take(np.sort(np.random.default_rng(0).choice(rows.X.n, _MOST_POINTS, replace=False)))


def _fitted(result: FitResult, scores: Array) -> Array:
    """(n, targets) means; for two classes, the probability of the second."""
    if result.classes is None:
        return from_scores(result.description, result.family, scores).reshape(len(scores), -1)
    if len(result.classes) > 2:
        raise ValueError("this plot needs a regression or two classes; fastgd.plot.loss takes any fit")
    return result.family.probabilities(scores)[:, 1:]


def _target_name(result: FitResult) -> str:
    name = ", ".join(result.description.target_names or ["y"])
    return name if result.classes is None else f"P({name} is {result.classes[1]})"


def loss(results: Any, *, ax: Any = None) -> Any:
    """The objective by epoch, of a result or of ``{label: result}``."""
    runs, ax, lines, values = _runs(results), _axes(ax), [], []
    for run in runs.values():
        history = run.trace.columns()
        shown = np.unique(np.geomspace(1, max(run.n_iter, 1), _MOST_POINTS).round().astype(int))[: run.n_iter] - 1
        lines += ax.plot(
            history["epoch"][shown], history["objective"][shown], marker="o" if len(shown) < 40 else "", markersize=4
        )
        values += history["objective"][shown].tolist()
    if values and 0 < 10 * min(values) < max(values):
        ax.set_yscale("log")
    if max(run.n_iter for run in runs.values()) > 200:
        ax.set_xscale("log")
    else:
        ax.xaxis.get_major_locator().set_params(integer=True)
    _label(ax, "epoch", "objective")
    _legend(ax, lines, runs)
    return ax


def surface(result: FitResult, X: Any, y: Any, *, ax: Any = None) -> Any:
    """The data and the fitted plane of a two-column model, or the line of a one-column one."""
    p = result.description.p
    if p > 2 or result.description.n_targets > 1:
        raise ValueError(
            f"surface needs one or two columns and one target, but the model has {p} columns; try fastgd.plot.residuals"
        )
    rows, ax = _sample(_rows(result, X, y)), _axes(ax, "3d" if p == 2 else None)
    points = rows.X.dense()
    grid = np.meshgrid(*(np.linspace(column.min(), column.max(), 200 if p == 1 else 12) for column in points.T))
    scores = np.column_stack([side.ravel() for side in grid]) @ result.parameters[:, :-1].T + result.parameters[:, -1]
    heights = _fitted(result, scores).reshape(grid[0].shape)
    ax.scatter(*points.T, rows.Y[0], s=24 if rows.X.n < 300 else 4, alpha=0.9 if rows.X.n < 300 else 0.4)
    if p == 1:
        ax.plot(*grid, heights, color="C1")
    else:
        ax.plot_surface(*grid, heights, color="C1", alpha=0.35)
        ax.set_box_aspect(None, zoom=0.88)  # leaves room for the vertical label
    _label(ax, *result.feature_names, _target_name(result))
    return ax


def residuals(result: FitResult, X: Any, y: Any, *, ax: Any = None) -> Any:
    """Residuals against fitted values. Of many rows it draws a sample, and the largest residuals of all."""
    rows = _rows(result, X, y)
    fitted = _fitted(result, rows.X.scores(result.parameters, np.zeros(rows.X.p), None))
    ax = _axes(ax)
    for values, errors in zip(fitted.T, rows.Y - fitted.T):
        shown: Any = slice(None)
        if len(errors) > _MOST_POINTS:
            largest = np.argpartition(np.abs(errors), -50)[-50:]
            shown = np.union1d(np.random.default_rng(0).integers(len(errors), size=_MOST_POINTS), largest)
        ax.scatter(
            values[shown], errors[shown], s=24 if len(errors) < 300 else 4, alpha=0.9 if len(errors) < 300 else 0.4
        )
    ax.axhline(0, color="black", linewidth=0.8)
    _label(ax, f"fitted {_target_name(result)}", "residual")
    return ax


def _landscape(result: Any, X: Any, y: Any, sample_weight: Any) -> tuple[Callable[[Array], float], Array, list[str]]:
    """The objective as a function of the flat parameters, their final values, and their names."""
    if isinstance(result, MinimizeResult):
        if result.function is None:
            raise ValueError("this result was unpickled, and no longer has its function")
        return result.function, result.x, [f"x[{j}]" for j in range(len(result.x))]
    if len(result.parameters) > 1:
        raise ValueError("contour needs one target, or two classes")
    settings = {
        name: result.settings[name] for name in ("alpha", "l1_ratio", "fit_intercept") if name in result.settings
    }
    rows, options = _rows(result, X, y, sample_weight), Options(loss=result.loss, **settings)
    names = [*result.feature_names, *["intercept"] * options.fit_intercept]
    moments = take_moments(rows, is_exact := result.family.is_quadratic and rows.X.p <= 200)
    problem = Problem(
        rows, moments, result.families, build_penalty(options, rows.description, moments), options.fit_intercept
    )
    objective = make_objective(problem if is_exact else problem.on(_sample(rows), problem.penalty, False)).as_given()
    return lambda theta: objective.evaluate(theta).value, result.parameters[0], names


def contour(
    results: Any,
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    parameters: tuple[int, int] = (0, 1),
    ax: Any = None,
) -> Any:
    """The paths of runs made with ``record_path=True``, over the objective's contours.

    `parameters` picks the two to draw, by position with the intercept last. The others stay where the best run ended.
    """
    runs = _runs(results)
    if any(run.path is None for run in runs.values()):
        raise ValueError("contour needs runs made with record_path=True")
    objective, theta, names = _landscape(min(runs.values(), key=lambda run: run.objective), X, y, sample_weight)
    pair = list(parameters)
    if len(set(pair)) != 2 or not all(0 <= j < len(names) for j in pair):
        raise ValueError(f"contour needs two different parameters, from 0 to {len(names) - 1}")
    paths = [run.path[:, pair] for run in runs.values()]
    low, high = np.vstack(paths).min(axis=0), np.vstack(paths).max(axis=0)
    margin = np.where(high > low, 0.25 * (high - low), np.maximum(np.abs(high), 1.0))
    sides = np.linspace(low - margin, high + margin, _GRID).T
    heights, point = np.empty((_GRID, _GRID)), theta.copy()
    with np.errstate(all="ignore"):
        for i, j in np.ndindex(heights.shape):
            point[pair] = sides[0, j], sides[1, i]
            heights[i, j] = objective(point.copy())
    ax = _axes(ax)
    levels = np.unique(np.quantile(heights[np.isfinite(heights)], np.linspace(0.05, 0.98, 14) ** 2))
    ax.contour(*sides, heights, levels, colors="0.75", linewidths=0.8, linestyles="solid")
    lines = []
    for k, path in sorted(enumerate(paths), key=lambda item: -len(item[1])):  # the longest underneath
        lines.append(
            (k, *ax.plot(*path.T, color=f"C{k}", linewidth=1.2, marker="o" if len(path) < 60 else "", markersize=3))
        )
        ax.plot(*path[-1], "*", color=f"C{k}", markersize=11, zorder=3)
    _label(ax, names[pair[0]], names[pair[1]])
    _legend(ax, [line for _, line in sorted(lines)], runs)
    return ax
