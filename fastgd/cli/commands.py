"""`fastgd fit` and `fastgd predict`."""

import contextlib
import json
import math
import os
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..api.fit import fit as fit_rows
from ..api.fit import fit_stream
from ..api.load import load
from ..data.schema import level_name, refuse_text
from ..errors import import_extra
from ..model.options import FIELDS, parse_options
from ..results.fit_result import FitResult
from ..results.storage import replacing
from .tables import Table, note, refuse_misread_numbers, refuse_totals

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def _refuse_overwriting(inputs: list[str], outputs: list[str | None]) -> None:
    seen = [os.path.realpath(path) for path in inputs]
    for path in filter(None, outputs):
        if os.path.realpath(path) in seen:
            raise ValueError(f"{path} would be overwritten while it is in use; give the output another name")
        if os.path.isdir(path) or not os.path.isdir(os.path.dirname(os.path.realpath(path))):
            raise ValueError(f"cannot write {path}: it must name a file in a folder that exists")
        seen.append(os.path.realpath(path))


def _first(table: Table, frames: Iterator[Any]) -> Any:
    if (frame := next(frames, None)) is None:
        raise ValueError(f"{table.path} has no rows of data")
    return frame


def _choose_columns(table: Table, frame: Any, flags: Any) -> tuple[list[str], str, str | None]:
    unused, weight = table.unused_columns(frame), flags.sample_weight and table.find(flags.sample_weight)
    features = list(dict.fromkeys(map(table.find, flags.features or [])))
    others = [name for name in table.names if name not in (*unused, weight)]
    target = table.find(flags.target) if flags.target else others[-1] if others else table.names[-1]
    if target in features:
        raise ValueError(f"{target!r} is both the target and a feature; choose the target with --target")
    if not flags.features:
        features = [name for name in others if name != target]
        for name in (name for name in unused if name != target and frame[name].notna().any()):
            note(f"left out column {name!r}, which numbers or labels the rows; name it in --features to use it")
    if not features:
        raise ValueError(
            f"{table.path} has no column besides the target {target!r}; "
            "if it should have, name the separator with --sep"
        )
    return features, target, weight


def _count_levels(frames: Any, names: list[str]) -> dict[str, Any]:
    counts: dict[str, Any] = {}
    for frame in frames if names else ():
        for name in names:
            found = frame[name].value_counts(sort=False)
            found = found.set_axis([level_name(level) for level in found.index])[found.to_numpy() > 0]
            counts[name] = found if name not in counts else counts[name].add(found, fill_value=0)
    return counts


def fit(flags: Any) -> None:
    import pandas

    options = {name: value for name, value in vars(flags).items() if name in FIELDS and name != "sample_weight"}
    parse_options(options)
    _refuse_overwriting([flags.file], [flags.save, flags.plot])
    if flags.plot:
        import_extra("matplotlib", "plot")
    table = Table(flags.file, flags, [flags.target or "", *(flags.features or [])])
    forced = [table.find(name) for name in flags.categories]
    with contextlib.closing(table.frames(forced)) as frames:  # type: ignore[type-var]
        first = _first(table, frames)
    features, target, weight = _choose_columns(table, first, flags)
    used = [*features, target, *filter(None, [weight])]
    for name in used:
        if name not in forced:
            refuse_misread_numbers(first, name)

    def read() -> Iterator[Any]:
        for frame in table.frames(forced) if table.chunk_rows else [first]:
            refuse_totals(frame)
            yield frame

    text = [
        name
        for name in used
        if name in forced
        or first[name].dtype == "category"
        or pandas.api.types.infer_dtype(first[name]) in ("string", "mixed", "mixed-integer")
    ]
    counts = _count_levels(read(), text)
    for name in text:
        if name not in forced:
            refuse_text(name, counts[name].index.tolist(), counts[name].to_numpy())
    if "loss" not in options and (target in text or pandas.api.types.infer_dtype(first[target]) == "boolean"):
        options["loss"] = "log_loss"

    def split(frame: Any) -> tuple[Any, Any, Any]:
        X = frame[features]
        for name in (name for name in features if name in counts):
            column = X[name].astype("category")
            X = X.assign(
                **{name: column.cat.rename_categories(level_name).cat.set_categories(sorted(counts[name].index))}
            )
        return X, frame[target], frame[weight] if weight else None

    if table.chunk_rows:
        result = fit_stream(lambda: map(split, read()), **options)
    else:
        X, y, weights = split(next(read()))
        result = fit_rows(X, y, sample_weight=weights, **options)
    report = json.dumps(_as_json(result), allow_nan=False) if flags.json else f"{result}\n\n{result.summary()}"
    if flags.plot:
        _draw(result, *split(first)[:2], flags.plot)
    if flags.save:
        result.save(flags.save)
    print(report)


