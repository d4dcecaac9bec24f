"""The `fastgd` program: the command, in a process that is set up to be short."""

import gc
import sys
from typing import NoReturn

lazy from .cli import main


def run() -> NoReturn:
    # Imports make some 300,000 objects that live to the end. Sweeping them, meanwhile and at exit, frees nothing.
    gc.set_threshold(500_000)
    # The file is read while another thread imports, and each short call to polars must wait for its turn.
    sys.setswitchinterval(1e-4)
    status = main()
    gc.freeze()
    sys.exit(status)


if __name__ == "__main__":
    run()
