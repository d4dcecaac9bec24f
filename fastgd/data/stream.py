"""Chunks that arrive one after another."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from ..model.options import Options
from .inputs import prepare
from .rows import Description, Rows, Source


def _is_empty(values: Any) -> bool:
    return not values if isinstance(values, list) else getattr(values, "shape", ())[:1] == (0,)


def prepare_part(
    chunk: Any, options: Options, description: Description | None, name: str, is_reread: bool = False
) -> Rows | None:
    """One chunk or partition, checked against the first and numbered by the classes of all; None if it is empty."""
    if not isinstance(chunk, tuple | list) or len(chunk) not in (2, 3):
        raise TypeError(f"{name} must be (X, y) or (X, y, sample_weight), not {type(chunk).__name__}")
    X, y, weights = (*chunk, None)[:3]
    if all(_is_empty(part) for part in (X, y)):
        return None
    with naming(name):
        rows = prepare(X, y, weights, options, description.schema if description else None, True, is_reread)[0]
        if description is not None:
            if (rows.X.p, len(rows.Y)) != (description.p, description.n_targets):
                raise ValueError(
                    f"it has {rows.X.p} columns and {len(rows.Y)} targets, but the first has {description.p} and "
                    f"{description.n_targets}"
                )
            if description.schema and description.schema.levels and rows.description.schema is None:
                raise ValueError("X must be a DataFrame, as in the first")
            return rows if description.classes is None else rows.with_classes(description.classes)
        return rows


@contextlib.contextmanager
def naming(name: str) -> Iterator[None]:
    """Put the part's name in front of any complaint about its data."""
    try:
        yield
    except (ValueError, TypeError) as error:
        raise (ValueError if isinstance(error, ValueError) else TypeError)(f"{name}: {error}") from None


class Stream(Source):
    """A source that holds one chunk at a time."""

    def __init__(self, chunks: Any, options: Options, show_progress: Callable[[], bool]) -> None:
        self._open, self._options, self._show_progress = (
            chunks if callable(chunks) else lambda: chunks,
            options,
            show_progress,
        )
        if options.sample_weight is not None:
            raise ValueError("fit_stream takes weights with each chunk, as (X, y, sample_weight)")
        self.repeatable = callable(chunks) or not isinstance(chunks, Iterator)
        if not self.repeatable and not options.family.is_quadratic:
            raise ValueError(
                f"loss={options.loss!r} needs several passes, and an iterator gives one; "
                "pass a list, or a function that returns the chunks afresh"
            )
        self._n_rows: int | None = None
        self._passes = 0
        self._pending: Iterator[tuple[int, Any]] | None = enumerate(self._open())
        for number, chunk in self._pending:
            if (rows := prepare_part(chunk, options, None, f"chunk {number}")) is not None:
                self.description = replace(rows.description, classes=None)
                self._pending = itertools.chain(iter([(number, chunk)]), self._pending)
                return
        raise ValueError("the stream has no rows")

    def reduce(self, task: Callable[..., Any], *arguments: Any) -> Any:
        chunks, self._pending = self._pending or enumerate(self._open()), None
        total, n_rows, bar = None, 0, None
        self._passes += 1
        try:
            for number, chunk in chunks:
                if (
                    rows := prepare_part(chunk, self._options, self.description, f"chunk {number}", self._passes > 1)
                ) is None:
                    continue
                with naming(f"chunk {number}"):
                    part = task(rows, *arguments)
                total, n_rows = part if total is None else total + part, n_rows + rows.X.n
                if bar is None and self._show_progress():
                    from tqdm.auto import tqdm

                    bar = tqdm(
                        desc=f"pass {self._passes}", total=self._n_rows, unit="row", unit_scale=True, leave=False
                    )
                if bar is not None:
                    bar.update(n_rows - bar.n)
        finally:
            if bar is not None:
                bar.close()
        if self._n_rows not in (None, n_rows):
            raise ValueError(
                f"the stream gave {self._n_rows:,} rows in its first pass and {n_rows:,} in pass {self._passes}; "
                "it must start afresh each time"
            )
        self._n_rows = n_rows
        return total
