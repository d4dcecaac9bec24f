"""`fit`'s options, declared once with their defaults and checks. The estimators and flags derive from these."""

import dataclasses
import difflib
import math
import numbers
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from ..kernels.losses import FAMILIES

SOLVERS = ("auto", "gd", "sgd", "newton", "lbfgs", "lstsq")
SAMPLINGS = ("shuffle", "replacement", "cyclic")
_RATE_OPTIONS = ("decay", "momentum", "average")
_BATCH_OPTIONS = ("batch_size", "sampling")
_DESCENT_OPTIONS = ("learning_rate", *_RATE_OPTIONS, *_BATCH_OPTIONS)
_REFUSED = {
    "gd": _BATCH_OPTIONS,
    "newton": _DESCENT_OPTIONS,
    "lbfgs": _DESCENT_OPTIONS,
    "lstsq": (*_DESCENT_OPTIONS, "max_iter", "max_steps", "tol", "coef_init", "intercept_init", "resume"),
}
_FROM_SCIKIT_LEARN: dict[tuple[str, Any], str] = {
    ("learning_rate", "constant"): "pass the rate itself, as in learning_rate=0.01 for eta0=0.01",
    ("learning_rate", "invscaling"): "pass learning_rate=eta0 and decay=power_t",
    ("learning_rate", "optimal"): "use learning_rate='auto', which needs no tuning",
    ("learning_rate", "adaptive"): "use learning_rate='auto', which needs no tuning",
    ("loss", "hinge"): "use loss='log_loss' for a linear classifier",
    ("loss", "modified_huber"): "use loss='log_loss' for a linear classifier",
    ("loss", "epsilon_insensitive"): "use loss='huber' for a robust fit",
    ("penalty", None): "use l1_ratio: 0 for 'l2', 1 for 'l1', between them for 'elasticnet'; alpha=0 for none",
    ("eta0", None): "use learning_rate",
    ("power_t", None): "use decay",
    ("epsilon", None): "use huber_delta",
    ("shuffle", None): "use sampling='shuffle' or 'cyclic'",
    ("C", None): "use alpha = 1 / (C * n_rows)",
}


def _is_real(value: Any) -> bool:
    return type(value) is float or (isinstance(value, numbers.Real) and not isinstance(value, bool))


def _is_whole(value: Any) -> bool:
    return type(value) is int or (isinstance(value, numbers.Integral) and not isinstance(value, bool))


def _option(default: Any, meaning: str, expected: str = "", test: Callable[[Any], Any] | None = None) -> Any:
    return dataclasses.field(default=default, metadata={"meaning": meaning, "expected": expected, "test": test})


def _choice(default: str, meaning: str, choices: Collection[str]) -> Any:
    return _option(
        default, meaning, f"one of {', '.join(map(repr, choices))}", lambda v: isinstance(v, str) and v in choices
    )


def _flag(default: bool | None, meaning: str) -> Any:
    return _option(default, meaning, "True or False", lambda v: isinstance(v, bool | np.bool_))


def _amount(meaning: str) -> Any:
    return _option(0.0, meaning, "a finite number, zero or more", lambda v: _is_real(v) and 0 <= v < math.inf)


def _count(meaning: str) -> Any:
    return _option(None, meaning, "a whole number, one or more", lambda v: _is_whole(v) and v >= 1)


def _is_positive(value: Any) -> bool:
    return _is_real(value) and 0 < value < math.inf


@dataclasses.dataclass
class Options:
    loss: str = _choice("squared_error", "the loss", FAMILIES)
    huber_delta: float | None = _option(None, "Huber's threshold, in y's units", "a positive number", _is_positive)
    alpha: float = _amount("the strength of the penalty")
    l1_ratio: float = _option(0.0, "L1's share of the penalty", "from 0 to 1", lambda v: _is_real(v) and 0 <= v <= 1)
    fit_intercept: bool = _flag(True, "fit an intercept")
    sample_weight: Any = _option(None, "a repeat count for each row")
    solver: str = _choice("auto", "the method", SOLVERS)
    learning_rate: Any = _option(
        "auto",
        "the step size",
        "'auto', 'line_search' or a positive number",
        lambda v: v in ("auto", "line_search") if isinstance(v, str) else _is_positive(v),
    )
    decay: float = _amount("update t uses rate / t**decay")
    momentum: float = _option(0.0, "heavy-ball momentum", "from 0 to below 1", lambda v: _is_real(v) and 0 <= v < 1)
    average: bool = _flag(False, "return the mean iterate")
    batch_size: int | None = _count("rows in each sgd update")
    sampling: Any = _option(
        None,
        "the order in which sgd meets the rows",
        f"one of {', '.join(map(repr, SAMPLINGS))}, or an array of row indices",
        lambda v: v in SAMPLINGS if isinstance(v, str) else np.ndim(v) == 1,
    )
    max_iter: int | None = _count("the most epochs or iterations")
    max_steps: int | None = _count("the most updates")
    tol: Any = _option(
        "auto",
        "stop within about tol² of the optimal objective, relative to it",
        "'auto', None, or a number, zero or more",
        lambda v: v == "auto" if isinstance(v, str) else v is None or (_is_real(v) and 0 <= v < math.inf),
    )
    coef_init: Any = _option(None, "the starting coefficients")
    intercept_init: Any = _option(None, "the starting intercept")
    resume: Any = _option(None, "an earlier result to go on from", "a FitResult", lambda v: hasattr(v, "checkpoint"))
    random_state: Any = _option(
        None,
        "the seed for sgd's row order",
        "a seed (a whole number, zero or more) or a numpy Generator",
        lambda v: (_is_whole(v) and v >= 0) or isinstance(v, np.random.Generator | np.random.RandomState),
    )
    n_jobs: int | None = _option(None, "threads", "a whole number other than 0", lambda v: _is_whole(v) and v != 0)
    missing: str = _choice("raise", "what to do with rows that have a missing value", ("raise", "drop"))
    record_path: bool = _flag(False, "keep the parameters after each update")
    progress: bool | None = _flag(None, "show a progress bar")
    callback: Callable[[Any], Any] | None = _option(None, "called after each epoch", "a function", callable)

    @property
    def l1(self) -> float:
        return float(self.alpha * self.l1_ratio)

    @property
    def l2(self) -> float:
        return float(self.alpha * (1 - self.l1_ratio))

    @property
    def has_numeric_rate(self) -> bool:
        return not isinstance(self.learning_rate, str)

    @property
    def replays(self) -> bool:
        return self.sampling is not None and not isinstance(self.sampling, str)


