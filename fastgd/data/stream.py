"""Chunks that arrive one after another."""

import contextlib
import copy
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Never

import numpy as np
lazy from tqdm.auto import tqdm

from ..limits import require_memory
from ..model.options import Options
from ..tuning import FEW_COLUMNS, LARGEST_HESSIAN
from .features import NewLevels
from .inputs import conform, prepare
from .recoding import Recoding
from .rows import Description, Rows, Source, concatenate
from .series import Given
from .targets import class_order

type Chunk = Sequence[Given]  # (X, y) or (X, y, sample_weight)

_MOST_GATHERED = 1 << 23  # values
_CHUNK_OVERHEAD = 256  # the memory of a chunk's Python objects, in values
_SQUARE_COPIES = 5  # p × p arrays alive at once while sums are merged


def _is_empty(values: Given) -> bool:
    return not values if isinstance(values, list) else getattr(values, "shape", ())[:1] == (0,)


def prepare_part(
    chunk: Chunk, options: Options, earlier: Description | None, new_levels: NewLevels, for_estimator: bool = False
) -> Rows | None:
    """One chunk or partition, checked against the earlier ones and numbered by their classes; None if it is empty."""
    X, y, *rest = chunk
    if _is_empty(X) and _is_empty(y):
        return None
    weights = rest[0] if rest and rest[0] is not None else options.sample_weight
    schema = earlier.schema if earlier else None
    rows, _ = prepare(X, y, weights, options, schema, True, for_estimator=for_estimator, new_levels=new_levels)
    if earlier is None:
        return rows
    rows = conform(rows, earlier)
    return rows if earlier.classes is None else rows.with_classes(earlier.classes)


@contextlib.contextmanager
def naming(name: str) -> Iterator[None]:
    """Put the part's name in front of any complaint about its data."""
    try:
        yield
    except (ValueError, TypeError) as error:
        raise (ValueError if isinstance(error, ValueError) else TypeError)(f"{name}: {error}") from None


class Outgrown(ValueError):
    """A first pass was given up, since late levels made the columns too many for the sums that it was taking.

    The stream now knows all its levels, and can be measured afresh.
    """


