"""Several paths at once: their threads, and one progress bar."""

import threading
import time
from collections.abc import Callable, Sequence
from types import TracebackType
from typing import Self

lazy from tqdm.auto import tqdm

from ..kernels.threads import Spans, over_rows
from .driver import is_slow_and_watched


class _Abandoned(Exception):
    """Ends a helper thread's path once the caller has stopped waiting for it."""


class Progress:
    """Counts the alphas that are done."""

    def __init__(self, is_wanted: bool | None) -> None:
        self._is_wanted = is_wanted
        self._began = time.perf_counter()
        self._lock = threading.Lock()
        self._bar: tqdm | None = None
        self._is_closed = False
        self._done = 0
        self.expected = 0

    def tick(self, count: int) -> None:
        with self._lock:
            if self._is_closed:
                raise _Abandoned
            self._done += count
            if self._bar is None and (is_slow_and_watched(self._began) if self._is_wanted is None else self._is_wanted):
                self._bar = tqdm(desc="path", total=self.expected, unit="fit")
            if self._bar is not None:
                self._bar.total = self.expected
                self._bar.update(min(self._done, self.expected) - self._bar.n)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        with self._lock:
            self._is_closed = True
            if self._bar is not None:
                self._bar.close()


def in_threads[Result](jobs: Sequence[Callable[[], Result]], n_jobs: int | None) -> list[Result]:
    def task(spans: Spans) -> list[Result]:
        return [job() for first, last in spans for job in jobs[first:last]]

    return over_rows(task, len(jobs), float(len(jobs)), n_jobs)  # as if each took a second: a part to itself
