"""`score`: predictions against the targets."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import check_consistent_length
lazy import pandas

from ..api.fit import fit
from ..kernels.simd import Array
from ..model.families import Family


class Scored(NamedTuple):
    y: Array
    predicted: Array
    weights: Array | None
    offset: Array | None

    def complete(self) -> Scored:
        """Without the rows that lack any part."""
        check_consistent_length(self.y, self.predicted)
        parts: tuple[Any, ...] = self
        by_row = [part for part in parts if np.ndim(part)]
        kept = ~np.any([pandas.isna(part).reshape(len(part), -1).any(axis=1) for part in by_row], axis=0)
        return Scored(*(part[kept] if np.ndim(part) else part for part in parts))

    def accuracy(self) -> float:
        y, predicted = (np.array(part.tolist()) if part.dtype == object else part for part in self[:2])
        return float(accuracy_score(y, predicted, sample_weight=self.weights))

    def explained(self, families: list[Family]) -> float:
        """The share of the intercept-only fit's loss that the predictions remove, averaged over the targets."""
        check_consistent_length(self.y, self.predicted)
        y, predicted = (part.astype(float).reshape(len(part), -1) for part in self[:2])
        offset = (
            np.zeros((1, 1))
            if self.offset is None
            else np.reshape(self.offset.T, (-1, len(y) if self.offset.ndim else 1)).T
        )
        if not families[0].is_scored_by_deviance:
            return float(r2_score(y - offset, predicted - offset, sample_weight=self.weights))
        columns = zip(families, y.T, predicted.T, np.broadcast_to(offset, y.shape).T, strict=True)
        return float(np.mean([self._d_squared(*column) for column in columns]))

    def _d_squared(self, family: Family, y: Array, predicted: Array, offset: Array) -> float:
        family.check_targets(y)
        loss = np.average(family.deviances(y, family.link(predicted)), weights=self.weights) / 2
        if not y.any():  # the baseline is then perfect, as a constant y's is for R²
            return float(loss == 0)
        options = {"loss": family.name, "sample_weight": self.weights, "offset": offset if offset.any() else None}
        baseline = fit(np.empty((len(y), 0)), y, **options, **family.parameters).objective
        return 1 - loss / baseline if baseline > 0 else float(loss == 0)