class Stream(Source):
    """A source that holds one chunk at a time.

    In the first pass a chunk may bring new levels or gaps. The schema then grows, and the sum so far is `recoded`.
    """

    def __init__(
        self,
        chunks: Iterable[Chunk] | Callable[[], Iterable[Chunk]],
        options: Options,
        show_progress: Callable[[], bool],
    ) -> None:
        _refuse_arrays(options)
        self._open = chunks if callable(chunks) else lambda: chunks
        self._options = options
        self._show_progress = show_progress
        self.repeatable = callable(chunks) or not isinstance(chunks, Iterator)
        if not self.repeatable and not options.family.is_quadratic:
            raise ValueError(
                f"loss={options.loss!r} needs several passes, and an iterator gives one; "
                "pass a list, or a function that returns the chunks afresh"
            )
        if not self.repeatable and options.asks_for_sandwich:
            raise ValueError(
                "robust and clustered errors need a second pass, and an iterator gives one; "
                "pass a list, or a function that returns the chunks afresh"
            )
        self._n_rows: int | None = None
        self._passes = 0
        self._pending: Iterator[tuple[int, Chunk]] | None = self._describe(enumerate(self._open()))

    def _describe(self, chunks: Iterator[tuple[int, Chunk]]) -> Iterator[tuple[int, Chunk]]:
        """Read up to the first chunk that has rows, and put it back."""
        for number, chunk in chunks:
            if (rows := self._prepare(number, chunk, None)) is not None:
                self.description = replace(rows.description, classes=None)
                self.class_order = class_order(chunk[1]) if self._options.family.takes_labels else None
                return itertools.chain(iter([(number, chunk)]), chunks)
        raise ValueError("the stream has no rows")

    def _prepare(self, number: int, chunk: Chunk, earlier: Description | None) -> Rows | None:
        if not isinstance(chunk, tuple | list) or len(chunk) not in (2, 3):
            raise TypeError(f"chunk {number} must be (X, y) or (X, y, sample_weight), not {type(chunk).__name__}")
        with naming(f"chunk {number}"):
            if len(chunk) == 3 and chunk[2] is not None and self._options.sample_weight is not None:
                raise ValueError("it has weights of its own, but sample_weight names a column")
            new_levels = NewLevels.IGNORE if self._passes > 1 else NewLevels.ADD_DECLARED
            return prepare_part(chunk, self._options, earlier, new_levels)

    def gathered(self) -> Source:
        """The rows in memory, if they are wide arrays that take less room than their p × p products."""
        description = self.description
        if self._pending is None or description.schema or description.p <= FEW_COLUMNS:
            return self
        room = min(description.p**2 // 2, _MOST_GATHERED)
        held: list[tuple[int, Chunk]] = []
        for number, chunk in self._pending:
            if (rows := self._prepare(number, chunk, description)) is None:
                continue
            room -= rows.X.entries + rows.Y.size + _CHUNK_OVERHEAD
            if room < 0 or rows.X.is_dense != description.layout.is_dense:
                self._pending = itertools.chain(iter([*held, (number, chunk)]), self._pending)
                return self
            with naming(f"chunk {number}"):
                rows.refuse_missing()
            self._grow(rows.description)
            held.append((number, copy.deepcopy(chunk)))  # the next chunk may be read into the same buffer
        parts = [rows for number, chunk in held if (rows := self._prepare(number, chunk, description))]
        return concatenate(parts, self.description, self.class_order)

    def reduce[Sum](self, task: Callable[..., Sum], *arguments: object) -> Sum:
        chunks = self._pending or enumerate(self._open())
        self._pending = None
        self._passes += 1
        total: Any = None  # sums add, and those of a first pass can be recoded
        n_rows = 0
        with contextlib.ExitStack() as stack:
            bar = None
            for number, chunk in chunks:
                if (rows := self._prepare(number, chunk, self.description)) is None:
                    continue
                if self._passes == 1 and (recoding := self._grow(rows.description)):
                    if self.repeatable and recoding.old.p <= LARGEST_HESSIAN < recoding.new.p:
                        self._start_again(chunks)
                    total = None if total is None else total.recoded(recoding)
                with naming(f"chunk {number}"):
                    part = task(rows, *arguments)
                total = part if total is None else total + part
                n_rows += rows.X.n
                if bar is None and self._show_progress():
                    bar = tqdm(
                        desc=f"pass {self._passes}", total=self._n_rows, unit="row", unit_scale=True, leave=False
                    )
                    stack.enter_context(bar)
                if bar is not None:
                    bar.update(n_rows - bar.n)
        if self._n_rows not in (None, n_rows):
            raise ValueError(
                f"the stream gave {self._n_rows:,} rows in its first pass and {n_rows:,} in pass {self._passes}; "
                "it must start afresh each time"
            )
        self._n_rows = n_rows
        return total

    def _start_again(self, rest: Iterator[tuple[int, Chunk]]) -> Never:
        for number, chunk in rest:
            if (rows := self._prepare(number, chunk, self.description)) is not None:
                self._grow(rows.description)
        self._passes = 0
        raise Outgrown(
            f"levels in later chunks bring the columns to {self.description.p:,}; "
            "give the first chunk's categories a type that lists all their levels"
        )

    def _grow(self, latest: Description) -> Recoding | None:
        """Take in a chunk's new levels and flags, and any coarser rounding."""
        recoding = None
        schema = self.description.schema
        if schema and latest.schema and latest.schema is not schema:
            if not self.repeatable:
                remedy = "pass a function that returns the chunks afresh"
                require_memory(_SQUARE_COPIES * latest.p**2, f"one pass over {latest.p:,} columns", remedy)
            recoding = Recoding(schema, latest.schema)
            grown = recoding.description(self.description)
            self.description = replace(grown, layout=latest.layout, categories=latest.categories)
        if latest.rounding is not None:
            rounding = np.maximum(self.description.column_rounding(), latest.rounding)
            self.description = replace(self.description, rounding=rounding)
        return recoding


def _refuse_arrays(options: Options) -> None:
    """A stream's rows cannot be matched with one array for them all."""
    if not isinstance(options.sample_weight, str | None):
        raise ValueError("fit_stream takes weights with each chunk, as (X, y, sample_weight), or a column's name")
    if options.offset is not None and not np.isscalar(options.offset):
        raise ValueError("fit_stream takes offset as the name of a column of each chunk's X, not as an array")
    cluster = options.cluster
    names = cluster if isinstance(cluster, list | tuple) else [cluster]
    if cluster is not None and not (len(names) <= 2 and all(isinstance(name, str) for name in names)):
        raise ValueError("fit_stream takes cluster as the names of columns of each chunk's X, not as an array")
