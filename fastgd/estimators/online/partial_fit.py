"""`partial_fit` as an estimator sees it: a learner that lasts while the parameters stay the same."""

from dataclasses import replace
from typing import Any

from ...data.inputs import prepare
from ...data.rows import Description, Rows
from ...kernels.simd import Array
from ...linalg.moments import Moments
from ...model.options import Options, Settings
from ...results.fit_result import FitResult
from . import MOST_EXACT_COLUMNS, Learner, start_learner


class History:
    """What an estimator has learnt: a fit, and any batches since."""

    def __init__(self, fit: FitResult | None = None, moments: Moments | None = None) -> None:
        self._fit = fit
        self._moments = (
            moments if fit is None or fit.description.p <= MOST_EXACT_COLUMNS else moments and moments.diagonal()
        )
        self._learner: Learner | None = None

    @property
    def description(self) -> Description | None:
        """None until something is learnt."""
        latest = self._learner or self._fit
        return latest and latest.description

    def result(self) -> FitResult:
        result = self._learner.result() if self._learner else self._fit
        assert result is not None
        return result

    def learn(self, X: Any, y: Any, weights: Any, classes: Array | None, options: Options, settings: Settings) -> None:
        """One more batch. The estimator passes the same `options` object for as long as its parameters are the same."""
        learner, earlier = self._learner, self.description
        rows = prepare(X, y, weights, options, earlier.schema if earlier else None, is_part=True)[0]
        if earlier is not None and (rows.X.p, len(rows.Y)) != (earlier.p, earlier.n_targets):
            raise ValueError(
                f"this batch has {rows.X.p} columns and {len(rows.Y)} targets, not {earlier.p} and {earlier.n_targets}"
            )
        rows = rows if classes is None else _numbered_by(rows, classes)
        if learner is None or learner.options is not options:
            fit = None if earlier is None else self.result()
            moments = learner.moments if learner else self._moments
            description = earlier or replace(rows.description, classes=classes)
            learner = start_learner(description, options, settings, fit, moments)
        learner.update(rows)
        self._learner = learner

    def save(self) -> dict[str, Any]:
        """For an estimator's pickle."""
        return self.__dict__.copy()

    @staticmethod
    def restore(saved: dict[str, Any], options: Options, settings: Settings) -> History:
        """With the options that the last batch was given."""
        history = History()
        history.__dict__.update(saved)
        if history._learner:
            history._learner.options = options
        return history


def _numbered_by(rows: Rows, classes: Array) -> Rows:
    if unknown := [label for label in rows.description.classes.tolist() if label not in classes.tolist()]:  # type: ignore[union-attr]
        raise ValueError(f"y has the label {unknown[0]!r}, which is not among the classes {classes.tolist()!r:.100}")
    return rows.with_classes(classes)
