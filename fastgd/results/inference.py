"""Classical standard errors, and the summary table."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..kernels.passes import HESSIAN
from ..kernels.simd import Array
from ..linalg.least_squares import Factor
from ..linalg.moments import Moments
from ..linalg.preconditioners import Cholesky
from ..objectives.glm import LinearObjective
from ..solvers.base import Solver
from ..solvers.lstsq import Direct
from ..solvers.solve import Outcome
from ..solvers.status import Status

_ALIASED = "some columns are aliased (constant, or combinations of others), so their effects cannot be told apart"


@dataclass
class Evidence:
    """What a summary needs once the data is gone. Least squares leaves its factor, to be inverted only on demand."""

    total_weight: float
    objectives: list[float]
    moments: Moments | None = None  # with `factor`, until the errors are worked out
    factor: Factor | None = None
    unit_errors: Array | None = None  # (k, p + 1), for a dispersion of one
    target_spreads: list[float] | None = None  # y's variance, or its mean square where there is no intercept
    withheld: str = ""

    @property
    def is_aliased(self) -> bool:
        return self.withheld == _ALIASED

    def settle(self, has_intercept: bool) -> None:
        if self.moments is None:
            return
        moments, k = self.moments, len(self.objectives)
        mean, p = moments.mean, len(moments.shift) - k
        self.target_spreads = (moments.variance[p:] + (0 if has_intercept else mean[p:] ** 2)).tolist()
        if self.factor is not None and not self.withheld:
            from scipy.linalg import solve_triangular

            L, _, basis, scale = self.factor
            inverse = (
                solve_triangular(L[:p, :p], np.diag(1 / scale), lower=True, check_finite=False) if p else L[:0, :0]
            )
            variances = np.empty(p + 1)
            variances[basis], variances[p] = (inverse**2).sum(axis=0), 1 + ((inverse @ mean[basis]) ** 2).sum()
            self.unit_errors = np.tile(np.sqrt(variances / self.total_weight), (k, 1))
        self.moments = self.factor = None


def gather_evidence(outcome: Outcome) -> Evidence:
    problem, solver, moments = outcome.problem, outcome.solver, outcome.problem.moments
    evidence = Evidence(moments.total, outcome.values, moments)
    if not problem.penalty.is_absent:
        evidence.withheld = "the fit is penalised, which biases the coefficients"
    elif problem.family.is_robust:
        evidence.withheld = f"classical errors do not hold for loss={problem.family.name!r}"
    elif outcome.status is not Status.CONVERGED:
        evidence.withheld = "the fit did not converge, or was not tested"
    elif solver.name == "sgd":
        evidence.withheld = "sgd stops near the optimum, not at it; use solver='auto'"
    elif isinstance(direct := solver.members[0].most_exact, Direct):
        assert direct.solution is not None
        evidence.factor = direct.solution.factor
        if evidence.factor is None or direct.solution.rank < len(evidence.factor.basis):
            evidence.withheld = _ALIASED
    else:
        errors = [_errors_from_hessian(member) for member in solver.members]
        evidence.withheld = next((error for error in errors if isinstance(error, str)), "")
        evidence.unit_errors = None if evidence.withheld else np.vstack(errors)
    if evidence.withheld or evidence.factor is None or len(moments.shift) > 64:  # hold no large matrix without need
        evidence.factor = None if evidence.withheld else evidence.factor
        evidence.moments = moments.diagonal()
    return evidence


def _errors_from_hessian(solver: Solver) -> Array | str:
    from scipy.linalg import solve_triangular

    objective = solver.convergence.objective
    assert isinstance(objective, LinearObjective)
    if objective.k > 1:
        return "softmax coefficients are defined only up to what is common to all classes"
    if not objective.free[:-1].all():
        return _ALIASED
    point = getattr(solver.most_exact, "point", None)
    if point is None or point.order != HESSIAN:
        if objective.cost(HESSIAN) > 60:
            return "there are too many columns to form their covariance unasked; use solver='newton'"
        point = objective.evaluate(objective.from_user(solver.parameters()), HESSIAN)
    factor = Cholesky(objective.hessian(point))
    if factor.damping:
        return _ALIASED
    to_user = objective.jacobian()
    if len(to_user) < to_user.shape[1]:
        return _ALIASED
    inverse = solve_triangular(factor.lower, factor.scale[:, None] * to_user, lower=True, check_finite=False)
    return np.sqrt((inverse**2).sum(axis=0) / objective.problem.moments.total)


@functools.cache
def _table_class() -> Any:
    import pandas

    class Summary(pandas.DataFrame):
        """A DataFrame that prints the figures and notes in its `attrs` after it."""

        def __repr__(self) -> str:
            return "\n".join([self.to_string(max_rows=200, float_format="{:.6g}".format), "", *self.attrs["notes"]])

        def _repr_html_(self) -> str:
            import html

            return super()._repr_html_() + "".join(f"<p>{html.escape(note)}</p>" for note in self.attrs["notes"])

        def __reduce__(self) -> Any:
            return _table, (pandas.DataFrame(self), self.attrs)

    return Summary


def _table(frame: Any, attrs: dict[str, Any]) -> Any:
    table = _table_class()(frame)
    table.attrs = attrs
    return table


def summarise(result: Any) -> Any:
    import pandas
    from scipy import special

    evidence, settings = result.evidence, result.settings
    has_intercept, is_linear = settings.get("fit_intercept", True), result.family.is_quadratic
    evidence.settle(has_intercept)
    theta = result.parameters[:, : result.description.p + has_intercept]
    freedom = evidence.total_weight - (result.description.p if result.rank is None else result.rank) - has_intercept
    withheld = evidence.withheld or ("there are no more rows than parameters" if is_linear and freedom <= 0 else "")
    figures: dict[str, Any] = {"n_rows": result.n_rows, "n_dropped": result.n_dropped}
    headline = f"{result.n_rows:,} rows" + (
        f" ({result.n_dropped:,} with missing values left out)" if result.n_dropped else ""
    )
    errors = np.full(theta.shape, np.nan) if withheld else evidence.unit_errors[:, : theta.shape[1]]
    with np.errstate(all="ignore"):
        if is_linear:
            coef, alpha, ratio = result.parameters[:, :-1], settings.get("alpha", 0.0), settings.get("l1_ratio", 0.0)
            penalty = alpha * (2 * ratio * np.abs(coef) + (1 - ratio) * coef**2).sum(axis=1)
            squares = np.maximum(2 * np.array(evidence.objectives) - penalty, 0.0)
            deviation = np.sqrt(squares * evidence.total_weight / (freedom if freedom > 0 else np.nan))
            errors = errors * deviation[:, None]
            for name, label, values in (
                ("r_squared", "R²", 1 - squares / evidence.target_spreads),
                ("residual_sd", "residual SD", deviation),
            ):
                figures[name] = float(values[0]) if result.description.flat_target else values.tolist()
                headline += f"; {label} {', '.join(f'{value:.6g}' for value in values)}"
            headline += "" if has_intercept else " (R² is uncentred: there is no intercept)"
        statistic = theta / errors
    tail = special.stdtr(freedom, -np.abs(statistic)) if is_linear else special.ndtr(-np.abs(statistic))
    margin = errors * (special.stdtrit(freedom, 0.975) if is_linear else special.ndtri(0.975))
    columns = {"coef": theta, "std_err": errors, "t" if is_linear else "z": statistic, "p_value": 2 * tail}
    columns |= {"ci_low": theta - margin, "ci_high": theta + margin}
    names = [*result.feature_names, "intercept"][: theta.shape[1]]
    index = (
        pandas.Index(names)
        if result.coef.ndim == 1
        else pandas.MultiIndex.from_product([result.description.output_names, names])
    )
    table = pandas.DataFrame({name: values.ravel() for name, values in columns.items()}, index)
    notes = [
        headline,
        f"Standard errors are withheld: {withheld}."
        if withheld
        else (
            "Standard errors are classical (independent rows, correct model), with 95% intervals. "
            "A weight counts as that many repeats of its row."
        ),
    ]
    return _table(table, figures | {"withheld": withheld or None, "notes": notes})
