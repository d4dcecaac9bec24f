"""A fitted model."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..data.partitions import is_dask, map_rows
from ..data.rows import Description
from ..kernels.simd import Array
from ..model.families import Family
from ..solvers.driver import Trace
from .inference import Evidence, summarise
from .prediction import from_scores, linear_scores
from .storage import Model

_WIDEST_EQUATION = 8  # columns
_LONGEST_TABLE = 40


@dataclass(repr=False, eq=False)
class FitResult(Model):
    """What `fit` returns.

    Attributes
    ----------
    coef : ndarray
        Shape (p,), or (k, p) for k targets or for more than two classes.
    intercept : float or ndarray
    feature_names : list of str
    classes : ndarray or None
    objective : float
        On all the data, at the returned parameters; summed over targets.
    converged : bool
        Whether the stopping test found the optimum.
    n_iter, n_steps : int
        Epochs begun, and single updates.
    solver : str
    rank : int or None
        Of the centred columns, where a direct solve found it.
    n_rows, n_dropped : int
        Rows with a positive weight, and rows left out by ``missing="drop"``.
    huber_delta : float, list or None
        The threshold that was used.
    history : DataFrame
    path : ndarray or None
    """

    parameters: Array  # (k, p + 1), the intercept last
    description: Description
    families: list[Family]  # one for each target
    solver: str
    objective: float
    converged: bool
    n_steps: int
    rank: int | None
    n_rows: int
    n_dropped: int
    trace: Trace
    evidence: Evidence
    settings: dict[str, Any]  # the options that `resume` keeps
    checkpoint: list[dict[str, Any]]
    file_format: dict[str, Any] | None = None  # how the command line read the file that was fitted

    kind = "fit"

    @property
    def family(self) -> Family:
        return self.families[0]

    @property
    def loss(self) -> str:
        return self.family.name

    def _parameter(self, name: str) -> float | list[float] | None:
        """Of the loss: a number, or one for each of several targets."""
        if name not in self.family.parameters:
            return None
        values = [float(getattr(family, name)) for family in self.families]
        return values[0] if self.description.flat_target else values

    @property
    def huber_delta(self) -> float | list[float] | None:
        return self._parameter("huber_delta")

    @property
    def total_weight(self) -> float:
        return self.evidence.total_weight

    @property
    def _is_flat(self) -> bool:
        return self.description.flat_target and len(self.parameters) == 1

    @property
    def coef(self) -> Array:
        return self.parameters[0, :-1] if self._is_flat else self.parameters[:, :-1]

    @property
    def intercept(self) -> Any:
        return float(self.parameters[0, -1]) if self._is_flat else self.parameters[:, -1]

    @property
    def feature_names(self) -> list[str]:
        return self.description.feature_names

    @property
    def classes(self) -> Array | None:
        return self.description.classes

    @property
    def n_iter(self) -> int:
        return self.trace.n_iter

    @functools.cached_property
    def history(self) -> Any:
        return self.trace.table()

    @functools.cached_property
    def path(self) -> Array | None:
        if self.trace.path is None:
            return None
        return np.array(self.trace.path)[:, 0] if self._is_flat else np.array(self.trace.path)

    def predict(self, X: Any) -> Any:
        """Fitted means, or labels under log loss. A DataFrame's columns are matched by name; Dask input stays lazy."""
        if type(X) is not np.ndarray and is_dask(X):
            return map_rows(
                self._without_record().predict,
                X,
                () if self.classes is not None else self.coef.shape[:-1],
                self.classes,
            )
        return from_scores(self.description, self.family, linear_scores(self.description, self.parameters, X))

    def predict_proba(self, X: Any) -> Any:
        """The probability of each of `classes`, shape (n, number of classes)."""
        if is_dask(X) and self.classes is not None:
            return map_rows(self._without_record().predict_proba, X, self.classes.shape)
        return self.family.probabilities(linear_scores(self.description, self.parameters, X))

    def _without_record(self) -> FitResult:
        return replace(self, trace=Trace(), evidence=Evidence(0.0, []), checkpoint=[])

    def summary(self) -> Any:
        """A DataFrame of coefficients with classical standard errors, tests and 95% intervals.

        Its ``attrs`` hold ``n_rows``, ``r_squared``, ``residual_sd``, and ``withheld``: why there are no errors.
        """
        return summarise(self)

    def _left_side(self, name: str) -> str:
        if self.classes is None:
            return f"log({name})" if self.family.link_name else name
        target = (self.description.target_names or ["y"])[0]
        return f"{'log-odds' if len(self.classes) == 2 else 'score'}({target} is {name})"

    def __str__(self) -> str:
        names, sides = self.feature_names, [self._left_side(name) for name in self.description.output_names]
        lines = []
        if len(names) <= _WIDEST_EQUATION:
            for side, (*coef, intercept) in zip(sides, self.parameters.tolist()):
                terms = [f"{value:.6g}*{name}" for value, name in zip(coef, names)]
                terms = [f"{intercept:.6g}", *terms] if self.settings.get("fit_intercept", True) else terms
                lines.append(
                    f"{side} = {terms[0]}" + "".join(f" - {t[1:]}" if t[0] == "-" else f" + {t}" for t in terms[1:])
                )
        else:
            shown = [("", sides), ("intercept", [f"{value:.6g}" for value in self.parameters[:, -1]])]
            shown += [
                (name, [f"{value:.6g}" for value in line])
                for name, line in zip(names[:_LONGEST_TABLE], self.parameters.T)
            ]
            left, width = max(len(name) for name, _ in shown), max(12, *map(len, sides))
            lines = [name.ljust(left) + "".join(f"  {cell:>{width}}" for cell in cells) for name, cells in shown]
            lines += [f"... and {len(names) - _LONGEST_TABLE:,} more columns"] * (len(names) > _LONGEST_TABLE)
        return "\n".join([*lines, f"({self._status()})"])

    def _status(self) -> str:
        parts = [self.solver, f"{self.n_rows:,} rows", f"objective {self.objective:.6g}"]
        parts[2:2] = [f"{self.n_dropped:,} dropped for missing values"] * bool(self.n_dropped)
        parts += [f"rank {self.rank} of {self.description.p}"] * (
            self.rank is not None and self.rank < self.description.p
        )
        outcome = (
            "converged" if self.converged else "untested" if self.settings.get("tol", 0) is None else "not converged"
        )
        if self.solver != "lstsq" or not self.converged:
            parts.append(f"{outcome} after {self.n_iter:,} epoch{'s' * (self.n_iter != 1)}")
        return ", ".join(parts)

    def __repr__(self) -> str:
        return f"<FitResult: {self.loss}, {self.description.p:,} columns, {self._status()}>"
