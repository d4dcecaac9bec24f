"""What the two estimators share: parameters from `fit`'s options, and scikit-learn's conventions."""

import inspect
import operator
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_array

from ..api.fit import fit_problem, make_source
from ..data.inputs import aligned
from ..data.matrices import is_sparse
from ..data.partitions import is_dask
from ..data.rows import Description
from ..data.schema import is_frame, is_pandas
from ..kernels.simd import Array
from ..model.families import FAMILIES
from ..model.options import FIELDS, Options, Settings, check_option, parse_options
from ..results.fit_result import FitResult
from ..results.prediction import from_scores, linear_scores
from ..solvers.prepare import prepare_problem
from .early_stopping import fit_with_early_stopping
from .online.partial_fit import History

_ARGUMENTS_OF_FIT = ("sample_weight", "coef_init", "intercept_init", "resume")
FIT_DEFAULTS = {name: field.default for name, field in FIELDS.items() if name not in _ARGUMENTS_OF_FIT}
OWN_DEFAULTS = {"warm_start": False, "early_stopping": False, "validation_fraction": 0.1, "n_iter_no_change": 5}
_read_fit_options = operator.attrgetter(*FIT_DEFAULTS)


def _checked_X(X: Any) -> Any:
    """scikit-learn's own check, for its messages, of whatever is not plainly a table."""
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf":
        return X
    if is_frame(X) or is_dask(X) or np.ma.isMaskedArray(X) or (is_sparse(X) and X.ndim == 2):
        return X
    return check_array(X, ensure_all_finite=False, accept_sparse=True)


