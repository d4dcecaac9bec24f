"""`fit`'s options, declared once with their defaults and checks. The estimators and flags derive from these."""

import dataclasses
from typing import Any
lazy import difflib

from .data import DataOptions
from .descent import BATCH_OPTIONS, DESCENT_OPTIONS, DescentOptions
from .fields import Changed
from .inference import InferenceOptions
from .loss import LossOptions
from .penalty import PenaltyOptions
from .run import RunOptions

type Settings = dict[str, Any]  # the options that were changed, of those that a result keeps

_ROW_OPTIONS = "sample_weight", "offset", "cluster"  # kept only where they name columns
_REFUSED = {
    "gd": BATCH_OPTIONS,
    "newton": DESCENT_OPTIONS,
    "lbfgs": DESCENT_OPTIONS,
    "lstsq": (*DESCENT_OPTIONS, "max_iter", "max_steps", "tol", "coef_init", "intercept_init", "resume"),
}
_FROM_SCIKIT_LEARN: dict[tuple[str, str | None], str] = {
    ("learning_rate", "constant"): "pass the rate itself, as in learning_rate=0.01 for eta0=0.01",
    ("learning_rate", "invscaling"): "pass learning_rate=eta0 and decay=power_t",
    ("learning_rate", "optimal"): "use learning_rate='auto', which needs no tuning",
    ("learning_rate", "adaptive"): "use learning_rate='auto', which needs no tuning",
    ("loss", "modified_huber"): "use loss='log_loss' for a linear classifier",
    ("loss", "epsilon_insensitive"): "use loss='huber' for a robust fit",
    ("penalty", None): "use l1_ratio: 0 for 'l2', 1 for 'l1', between them for 'elasticnet'; alpha=0 for none",
    ("half_life", None): "it belongs to the estimators; or pass sample_weight",
    ("weights", None): "use sample_weight",
    ("eta0", None): "use learning_rate",
    ("power_t", None): "use decay",
    ("epsilon", None): "use huber_delta",
    ("shuffle", None): "use sampling='shuffle' or 'cyclic'",
    ("C", None): "use alpha = 1 / (C * n_rows)",
}


@dataclasses.dataclass
class Options(RunOptions, DescentOptions, InferenceOptions, DataOptions, PenaltyOptions, LossOptions):
    @property
    def is_one_direct_solve(self) -> bool:
        """Whether this is least squares or ridge, with nothing to start from, to watch or to scale by."""
        if self.solver not in ("auto", "lstsq") or not self.family.is_quadratic or self.has_kinks or self.standardize:
            return False
        is_started = self.resume is not None or self.coef_init is not None or self.intercept_init is not None
        is_watched = self.callback or self.validation is not None or self.record_path or self.progress
        return not (is_started or is_watched or self.tol is None)

    def check(self, changed: Changed) -> None:
        """Each group's own rules, and those that span groups."""
        for name in _REFUSED.get(self.solver, ()):
            if name in changed:
                raise ValueError(
                    f"solver={self.solver!r} cannot honour {name}; leave it out, or use solver={_takers(name)}"
                )
        for group in Options.__bases__:
            group.check(self, changed)  # type: ignore[attr-defined]
        if self.learning_rate == "line_search" and (self.solver != "gd" or self.has_kinks):
            raise ValueError(
                "learning_rate='line_search' needs solver='gd' and no L1 penalty or bounds; use 'auto' or a number"
            )
        if self.solver == "lstsq" and (not self.family.is_quadratic or self.has_kinks):
            raise ValueError(
                "solver='lstsq' needs loss='squared_error' and no L1 penalty (l1_ratio=0) or bounds; "
                "use 'auto' or 'newton'"
            )
        if not self.family.is_smooth and self.solver != "auto" and not self.has_numeric_rate:
            raise ValueError(
                f"loss={self.loss!r} has a kink, so it needs solver='auto' for its optimum, "
                "or 'gd' or 'sgd' with a numeric learning_rate for subgradient steps"
            )
        if self.intercept_init is not None and not self.fit_intercept:
            raise ValueError("intercept_init needs fit_intercept=True")
        if self.replays and (self.max_iter or 1) > 1:
            raise ValueError("an array given as sampling is replayed once; leave out max_iter, or repeat the array")


FIELDS = {field.name: field for field in dataclasses.fields(Options)}


def _takers(name: str) -> str:
    if name in BATCH_OPTIONS:
        return "'sgd'"
    return "'gd' or 'sgd'" if name in DESCENT_OPTIONS else "'newton' or 'gd'"


def _names_columns(value: object) -> bool:
    is_pair = isinstance(value, list | tuple) and len(value) == 2
    return isinstance(value, str) or (is_pair and all(isinstance(name, str) for name in value))  # type: ignore[attr-defined]


def is_default(name: str, value: object) -> bool:
    default = FIELDS[name].default
    return value is default or (isinstance(value, str | int | float) and value == default)


def check_option(name: str, value: object) -> None:
    if name not in FIELDS:
        similar = difflib.get_close_matches(name, FIELDS, 1)
        guess = f"did you mean {similar[0]!r}?" if similar else "see help(fastgd.fit)"
        raise TypeError(f"unknown option {name!r}; {_FROM_SCIKIT_LEARN.get((name, None), guess)}")
    field = FIELDS[name]
    if value is not field.default and (test := field.metadata["test"]) and not test(value):
        hint = _FROM_SCIKIT_LEARN.get((name, value), "") if isinstance(value, str) else ""
        raise ValueError(f"{name} must be {field.metadata['expected']}, not {value!r:.60}{hint and '; ' + hint}")


def parse_options(given: dict[str, Any]) -> tuple[Options, Settings]:
    """Checked options, with descent options turning `solver="auto"` into its method; and those that a result keeps."""
    if not given:
        return Options(), {}
    for name, value in given.items():
        check_option(name, value)
    if (earlier := given.get("resume")) is not None:
        same_method = given.get("solver", earlier.solver) in (earlier.solver, earlier.settings.get("solver", "auto"))
        kept = {name: value for name, value in earlier.settings.items() if same_method or name not in DESCENT_OPTIONS}
        given = kept | given
    changed = {name: value for name, value in given.items() if not is_default(name, value)}
    options = Options(**changed)
    if options.solver == "auto" and not changed.keys().isdisjoint(DESCENT_OPTIONS):
        options.solver = "gd" if changed.keys().isdisjoint(BATCH_OPTIONS) else "sgd"
    options.check(changed)
    settings = {name: value for name, value in changed.items() if FIELDS[name].metadata["kept"]}
    settings |= {name: changed[name] for name in _ROW_OPTIONS if name in changed and _names_columns(changed[name])}
    if options.replays:
        del settings["sampling"]
    return options, settings
