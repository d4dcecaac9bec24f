"""Scores, fitted means, labels and probabilities for new rows."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..data.design import is_finite, read_design, small_scores
from ..data.matrices import SMALL
from ..data.parts import is_dask, map_rows
from ..data.rows import Description
from ..data.series import Given
from ..kernels.simd import Array
from ..model.families import Family

type Offset = ArrayLike | str | None


def predict_scores(
    description: Description,
    family: Family,
    parameters: Array,
    X: Given,
    offset: Offset = None,
    n_jobs: int | None = None,
    is_strict: bool = False,
) -> Array:
    """(n, k), or (n,) for one flat output.

    A row with a gap that is not filled gets NaN under one warning or, if it `is_strict`, is refused.
    """
    is_flat = description.flat_target and len(parameters) == 1
    if type(X) is not np.ndarray and is_dask(X):
        predict = functools.partial(predict_scores, description, family, parameters, n_jobs=1, is_strict=is_strict)
        return _lazily(predict, X, offset, () if is_flat else (len(parameters),))
    scores, _ = _predict(description, parameters, X, offset, None, n_jobs, is_strict)
    return scores[:, 0] if is_flat else scores


def predict_response(
    description: Description,
    family: Family,
    parameters: Array,
    X: Given,
    offset: Offset = None,
    n_jobs: int | None = None,
    is_strict: bool = False,
) -> Array:
    """Fitted means, or labels."""
    if type(X) is not np.ndarray and is_dask(X):
        predict = functools.partial(predict_response, description, family, parameters, n_jobs=1, is_strict=is_strict)
        trailing = () if description.flat_target else (description.n_targets,)
        return _lazily(predict, X, offset, trailing, description.classes)
    classes = description.classes
    if classes is not None:
        numbers, missing = _predict(description, parameters, X, offset, _decision(description), n_jobs, is_strict)
        return _labels(classes, numbers, missing)
    convert = family.mean if family.link_name else None
    means, _ = _predict(description, parameters, X, offset, convert, n_jobs, is_strict)
    return means[:, 0] if description.flat_target else means


def predict_probabilities(
    description: Description,
    family: Family,
    parameters: Array,
    X: Given,
    offset: Offset = None,
    n_jobs: int | None = None,
    is_strict: bool = False,
) -> Array:
    """(n, classes); or, for several labels a row, each label's own."""
    convert = functools.partial(_each_label, family) if description.is_multilabel else family.probabilities
    if type(X) is not np.ndarray and is_dask(X):
        width = convert(np.empty((0, len(parameters)))).shape[1]
        predict = functools.partial(
            predict_probabilities, description, family, parameters, n_jobs=1, is_strict=is_strict
        )
        return _lazily(predict, X, offset, (width,))
    return _predict(description, parameters, X, offset, convert, n_jobs, is_strict)[0]


def _lazily(
    predict: Callable[..., Array], X: Given, offset: Offset, trailing: tuple[int, ...], like: Array | None = None
) -> Array:
    if offset is None or np.isscalar(offset):
        return map_rows(functools.partial(predict, offset=offset), X, trailing, like)
    return map_rows(predict, X, trailing, like, offset)


def _predict(
    description: Description,
    theta: Array,
    X: Given,
    offset: Offset,
    convert: Callable[[Array], Array] | None,
    n_jobs: int | None,
    is_strict: bool,
) -> tuple[Array, Sequence[int] | Array]:
    """As `Design.predict`, with a short cut for the few rows that a service sends."""
    if offset is None and _is_small_and_plain(description, X) and is_finite(scores := small_scores(X, theta)):
        return (convert(scores) if convert else scores), ()
    return read_design(description, X, offset, n_jobs).predict(theta, convert, n_jobs, is_strict)


def _is_small_and_plain(description: Description, X: Given) -> bool:
    return (
        type(X) is np.ndarray
        and X.ndim == 2
        and X.size <= SMALL
        and X.dtype.kind == "f"
        and X.shape[1] == description.p
        and not description.needs_offset
        and (description.schema is None or description.schema.is_plain)
    )


def from_scores(description: Description, family: Family, scores: Array) -> Array:
    """Fitted means, or labels."""
    if description.classes is not None:
        return _labels(description.classes, _decision(description)(scores), np.flatnonzero(np.isnan(scores[:, 0])))
    return family.mean(scores[:, 0] if description.flat_target else scores)


def _decision(description: Description) -> Callable[[Array], Array]:
    """From scores to class numbers."""
    if description.is_multilabel:
        return lambda scores: (scores > 0).view(np.int8)
    if description.n_scores == 1:
        return lambda scores: (scores[:, 0] > 0).view(np.int8)
    return lambda scores: scores.argmax(axis=1)


def _each_label(family: Family, scores: Array) -> Array:
    return family.probabilities(scores.reshape(-1, 1))[:, 1].reshape(scores.shape)


def _labels(classes: Array, numbers: Array, missing: Sequence[int] | Array) -> Array:
    labels = classes.take(numbers)
    if len(missing):
        labels = labels.astype(np.float64 if classes.dtype.kind in "iuf" else object)
        labels[missing] = None  # NaN, among floats
    return labels
