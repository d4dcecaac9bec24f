"""The loss of held-out rows, for the `validation` column of a run's history."""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..data.design import read_design
from ..data.features import NewLevels
from ..data.finishing import finish_model
from ..data.inputs import conform, prepare
from ..data.matrices import DenseMatrix
from ..data.rows import Rows
from ..kernels.simd import Array
from ..linalg.loss_sums import mean_loss
from ..model.families import Family
from ..model.options import Options
from ..objectives.problem import Problem


def held_out_loss(problem: Problem, options: Options) -> Callable[[list[Family], Array], float]:
    """The mean loss, without the penalty, of what `predict` would give for `options.validation`."""
    if isinstance(options.validation, Rows):  # split from the training rows, and so encoded as they are
        return functools.partial(mean_loss, options.validation)
    assert options.validation is not None
    X, y = options.validation
    try:
        rows, kept = _read(X, y, problem, options)
    except ValueError as error:
        raise ValueError(f"validation cannot be used: {error}") from None
    description = problem.description
    if rows.description.schema is description.schema or description.schema is None:
        return functools.partial(mean_loss, rows)

    # Some levels are unseen, so the scores come as predictions do, and stand in for the columns.
    k = description.n_outputs
    origin = np.zeros((k, description.p + 1))
    _, description = finish_model(origin, description, problem.moments.mean, problem.penalty, options)
    design = read_design(replace(description, needs_offset=False), X, n_jobs=options.n_jobs)

    def loss(families: list[Family], parameters: Array) -> float:
        scores = design.scores(parameters, options.n_jobs)
        scored = rows.with_columns(DenseMatrix(scores if kept is None else scores[kept]))
        return mean_loss(scored, families, np.eye(k, k + 1))

    return loss


def _read(X: object, y: Array, problem: Problem, options: Options) -> tuple[Rows, Array | None]:
    description = problem.description
    if options.offset is not None and np.ndim(options.offset):
        raise ValueError("an array given as offset is for the training rows alone; name a column of both frames")
    weights = options.sample_weight if isinstance(options.sample_weight, str) else None
    options = replace(options, cluster=None)
    rows, kept = prepare(X, y, weights, options, description.schema, is_part=True, new_levels=NewLevels.ADD)
    rows = conform(rows, description)
    rows.refuse_missing()
    if not rows.weights_or_ones().any():
        raise ValueError("it has no rows that count")
    return rows if description.classes is None else rows.with_classes(description.classes), kept
