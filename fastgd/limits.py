"""Limits of size, and of the memory that this process may use."""

import sys
from pathlib import Path

lazy import psutil

if sys.platform != "win32":
    import resource

MOST_ROWS = 2**32 - 1  # in one array; streams and Dask have no such limit
MOST_COLUMNS = 2**31 - 1
MOST_CLASSES = 10_000
CGROUP_LIMITS = [Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")]  # v2, v1


def memory_limit() -> int:
    """In bytes: the least of the machine's memory, its container's and the process's own limits."""
    limits = [psutil.virtual_memory().total]
    if sys.platform != "win32":
        limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    limits += [int(text) for path in CGROUP_LIMITS if path.exists() and (text := path.read_text().strip()).isdigit()]
    return min(limit for limit in limits if limit > 0)


def fits_in_memory(n_floats: float) -> bool:
    return n_floats < 4e6 or 8 * n_floats < memory_limit() / 2


def require_memory(n_floats: float, what: str, remedy: str) -> None:
    if not fits_in_memory(n_floats):
        raise ValueError(f"{what} would need {8 * n_floats / 1e9:,.1f} GB, over half of the memory here; {remedy}")
