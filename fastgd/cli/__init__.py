"""The `fastgd` command."""

import io
import os
import sys
import warnings
from argparse import Namespace

from .flags import parse_flags
from .messages import in_flags, say
lazy from ..errors import DivergenceError
lazy from .compile import run as run_compile
lazy from .demo import run as run_demo
lazy from .fit import run as run_fit
lazy from .predict import run as run_predict


def main(argv: list[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    flags = parse_flags(sys.argv[1:] if argv is None else argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            _run(flags)
        sys.stdout.flush()
    except BrokenPipeError:  # as under `| head`; the flush at exit must not fail again
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except MemoryError:
        say("error", "out of memory; try --chunk-rows 100000")
        return 1
    except (ValueError, TypeError, OSError, ImportError, DivergenceError) as error:
        say("error", in_flags(error))
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _run(flags: Namespace) -> None:
    match flags.command:
        case "fit":
            run_fit(flags)
        case "predict":
            run_predict(flags)
        case "compile":
            run_compile(flags.loss, flags.layout)
        case "demo":
            run_demo(flags.plot)


def _show_warning(message: Warning | str, *details: object, **more: object) -> None:
    say("warning", in_flags(message))