def _as_json(result: FitResult) -> dict[str, Any]:
    def plain(values: Any) -> Any:
        values = np.asarray(values).tolist()
        return (
            [plain(value) for value in values]
            if isinstance(values, list)
            else values
            if math.isfinite(values)
            else None
        )

    summary, names = result.summary(), result.feature_names
    report = {
        "coef": dict(zip(names, plain(result.coef.T))),
        "intercept": plain(result.intercept),
        "n_rows": result.n_rows,
    }
    report |= {name: getattr(result, name) for name in ("n_dropped", "loss", "solver", "converged", "n_iter", "rank")}
    report |= {"target": (result.description.target_names or ["y"])[0], "objective": plain(result.objective)}
    report |= {name: plain(summary.attrs[name]) for name in ("r_squared", "residual_sd") if name in summary.attrs}
    if not summary.attrs["withheld"]:
        report["std_err"] = dict(zip(summary.index, plain(summary["std_err"])))
    return report if result.classes is None else report | {"classes": result.classes.tolist()}


def _draw(result: FitResult, X: Any, y: Any, path: str) -> None:
    from .. import plot

    import_extra("matplotlib", "plot").use("Agg")
    if len(result.parameters) > 1:
        ax = plot.loss(result)
    else:
        ax = (plot.surface if result.description.p <= 2 else plot.residuals)(result, X, y)
    with replacing(path) as draft:
        ax.figure.savefig(draft, format=os.path.splitext(path)[1][1:] or "png", dpi=130)


def _as_plain_text(label: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return (
        f"'{label}"
        if isinstance(label, str) and (label.startswith(_FORMULA_STARTS) or label.lstrip().startswith(_FORMULA_STARTS))
        else label
    )


def predict(flags: Any) -> None:
    import pandas

    _refuse_overwriting([flags.file, flags.model], [flags.output])
    if (flags.output or "").lower().endswith((".parquet", ".xlsx", ".gz")):
        raise ValueError(f"predictions are written as plain CSV; give {flags.output} another ending")
    model = load(flags.model)
    if not isinstance(model, FitResult):
        raise ValueError(f"{flags.model} holds a model for each group; use fastgd.load and its predict in Python")
    schema = model.description.schema
    table = Table(flags.file, flags, schema.names if schema else [])
    found = {name: table.find_for_model(name) for name in schema.names} if schema else {}

    with contextlib.ExitStack() as stack:
        path = flags.output and stack.enter_context(replacing(flags.output))
        out = stack.enter_context(open(path, "w", encoding="utf-8", newline="")) if path else sys.stdout
        is_first = True
        for frame in table.frames([found[name] for name in schema.levels] if schema else []):
            if not schema and is_first:
                unused = table.unused_columns(frame)
                found = {name: name for name in table.names if name not in unused}
            for name, own in found.items():
                if not schema or name not in schema.levels:
                    refuse_misread_numbers(frame, own)
            X = frame[list(found.values())].set_axis(list(found), axis=1)
            if model.classes is not None:
                shares = model.predict_proba(X)
                labels = np.array([*map(_as_plain_text, model.classes.tolist()), None], object)
                columns = {"prediction": labels[np.where(np.isnan(shares[:, 0]), -1, shares.argmax(axis=1))]}
                columns |= {f"probability_{label}": share for label, share in zip(model.classes.tolist(), shares.T)}
            else:
                values = model.predict(X).reshape(len(X), -1).T
                columns = dict(
                    zip(
                        ["prediction"]
                        if len(values) == 1
                        else [f"prediction_{name}" for name in model.description.output_names],
                        values,
                    )
                )
            pandas.DataFrame(columns).to_csv(out, index=False, header=is_first, lineterminator="\n")
            is_first = False
        if is_first:
            raise ValueError(f"{flags.file} has no rows of data")