class GDEstimator(BaseEstimator):
    _defaults: ClassVar[dict[str, Any]]
    _takes_labels: ClassVar[bool]
    _history: History
    _parsed: tuple[tuple[Any, ...], Options, Settings]  # the parameters of the last batch, and what they came to
    warm_start: bool
    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: int

    def __init_subclass__(cls, **keywords: Any) -> None:
        """Derive the constructor from `fit`'s options; scikit-learn reads the parameters off its signature."""
        if "_defaults" in cls.__dict__:
            defaults = cls._defaults

            def __init__(self: Any, **parameters: Any) -> None:
                for name in parameters.keys() - defaults.keys():
                    check_option(name, parameters[name])
                    raise TypeError(f"{name} is an argument of fit, not of {cls.__name__}")
                self.__dict__.update(defaults | parameters)

            Parameter = inspect.Parameter
            listed = [Parameter(name, Parameter.KEYWORD_ONLY, default=default) for name, default in defaults.items()]
            __init__.__signature__ = inspect.Signature([Parameter("self", Parameter.POSITIONAL_OR_KEYWORD), *listed])  # type: ignore[attr-defined]
            cls.__init__ = __init__  # type: ignore[method-assign]
        super().__init_subclass__(**keywords)

    def _options(self, parameters: tuple[Any, ...], **more: Any) -> tuple[Options, Settings]:
        options, settings = parse_options(dict(zip(FIT_DEFAULTS, parameters)) | more)
        if options.family.takes_labels != self._takes_labels:
            raise ValueError(
                f"{type(self).__name__} cannot take loss={options.loss!r}; "
                f"use {'GDRegressor' if self._takes_labels else 'GDClassifier'}"
            )
        return options, settings

    def _checked_y(self, y: Any) -> Any:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        return y

    def _weights(self, X: Any, y: Any, sample_weight: Any, is_partial: bool = False) -> Any:
        return sample_weight

    def fit(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, coef_init: ArrayLike | None = None,
        intercept_init: Any = None,
    ) -> Self:  # fmt: skip
        """Fit as `fastgd.fit` does, from scratch unless `warm_start` is set."""
        X, y = _checked_X(X), self._checked_y(y)
        if self._takes_labels and np.ndim(intercept_init) == 1 and len(intercept_init) == 1:
            intercept_init = intercept_init[0]
        weights = self._weights(X, y, sample_weight)
        options, settings = self._options(
            _read_fit_options(self), sample_weight=weights, coef_init=coef_init, intercept_init=intercept_init
        )
        if self.early_stopping and options.solver == "auto":
            options.solver = "sgd"
        source = make_source(X, y, options)
        if self.warm_start and self.__sklearn_is_fitted__() and coef_init is None and options.solver != "lstsq":
            self._start_warm(source.description, options)
        if self.early_stopping:
            patience = self.n_iter_no_change
            result, moments = fit_with_early_stopping(source, options, settings, self.validation_fraction, patience)
        else:
            problem = prepare_problem(source, options)
            result, moments = fit_problem(problem, options, settings), problem.moments
        self.__dict__.pop("_parsed", None)
        self._remember(History(result, moments))
        return self

    def _start_warm(self, now: Description, options: Options) -> None:
        earlier = self.result_
        has_other_columns = earlier.description.p != now.p or (
            earlier.description.schema and now.schema and earlier.feature_names != now.feature_names
        )
        if has_other_columns or (now.classes is not None and earlier.description.output_names != now.output_names):
            raise ValueError("warm_start needs the same columns, levels and classes as the last fit")
        options.coef_init = earlier.parameters[:, :-1]
        options.intercept_init = earlier.parameters[:, -1] * options.fit_intercept

    def _remember(self, history: History) -> None:
        self._history = history
        description = history.description
        assert description is not None
        self.n_features_in_ = len(description.schema.names) if description.schema else description.p
        self.__dict__.pop("feature_names_in_", None)
        if description.schema:
            self.feature_names_in_ = np.array(description.schema.names, object)

    def _check_width(self, X: Any) -> None:
        if not is_frame(X) and not is_dask(X) and X.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting {self.n_features_in_} features "
                "as input"
            )

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, classes: Array | None = None) -> Self:
        X, y = _checked_X(X), self._checked_y(y)
        parameters, parsed = _read_fit_options(self), self.__dict__.get("_parsed")
        if parsed is None or not all(map(operator.is_, parameters, parsed[0])):
            parsed = parameters, *self._options(parameters)
        if self.early_stopping or is_dask(X):
            raise ValueError("partial_fit cannot honour early_stopping or take Dask input; use fit")
        if is_fitted := self.__sklearn_is_fitted__():
            self._check_width(X)
        history = self._history if is_fitted else History()
        history.learn(X, y, self._weights(X, y, sample_weight, is_partial=True), classes, *parsed[1:])
        self._parsed = parsed
        if not is_fitted:
            self._remember(history)
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Plain values and results alone, so that the pickle names nothing inside the package."""
        state = dict(super().__getstate__())
        if "_history" in state:
            state["_history"] = self._history.save()
        if "_parsed" in state:
            state["_parsed"] = dict(zip(FIT_DEFAULTS, self._parsed[0]))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle keeps equal parameters but not identical ones, and `partial_fit` compares by identity."""
        super().__setstate__(self._defaults | state)
        now = last = _read_fit_options(self)
        if "_parsed" in state:
            last = tuple((FIT_DEFAULTS | state["_parsed"]).values())
            last = tuple(new if np.array_equal(new, old) else old for new, old in zip(now, last))
            self._parsed = last, *self._options(last)
        if "_history" in state:
            options, settings = self._parsed[1:] if "_parsed" in state else (Options(), {})
            self._history = History.restore(state["_history"], options, settings)

    def __sklearn_is_fitted__(self) -> bool:
        return "_history" in self.__dict__

    @property
    def result_(self) -> FitResult:
        if "_history" not in self.__dict__:
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit or partial_fit first")
        return self._history.result()

    @property
    def n_iter_(self) -> int:
        return max(self.result_.n_iter, 1)

    def _scores(self, X: Any) -> Array:
        """As scikit-learn expects, NaN in an array is an error; a frame's incomplete rows get missing predictions."""
        result, X = self.result_, _checked_X(X)
        self._check_width(X)
        return linear_scores(
            result.description, result.parameters, X, self.n_jobs, is_strict=self.missing == "raise" and not is_frame(X)
        )

    def predict(self, X: Any) -> Any:
        result = self.result_
        return (
            result.predict(X)
            if type(X) is not np.ndarray and is_dask(X)
            else from_scores(result.description, result.family, self._scores(X))
        )

    def _score(self, metric: Any, X: Any, y: Any, sample_weight: Any) -> float:
        """On the rows that `fit` would use, matched as it would match them."""
        index = X.index if is_pandas(X) else None
        y, weights = np.asarray(aligned(y, index, "y")), aligned(sample_weight, index, "sample_weight")
        predicted, weights = np.asarray(self.predict(X)), None if weights is None else np.asarray(weights)
        if self.missing == "drop" and len(y) == len(predicted):
            import pandas

            kept = ~(
                pandas.isna(y).reshape(len(y), -1).any(axis=1) | pandas.isna(predicted).reshape(len(y), -1).any(axis=1)
            )
            y, predicted, weights = y[kept], predicted[kept], None if weights is None else weights[kept]
        y, predicted = (np.array(part.tolist()) if part.dtype == object else part for part in (y, predicted))
        if predicted.dtype == object or (predicted.dtype.kind == "f" and np.isnan(predicted).any()):
            raise ValueError("some rows have a missing value or an unseen level; set missing='drop' to score the rest")
        return float(metric(y, predicted, sample_weight=weights))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, self.missing == "drop"
        tags.target_tags.multi_output = not self._takes_labels
        tags.target_tags.positive_only = self.loss in FAMILIES and FAMILIES[self.loss].lowest_target >= 0
        return tags
