"""scikit-learn estimators over `fit`."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import column_or_1d, compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from ..data.keys import split_off_keys
from ..data.matrices import frozen
from ..data.parts import is_dask
from ..data.rows import Rows, Source
from ..data.targets import read_labels, read_weights
from ..kernels.simd import Array
from ..model.families import FAMILIES, LogLoss
from ..model.options import Options
from ..results.prediction import Offset, predict_probabilities, predict_scores
from .base import FIT_DEFAULTS, OWN_DEFAULTS, GDEstimator


class GDRegressor(RegressorMixin, GDEstimator):
    """A linear regressor that needs no scaler.

    Parameters
    ----------
    **options
        Those of `fastgd.fit`, other than the weights and the start, which are arguments of `fit`.
    weight_column, offset, cluster : str
        Columns of a DataFrame X that hold those, and are then not features. Arrays go to `fit`.
    half_life : float, optional
        A row's weight halves after this many later rows. Standard errors are then withheld.
    warm_start : bool
        Start `fit` from the last coefficients.
    early_stopping : bool
        Hold out `validation_fraction` of the rows, stop once their loss has not fallen for `n_iter_no_change`
        epochs, and keep the best epoch. It turns ``solver="auto"`` into ``"sgd"``.

    Attributes
    ----------
    result_ : FitResult
    coef_, intercept_, alpha_, n_iter_, feature_importances_, n_features_in_, feature_names_in_
    """

    _defaults = FIT_DEFAULTS | OWN_DEFAULTS
    __module__ = "fastgd"  # so that a pickle names nothing that could move
    _takes_labels = False

    def partial_fit(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, offset: ArrayLike | None = None
    ) -> Self:
        """Learn from one more batch, of any size."""
        return self._partial_fit(X, y, sample_weight, offset)

    def score(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, offset: ArrayLike | None = None
    ) -> float:
        """R² or, for the log-link losses and the quantile, D². The baseline includes any offset."""
        return self._scored_rows(X, y, sample_weight, offset).explained(self.result_.families)

    def _checked_y(self, y: Any) -> Any:
        y = super()._checked_y(y)
        return column_or_1d(y, warn=True) if y.shape[1:] == (1,) and self._needs_positive_y() and not is_dask(y) else y

    @property
    def coef_(self) -> Array:
        coef = self._coefficients()
        return coef[0] if self.result_.description.flat_target else coef

    @property
    def intercept_(self) -> float | Array:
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
        if is_dask(y := super()._checked_y(y)):
            return y
        if len(y.shape) == 2 and y.shape[1] > 1:  # several labels a row
            return y
        y = y if len(y.shape) == 1 else column_or_1d(y, warn=True)
        if getattr(y.dtype, "kind", None) == "f" and (np.isfinite(y) & (y != np.floor(y))).any():
            check_classification_targets(y[np.isfinite(y)])
        return y

    def _weighted(self, X: Any, y: Any, weights: Any, is_partial: bool = False) -> tuple[Any, Any]:
        if self.class_weight is None:
            return X, weights
        if is_dask(y) or (is_partial and self.class_weight == "balanced"):
            raise ValueError(
                "this class_weight needs all of y in memory; pass the weights as a dict, or for Dask as sample_weight"
            )
        if len(y.shape) > 1:
            raise ValueError("class_weight needs one label a row; weigh the rows with sample_weight")
        if self.weight_type == "frequency" and not self.alpha:
            raise ValueError("class_weight is no frequency, so its standard errors need weight_type='relative'")
        if self.class_weight == "balanced":
            return X, weights
        if isinstance(weights, str):
            X, (weights,) = split_off_keys(X, weights)
        classes, numbers = read_labels(y)
        if is_partial:  # a batch may lack some of the classes
            factors = np.array([self.class_weight.get(label, 1.0) for label in classes.tolist()])
        else:
            factors = compute_class_weight(self.class_weight, classes=classes, y=classes)
        weights = read_weights(1.0 if weights is None else weights, len(numbers))
        return X, weights * factors[np.nan_to_num(numbers).astype(np.intp)]

    def _balanced(self, source: Source, options: Options) -> Source:
        """The classes are counted on the rows that are kept."""
        if self.class_weight != "balanced":
            return source
        assert isinstance(source, Rows)
        codes, weights = source.Y[0].astype(np.intp), source.weights_or_ones()
        totals = np.bincount(codes, weights)
        return source.with_response(weights=frozen(weights * (totals.mean() / totals)[codes]))

    def partial_fit(
        self, X: Any, y: ArrayLike, classes: ArrayLike | None = None, sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:  # fmt: skip
        """Learn from one more batch. The first call must list all the `classes`."""
        description = self._history.description if self.__sklearn_is_fitted__() else None
        known = description.classes if description else None
        listed = known if classes is None else read_labels(classes)[0]
        if len((y := self._checked_y(y)).shape) == 2:
            listed = np.arange(2)
        if listed is None or len(listed) < 2:
            raise ValueError("classes must be passed on the first call to partial_fit, and list two or more labels")
        if known is not None and listed is not known and not np.array_equal(known, listed):
            raise ValueError(
                f"classes={listed.tolist()!r:.100} is not the same as on the last call, {known.tolist()!r:.100}"
            )
        return self._partial_fit(X, y, sample_weight, offset, listed)

    def score(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, offset: ArrayLike | None = None
    ) -> float:
        """Accuracy."""
        return self._scored_rows(X, y, sample_weight, offset).accuracy()

    @property
    def classes_(self) -> Array:
        """Of several labels a row, their columns' numbers."""
        description = self.result_.description
        assert description.classes is not None
        return description.classes if description.n_targets == 1 else np.arange(description.n_targets)

    @property
    def coef_(self) -> Array:
        return self._coefficients()

    @property
    def intercept_(self) -> Array:
        return self.result_.parameters[:, -1]

    def decision_function(self, X: Any, offset: Offset = None) -> Array:
        return self._predict(predict_scores, X, offset)

    def _has_probabilities(self) -> bool:
        return self.loss not in FAMILIES or FAMILIES[self.loss].has_probabilities

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any, offset: Offset = None) -> Array:
        return self._predict(predict_probabilities, X, offset)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any, offset: Offset = None) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X, offset))
