"""scikit-learn estimators over `fit`."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import column_or_1d, compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from ..data.inputs import aligned, read_labels, read_weights
from ..data.partitions import is_dask, map_rows
from ..data.schema import is_pandas
from ..kernels.simd import Array
from ..model.families import LogLoss
from .base import FIT_DEFAULTS, OWN_DEFAULTS, GDEstimator


class GDRegressor(RegressorMixin, GDEstimator):
    """A linear regressor that needs no scaler.

    Parameters
    ----------
    **options
        Those of `fastgd.fit`, other than the weights and the start, which are arguments of `fit`.
    warm_start : bool
        Start `fit` from the last coefficients.
    early_stopping : bool
        Hold out `validation_fraction` of the rows, stop once their loss has not fallen for `n_iter_no_change`
        epochs, and keep the best epoch. It turns ``solver="auto"`` into ``"sgd"``.

    Attributes
    ----------
    result_ : FitResult
    coef_, intercept_, n_iter_, n_features_in_, feature_names_in_
    """

    _defaults = FIT_DEFAULTS | OWN_DEFAULTS
    __module__ = "fastgd"  # so that a pickle names nothing that could move
    _takes_labels = False

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from one more batch, of any size."""
        return self._partial_fit(X, y, sample_weight)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R²."""
        return self._score(r2_score, X, y, sample_weight)

    @property
    def coef_(self) -> Array:
        return self.result_.coef

    @property
    def intercept_(self) -> Any:
        return self.result_.intercept


class GDClassifier(ClassifierMixin, GDEstimator):
    """Logistic or softmax regression that needs no scaler.

    It has the parameters and attributes of `GDRegressor`, with ``loss="log_loss"`` and ``alpha=1e-4``, and these.

    Parameters
    ----------
    class_weight : dict, "balanced" or None
        Multiplies each row's weight by its class's.

    Attributes
    ----------
    classes_ : ndarray
    """

    _defaults = FIT_DEFAULTS | OWN_DEFAULTS | {"loss": LogLoss.name, "alpha": 1e-4, "class_weight": None}
    __module__ = "fastgd"
    _takes_labels = True
    class_weight: Any

    def _checked_y(self, y: Any) -> Any:
        if is_dask(super()._checked_y(y)):
            return y
        y = y if getattr(y, "ndim", 0) == 1 else column_or_1d(y, warn=True)
        if y.dtype.kind == "f" and (np.isfinite(y) & (y != np.floor(y))).any():
            check_classification_targets(y[np.isfinite(y)])
        return y

    def _weights(self, X: Any, y: Any, sample_weight: Any, is_partial: bool = False) -> Any:
        if self.class_weight is None:
            return sample_weight
        if is_dask(y) or (is_partial and self.class_weight == "balanced"):
            raise ValueError(
                "this class_weight needs all of y in memory; pass the weights as a dict, or for Dask as sample_weight"
            )
        index = X.index if is_pandas(X) else y.index if is_pandas(y) else None
        classes, numbers = read_labels(aligned(y, index, "y"))
        weights = read_weights(
            aligned(1.0 if sample_weight is None else sample_weight, index, "sample_weight"), len(numbers)
        )
        codes = np.nan_to_num(numbers).astype(np.intp)
        if self.class_weight == "balanced":
            totals = np.bincount(codes, np.nan_to_num(weights * (numbers >= 0)), len(classes))
            return weights * (totals.sum() / len(classes) / np.where(totals > 0, totals, 1.0))[codes]
        if is_partial:
            return weights * np.array([self.class_weight.get(label, 1.0) for label in classes.tolist()])[codes]
        return weights * compute_class_weight(self.class_weight, classes=classes, y=classes)[codes]

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch. The first call must list all the `classes`."""
        known = self._history.description.classes if self.__sklearn_is_fitted__() else None
        listed = known if classes is None else read_labels(classes)[0]
        if listed is None or len(listed) < 2:
            raise ValueError("classes must be passed on the first call to partial_fit, and list two or more labels")
        if known is not None and listed is not known and not np.array_equal(known, listed):
            raise ValueError(
                f"classes={listed.tolist()!r:.100} is not the same as on the last call, {known.tolist()!r:.100}"
            )
        return self._partial_fit(X, y, sample_weight, listed)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy."""
        return self._score(accuracy_score, X, y, sample_weight)

    @property
    def classes_(self) -> Any:
        return self.result_.classes

    @property
    def coef_(self) -> Array:
        return self.result_.parameters[:, :-1]

    @property
    def intercept_(self) -> Array:
        return self.result_.parameters[:, -1]

    def decision_function(self, X: Any) -> Any:
        if is_dask(X):
            return map_rows(self.decision_function, X, self.result_.coef.shape[:-1])
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict_proba(self, X: Any) -> Any:
        return self.result_.predict_proba(X) if is_dask(X) else self.result_.family.probabilities(self._scores(X))

    def predict_log_proba(self, X: Any) -> Any:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))
