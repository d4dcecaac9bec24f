"""Which of many coefficients to show, and numbers with the digits that mean something."""

import itertools
import math

import numpy as np

from ...data.rows import Description

INTERCEPT = "intercept"
NOT_ESTIMABLE = "not estimable"
LONGEST = 40  # coefficients that are shown whole
_FIRST_LEVELS = 5
_MOST_NAMES = 5
_LEAST_P_VALUE = 1e-16


def parameter_name(description: Description, j: int) -> str:
    """Without naming every other feature, of which there may be millions."""
    if j == description.p:
        return INTERCEPT
    return description.schema.feature_name(j) if description.schema else f"x{j}"


def outline(description: Description) -> list[int | str]:
    """The positions of the features to show, with a phrase in place of each run that is left out."""
    if description.p <= LONGEST:
        return list(range(description.p))
    if not (description.schema and description.schema.categories):
        return [*range(LONGEST), f"... and {description.p - LONGEST:,} more columns"]
    lines: list[int | str] = []
    for number, column in enumerate(description.schema.columns):
        if len(lines) >= 2 * LONGEST:
            return [*lines, f"... and {len(description.schema.columns) - number:,} more columns"]
        is_long = column.width > 2 * _FIRST_LEVELS + 2
        lines += range(column.start, column.start + (_FIRST_LEVELS if is_long else column.width))
        if is_long:
            lines.append(f"... and {column.width - _FIRST_LEVELS:,} more levels of {column.name}")
    return lines


def listed(description: Description, mask: np.ndarray) -> str:
    """The parameters (p + 1,) in `mask`, with a category's levels counted if they are many."""
    mask, phrases = mask.copy(), []
    for column in description.schema.categories if description.schema else ():
        if (count := int(mask[column.features].sum())) > 3:
            mask[column.features] = False
            phrases.append(f"{count:,} levels of {column.name}")
    positions = np.flatnonzero(mask).tolist()
    names = [parameter_name(description, j) for j in positions[:_MOST_NAMES]] + phrases
    more = f" and {len(positions) - _MOST_NAMES:,} more" if len(positions) > _MOST_NAMES else ""
    return ", ".join(names) + more


def to_precision(value: float, error: float) -> str:
    """Down to the place of the error's fourth digit, within reason."""
    if not math.isfinite(value):
        return ""
    if not (0 < error < math.inf):
        return f"{value:.6g}"
    place = math.floor(math.log10(error)) - 3
    size = math.floor(math.log10(max(abs(value), error)))
    digits = min(size - place + 1, 8)
    if -5 <= size < 10:
        return f"{value:z.{max(digits - size - 1, 0)}f}"
    return f"{value:.{digits - 1}e}"


def p_value(value: float) -> str:
    if math.isnan(value):
        return ""
    if value < _LEAST_P_VALUE:
        return f"<{_LEAST_P_VALUE:g}"
    return f"{value:.4f}" if value >= 1e-3 else f"{value:.1e}"


def aligned(header: list[str], rows: list[list[str] | str], n_labels: int = 1) -> list[str]:
    """Labels to the left and numbers to the right. A row that is only a phrase takes no part in the widths."""
    table = [header, *(row for row in rows if isinstance(row, list))]
    widths = [max(map(len, cells)) for cells in itertools.zip_longest(*table, fillvalue="")]

    def line(row: list[str]) -> str:
        cells = (
            cell.ljust(size) if k < n_labels else cell.rjust(size) for k, (cell, size) in enumerate(zip(row, widths))
        )
        return "  ".join(cells).rstrip()

    return [line(header), *(row if isinstance(row, str) else line(row) for row in rows)]
