"""Fits of sparse rows that leave most columns empty, as hashed features do, on the other columns alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
lazy from scipy import sparse

from ..data.rows import Description, Rows, Source
from ..errors import DivergenceError, warn
from ..kernels.simd import Array
from ..model.options import Options, Settings
from ..results.fit_result import FitResult
from ..solvers.base import Checkpoint
from ..solvers.prepare import prepare_problem
from .fit import Complain, fit_problem, read_start
lazy from ..data.sparse import SparseMatrix
lazy from ..solvers.textbook import PER_PARAMETER, map_parameters

_LEAST_EMPTY = 10_000  # fewer cost next to nothing
_MARK = "on_occupied_columns"
_ENTRIES_PER_COLUMN = 20  # that take as long in a pass as a column does in an iteration


@dataclass
class _Occupied(Description):
    columns: Array = field(kw_only=True)

    @property
    def feature_names(self) -> list[str]:
        return [f"x{j}" for j in self.columns.tolist()]


def fit_occupied(
    source: Source,
    options: Options,
    settings: Settings,
    complain: Complain = warn,
    checkpoint: Sequence[Checkpoint] = (),
) -> FitResult | None:
    """None where too little would be saved, and where the input is at fault: a fit of all the columns says how."""
    given = source.description
    if given.p < 2 * _LEAST_EMPTY or given.schema or options.record_path:
        return None
    if not (isinstance(source, Rows) and isinstance(source.X, SparseMatrix)):
        return None
    checkpoint = options.resume.checkpoint if options.resume else checkpoint
    least_empty = max(given.p // 2, source.X.entries // _ENTRIES_PER_COLUMN)
    if least_empty > given.p or any("point" in saved and _MARK not in saved for saved in checkpoint):
        return None
    start = read_start(given, options)
    columns = _columns_in_use(source.X, options, start, checkpoint)
    if not 0 < len(columns) <= given.p - least_empty:
        return None
    places = np.append(columns, given.p)

    def narrow(lines: Array) -> Array:
        return lines[..., places]

    def wide(lines: Array) -> Array:
        out = np.zeros((*lines.shape[:-1], given.p + 1))
        out[..., places] = lines
        return out

    def widened(result: FitResult) -> FitResult:
        inference = result.inference.withholding(result.inference.withheld or "most of the columns are empty")
        saved = [map_parameters(one, wide) | {_MARK: True} for one in result.checkpoint]
        return replace(
            result, parameters=wide(result.parameters), description=given, gathered=inference, checkpoint=saved
        )

    rows = _select(source, columns)
    own = _narrowed(options, given.p, columns, None if start is None else narrow(start))
    if own is None:
        return None
    checkpoint = [map_parameters(saved, narrow) for saved in checkpoint]
    if earlier := options.resume:
        parameters = narrow(earlier.parameters)
        own.resume = replace(earlier, parameters=parameters, description=rows.description, checkpoint=checkpoint)
    if callback := options.callback:
        own.callback = lambda result: callback(widened(result))
    try:
        problem = prepare_problem(rows, own)
    except ValueError:
        return None
    try:
        return widened(fit_problem(problem, own, settings, complain, checkpoint))
    except DivergenceError as error:
        error.result = widened(error.result)
        raise


def _columns_in_use(X: SparseMatrix, options: Options, start: Array | None, checkpoint: Sequence[Checkpoint]) -> Array:
    """Those with a stored value, or a coefficient that need not stay at zero."""
    is_used = np.zeros(X.p, bool)
    is_used[X.layout.columns[: X.entries]] = True
    for lines in [start, *(saved.get(name) for saved in checkpoint for name in PER_PARAMETER)]:
        if lines is not None:
            is_used |= lines.reshape(-1, X.p + 1).any(axis=0)[:-1]
    if options.bounds is not None:
        lower, upper = options.read_bounds(X.p)
        is_used |= (lower > 0) | (upper < 0)
    return np.flatnonzero(is_used)


def _select(rows: Rows, columns: Array) -> Rows:
    """These columns hold all the values, which are not copied."""
    values, indices, starts, p = rows.X.layout
    numbers = np.empty(p, np.int32)
    numbers[columns] = np.arange(len(columns))
    count = rows.X.entries
    X = sparse.csr_array((values[:count], numbers[indices[:count]], starts), shape=(rows.X.n, len(columns)))
    rounding = rows.description.rounding
    rows = rows.with_columns(SparseMatrix(X, rows.n_jobs), None if rounding is None else rounding[columns])
    return replace(rows, description=_Occupied(**vars(rows.description), columns=columns))


def _narrowed(options: Options, p: int, columns: Array, start: Array | None) -> Options | None:
    """For these of p columns; None if that cannot be."""
    own = replace(options)
    if options.penalty_factor is not None:
        own.penalty_factor = options.read_factors(p)[columns]
    if options.bounds is not None:
        lower, upper = options.read_bounds(p)
        own.bounds = lower[columns], upper[columns]
    if start is not None and options.coef_init is not None:
        own.coef_init = start[:, :-1]
    match options.validation:
        case Rows() as held_out:
            own.validation = held_out.select(columns)
        case (X, y) if sparse.issparse(X) and X.shape[1:] == (p,):
            SparseMatrix(X)  # checks the indices, which SciPy trusts
            own.validation = X.tocsr()[:, columns], y
        case (_, _):
            return None
    return own
