"""A workbook's sheet as tab-separated text, in which the table is found as in any other file."""

import csv
import re
import zipfile
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from ..messages import note
from .unpack import check_expansion

# A sheet is held in memory whole, with 32 bytes for each cell of the rectangle that it spans.
MOST_BYTES = 2_000_000_000
MOST_CELLS = 50_000_000
_LAST_CELL = re.compile(rb'<dimension ref="\w+:([A-Z]+)(\d+)"')


def sheet_as_text(path: Path, name: str, wanted: str | None, decimal: str, scratch: Path) -> Path:
    """A line for each row, so that messages can give the sheet's own row numbers."""
    try:
        _check_size(path, name)
        with open(path, "rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheet = _choose_sheet(book, name, wanted)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(f"cannot read the workbook {name}: {error}") from None
    if not sheet.height:
        raise ValueError(f"the sheet {sheet.name!r} of {name} is empty")
    with open(scratch / "sheet", "w", encoding="utf-8", newline="") as text:
        rows = sheet.iter_rows(preserve_errors=True)
        csv.writer(text, delimiter="\t").writerows([_as_text(cell, decimal) for cell in row] for row in rows)
    return scratch / "sheet"


def _check_size(path: Path, name: str) -> None:
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        size = sum(part.file_size for part in archive.infolist())
        check_expansion(name, path.stat().st_size, size)
        if size > MOST_BYTES:
            raise ValueError(f"{name} unpacks to over {MOST_BYTES / 1e9:g} GB, the limit; save the sheet as CSV")
        for part in archive.namelist():
            if part.startswith("xl/worksheets/"):
                with archive.open(part) as xml:
                    _check_span(xml.read(4096), name)


def _check_span(start_of_sheet: bytes, name: str) -> None:
    if last_cell := _LAST_CELL.search(start_of_sheet):
        letters, row = (part.decode() for part in last_cell.groups())
        column = sum((ord(letter) - ord("@")) * 26**place for place, letter in enumerate(reversed(letters)))
        if column * int(row) > MOST_CELLS:
            raise ValueError(
                f"a sheet of {name} reaches the cell {letters}{row}, past the limit of {MOST_CELLS:,} cells; "
                "clear any stray cells, or save the table as CSV"
            )


def _choose_sheet(book: CalamineWorkbook, name: str, wanted: str | None) -> CalamineSheet:
    if wanted is not None:
        for title in book.sheet_names:
            if title.casefold() == wanted.casefold():
                return book.get_sheet_by_name(title, load_merged_cells=False)
        raise ValueError(f"{name} has no sheet {wanted!r}; it has {', '.join(map(repr, book.sheet_names))}")
    titles = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    for title in titles:
        if (sheet := book.get_sheet_by_name(title, load_merged_cells=False)).height:
            if len(titles) > 1:
                note(f"reading the sheet {title!r}, of {', '.join(map(repr, titles))}; choose another with --sheet")
            return sheet
    raise ValueError(f"{name} has no rows")


def _as_text(cell: object, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return " ".join(str(cell.value if isinstance(cell, CellError) else cell).splitlines())
