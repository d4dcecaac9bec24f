"""Data that has been checked, encoded and measured once, and can then be solved many times."""

from dataclasses import dataclass, replace

import numpy as np

from ..data.rows import Description, Source
from ..kernels.simd import Array
from ..linalg.costs import Shape
from ..linalg.moments import Moments, take_moments
from ..model.families import Family, Target
from ..model.penalty import Penalty


@dataclass
class Problem:
    """What defines an optimum. `dataclasses.replace` gives another on the same data, with no pass over it."""

    source: Source
    moments: Moments
    families: list[Family]  # one for each target: they differ only in an estimated parameter
    penalty: Penalty
    has_intercept: bool

    @property
    def description(self) -> Description:
        return self.source.description

    @property
    def family(self) -> Family:
        return self.families[0]

    @property
    def shape(self) -> Shape:
        return Shape.of(self.source, self.moments)

    def target(self, index: int) -> Target:
        """A robust family sees y's median and spread, where wild values have swamped its mean and variance."""
        moments = self.moments
        mean = float(moments.mean[self.description.p + index])
        variance = float(moments.variance[self.description.p + index])
        if moments.typical is not None and 0 < (100 * moments.typical[1, index]) ** 2 < variance:
            mean = float(moments.typical[0, index])
            variance = float(moments.typical[1, index]) ** 2
        spread = variance if self.has_intercept else variance + mean * mean
        return Target(mean, variance, spread, self._class_shares(mean), moments.lightest / moments.total)

    def _class_shares(self, mean: float) -> Array | None:
        classes, weights = self.description.classes, self.moments.class_weights
        if classes is None or weights is None:
            return None
        if self.description.n_targets > 1:  # each is a label of its own, which may be in no row or in all
            return np.clip([1 - mean, mean], 1e-12, 1 - 1e-12)
        return np.array([weights[label] for label in classes.tolist()]) / self.moments.total

    def on(self, source: Source, penalty: Penalty, full: bool) -> Problem:
        """The same loss on other rows or columns, measured anew."""
        moments = source.reduce(take_moments, full, full and not source.in_memory, self.family.is_robust)
        return replace(self, source=source, moments=moments, penalty=penalty)
