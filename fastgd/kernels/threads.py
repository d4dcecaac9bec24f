"""The one thread pool, and sums over rows that do not depend on how many threads take part."""

import functools
import itertools
import math
import os
import queue
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

import numpy as np
lazy import joblib

BURST_SECONDS = 0.03  # estimated work in one kernel call, so that Ctrl-C is heard
_DISPATCH_SECONDS = 40e-6
_MOST_PARTS = 128
_ROW_MULTIPLE = 256

type Spans = Iterator[tuple[int, int]]


class _Pool:
    """Daemon threads. The standard library's pool refuses work, and cannot be imported, once the main thread ends."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._jobs: queue.SimpleQueue[tuple[Future[None], Callable[[], None]]] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)

    def submit(self, job: Callable[[], None]) -> Future[None]:
        future: Future[None] = Future()
        self._jobs.put((future, job))
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._serve, name="fastgd", daemon=True).start()
        return future

    def _serve(self) -> None:
        while True:
            _settle(*self._jobs.get())
            self._idle.release()


def _settle(future: Future[None], job: Callable[[], None]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            job()
            future.set_result(None)
        except BaseException as error:
            future.set_exception(error)


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)


@functools.cache
def _cpu_quota() -> int:
    """joblib reads a container's quota, which the standard library does not."""
    try:
        return joblib.cpu_count()
    except RuntimeError:  # it cannot be imported once the main thread has ended
        return os.cpu_count() or 1


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`; a negative one counts back from the cores that this process may use."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    cores = min(os.process_cpu_count() or 1, _cpu_quota())
    for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"):
        limit = os.environ.get(name, "").partition(",")[0].strip()
        if limit.isdigit() and int(limit) > 0:
            cores = min(cores, int(limit))
    return cores if n_jobs is None else max(1, cores + 1 + n_jobs)


def in_background(job: Callable[[], None]) -> Future[None]:
    """For work that the caller can do without, or do itself: cancel it, or wait for it."""
    return _pool.submit(job)


def is_small(seconds: float) -> bool:
    """Whether work of this estimated length is over before a second thread could help."""
    return seconds < 4 * _DISPATCH_SECONDS


def over_rows(
    task: Callable[[Spans], Any], n_rows: int, seconds: float, n_jobs: int | None, merge_seconds: float = 0.0
) -> Any:
    """Run `task` on parts of the rows and add up, in row order, what it returns (an array or None).

    A task takes an iterator of (start, stop) spans. The parts depend on the estimated `seconds` of work and
    the cost of merging one result, never on `n_jobs`, so neither does the rounding.
    """
    if is_small(seconds):
        return task(iter(((0, n_rows),)))
    wanted = min(math.sqrt(seconds / _DISPATCH_SECONDS), seconds / (40 * merge_seconds + 1e-9), _MOST_PARTS)
    n_parts = 2 ** int(math.log2(max(wanted, 2 if seconds > 4 * merge_seconds else 1)))
    part, burst = _round_rows(n_rows / n_parts), _round_rows(n_rows * BURST_SECONDS / seconds)
    stopped = threading.Event()

    def spans(first: int) -> Spans:
        last = min(first + part, n_rows)
        for start in range(first, last, burst):
            if not stopped.is_set():
                yield start, min(start + burst, last)

    starts = range(0, n_rows, part)
    return _ordered_sum(lambda k: task(spans(starts[k])), len(starts), thread_count(n_jobs), stopped)


def _round_rows(rows: float) -> int:
    return math.ceil(rows / _ROW_MULTIPLE) * _ROW_MULTIPLE if rows > 4 * _ROW_MULTIPLE else math.ceil(rows)


def _ordered_sum(compute: Callable[[int], Any], count: int, n_threads: int, stopped: threading.Event) -> Any:
    tickets, lock = itertools.count(), threading.Lock()
    finished: dict[int, Any] = {}
    total, merged = None, 0

    def work() -> None:
        nonlocal total, merged
        while (ticket := next(tickets)) < count and not stopped.is_set():
            result = compute(ticket)
            with lock, np.errstate(all="ignore"):  # as in a kernel: the caller tests the sum
                finished[ticket] = result
                while merged in finished:
                    result = finished.pop(merged)
                    total = result if total is None else total.__iadd__(result)
                    merged += 1

    helpers = [_pool.submit(work) for _ in range(min(n_threads, count) - 1)]
    try:
        work()
        for future in helpers:
            if not future.cancel():
                future.result()
    finally:
        stopped.set()
    return total
