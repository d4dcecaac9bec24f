"""A fit beside its data."""

from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes

from ..data.design import Design
from ..data.matrices import DenseMatrix
from ..kernels.simd import Array
from ..results.fit_result import FitResult
from ..results.inference.intervals import intervals_of, means_of, why_none
from ..results.summary import check_level, estimates_of
from .axes import axes_or_new, label, legend
from .rows import MOST_POINTS, read_rows, sample

_LARGEST = 50  # residuals that are drawn however many rows there are


def _means(result: FitResult, scores: Array) -> Array:
    """(n, targets); for labels that have no probabilities, the scores."""
    return scores if _is_margin(result) else means_of(result.family, scores)


def _is_margin(result: FitResult) -> bool:
    return result.family.takes_labels and not result.family.has_probabilities


def _require_one_score(result: FitResult) -> None:
    if result.description.n_scores > 1:
        raise ValueError("this plot needs a regression or two classes; fastgd.plot.coefficients takes any fit")


def _target_name(result: FitResult) -> str:
    name = ", ".join(result.description.target_names or ["y"])
    if result.classes is None:
        return name
    return f"{'score' if _is_margin(result) else 'P'}({name} is {result.classes[1]})"


def _dots(n: int) -> dict[str, Any]:
    return {"s": 24, "alpha": 0.9} if n < 300 else {"s": 4, "alpha": 0.4}


def _heights(result: FitResult, y: Array, offset: Array) -> Array:
    """The targets on the scale of a model whose offset is zero."""
    family = result.family
    if family.takes_labels:
        return 2 * y - 1 if _is_margin(result) else y
    if not len(offset):
        return y
    with np.errstate(divide="ignore"):
        return family.mean(family.link(y) - offset[0])


def surface(
    result: FitResult, X: Any, y: Any, *, offset: Any = None, level: float = 0.95, ax: Axes | None = None
) -> Axes:
    """The data and the fitted plane of a two-column model, or the line of a one-column one.

    The line has a confidence band at this `level`, if the fit has standard errors.
    """
    description = result.description
    if description.p not in (1, 2) or description.n_targets > 1:
        raise ValueError(
            f"surface needs one or two columns and one target, but the model has {description.p} columns; "
            "try fastgd.plot.residuals"
        )
    _require_one_score(result)
    check_level(level)
    rows, is_line = sample(read_rows(result, X, y, offset=offset)), description.p == 1
    ax, points = axes_or_new(ax, None if is_line else "3d"), rows.X.dense()
    grid = np.meshgrid(*(np.linspace(column.min(), column.max(), 200 if is_line else 12) for column in points.T))
    design = Design(description, DenseMatrix(np.column_stack([side.ravel() for side in grid])))
    heights = _means(result, design.scores(result.parameters)).reshape(grid[0].shape)
    ax.scatter(*points.T, _heights(result, rows.Y[0], rows.response.offset), **_dots(rows.X.n))
    if not is_line:
        ax.plot_surface(*grid, heights, color="C1", alpha=0.35)  # type: ignore[attr-defined]
        ax.set_box_aspect(None, zoom=0.88)  # type: ignore[call-arg]  # leaves room for the vertical label
    else:
        [line] = ax.plot(*grid, heights, color="C1")
        if not (why_none(result, estimates_of(result)) or result.aliased):
            _, low, high = intervals_of(result, design, level)
            band = ax.fill_between(grid[0], low.ravel(), high.ravel(), color="C1", alpha=0.25, linewidth=0)
            legend(ax, [line, band], ["fit", f"{100 * level:g}% confidence band"])
    label(ax, *result.feature_names, _target_name(result) + (" at offset 0" if description.needs_offset else ""))
    return ax


def residuals(
    result: FitResult, X: Any, y: Any, *, sample_weight: Any = None, offset: Any = None, ax: Axes | None = None
) -> Axes:
    """Residuals against fitted values; for a loss with a link, deviance residuals.

    Weights scale each residual by their square root. Of many rows it draws a sample, and the largest residuals of all.
    """
    _require_one_score(result)
    rows, ax = read_rows(result, X, y, sample_weight, offset), axes_or_new(ax)
    has_link = bool(result.family.link_name) and not _is_margin(result)
    scores = rows.scores(result.parameters, np.zeros(rows.X.p))
    for family, targets, own, means in zip(result.families, rows.Y, scores.T, _means(result, scores).T):
        errors = _heights(result, targets, np.empty(0)) - means
        if has_link:
            errors = np.sign(errors) * np.sqrt(np.maximum(family.deviances(targets, own), 0.0))
        errors = errors * np.sqrt(rows.weights_or_ones())
        shown = np.flatnonzero(rows.weights_or_ones())
        if len(shown) > MOST_POINTS:
            largest = np.argpartition(np.abs(errors), -_LARGEST)[-_LARGEST:]
            shown = np.union1d(np.random.default_rng(0).choice(shown, MOST_POINTS), largest)
        ax.scatter(means[shown], errors[shown], **_dots(len(shown)))
    ax.axhline(0, color="black", linewidth=0.8)
    is_less_offset = result.description.needs_offset and not rows.description.has_offset
    fitted = f"fitted {_target_name(result)}" + (" at offset 0" if is_less_offset else "")
    label(ax, fitted, "deviance residual" if has_link else "residual")
    return ax
