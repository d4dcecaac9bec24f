"""How runs went: the objective by epoch, and their paths over its contours."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy from matplotlib.axes import Axes

from ..kernels.simd import Array
from ..linalg.moments import take_moments
from ..model.options import Options
from ..model.options.penalty import PenaltyOptions
from ..objectives.penalties import build_penalty
from ..objectives.problem import Problem
from ..objectives.quadratic import make_objective
from ..results.fit_result import FitResult
from ..results.minimum import MinimizeResult
from .axes import axes_or_new, label, legend
from .rows import MOST_POINTS, read_rows, sample

type Run = FitResult | MinimizeResult

_GRID = 70
_MOST_EXACT_COLUMNS = 200  # past which the contours come from a sample of the rows


def _runs(results: Run | Mapping[Any, Run]) -> dict[str, Run]:
    runs = list(results.values()) if isinstance(results, Mapping) else [results]
    if not runs or not all(isinstance(run, FitResult | MinimizeResult) for run in runs):
        raise TypeError("pass a result of fit or minimize, or a dict of them by label")
    if isinstance(results, Mapping):
        return {str(name): run for name, run in results.items()}
    return {results.solver: results}


def loss(results: Run | Mapping[Any, Run], *, ax: Axes | None = None) -> Axes:
    """The objective by epoch, of a result or of ``{label: result}``. Any validation loss is a dashed line."""
    runs, ax = _runs(results), axes_or_new(ax)
    lines, names, values = [], [], []
    for name, run in runs.items():
        history = run.trace.columns()
        shown = np.unique(np.geomspace(1, max(run.n_iter, 1), MOST_POINTS).round().astype(int))[: run.n_iter] - 1
        epochs, style = history["epoch"][shown], {"marker": "o" if len(shown) < 40 else "", "markersize": 4}
        lines += ax.plot(epochs, history["objective"][shown], **style)
        names.append(name)
        values += history["objective"][shown].tolist()
        if "validation" in history:
            lines += ax.plot(epochs, history["validation"][shown], linestyle="--", color=lines[-1].get_color(), **style)
            names.append(f"{name}, validation")
    if values and 0 < 10 * min(values) < max(values):
        ax.set_yscale("log")
    if max(run.n_iter for run in runs.values()) > 200:
        ax.set_xscale("log")
    else:
        ax.locator_params("x", integer=True)
    label(ax, "epoch", "objective")
    legend(ax, lines, names)
    return ax


def _landscape(
    result: Run, X: Any, y: Any, sample_weight: Any, offset: Any
) -> tuple[Callable[[Array], ArrayLike], Array, list[str]]:
    """The objective as a function of the flat parameters, their final values, and their names."""
    if isinstance(result, MinimizeResult):
        if result.function is None:
            raise ValueError("this result was unpickled, and no longer has its function")
        return result.function, result.x, [f"x[{j}]" for j in range(len(result.x))]
    if len(result.parameters) > 1:
        raise ValueError("contour needs one target, or two classes")
    penalty_options = {field.name for field in dataclasses.fields(PenaltyOptions)} & result.settings.keys()
    options = Options(**{name: result.settings[name] for name in penalty_options})
    options.alpha = result.alpha
    rows = read_rows(result, X, y, sample_weight, offset)
    is_exact = result.family.is_quadratic and rows.X.p <= _MOST_EXACT_COLUMNS
    moments = take_moments(rows, is_exact)
    penalty = build_penalty(options, rows.description, moments)
    problem = Problem(rows, moments, result.families, penalty, result.has_intercept)
    objective = make_objective(problem if is_exact else problem.on(sample(rows), penalty, False)).as_given()
    names = [*result.feature_names, "intercept"][: rows.X.p + result.has_intercept]
    return lambda theta: objective.evaluate(theta).value, result.parameters[0], names


def contour(
    results: Run | Mapping[Any, Run],
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    parameters: tuple[int, int] = (0, 1),
    ax: Axes | None = None,
) -> Axes:
    """The paths of runs made with ``record_path=True``, over the objective's contours.

    `parameters` picks the two to draw, by position with the intercept last. The others stay where the best run ended.
    """
    runs = _runs(results)
    if any(run.path is None for run in runs.values()):
        raise ValueError("contour needs runs made with record_path=True")
    best = min(runs.values(), key=lambda run: run.objective)
    objective, theta, names = _landscape(best, X, y, sample_weight, offset)
    pair = list(parameters)
    if len(set(pair)) != 2 or not all(0 <= j < len(names) for j in pair):
        raise ValueError(f"contour needs two different parameters, from 0 to {len(names) - 1}")
    paths = [run.path[:, pair] for run in runs.values() if run.path is not None]
    low, high = np.vstack(paths).min(axis=0), np.vstack(paths).max(axis=0)
    margin = np.where(high > low, 0.25 * (high - low), np.maximum(np.abs(high), 1.0))
    sides = np.linspace(low - margin, high + margin, _GRID).T
    heights, point = np.empty((_GRID, _GRID)), theta.copy()
    with np.errstate(all="ignore"):
        for i, j in np.ndindex(heights.shape):
            point[pair] = sides[0, j], sides[1, i]
            heights[i, j] = objective(point.copy())
    ax = axes_or_new(ax)
    levels = np.unique(np.quantile(heights[np.isfinite(heights)], np.linspace(0.05, 0.98, 14) ** 2))
    ax.contour(*sides, heights, levels, colors="0.75", linewidths=0.8, linestyles="solid")
    lines = {}
    for k, path in sorted(enumerate(paths), key=lambda item: -len(item[1])):  # the longest underneath
        [lines[k]] = ax.plot(*path.T, color=f"C{k}", linewidth=1.2, marker="o" if len(path) < 60 else "", markersize=3)
        ax.plot(*path[-1], "*", color=f"C{k}", markersize=11, zorder=3)
    label(ax, names[pair[0]], names[pair[1]])
    legend(ax, [lines[k] for k in range(len(paths))], runs)
    return ax
