"""A summary as arrays, as text and as HTML, none of which needs pandas."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
lazy import html
lazy import textwrap

import numpy as np

from ...data.rows import Description
from ...kernels.simd import Array
from ..summary import Attrs, check_level, coefficient_columns, estimates_of, fit_statistics
from .layout import INTERCEPT, NOT_ESTIMABLE, aligned, outline, p_value, parameter_name, to_precision
from .notes import write_notes
lazy from ..fit_result import FitResult

_MOST_OUTPUTS = 10
_LINE = 100


@dataclass
class Table:
    """Each column has an entry for each of `names`, or for each of those under each of `outputs`."""

    description: Description
    outputs: list[str] | None  # targets or classes, if there are several
    columns: dict[str, Array]
    aliased: Array
    attrs: Attrs
    notes: list[str]

    @property
    def _width(self) -> int:
        return len(self.aliased) // len(self.outputs or [None])

    @property
    def names(self) -> list[str]:
        return [*self.description.feature_names, INTERCEPT][: self._width]

    def _cells(self, at: int) -> list[str]:
        if self.aliased[at]:
            return [NOT_ESTIMABLE]
        coef, error, statistic, tail, low, high = (float(values[at]) for values in self.columns.values())
        if math.isnan(error):
            return [to_precision(coef, error)]
        test = [f"{statistic:.2f}" if abs(statistic) < 1e4 else f"{statistic:.3g}", p_value(tail)]
        coef_cell, error_cell, low_cell, high_cell = (to_precision(value, error) for value in (coef, error, low, high))
        return [coef_cell, error_cell, *test, low_cell, high_cell]

    def _rows(self) -> Iterator[list[str] | str]:
        places = outline(self.description) + list(range(self.description.p, self._width))
        outputs = self.outputs or [""]
        for number, output in enumerate(outputs[:_MOST_OUTPUTS]):
            for line, place in enumerate(places):
                if isinstance(place, str):
                    yield place
                    continue
                cells = [parameter_name(self.description, place), *self._cells(number * self._width + place)]
                yield cells if self.outputs is None else ["" if line else output, *cells]
        if len(outputs) > _MOST_OUTPUTS:
            yield f"... and the tables of {len(outputs) - _MOST_OUTPUTS:,} more"

    @property
    def _labels(self) -> list[str]:
        return [""] if self.outputs is None else ["", ""]

    @property
    def _header(self) -> list[str]:
        return [*self._labels, *(["coef"] if self.attrs["withheld"] else self.columns)]

    def __str__(self) -> str:
        lines = aligned(self._header, list(self._rows()), len(self._labels))
        notes = (textwrap.fill(note, _LINE, subsequent_indent="  ", break_on_hyphens=False) for note in self.notes)
        return "\n".join([*lines, "", *notes])

    def html(self) -> str:
        header = self._header

        def cells(row: list[str] | str, n_labels: int) -> str:
            if isinstance(row, str):
                return f'<td colspan="{len(header)}" style="text-align: left">{html.escape(row)}</td>'
            padded = [html.escape(cell) for cell in row] + [""] * (len(header) - len(row))
            labels = "".join(f'<th style="text-align: left">{cell}</th>' for cell in padded[:n_labels])
            return labels + "".join(f'<td style="text-align: right">{cell}</td>' for cell in padded[n_labels:])

        head = "".join(f'<th style="text-align: right">{name}</th>' for name in header)
        body = "".join(f"<tr>{cells(row, len(self._labels))}</tr>" for row in self._rows())
        notes = "<br>".join(map(html.escape, self.notes))
        # The classes keep a notebook from reading dollar signs in names as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><table class="dataframe"><thead><tr>{head}</tr></thead>'
            f"<tbody>{body}</tbody></table><p>{notes}</p></div>"
        )


def tabulate(result: FitResult, level: float = 0.95) -> Table:
    check_level(level)
    description, estimates = result.description, estimates_of(result)

    def flat(values: Array) -> Array:
        return values.reshape(-1, description.p + 1)[:, : description.p + result.has_intercept].ravel()

    columns = {name: flat(values) for name, values in coefficient_columns(estimates, level).items()}
    n_outputs = np.size(estimates.parameters) // (description.p + 1)
    outputs = None if result.coef.ndim == 1 else description.output_names[-n_outputs:]
    attrs = fit_statistics(result, estimates)
    notes = write_notes(result, estimates, attrs, level)
    return Table(description, outputs, columns, flat(estimates.aliased()), attrs, notes)
