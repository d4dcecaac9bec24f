"""Files that the command writes."""

import os
import re

import polars as pl

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_HARMLESS = r"^\s*[-+](([\d.,]*\d[\d.,' ]*)([eE][-+]?\d+)?%?|inf)?\s*$"  # a signed number, or a sign alone


def check_outputs(inputs: list[str], outputs: list[str | None]) -> None:
    """Refuse at the start what could not be written at the end, or would destroy an input."""
    in_use = [os.path.realpath(path) for path in inputs]
    for path in filter(None, outputs):
        real = os.path.realpath(path)
        if real in in_use:
            raise ValueError(f"{path} would be overwritten while it is in use; give the output another name")
        if os.path.isdir(real) or not os.path.isdir(os.path.dirname(real)):
            raise ValueError(f"cannot write {path}: it must name a file in a folder that exists")
        in_use.append(real)


def check_csv_name(path: str | None) -> None:
    if path and re.search(r"\.(parquet|xlsx?|ods|gz|bz2|xz|zst|zip)$", path, re.IGNORECASE):
        raise ValueError(f"predictions are written as plain CSV; give {path} another ending")


def as_plain_text(cells: pl.Series) -> pl.Series:
    """With an apostrophe before text that a spreadsheet would run as a formula."""
    is_formula = cells.str.contains(_FORMULA) & ~cells.str.contains(_HARMLESS)
    return ("'" + cells).zip_with(is_formula, cells).alias(cells.name) if is_formula.any() else cells
