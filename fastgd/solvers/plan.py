"""From a problem's shape and the options to a route. Nothing here reads data; docs/solvers.md has it as a table."""

import enum
import math
from typing import NamedTuple

from .. import tuning
from ..kernels.passes import HESSIAN
from ..limits import fits_in_memory, require_memory
from ..linalg.costs import Shape
from ..model.options import Options

_MATRIX_COPIES = 5  # p × p arrays alive at once
_INSTEAD = "use solver='lbfgs' or 'sgd', which need no such matrix"


class Method(enum.Enum):
    DIRECT = enum.auto()
    NEWTON = enum.auto()
    LBFGS = enum.auto()
    WORKING_SET = enum.auto()
    CONJUGATE_GRADIENT = enum.auto()
    STEEPEST_DESCENT = enum.auto()
    GRADIENT_DESCENT = enum.auto()
    SVRG = enum.auto()
    SGD = enum.auto()


class Plan(NamedTuple):
    covariance: bool  # whether the first pass takes the products of all the columns
    method: Method


def plan(shape: Shape, options: Options) -> Plan:
    """The two halves are also asked apart: a stream's length is unknown until its first pass."""
    covariance = takes_covariance(shape, options)
    return Plan(covariance, choose_method(shape, options, covariance))


def refuse_oversize(shape: Shape, options: Options) -> None:
    """Where the method cannot do without a matrix that will not fit."""
    if not shape.in_memory and shape.n_targets > tuning.MOST_TARGETS and wants_covariance(shape, options):
        size = _MATRIX_COPIES * (shape.p + shape.n_targets) ** 2
        require_memory(size, f"{shape.n_targets:,} targets in chunks", "fit fewer at a time, or use fastgd.fit")
    if options.solver == "newton" and shape.repeatable and _can_eliminate(shape, options):
        return
    if _solves_by_codes(shape, options):
        return
    if options.solver == "newton":
        size = (shape.p + 1) * shape.n_scores
        require_memory(_MATRIX_COPIES * size**2, f"Newton's method on {size:,} parameters", _INSTEAD)
    elif not shape.repeatable:
        remedy = f"{_INSTEAD}, and a source of several passes"
        require_memory(_direct_floats(shape, options), f"least squares on {shape.p:,} columns", remedy)
    elif options.solver == "lstsq":
        require_memory(_direct_floats(shape, options), f"least squares on {shape.p:,} columns", _INSTEAD)


def takes_covariance(shape: Shape, options: Options) -> bool:
    if shape.has_many_targets and (shape.n_targets > tuning.LARGEST_HESSIAN or _solves_directly(shape, options, False)):
        return False
    return wants_covariance(shape, options)


def wants_covariance(shape: Shape, options: Options) -> bool:
    """For a few targets, or for each block of many."""
    p, solver = shape.p, options.solver
    if not options.family.is_quadratic:  # it gives the first Hessian, and shows whether the columns are collinear
        return p <= tuning.FEW_COLUMNS and options.learning_rate == "auto"
    if _solves_by_codes(shape, options):
        return False
    if p <= tuning.ALWAYS_COVARIANCE and solver != "sgd":
        return True
    if not shape.in_memory:
        return p <= tuning.LARGEST_HESSIAN or solver in ("lstsq", "newton") or not shape.repeatable
    is_exact = solver in ("lstsq", "newton") or (solver == "auto" and shape.layout.is_dense)
    if is_exact and not options.has_kinks:
        return not _is_wide(shape, options) and fits_in_memory(_direct_floats(shape, options))
    cost = shape.cost()
    if solver == "gd":
        # Tuning-free steps depend on the route, which a resumed run must therefore share, whatever its budget.
        caps = () if options.learning_rate == "auto" else (options.max_iter, options.max_steps)
        epochs = min([tuning.GD_EPOCHS, *filter(None, caps)])
        return p * p <= shape.entries + 10_000 and cost <= epochs
    if solver == "auto":
        return p <= tuning.FEW_COLUMNS or (cost <= tuning.COVARIANCE_COST and p <= shape.n)
    return solver == "newton" or (cost <= tuning.SGD_COVARIANCE_COST and not options.has_numeric_rate)


def choose_method(shape: Shape, options: Options, has_covariance: bool) -> Method:
    from_moments = has_covariance and options.family.is_quadratic
    if options.solver == "sgd":
        return Method.SGD if options.has_numeric_rate else Method.SVRG
    if options.solver == "gd":
        if options.learning_rate == "auto":
            return Method.CONJUGATE_GRADIENT
        return Method.GRADIENT_DESCENT if options.has_numeric_rate or from_moments else Method.STEEPEST_DESCENT
    if options.solver == "lbfgs":
        return Method.LBFGS
    if _solves_directly(shape, options, has_covariance):
        return Method.DIRECT
    if options.solver == "newton" or from_moments:
        return Method.NEWTON
    return fastest_iterative(shape, options.has_kinks)


def fastest_iterative(shape: Shape, has_kinks: bool) -> Method:
    """Newton where a Hessian costs little more than a gradient, or where every pass is dear."""
    cost = shape.solving_cost(HESSIAN, has_kinks)
    if not shape.in_memory:
        return Method.NEWTON if cost < math.inf else Method.LBFGS
    if shape.levels and not has_kinks and cost <= tuning.TABLE_NEWTON_COST:
        return Method.NEWTON
    if cost <= (tuning.NEWTON_COST_WITH_KINKS if has_kinks else tuning.NEWTON_COST):
        return Method.NEWTON
    return Method.WORKING_SET if has_kinks and shape.p > tuning.FEW_COLUMNS else Method.LBFGS


def _can_eliminate(shape: Shape, options: Options) -> bool:
    return shape.eliminates(HESSIAN, options.has_kinks) and shape.solving_cost(HESSIAN, options.has_kinks) < math.inf


def _solves_by_codes(shape: Shape, options: Options) -> bool:
    """Whether least squares goes through a table's own factor. Chunks with no large category need only one pass."""
    if not (shape.levels and shape.repeatable and options.family.is_quadratic) or options.has_kinks:
        return False
    if options.solver not in ("auto", "lstsq", "newton"):
        return False
    if shape.has_large_category:
        return _can_eliminate(shape, options)
    return shape.in_memory and fits_in_memory(_direct_floats(shape, options))


def _is_wide(shape: Shape, options: Options) -> bool:
    """Whether least squares goes through the products of the rows."""
    is_at_hand = shape.in_memory and shape.layout.is_dense and not options.may_free_columns
    return is_at_hand and shape.p >= max(shape.n, tuning.FEW_COLUMNS + 1)


def _direct_floats(shape: Shape, options: Options) -> float:
    return 3 * shape.n * shape.p if _is_wide(shape, options) else _MATRIX_COPIES * shape.p**2


def _solves_directly(shape: Shape, options: Options, has_covariance: bool) -> bool:
    """Where a direct solve is at hand, and a rank-deficient one would not have to walk sparse rows as dense."""
    if not options.family.is_quadratic or options.has_kinks:
        return False
    if _solves_by_codes(shape, options):
        return True
    if not (has_covariance or (shape.has_many_targets and wants_covariance(shape, options))):
        return _is_wide(shape, options) and fits_in_memory(_direct_floats(shape, options))
    is_cheap = shape.layout.is_dense or shape.p <= tuning.FEW_COLUMNS
    return is_cheap or options.solver == "lstsq" or not shape.in_memory
