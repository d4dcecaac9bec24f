"""The command's arguments. Those of the fit derive from the library's options."""

import argparse
import re
from collections.abc import Callable
from typing import Any, NoReturn

from .. import __version__
from .messages import flag_for
lazy from ..model.options import FIELDS

# These take Python objects, or give results that only Python can see.
NOT_FLAGS = ("resume", "callback", "record_path")
COLUMN_OPTIONS = ("sample_weight",)
_LISTS: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"fastgd: error: {message} (see {self.prog} --help)\n")


def parse_flags(argv: list[str]) -> argparse.Namespace:
    parser = _Parser(prog="fastgd", description="Fit linear models fast.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND", dest="command")
    for name, meaning, add_flags in (
        ("fit", "fit a model to a file", _add_fit_flags),
        ("predict", "apply a saved model to a file", _add_predict_flags),
        ("demo", "run the worked examples", _add_demo_flags),
    ):
        command = commands.add_parser(name, help=meaning, allow_abbrev=False)
        if name in argv[:1]:  # only `fit` needs to import the options
            add_flags(command)
    return parser.parse_args(argv)


def _add_demo_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--plot", metavar="DIR", help="write their pictures here")


def _add_predict_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", help="a file from fit --save")
    add("-o", "--output", metavar="FILE", help="write the CSV here (default: print it)")
    add("--keep", metavar="COL", help="columns to copy to the output", **_LISTS)
    add("--categories", metavar="COL", help="columns whose levels must match in letter case", **_LISTS)
    add("--progress", action=argparse.BooleanOptionalAction, help="show a progress bar while streaming")
    _add_file_flags(parser)


def _add_fit_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--target", metavar="COL", help="a name or a number from 1 (default: the last column); text is classified")
    add("--features", metavar="COL", help="default: all the others, less row numbers", **_LISTS)
    add("--exclude", metavar="COL", help="columns to leave out", **_LISTS)
    add("--categories", metavar="COL", help="columns whose cells are levels, exactly as written", **_LISTS)
    add("--sample-weight", "--weights", metavar="COL", help="a column of weights")
    add("--save", metavar="MODEL", help="write the model as JSON")
    add("--plot", metavar="FILE", help="write a picture of the fit")
    add("--json", action="store_true", help="print JSON in place of the summary")
    _add_file_flags(parser)
    group = parser.add_argument_group("options of the fit")
    for name in FIELDS:
        if name not in (*NOT_FLAGS, *COLUMN_OPTIONS):
            group.add_argument(flag_for(name), default=argparse.SUPPRESS, **_option_settings(name))


def _option_settings(name: str) -> dict[str, Any]:
    meaning = FIELDS[name].metadata["meaning"].replace("%", "%%")
    expected = FIELDS[name].metadata["expected"]
    if expected == "True or False":
        return {"action": argparse.BooleanOptionalAction, "help": meaning}
    return {
        "type": _option_value,
        "nargs": "+" if name == "coef_init" else None,
        "help": f"{meaning}: {expected}" if expected else meaning,
    }


def _add_file_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="CSV or TSV (plain or compressed), Parquet, a workbook, or - for standard input")
    add = parser.add_argument_group("reading the file").add_argument
    add("--sep", help="the separator (default: a comma, semicolon, tab, bar or spaces, as found)")
    add("--decimal", metavar="MARK", help="the decimal mark (default: as found)")
    add("--thousands", metavar="MARK", help="the mark between groups of three digits (default: as found)")
    add("--na", metavar="TEXT", nargs="+", action="extend", help="what is missing, in place of NA, ?, NULL and so on")
    add("--encoding", help="such as cp1252 (default: UTF-8, or what a byte-order mark says)")
    add("--sheet", metavar="NAME", help="a workbook's sheet (default: the first)")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row holds names (default: as found)")
    add("--skip-rows", type=_at_least(0), metavar="N", help="lines above the table (default: as found)")
    add("--chunk-rows", type=_at_least(1), metavar="N", help="stream N rows at a time (default: if the file is large)")


def _at_least(lowest: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not text.isdecimal() or int(text) < lowest:
            raise argparse.ArgumentTypeError(f"must be a whole number, {lowest} or more, not {text!r}")
        return int(text)

    return convert


def _option_value(text: str) -> int | float | str | None:
    """The option's own check then judges it."""
    if re.fullmatch(r"[-+]?\d+", text):
        return int(text)
    if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text):
        return float(text)
    return None if text.lower() == "none" else text