FIELDS = {field.name: field for field in dataclasses.fields(Options)}
_NOT_KEPT = (
    "sample_weight",
    "max_iter",
    "max_steps",
    "coef_init",
    "intercept_init",
    "resume",
    "random_state",
    "callback",
    "n_jobs",
    "progress",
)


def is_default(name: str, value: Any) -> bool:
    default = FIELDS[name].default
    return value is default or (isinstance(value, str | int | float) and value == default)


def check_option(name: str, value: Any) -> None:
    if name not in FIELDS:
        similar = difflib.get_close_matches(name, FIELDS, 1)
        hint = _FROM_SCIKIT_LEARN.get((name, None)) or (
            f"did you mean {similar[0]!r}?" if similar else "see help(fastgd.fit)"
        )
        raise TypeError(f"unknown option {name!r}; {hint}")
    field = FIELDS[name]
    if value is not field.default and (test := field.metadata["test"]) and not test(value):
        hint = _FROM_SCIKIT_LEARN.get((name, value), "") if isinstance(value, str) else ""
        raise ValueError(f"{name} must be {field.metadata['expected']}, not {value!r:.60}{hint and '; ' + hint}")


def parse_options(given: dict[str, Any]) -> tuple[Options, dict[str, Any]]:
    """Checked options, with descent options turning `solver="auto"` into its method; and those that `resume` keeps."""
    if not given:
        return Options(), {}
    for name, value in given.items():
        check_option(name, value)
    if (earlier := given.get("resume")) is not None:
        same_method = given.get("solver", earlier.solver) in (earlier.solver, earlier.settings.get("solver", "auto"))
        kept = {name: value for name, value in earlier.settings.items() if same_method or name not in _DESCENT_OPTIONS}
        given = kept | given
    changed = {name: value for name, value in given.items() if not is_default(name, value)}
    options = Options(**changed)
    if options.solver == "auto" and not changed.keys().isdisjoint(_DESCENT_OPTIONS):
        options.solver = "gd" if changed.keys().isdisjoint(_BATCH_OPTIONS) else "sgd"
    _check_together(options, changed)
    kept = {name: value for name, value in changed.items() if name not in _NOT_KEPT}
    if options.replays:
        del kept["sampling"]
    return options, kept


def _check_together(options: Options, changed: dict[str, Any]) -> None:
    for name in _REFUSED.get(options.solver, ()):
        if name in changed:
            takers = (
                "'sgd'"
                if name in _BATCH_OPTIONS
                else "'gd' or 'sgd'"
                if name in _DESCENT_OPTIONS
                else "'newton' or 'gd'"
            )
            raise ValueError(f"solver={options.solver!r} cannot honour {name}; leave it out, or use solver={takers}")
    if not options.has_numeric_rate:
        for name in (*_RATE_OPTIONS, *(["sampling"] if options.replays else [])):
            if name in changed:
                raise ValueError(
                    f"this {name} needs a numeric learning_rate; {options.learning_rate!r} picks its own steps"
                )
        if options.learning_rate == "line_search" and (options.solver != "gd" or options.l1):
            raise ValueError("learning_rate='line_search' needs solver='gd' and no L1 penalty; use 'auto' or a number")
    if options.solver == "lstsq" and (options.loss != "squared_error" or options.l1):
        raise ValueError(
            "solver='lstsq' needs loss='squared_error' and no L1 penalty (l1_ratio=0); use 'auto' or 'newton'"
        )
    if options.huber_delta is not None and options.loss != "huber":
        raise ValueError(f"huber_delta needs loss='huber', not {options.loss!r}")
    if options.intercept_init is not None and not options.fit_intercept:
        raise ValueError("intercept_init needs fit_intercept=True")
    if options.resume is not None and (options.coef_init is not None or options.intercept_init is not None):
        raise ValueError("resume sets the starting point; leave out coef_init and intercept_init")
    if options.replays and (options.max_iter or 1) > 1:
        raise ValueError("an array given as sampling is replayed once; leave out max_iter, or repeat the array")
