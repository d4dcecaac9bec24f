"""A `GroupsResult`."""

import numpy as np

from . import coefficients, columns
from .values import Document
lazy from ..groups import STATUSES, GroupsResult

_AS_THEY_ARE = ("keys", "key_names", "n_rows", "r_squared", "n_dropped")
_VERSION_1_STATUSES = ["ok", "rank deficient", "too few rows", "no rows", "not converged", "one class", "failed"]


def write(result: GroupsResult) -> Document:
    return {
        **coefficients.write([result.family], result.parameters),
        **{name: getattr(result, name) for name in _AS_THEY_ARE},
        "data": columns.write(result.description),
        "std_err": result.errors,
        "rank": result.ranks,
        "status": np.array(STATUSES)[result.statuses],
    }


def read(saved: Document) -> GroupsResult:
    families, parameters = coefficients.read(saved)
    description = columns.read(saved["data"])
    description.check(families[0], parameters[0])
    words, codes = np.unique(saved["status"], return_inverse=True)
    statuses = np.array([STATUSES.index(word) for word in words])[codes]
    parts = *saved["keys"], saved["n_rows"], saved["rank"], saved["r_squared"], statuses
    if any(len(part) != len(parameters) for part in parts):
        raise ValueError("its coefficients do not match its groups")
    return GroupsResult(
        **{name: saved[name] for name in _AS_THEY_ARE},
        parameters=parameters,
        description=description,
        family=families[0],
        errors=saved["std_err"],
        ranks=saved["rank"],
        statuses=statuses,
    )


def from_version_1(model: Document) -> Document:
    return {
        **coefficients.from_version_1(model),
        **{name: model[name] for name in _AS_THEY_ARE},
        "data": columns.from_version_1(model["about"]),
        "std_err": None,
        "rank": model["ranks"],
        "status": np.array(_VERSION_1_STATUSES)[model["statuses"]],
    }
