"""What a summary needs."""

from ..inference import Evidence
from .values import Document

_FIELDS = ("total_weight", "objectives", "unit_errors", "target_spreads", "withheld")


def write(evidence: Evidence, has_intercept: bool) -> Document:
    evidence.settle(has_intercept)
    return {name: getattr(evidence, name) for name in _FIELDS}


def read(saved: Document) -> Evidence:
    return Evidence(**saved)


def from_version_1(model: Document) -> Document:
    return {name: model["evidence"][name] for name in _FIELDS}
