"""A file as DataFrames, whole or in chunks. pandas and pyarrow do the reading; rows are labelled by their line."""

import os
import re
import sys
import unicodedata
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..errors import import_extra, memory_limit
from .layout import MISSING, MISSING_NUMBER, find_layout

_CHUNK_CELLS = 2_000_000
_ROW_NUMBER_NAME = re.compile(
    r"(unnamed: 0|__index_level_0__|#|id|idx|index|no\.?|nr\.?|obs|row[ _]?(id|no|num|number)?|rownames)", re.IGNORECASE
)
_GROUPED_DIGITS = re.compile(r"[-+]?\d[\d.' \xa0\u202f]*[,' \xa0\u202f]\d[\d,.]*([eE][-+]?\d+)?")


def note(message: str) -> None:
    print(f"fastgd: note: {message}", file=sys.stderr)


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


class Table:
    def __init__(self, path: str, flags: Any, wanted: list[str]) -> None:
        self.path, self._flags = path, flags
        if os.path.exists(path) and not os.path.isfile(path):
            raise ValueError(f"{path} is not a regular file; save the table as one first")
        with open(path, "rb") as file:
            start = file.read(4)
        if start.startswith((b"\x1f\x8b", b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            raise ValueError(f"{path} is compressed or a workbook; unpack it, or save the sheet as CSV")
        self._is_parquet = start == b"PAR1"
        if self._is_parquet:
            self._parquet = import_extra("pyarrow.parquet", "parquet").ParquetFile(path)
            index = (self._parquet.schema_arrow.pandas_metadata or {}).get("index_columns", [])
            self._given, self._labels = (
                self._parquet.schema_arrow.names,
                [name for name in index if isinstance(name, str)],
            )
            self._has_header, size = True, 8 * self._parquet.metadata.num_rows * len(self._given)
        else:
            self._layout = layout = find_layout(path, flags, wanted)
            self._given, self._labels, self._has_header, size = (
                layout.names,
                [],
                layout.has_header,
                os.path.getsize(path),
            )
            self._text = {name or f"col{j + 1}" for j, name in enumerate(layout.names) if layout.is_text[j]}
            if layout.n_titles:
                note(f"skipped {layout.n_titles} line{'s' * (layout.n_titles > 1)} of title above the table")
        self.names = [name or f"col{j + 1}" for j, name in enumerate(self._given)]
        if (
            repeated := [name for name in self.names if self.names.count(name) > 1]
            if len(set(self.names)) < len(self.names)
            else []
        ):
            raise ValueError(f"{path} has more than one column named {repeated[0]!r}")
        if flags.chunk_rows is not None and flags.chunk_rows < 1:
            raise ValueError("--chunk-rows must be 1 or more")
        self.chunk_rows = flags.chunk_rows or (
            max(100, _CHUNK_CELLS // len(self.names)) if size > memory_limit() / 16 else None
        )

    def find(self, wanted: str) -> str:
        """The column with this name, in any letter case, or at this place from 1."""
        matches = (
            [wanted] if wanted in self.names else [name for name in self.names if _folded(name) == _folded(wanted)]
        )
        if len(matches) > 1:
            raise ValueError(
                f"{wanted!r} could mean the column {matches[0]!r} or {matches[1]!r}; match its letter case"
            )
        if not matches and wanted.isdigit() and 0 < int(wanted) <= len(self.names):
            return self.names[int(wanted) - 1]
        if not matches:
            raise ValueError(f"{self.path} has no column {wanted!r}; it has {', '.join(map(repr, self.names[:30]))}")
        return matches[0]

    def find_for_model(self, name: str) -> str:
        """As `find`, but a model's column is never taken for a place."""
        if name.isdigit() and name not in self.names:
            raise ValueError(f"{self.path} has no column {name!r}")
        return self.find(name)

    def frames(self, as_text: list[str]) -> Iterator[Any]:
        """Without blank rows, and with the spaces around text taken off."""
        import pandas

        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pandas.errors.DtypeWarning)
            warnings.simplefilter("error", pandas.errors.ParserWarning)
            try:
                for frame in self._read_parquet() if self._is_parquet else self._read_text(as_text):
                    if len(frame := self._tidy(frame, as_text)):
                        yield frame
            except (pandas.errors.ParserError, pandas.errors.ParserWarning) as error:
                raise ValueError(
                    f"{self.path} is not a regular table: {str(error).rpartition('C error: ')[2]}"
                ) from None

    def _read_parquet(self) -> Iterator[Any]:
        start = 1
        for batch in self._parquet.iter_batches(self.chunk_rows) if self.chunk_rows else [self._parquet.read()]:
            frame = batch.to_pandas(ignore_metadata=True, split_blocks=True)
            frame.index += start
            start += len(frame)
            yield frame

    def _read_text(self, as_text: list[str]) -> Iterator[Any]:
        import pandas

        layout, flags = self._layout, self._flags
        text = self._text | set(as_text)
        # Skipping spaces halves pandas' speed. Plain numbers parse with them, and `_tidy` strips any that come later.
        is_plain = not (text or layout.has_spaces or flags.thousands) and flags.decimal == "."
        read = pandas.read_csv(
            self.path, sep=layout.separator, header=None, names=self.names, index_col=False, skiprows=layout.skipped,
            skip_blank_lines=False, skipinitialspace=not is_plain, encoding=flags.encoding, decimal=flags.decimal,
            thousands=flags.thousands, dtype=dict.fromkeys(text, object), keep_default_na=False, compression=None,
            na_values={name: [""] if name in text else list(MISSING_NUMBER) for name in self.names},
            chunksize=self.chunk_rows,
        )  # fmt: skip
        for frame in read if self.chunk_rows else [read]:
            frame.index += layout.skipped + 1
            yield frame

    def _tidy(self, frame: Any, as_text: list[str]) -> Any:
        import pandas

        for name in frame.columns[[dtype.kind == "O" for dtype in frame.dtypes]] if not self._is_parquet else ():
            column = frame[name]
            if name in self._text or name in as_text:
                codes, levels = pandas.factorize(column)
                levels = levels.astype(str).str.strip()
                is_missing = levels.isin([""] if name in as_text else MISSING)  # NA may be North America
                numbers, levels = pandas.factorize(levels.where(~is_missing), sort=True)
                frame[name] = pandas.Categorical.from_codes(np.append(numbers, -1)[codes], levels)
            else:  # numbers, but for some cells: perhaps only marks for missing with spaces after them
                cells = column.map(lambda cell: cell.strip() if isinstance(cell, str) else cell)
                cells = cells.mask(cells.isin(MISSING_NUMBER))
                numbers = pandas.to_numeric(cells, errors="coerce") if self._flags.decimal == "." else cells
                frame[name] = numbers if numbers.count() == cells.count() else cells
        if not self._is_parquet and (blank := frame.iloc[:, -1].isna()).any():
            lines = blank.index[blank][frame[blank].isna().all(axis=1)]
            frame = frame.drop(index=lines)
            if frame.shape[1] == 1 and len(frame) and lines[0] < frame.index[-1]:
                note(f"skipped blank lines, from line {lines[0]}; write NA in one that stands for a missing value")
        return frame

    def unused_columns(self, frame: Any) -> list[str]:
        """Those that hold no data of their own: empty ones with no name, and row numbers or labels."""
        unused = [
            name
            for name, given in zip(self.names, self._given)
            if not (given and self._has_header) and frame[name].isna().all()
        ]
        for name, given in zip(self.names, self._given):
            column, is_first = frame[name], name == next((other for other in self.names if other not in unused), None)
            if name in self._labels or (
                is_first and not given and column.dtype.kind != "f" and (column.is_unique or column.dtype.kind == "i")
            ):
                unused.append(name)
            elif (
                name not in unused
                and len(self.names) - len(unused) > 2
                and len(frame) > 2
                and column.dtype.kind in "iuf"
            ):
                is_named = self._has_header and (not given or bool(_ROW_NUMBER_NAME.fullmatch(given)))
                if is_named or (is_first and not self._has_header and column.iloc[0] in (0, 1)):
                    steps = np.diff(column.to_numpy())
                    unused += [name] * bool(
                        (steps == 1).all() or (is_named and (column % 1 == 0).all() and column.is_unique)
                    )
        return unused


def refuse_misread_numbers(frame: Any, name: str) -> None:
    """Name the flag that would read a column whose numbers came out as text."""
    if frame[name].dtype.kind == "O":
        cells = frame[name].dropna().iloc[:1000].astype(str)
        if (
            len(marked := cells[[bool(_GROUPED_DIGITS.fullmatch(cell)) for cell in cells]])
            and cells.str.contains(r"^[-+\d]").mean() > 0.5
        ):
            raise ValueError(
                f"column {name!r} has {marked.iloc[0]!r} in row {marked.index[0]}; "
                "pass --decimal , if that is a decimal comma, or --thousands with the mark that groups digits"
            )


def refuse_totals(frame: Any) -> None:
    """A spreadsheet's closing row of sums is not an observation."""
    for name, cell in frame.iloc[-1].items():
        if (
            isinstance(cell, str)
            and _folded(cell).rstrip(":") in ("total", "totals", "sum", "grand total")
            and (frame[name] == cell).sum() == 1
        ):
            raise ValueError(f"row {frame.index[-1]} looks like a row of totals ({cell!r}); delete it")
