"""A model for each group of rows."""

import enum
import functools
from dataclasses import dataclass

import numpy as np
lazy import pandas

from ..data.design import read_design
from ..data.keys import Keys, key_index, split_off_keys
from ..data.rows import Description
from ..kernels.simd import Array
from ..linalg.grouped import scores_by_group
from ..model.families import Family
from .prediction import Offset, from_scores
from .storage import Model


class GroupStatus(enum.IntEnum):
    OK = 0
    RANK_DEFICIENT = 1
    TOO_FEW_ROWS = 2
    NO_ROWS = 3
    NOT_CONVERGED = 4  # from here on, a fit warns
    ONE_CLASS = 5
    FAILED = 6


STATUSES = [status.name.lower().replace("_", " ") for status in GroupStatus]


@dataclass(repr=False, eq=False)
class GroupsResult(Model):
    """What `fit_groups` returns. A group that could not be fitted has NaN coefficients."""

    parameters: Array  # (groups, k, p + 1)
    description: Description
    family: Family
    keys: list[Array]
    key_names: list[str | None]
    n_rows: Array
    ranks: Array  # -1 where unknown
    r_squared: Array  # averaged over targets; NaN but for squared error
    statuses: Array
    n_dropped: int
    errors: Array | None = None  # (groups, k, p); None where no group has any

    kind = "groups"

    @property
    def loss(self) -> str:
        return self.family.name

    @functools.cached_property
    def groups(self) -> pandas.Index:
        return key_index(self.keys, self.key_names)

    @property
    def feature_names(self) -> list[str]:
        return self.description.feature_names

    def _by_feature(self, values: Array) -> pandas.DataFrame:
        columns: list[str] | pandas.Index = self.feature_names
        if values.shape[1] > 1:
            columns = pandas.MultiIndex.from_product([self.description.output_names, columns])
        return pandas.DataFrame(values.reshape(len(values), -1), self.groups, columns)

    @property
    def coef(self) -> pandas.DataFrame:
        """A row for each group; the columns gain a level for several targets or classes."""
        return self._by_feature(self.parameters[:, :, :-1])

    @property
    def std_err(self) -> pandas.DataFrame:
        """Shaped as `coef`, with NaN where an error is withheld or a coefficient cannot be estimated."""
        return self._by_feature(self.parameters[:, :, :-1] * np.nan if self.errors is None else self.errors)

    @property
    def intercept(self) -> pandas.Series | pandas.DataFrame:
        table = pandas.DataFrame(self.parameters[:, :, -1], self.groups, self.description.output_names)
        return table.iloc[:, 0].rename("intercept") if table.shape[1] == 1 else table

    def summary(self) -> pandas.DataFrame:
        """Each group's ``n_rows``, ``rank``, ``r_squared`` and ``status``."""
        ranks = self.ranks if self.ranks.min() >= 0 else pandas.arrays.IntegerArray(self.ranks, self.ranks < 0)
        columns = {
            "n_rows": self.n_rows,
            "rank": ranks,
            "r_squared": self.r_squared,
            "status": np.array(STATUSES, object)[self.statuses],
        }
        return pandas.DataFrame(columns, self.groups)

    def _scores(self, X: object, groups: Keys, offset: Offset) -> Array:
        X, columns = split_off_keys(X, groups)
        if len(columns) != len(self.keys):
            raise ValueError(f"groups has {len(columns)} key columns, but the model has {len(self.keys)}")
        if set(names := [column.name for column in columns]) == set(self.key_names) and len(set(names)) == len(names):
            columns = [columns[names.index(name)] for name in self.key_names]
        codes = self.groups.get_indexer(key_index(columns, self.key_names))
        design = read_design(self.description, X, offset)
        scores = scores_by_group(design.slabs(), self.parameters, codes)
        if (unfitted := (codes < 0) | np.isnan(self.parameters[:, 0, -1])[codes]).any():
            scores[unfitted] = np.nan
            key = ", ".join(str(column.iloc[unfitted.argmax()]) for column in columns)
            design.causes.append(f"the group {key} is unseen or was not fitted")
        return design.finish(scores)

    def predict(self, X: object, groups: Keys, offset: Offset = None) -> Array:
        """Each row by its own group's model; one from an unseen group gets a missing prediction."""
        return from_scores(self.description, self.family, self._scores(X, groups, offset))

    def predict_proba(self, X: object, groups: Keys, offset: Offset = None) -> Array:
        return self.family.probabilities(self._scores(X, groups, offset))

    def __repr__(self) -> str:
        flagged = np.count_nonzero(self.statuses)
        return (
            f"{self.coef.assign(intercept=self.parameters[:, 0, -1])}\n({len(self.parameters):,} groups, {flagged:,} "
            "flagged in summary())"
        )
