"""A `FitResult`."""

lazy import pandas

from . import coefficients, columns, history, inference
from .values import Document
lazy from ..fit_result import FitResult

_AS_THEY_ARE = ("solver", "objective", "converged", "n_steps", "rank", "n_rows", "n_dropped", "alpha")


def write(result: FitResult) -> Document:
    return {
        **coefficients.write(result.families, result.parameters),
        **{name: getattr(result, name) for name in _AS_THEY_ARE},
        "data": columns.write(result.description),
        "options": result.settings,
        "inference": inference.write(result.inference),
        "cv": None
        if result.cv is None
        else {name: values.to_numpy() for name, values in result.cv.reset_index().items()},
        "history": history.write(result.trace),
        "checkpoint": result.checkpoint,
        "file_format": result.file_format,
    }


def read(saved: Document) -> FitResult:
    families, parameters = coefficients.read(saved)
    description = columns.read(saved["data"])
    description.check(families[0], parameters)
    return FitResult(
        **{name: saved[name] for name in _AS_THEY_ARE},
        parameters=parameters,
        families=families,
        description=description,
        settings=saved["options"],
        gathered=inference.read(saved["inference"]),
        cv=None if saved["cv"] is None else pandas.DataFrame(saved["cv"]).set_index("alpha"),
        trace=history.read(saved["history"]),
        checkpoint=saved["checkpoint"],
        file_format=saved["file_format"],
    )


def from_version_1(model: Document) -> Document:
    return {
        **coefficients.from_version_1(model),
        **{name: model[name] for name in _AS_THEY_ARE if name != "alpha"},
        "alpha": model["settings"].get("alpha", 0.0),
        "cv": None,
        "data": columns.from_version_1(model["about"]),
        "options": model["settings"],
        "inference": inference.from_version_1(model),
        "history": history.from_version_1(model["trace"]),
        "checkpoint": [history.checkpoint_from_version_1(saved) for saved in model["checkpoint"]],
        "file_format": None,
    }
