"""A `MinimizeResult`, less its function."""

from . import history
from .values import Document
lazy from ..minimum import MinimizeResult

_AS_THEY_ARE = ("x", "objective", "converged", "status", "solver")


def write(result: MinimizeResult) -> Document:
    return {name: getattr(result, name) for name in _AS_THEY_ARE} | {"history": history.write(result.trace)}


def read(saved: Document) -> MinimizeResult:
    return MinimizeResult(**{name: saved[name] for name in _AS_THEY_ARE}, trace=history.read(saved["history"]))
