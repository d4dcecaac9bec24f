"""Coefficients: with their intervals, and along a path of penalties."""

import numpy as np
lazy from matplotlib.axes import Axes

from ..results.fit_result import FitResult
from ..results.path import PathResult
from ..results.report.layout import NOT_ESTIMABLE, outline, parameter_name
from ..results.report.table import tabulate
from .axes import AS_TEXT, axes_or_new, label, legend, new_figure

_MOST_OUTPUTS = 10  # as there are colours
_MOST_NAMED = 10
_MOST_LINES = 300


def coefficients(result: FitResult, *, level: float = 0.95, ax: Axes | None = None) -> Axes:
    """The coefficients of `summary` with their confidence intervals, but not the intercept."""
    if not isinstance(result, FitResult):
        raise TypeError(f"pass a result of fit, not {type(result).__name__}")
    description, table = result.description, tabulate(result, level)
    outputs = table.outputs or [""]
    if not description.p or len(outputs) > _MOST_OUTPUTS:
        raise ValueError(f"this plot needs some columns, and at most {_MOST_OUTPUTS} targets or classes")
    places = outline(description)
    lines = np.array([line for line, place in enumerate(places) if isinstance(place, int)])
    shown = [place for place in places if isinstance(place, int)]
    coef, low, high = (
        table.columns[name].reshape(len(outputs), -1)[:, shown] for name in ("coef", "ci_low", "ci_high")
    )

    ax = ax or new_figure(max(1.2 + len(places) * (0.16 + 0.08 * len(outputs)), 2.2)).add_subplot()
    ax.axvline(0, color="black", linewidth=0.8)
    dots = []
    for k in range(len(outputs)):
        heights = lines + 0.7 * ((k + 0.5) / len(outputs) - 0.5)
        ax.hlines(heights, low[k], high[k], color=f"C{k}")
        dots += ax.plot(coef[k], heights, "o", color=f"C{k}", markersize=5)
    names = [place if isinstance(place, str) else parameter_name(description, place) for place in places]
    for line in lines[np.isnan(coef).all(axis=0)]:
        names[line] += f" ({NOT_ESTIMABLE})"
    ax.set_yticks(range(len(places)), names, **AS_TEXT)
    ax.set_ylim(len(places) - 0.5, -0.5)

    subject = "coefficient"
    if len(outputs) < description.n_scores:
        subject += f" against class {description.output_names[0]}"
    label(ax, subject if table.attrs["withheld"] else f"{subject}, with {100 * level:g}% interval")
    if table.outputs:
        legend(ax, dots, outputs)
    return ax


def path(path: PathResult, *, ax: Axes | None = None) -> Axes:
    """The coefficients against alpha and, with `cv`, the held-out loss with its standard error.

    The loss has a panel of its own on a new figure, and a second vertical axis on the `ax` that is given.
    """
    if not isinstance(path, PathResult):
        raise TypeError(f"pass a result of fit_path, not {type(path).__name__}")
    placement = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if ax is None else {"loc": "best"}
    if path.cv_loss is None:
        ax = axes_or_new(ax)
    elif ax is None:
        above, ax = new_figure(6.0).subplots(2, sharex=True, height_ratios=(1, 2))
        _held_out_loss(path, above, ax)
    else:
        _held_out_loss(path, ax.twinx(), ax)

    description, marker = path.description, "o" if len(path.alphas) < 12 else ""
    coef = path.coef.reshape(len(path.alphas), -1)
    # The first to leave zero and, among those that leave together, the largest.
    order = np.lexsort((-np.abs(coef).max(axis=0), -np.count_nonzero(coef, axis=0)))[:_MOST_LINES]
    named, others = order[:_MOST_NAMED], order[_MOST_NAMED:]
    if len(others):
        ax.plot(path.alphas, coef[:, others], color="0.8", linewidth=0.7)
    lines = ax.plot(path.alphas, coef[:, named], marker=marker, markersize=4)
    names = [parameter_name(description, j % description.p) for j in named.tolist()]
    if description.n_outputs > 1:
        outputs = description.output_names
        names = [f"{outputs[j // description.p]}: {name}" for j, name in zip(named.tolist(), names)]
    if path.alphas[-1] > 0:
        ax.set_xscale("log")
    elif len(path.alphas) > 1:
        ax.set_xscale("symlog", linthresh=path.alphas[-2])
    label(ax, "alpha", "coefficient")
    legend(ax, lines, names, fontsize="small", **placement)
    return ax


def _held_out_loss(path: PathResult, ax: Axes, coefficient_axes: Axes) -> None:
    loss, error = path.cv_loss, path.cv_std_err
    assert loss is not None and error is not None and path.best_alpha is not None and path.alpha_1se is not None
    ax.fill_between(path.alphas, loss - error, loss + error, color="black", alpha=0.12, linewidth=0)
    ax.plot(path.alphas, loss, color="black")
    ax.set_ylabel("held-out loss")
    marks = []
    for alpha, style in (path.best_alpha, "--"), (path.alpha_1se, ":"):
        coefficient_axes.axvline(alpha, color="0.4", linestyle=style, linewidth=1)
        marks.append(ax.axvline(alpha, color="0.4", linestyle=style, linewidth=1))
    names = [f"best_alpha {path.best_alpha:.3g}", f"alpha_1se {path.alpha_1se:.3g}"]
    legend(ax, marks, names, loc="best", fontsize="small")
