"""What the two estimators share: parameters from `fit`'s options, and scikit-learn's conventions."""

import inspect
import operator
import sys
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_array

from ..api.fit import fit_problem, fit_source, make_source
from ..api.occupied import fit_occupied
from ..data.arrays import real_array
from ..data.frames import as_frame, is_frame
from ..data.inputs import conform
from ..data.matrices import is_sparse
from ..data.parts import is_dask
from ..data.rows import Rows, Source
from ..data.series import is_pandas
from ..kernels.simd import Array
from ..model.families import FAMILIES
from ..model.options import FIELDS, Options, Settings, check_option, parse_options
from ..results.fit_result import FitResult
from ..results.prediction import Offset, predict_response
from ..solvers.prepare import prepare_problem
from .early_stopping import EarlyStopping, with_early_stopping
from .online.base import FADED, aged, check_half_life
from .online.partial_fit import History
from .scoring import Scored

_ARGUMENTS_OF_FIT = ("sample_weight", "coef_init", "intercept_init", "resume")
_NAMED_BY = {"sample_weight": "weight_column", "offset": "offset", "cluster": "cluster"}  # constructor parameters
FIT_DEFAULTS = {name: field.default for name, field in FIELDS.items() if name not in _ARGUMENTS_OF_FIT}
OWN_DEFAULTS = {
    "weight_column": None,
    "warm_start": False,
    "early_stopping": False,
    "validation_fraction": 0.1,
    "n_iter_no_change": 5,
    "half_life": None,
}
_read_fit_options = operator.attrgetter(*FIT_DEFAULTS)


def _checked_X(X: Any) -> Any:
    """scikit-learn's own check, for its messages, of whatever is not plainly a table."""
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf":
        return X
    if is_frame(X) or is_dask(X) or np.ma.isMaskedArray(X) or (is_sparse(X) and X.ndim == 2):
        return X
    return check_array(X, ensure_all_finite=False, accept_sparse=True)


def _dense(y: Any) -> Array:
    return y.toarray() if is_sparse(y) else np.asarray(y)


