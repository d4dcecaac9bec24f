"""The `fastgd` program: the command, in a process that is set up to be short."""

import atexit
import gc
import os
import sys
from typing import NoReturn

lazy from .cli import main


def run() -> NoReturn:
    # Idle BLAS threads would spin on the cores that read the file.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    # Imports make objects that live to the end, so sweeping them frees nothing.
    gc.set_threshold(500_000)
    status: list[int] = []
    atexit.register(_leave, status)  # the first to register runs last
    status.append(main())
    sys.exit(status[0])


def _leave(status: list[int]) -> None:
    """Once the command has returned, skip the tenth of a second that unloading Numba takes."""
    if status:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status[0])


if __name__ == "__main__":
    run()
