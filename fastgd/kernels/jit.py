"""The one place for Numba's options and for the kernel cache.

Kernels allocate nothing, hold no reference counts and use strict floating point: speed comes from explicit
vectors, so compensated sums and NaN tests mean what they say.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize
from numba.extending import overload

from .compiler import HelperCompiler, Kernel, KernelCompiler

type Function = Callable[..., Any]

_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_HELPER = _OPTIONS | {"no_cpython_wrapper": True, "pipeline_class": HelperCompiler}
_INLINED = _HELPER | {"forceinline": True}
_DIGEST_BYTES = hashlib.sha256().digest_size


def kernel(function: Function) -> Function:
    """Compile an entry point from Python: on first use, without the GIL, cached on disk."""
    if numba.config.DISABLE_JIT:
        return _refuse_to_interpret
    dispatcher = numba.njit(nogil=True, pipeline_class=KernelCompiler, **_OPTIONS)(function)
    dispatcher.__class__ = Kernel
    dispatcher.as_helper = helper(function)
    dispatcher._cache = _KernelCache(function)
    return dispatcher


def helper(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return numba.njit(**_HELPER)(function)


def inlined(function: Function) -> Function:
    """Compile a helper into each of its callers."""
    return numba.njit(**_INLINED)(function)


def polymorphic(default: Function) -> Function:
    """Make `default(owner, ...)` give way, in kernels, to the method of that name on the NamedTuple `owner`.

    Jitclasses and functions passed as arguments would do the same, but never reach the disk cache.
    """

    @overload(default, jit_options=_INLINED, strict=False)
    def choose(owner: Any, *arguments: Any) -> Function:
        return getattr(owner.instance_class, default.__name__, default)

    return default


def _refuse_to_interpret(*arguments: Any) -> None:
    raise RuntimeError("fastgd's kernels cannot run under NUMBA_DISABLE_JIT; unset it, or use fastgd.reference.fit")


def _source_digest() -> bytes:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()


_DIGEST = _source_digest()  # of the code that is loaded, which an upgrade may later replace on disk


class _KernelCache(caching.NullCache):
    """One checksummed file for each kernel, signature and processor.

    Numba's own cache goes stale when a callee in another file changes, lets two processes swap entries through
    their shared index, and raises on a damaged file or a read-only disk. Here each of those is a plain miss.
    """

    def __init__(self, function: Function) -> None:
        self._function = function

    @functools.cached_property
    def _store(self) -> Any:
        return caching.CompileResultCacheImpl(self._function)  # RuntimeError where no folder is writable

    def _path(self, signature: Any, codegen: Any) -> Path:
        flags = numba.config.OPT, numba.config.BOUNDSCHECK
        key = repr((str(signature), codegen.magic_tuple(), numba.__version__, flags))
        name = f"{self._store.filename_base}.{hashlib.sha256(key.encode()).hexdigest()[:20]}.nbc"
        return Path(self._store.locator.get_cache_path(), name)

    @staticmethod
    def _checksum(payload: bytes) -> bytes:
        return hashlib.sha256(_DIGEST + payload).digest()

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            content = self._path(signature, context.codegen()).read_bytes()
        except OSError, RuntimeError:
            return None
        checksum, payload = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
        return self._store.rebuild(context, pickle.loads(payload)) if checksum == self._checksum(payload) else None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError, RuntimeError):
            if _source_digest() != _DIGEST:  # files imported since the change would be filed under the old digest
                return
            path = self._path(compiled.signature.args, compiled.codegen)
            payload = serialize.dumps(self._store.reduce(compiled))
            draft = path.with_suffix(f".{uuid.uuid4().hex}")
            draft.write_bytes(self._checksum(payload) + payload)
            os.replace(draft, path)