class GDEstimator(BaseEstimator):
    _defaults: ClassVar[dict[str, Any]]
    _takes_labels: ClassVar[bool]
    _history: History
    _parsed: tuple[tuple[Any, ...], Options, Settings]  # the parameters of the last batch, and what they came to
    weight_column: str | None
    warm_start: bool
    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: int
    half_life: float | None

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
        given = dict(zip(FIT_DEFAULTS, parameters)) | more
        if not isinstance(given["alpha"], str):  # scikit-learn's checks set `cv` wherever they find it
            del given["cv"]
        options, settings = parse_options(given)
        if options.family.takes_labels != self._takes_labels:
            raise ValueError(
                f"{type(self).__name__} cannot take loss={options.loss!r}; "
                f"use {'GDRegressor' if self._takes_labels else 'GDClassifier'}"
            )
        return options, settings

    def _checked_y(self, y: Any) -> Any:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        if hasattr(y, "shape"):
            return y
        array = np.asarray(y)
        return np.asarray(y, object) if array.dtype.kind == "U" else array  # or a NaN would become the class "nan"

    def _needs_positive_y(self) -> bool:
        return self.loss in FAMILIES and FAMILIES[self.loss].lowest_target >= 0

    def _by_name(self, argument: str, given: ArrayLike | None) -> ArrayLike | str | None:
        """The array that a method was given, or else the column that the constructor names."""
        parameter = _NAMED_BY[argument]
        name = getattr(self, parameter, None)
        if name is None and given is None:
            return None
        if not all(isinstance(part, str | None) for part in (name if isinstance(name, list | tuple) else [name])):
            raise TypeError(f"{parameter} must name a column of X; pass an array to fit, as {argument}=")
        if isinstance(given, str):
            raise TypeError(f"{argument} must be an array; name a column in the constructor, as {parameter}={given!r}")
        if given is not None and name is not None:
            raise ValueError(f"{parameter} names the column {name!r}, so {argument} cannot be given as well")
        return name if given is None else given

    def _weighted(self, X: Any, y: Any, weights: Any, is_partial: bool = False) -> tuple[Any, Any]:
        """X and the weights, with those of the classes where they are given."""
        return X, weights

    def _balanced(self, source: Source, options: Options) -> Source:
        return source

    def fit(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, coef_init: ArrayLike | None = None,
        intercept_init: Any = None, offset: ArrayLike | None = None, cluster: ArrayLike | None = None,
    ) -> Self:  # fmt: skip
        """Fit as `fastgd.fit` does, from scratch unless `warm_start` is set."""
        X, y = _checked_X(X), self._checked_y(y)
        if self._takes_labels and np.ndim(intercept_init) == 1 and len(intercept_init) == 1:
            intercept_init = intercept_init[0]
        X, weights = self._weighted(X, y, self._by_name("sample_weight", sample_weight))
        given = {"sample_weight": weights, "coef_init": coef_init, "intercept_init": intercept_init}
        given |= {"offset": self._by_name("offset", offset), "cluster": self._by_name("cluster", cluster)}
        given = {name: value for name, value in given.items() if value is not None}
        options, settings = self._options(_read_fit_options(self), **given)
        if self.early_stopping and options.solver == "auto":
            options, settings = self._options(_read_fit_options(self), **given, solver="sgd")
        source = self._balanced(make_source(X, y, options, for_estimator=True), options)
        if self.half_life is not None:
            source = self._aged(source, self.half_life)
        if options.validation is not None and is_pandas(options.validation[1]):  # by position
            options.validation = options.validation[0], options.validation[1].to_numpy()
        history = (self._search if options.searches_alpha else self._descend)(source, options, settings)
        self.__dict__.pop("_parsed", None)
        self._remember(history)
        return self

    def _search(self, source: Source, options: Options, settings: Settings) -> History:
        """The path gives its own start, so `warm_start` has nothing to add."""
        if self.early_stopping:
            raise ValueError("early_stopping cannot be used with alpha='cv'; each guards against overfitting by itself")
        return History(fit_source(source, options, settings))

    def _descend(self, source: Source, options: Options, settings: Settings) -> History:
        checkpoint = []
        if self.warm_start and self.__sklearn_is_fitted__() and options.coef_init is None and options.solver != "lstsq":
            source = self._start_warm(source, options)
            checkpoint = self.result_.checkpoint if options.has_numeric_rate else []
        if self.early_stopping:
            source, options = with_early_stopping(source, options, self.validation_fraction, self.n_iter_no_change)
        problem = None
        if not (result := fit_occupied(source, options, settings, checkpoint=checkpoint)):
            problem = prepare_problem(source, options)
            result = fit_problem(problem, options, settings, checkpoint=checkpoint)
        if isinstance(options.callback, EarlyStopping):
            result = options.callback.best_of(result)
        if self.half_life is not None:
            result = result.without_errors(FADED)
        return History.after(result, problem.source, problem.moments, options) if problem else History(result)

    @staticmethod
    def _aged(source: Source, half_life: float) -> Rows:
        check_half_life(half_life)
        if not isinstance(source, Rows):
            raise ValueError("half_life needs rows in memory; for Dask input pass the faded weights as sample_weight")
        return aged(source, half_life)

    def _start_warm(self, source: Source, options: Options) -> Source:
        earlier, now = self.result_, source.description
        has_other_columns = earlier.description.p != now.p or (
            earlier.description.schema and now.schema and earlier.feature_names != now.feature_names
        )
        if has_other_columns or (now.classes is not None and earlier.description.output_names != now.output_names):
            raise ValueError("warm_start needs the same columns, levels and classes as the last fit")
        options.coef_init = earlier.parameters[:, :-1]
        options.intercept_init = earlier.parameters[:, -1] * options.fit_intercept
        return conform(source, earlier.description) if isinstance(source, Rows) else source

    def _remember(self, history: History) -> None:
        self._history = history
        description = history.description
        assert description is not None
        self.n_features_in_ = description.n_inputs
        self.__dict__.pop("feature_names_in_", None)
        if description.schema and description.schema.is_named:
            self.feature_names_in_ = np.array(description.schema.names, object)

    def _check_width(self, X: Any) -> None:
        if not is_frame(X) and not is_dask(X) and X.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting {self.n_features_in_} features "
                "as input"
            )

    def _partial_fit(
        self, X: Any, y: Any, sample_weight: Any, offset: ArrayLike | None, classes: Array | None = None
    ) -> Self:
        X, y = _checked_X(X), self._checked_y(y)
        parameters, parsed = _read_fit_options(self), self.__dict__.get("_parsed")
        if parsed is None or not all(map(operator.is_, parameters, parsed[0])):
            parsed = parameters, *self._options(parameters)
        if self.early_stopping or is_dask(X):
            raise ValueError("partial_fit cannot honour early_stopping or take Dask input; use fit")
        if is_fitted := self.__sklearn_is_fitted__():
            self._check_width(X)
        history = self._history if is_fitted else History()
        _, options, settings = parsed
        X, weights = self._weighted(X, y, self._by_name("sample_weight", sample_weight), is_partial=True)
        options.offset = self._by_name("offset", offset)  # this batch's
        history.learn(X, y, weights, classes, options, settings, self.half_life)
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
    def alpha_(self) -> float:
        return self.result_.alpha

    @property
    def n_iter_(self) -> int:
        return max(self.result_.n_iter, 1)

    @property
    def penalty(self) -> str | None:
        """In scikit-learn's words: `SelectFromModel` reads it."""
        if not self.alpha:
            return None
        return {0: "l2", 1: "l1"}.get(self.l1_ratio, "elasticnet")

    @property
    def feature_importances_(self) -> Array:
        """For each input column, the sizes of its coefficients added up over levels and outputs."""
        result = self.result_
        sizes = np.abs(result.parameters[:, :-1]).sum(axis=0)
        return np.bincount(result.description.inputs(), sizes, self.n_features_in_)

    def _coefficients(self) -> Array:
        """(k, p). scikit-learn's selectors would take them for one to a column, and pick the wrong columns or fail."""
        result = self.result_
        is_encoded = result.description.schema and not np.array_equal(
            result.description.inputs(), range(self.n_features_in_)
        )
        if is_encoded and sys._getframe(2).f_globals["__name__"].startswith("sklearn.feature_selection"):
            raise ValueError(
                "coef_ has an entry for each level or gap, so it cannot rank X's columns; "
                "pass importance_getter='feature_importances_'"
            )
        return result.parameters[:, :-1]

    def _predict(self, predictor: Callable[..., Array], X: Any, offset: Offset) -> Array:
        result, X = self.result_, _checked_X(X)
        self._check_width(X)
        is_strict = self.missing == "raise"
        return predictor(result.description, result.family, result.parameters, X, offset, self.n_jobs, is_strict)

    def predict(self, X: Any, offset: Offset = None) -> Array:
        return self._predict(predict_response, X, offset)

    def _scored_rows(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None, offset: Offset) -> Scored:
        """Those that `fit` would use."""
        frame = None if is_dask(X) else as_frame(X)

        def by_row(given: ArrayLike | str | None, name: str) -> Array | None:
            if isinstance(given, str):
                given = X[given] if frame is None or given not in frame.names else frame.column(given).numbers()
            return None if given is None else real_array(np.asarray(given), name)

        predicted = np.asarray(self.predict(X, offset))
        weights = by_row(self._by_name("sample_weight", sample_weight), "sample_weight")
        scored = Scored(_dense(y), predicted, weights, by_row(self.offset if offset is None else offset, "offset"))
        return scored if self.missing == "raise" else scored.complete()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, self.missing != "raise"
        tags.target_tags.multi_output = not (self._takes_labels or self._needs_positive_y())  # its check has negative y
        tags.target_tags.positive_only = self._needs_positive_y()
        return tags
