"""A fitted model."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
lazy import pandas

from ..data.rows import Description
from ..data.series import is_pandas
from ..kernels.simd import Array
from ..model.families import Family
from ..solvers.driver import Trace
from .inference.record import PENALISED, Inference
from .prediction import Offset, predict_probabilities, predict_response, predict_scores
from .storage import Model
lazy from .inference.intervals import intervals
lazy from .report import equation
lazy from .report.frame import Summary
lazy from .report.layout import parameter_name
lazy from .report.table import tabulate
lazy from .summary import covariance_matrix

type Frame = pandas.DataFrame  # a dataclass evaluates its annotations, which would import pandas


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
    huber_delta, theta : float, list or None
        Huber's threshold, and the negative binomial's size, as used.
    alpha : float
        The penalty's strength, as used.
    cv : DataFrame or None
        Under ``alpha="cv"``, the summary of the path from which it was chosen.
    aliased : list of str or None
        The coefficients that the data cannot identify, which may include "intercept". None if that was not examined:
        the fit did not converge, or has too many columns.
    cov : ndarray or None
        The covariance of the rows of `summary`, one matrix for each of several targets; None if there is none.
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
    alpha: float
    gathered: Inference | Callable[[], Inference]  # see `inference`
    settings: dict[str, Any]  # the options that `resume` keeps
    checkpoint: list[dict[str, Any]]
    file_format: dict[str, Any] | None = None  # how the command line read the file that was fitted
    cv: Frame | None = None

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
    def theta(self) -> float | list[float] | None:
        return self._parameter("theta")

    @property
    def inference(self) -> Inference:
        """What `summary` needs, which may have been put off until now."""
        if callable(self.gathered):
            self.gathered = self.gathered()
        return self.gathered

    @property
    def total_weight(self) -> float:
        return self.inference.total_weight

    @property
    def has_intercept(self) -> bool:
        return bool(self.settings.get("fit_intercept", True))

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
    def history(self) -> pandas.DataFrame:
        return self.trace.table()

    @functools.cached_property
    def path(self) -> Array | None:
        if self.trace.path is None:
            return None
        return np.array(self.trace.path)[:, 0] if self._is_flat else np.array(self.trace.path)

    def predict(self, X: Any, offset: Offset = None) -> Any:
        """Fitted means, or labels. A DataFrame's columns are matched by name; Dask input stays lazy.

        A model that was fitted with an array as its offset needs `offset`; zero gives rates.
        """
        return predict_response(self.description, self.family, self.parameters, X, offset)

    def predict_proba(self, X: Any, offset: Offset = None) -> Any:
        """The probability of each of `classes`, shape (n, number of classes)."""
        return predict_probabilities(self.description, self.family, self.parameters, X, offset)

    def decision_function(self, X: Any, offset: Offset = None) -> Any:
        """The scores, before any link: shape (n,), or (n, k) where `coef` has k rows."""
        return predict_scores(self.description, self.family, self.parameters, X, offset)

    def predict_interval(
        self, X: Any, level: float = 0.95, kind: str = "mean", offset: Offset = None
    ) -> pandas.DataFrame:
        """Predictions with their intervals. For two classes they are of the second's probability.

        Parameters
        ----------
        X, offset
            As for `predict`.
        level : float
            The intervals' confidence.
        kind : {"mean", "observation"}
            Whether to bound the mean of y or, under squared error, one new y of average weight.

        Returns
        -------
        DataFrame
            With the columns ``prediction``, ``low`` and ``high``, under each target if there are several.
        """
        parts, index = intervals(self, X, level, kind, offset), X.index if is_pandas(X) else None
        if index is not None and len(index) != len(parts.low):  # a Series that holds one row
            index = None
        if self.description.flat_target:
            return pandas.DataFrame(parts._asdict(), index)
        columns = pandas.MultiIndex.from_product([self.description.output_names, parts._fields])
        return pandas.DataFrame(np.stack(parts, axis=-1).reshape(-1, len(columns)), index, columns)

    def aliased_mask(self) -> Array | None:
        """With a line (p + 1,) for each target, or for each class but the first."""
        masks = [one.aliased for one in self.inference.covariances if one.aliased is not None]
        if not masks or len(masks) < len(self.inference.covariances):
            return None
        return np.reshape(masks, (-1, self.description.p + 1))

    @property
    def aliased(self) -> list[str] | None:
        if (mask := self.aliased_mask()) is None:
            return [] if self.alpha and self.converged else None  # a penalty settles what the data leave open
        is_named = mask.any(axis=0)[: self.description.p + self.has_intercept]
        return [parameter_name(self.description, j) for j in np.flatnonzero(is_named).tolist()]

    @functools.cached_property
    def cov(self) -> Array | None:
        return covariance_matrix(self)

    def summary(self, level: float = 0.95) -> pandas.DataFrame:
        """The coefficients with their standard errors, tests and confidence intervals.

        Parameters
        ----------
        level : float
            The intervals' confidence.

        Returns
        -------
        DataFrame
            Its ``attrs`` hold the fit's statistics, and ``withheld``: why there are no errors, or None.
        """
        return Summary.of(tabulate(self, level))

    def without_errors(self, reason: str) -> Self:
        """The same fit, whose summary says that "standard errors are withheld: `reason`"."""
        return replace(self, gathered=self.inference.withholding(reason))

    def at_point(self, parameters: Array, objective: float, losses: list[float], converged: bool, alpha: float) -> Self:
        """A penalised fit of the same rows at another alpha. `losses` has each target's mean, without the penalty."""
        inference = self.inference.withholding(PENALISED)
        inference.deviances = [2 * self.total_weight * loss for loss in losses]
        return replace(
            self,
            parameters=parameters,
            objective=objective,
            converged=converged,
            alpha=alpha,
            rank=None,
            gathered=inference,
            settings=self.settings | {"alpha": alpha},
            checkpoint=[],
        )

    def __str__(self) -> str:
        return equation.as_text(self)

    def __repr__(self) -> str:
        return f"<FitResult: {self.loss}, {self.description.p:,} columns, {equation.status(self)}>"
