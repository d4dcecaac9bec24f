"""The command's arguments. Those of the fit derive from the library's options."""

import argparse
import contextlib
import re
from collections.abc import Callable
from typing import Any, NoReturn

from .. import __version__
from .messages import flag_for
lazy from ..model.families import FAMILIES
lazy from ..model.options import FIELDS
lazy from .compile import COMMON_LOSSES, LAYOUTS

# These take Python objects, or give results that only Python can see.
NOT_FLAGS = ("resume", "callback", "record_path", "validation")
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
        ("compile", "fill the cache of compiled kernels, as when building an image", _add_compile_flags),
        ("demo", "run the worked examples", _add_demo_flags),
    ):
        command = commands.add_parser(name, help=meaning, allow_abbrev=False)
        if name in argv[:1]:  # the others' flags would need imports of their own
            add_flags(command)
    return parser.parse_args(argv)


def _add_demo_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--plot", metavar="DIR", help="write their pictures here")


def _add_compile_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--loss", nargs="+", choices=FAMILIES, default=COMMON_LOSSES, help=f"default: {' '.join(COMMON_LOSSES)}")
    add("--layout", nargs="+", choices=LAYOUTS, default=list(LAYOUTS), help="the kinds of X (default: all)")


def _add_predict_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", help="a file from fit --save")
    add("-o", "--output", metavar="FILE", help="write the CSV here (default: print it)")
    add("--keep", metavar="COL", help="columns to copy to the output", **_LISTS)
    add("--interval", action="store_true", help="add the columns low and high")
    add("--level", type=float, metavar="P", help="the intervals' confidence (default: 0.95)")
    add("--kind", choices=["mean", "observation"], help="bound the mean of the target (the default), or one new value")
    add("--offset", metavar="COL", help="a column of offsets, or 0 for rates (default: the column that was fitted)")
    add("--categories", metavar="COL", help="columns whose levels must match in letter case", **_LISTS)
    add("--progress", action=argparse.BooleanOptionalAction, help="show a progress bar while streaming")
    _add_file_flags(parser)


def _add_fit_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--target", metavar="COL", help="a name or a number from 1 (default: the last column); text is classified")
    add("--features", metavar="COL", help="default: all the others, less row numbers", **_LISTS)
    add("--exclude", metavar="COL", help="columns to leave out", **_LISTS)
    add("--categories", metavar="COL", help="columns whose cells are levels, exactly as written", **_LISTS)
    add("--save", metavar="MODEL", help="write the model as JSON")
    add("--plot", metavar="FILE", help="write a picture of the fit")
    add("--json", action="store_true", help="print JSON in place of the summary")
    _add_file_flags(parser)
    group = parser.add_argument_group("options of the fit")
    for name in FIELDS:
        if name not in NOT_FLAGS:
            spellings = [flag_for(name), "--weights"] if name == "sample_weight" else [flag_for(name)]
            group.add_argument(*spellings, default=argparse.SUPPRESS, **_option_settings(name))


def _option_settings(name: str) -> dict[str, Any]:
    meaning = FIELDS[name].metadata["meaning"].replace("%", "%%")
    expected = FIELDS[name].metadata["expected"]
    several = {"nargs": "+", "action": "extend"}
    match name:
        case "sample_weight":
            return {"metavar": "COL", "help": "a column of weights"}
        case "offset":
            return {"metavar": "COL", "help": "a column to add to each row's score"}
        case "cluster":
            return {"metavar": "COL", "help": "one or two columns of keys, for cluster-robust errors", **several}
        case "cv":
            return {"metavar": "N", "type": _at_least(2), "help": "the number of folds for --alpha cv (default: 5)"}
        case "penalty_factor":
            return {"metavar": "COL=NUMBER", "type": _factor, "help": meaning, **several}
        case "bounds":
            meaning += "; leave an end empty for none, and COL= out for all the columns"
            return {"metavar": "COL=LOW:HIGH", "type": _bound, "help": meaning, **several}
        case "coef_init":
            return {"metavar": "NUMBER", "type": float, "help": meaning, **several}
    if expected == "True or False":
        return {"action": argparse.BooleanOptionalAction, "help": meaning}
    return {"type": _option_value, "help": f"{meaning}: {expected}" if expected else meaning}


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


def _factor(text: str) -> tuple[str, float]:
    column, _, factor = text.rpartition("=")
    with contextlib.suppress(ValueError):
        if column:
            return column, float(factor)
    raise argparse.ArgumentTypeError(f"must be COL=NUMBER, as in age=0, not {text!r}")


def _bound(text: str) -> tuple[str, tuple[float | None, float | None]]:
    """The column is "" where the bound is for all."""
    column, _, interval = text.rpartition("=")
    with contextlib.suppress(ValueError):
        low, high = (float(end) if end else None for end in interval.split(":"))
        return column, (low, high)
    raise argparse.ArgumentTypeError(f"must be COL=LOW:HIGH or LOW:HIGH, as in price=:0 or 0:, not {text!r}")


def _option_value(text: str) -> int | float | str | None:
    """The option's own check then judges it."""
    if re.fullmatch(r"[-+]?\d+", text):
        return int(text)
    if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text):
        return float(text)
    return None if text.lower() == "none" else text
