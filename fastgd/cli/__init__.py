"""The `fastgd` command."""

import argparse
import os
import re
import sys
import warnings
from typing import Any

from .. import __version__
from ..errors import DivergenceError
from ..model.options import FIELDS
from . import commands, demo

_NOT_FLAGS = ("sample_weight", "resume", "callback", "record_path")
_SWITCHES = ("fit_intercept", "average", "progress")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> Any:
        self.exit(2, f"fastgd: error: {message} (see {self.prog} --help)\n")


def _value(text: str) -> Any:
    """The option's own check then judges it."""
    if re.fullmatch(r"[-+]?\d+", text):
        return int(text)
    return (
        float(text)
        if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text)
        else None
        if text.lower() == "none"
        else text
    )


def _add_file_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="a CSV, TSV or Parquet file")
    group = parser.add_argument_group("reading the file")
    group.add_argument("--sep", help="the separator (default: a comma, semicolon, tab, bar or spaces, as found)")
    group.add_argument("--decimal", default=".", help="the decimal mark")
    group.add_argument("--thousands", help="the thousands mark")
    group.add_argument("--encoding", default="utf-8-sig", help="such as cp1252 or utf-16 (default: UTF-8)")
    group.add_argument(
        "--header", action=argparse.BooleanOptionalAction, help="whether the first row holds names (default: as found)"
    )
    group.add_argument("--skip-rows", type=int, metavar="N", help="lines above the table (default: as found)")
    group.add_argument(
        "--chunk-rows", type=int, metavar="N", help="stream N rows at a time (default: if the file is large)"
    )


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="fastgd", description="Fit linear models fast.")
    parser.add_argument("--version", action="version", version=__version__)
    actions = parser.add_subparsers(required=True, metavar="COMMAND")

    show = actions.add_parser("demo", help="run the worked examples")
    show.add_argument("--plot", metavar="DIR", help="write their pictures here")
    show.set_defaults(run=lambda arguments: demo.run(arguments.plot))

    fit = actions.add_parser("fit", help="fit a model to a file", allow_abbrev=False)
    fit.add_argument(
        "--target", metavar="COL", help="a name or a number from 1 (default: the last column); text is classified"
    )
    fit.add_argument("--features", metavar="COL", nargs="+", help="default: all the others, less row numbers")
    fit.add_argument(
        "--categories", metavar="COL", nargs="+", default=[], help="columns to one-hot encode whatever they hold"
    )
    fit.add_argument("--sample-weight", "--weights", metavar="COL", help="a column of repeat counts")
    fit.add_argument("--save", metavar="MODEL", help="write the model as JSON")
    fit.add_argument("--plot", metavar="FILE", help="write a picture of the fit")
    fit.add_argument("--json", action="store_true", help="print JSON in place of the summary")
    _add_file_flags(fit)
    group = fit.add_argument_group("options of the fit")
    for name, field in FIELDS.items():
        if name not in _NOT_FLAGS:
            kind: dict[str, Any] = {"action": argparse.BooleanOptionalAction} if name in _SWITCHES else {"type": _value}
            kind |= {"nargs": "+"} if name == "coef_init" else {}
            meaning = field.metadata["meaning"] + (
                "" if name in _SWITCHES or not field.metadata["expected"] else f": {field.metadata['expected']}"
            )
            group.add_argument(f"--{name.replace('_', '-')}", default=argparse.SUPPRESS, help=meaning, **kind)
    fit.set_defaults(run=commands.fit)

    predict = actions.add_parser("predict", help="apply a saved model to a file", allow_abbrev=False)
    predict.add_argument("model", help="a file from fit --save")
    predict.add_argument("-o", "--output", metavar="FILE", help="write the CSV here (default: print it)")
    _add_file_flags(predict)
    predict.set_defaults(run=commands.predict)
    return parser


def _in_flags(message: object) -> str:
    """One line, with the library's advice put as flags."""
    text = " ".join(str(message).split())
    text = re.sub(
        r"convert it with pandas\.to_numeric.*",
        "correct those cells, or name the column in --categories if they are codes",
        text,
    )
    text = re.sub(r"convert it with astype\('category'\)", "name it in --categories", text).replace(
        "leave it out", "leave it out with --features" if "column" in text else "leave it out"
    )
    return re.sub(
        rf"\b({'|'.join(FIELDS)})=(?:'(\w+)'|(?=\d))", lambda m: f"--{m[1].replace('_', '-')} {m[2] or ''}", text
    )


def main(argv: list[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")  # a console may lack a name's letters
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *rest, **more: print(
                f"fastgd: warning: {_in_flags(message)}", file=sys.stderr
            )  # type: ignore[assignment]
            arguments.run(arguments)
            sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except UnicodeError:
        print(
            f"fastgd: error: {arguments.file} is not {arguments.encoding.removesuffix('-sig')} text; "
            "name its encoding with --encoding, such as cp1252 or utf-16",
            file=sys.stderr,
        )
        return 1
    except (ValueError, TypeError, OSError, ImportError, MemoryError, DivergenceError) as error:
        print(f"fastgd: error: {_in_flags(error) or 'out of memory; try --chunk-rows 100000'}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
