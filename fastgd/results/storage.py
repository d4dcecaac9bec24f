"""Models as versioned JSON. Loading builds only the dataclasses registered here, and runs no code from the file."""

import contextlib
import dataclasses
import datetime
import json
import math
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ..data.schema import Schema
from ..model.families import FAMILIES

FORMAT, VERSION = "fastgd", 1
_CLASSES: dict[str, Any] = {"Schema": Schema}
_ARRAY_KINDS = "biufUMm"

Stored = TypeVar("Stored")


def storable(*parts: type) -> Callable[[type[Stored]], type[Stored]]:
    """Register a model's class and those of its parts. Their field names are the file format."""

    def register(model: type[Stored]) -> type[Stored]:
        _CLASSES.update({kind.__name__: kind for kind in (model, *parts)})
        return model

    return register


def _encode(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {"$": type(value).__name__} | {
            field.name: _encode(getattr(value, field.name))
            for field in dataclasses.fields(value)
            if field.name != "layout"
        }
    if isinstance(value, np.ndarray):
        flat = value.ravel()
        flat = flat.view(np.int64) if value.dtype.kind in "Mm" else flat
        is_plain = value.dtype.kind != "O" and (value.dtype.kind != "f" or np.isfinite(flat).all())
        values = flat.tolist() if is_plain else _encode(flat.tolist())
        return {"$": "array", "dtype": str(value.dtype), "shape": value.shape, "values": values}
    if isinstance(value, dict):
        return (
            {"$": "dict", "items": _encode(list(value.items()))}
            if "$" in value
            else {key: _encode(item) for key, item in value.items()}
        )
    if isinstance(value, list | tuple):
        return [_encode(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not math.isfinite(value):  # JSON has no word for these
        return {"$": "float", "value": repr(value)}
    if isinstance(value, datetime.date):
        return {"$": "datetime" if isinstance(value, datetime.datetime) else "date", "value": value.isoformat()}
    if type(value).__name__ == "Period":
        return {"$": "Period", "value": str(value), "freq": value.freqstr}
    if type(value).__name__ == "Interval":
        return {"$": "Interval", "left": _encode(value.left), "right": _encode(value.right), "closed": value.closed}
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(f"a label or key of type {type(value).__name__} cannot be saved; use text, numbers or dates")


def _decode(fields: dict[str, Any]) -> Any:
    kind = fields.pop("$", None)
    if kind == "array":
        dtype = np.dtype(fields["dtype"])
        if dtype.kind not in _ARRAY_KINDS + "O" or dtype.itemsize > 1 << 20:
            raise ValueError(f"an array of {dtype}")
        return np.array(fields["values"], dtype).reshape(fields["shape"])
    if kind in ("Period", "Interval"):
        import pandas

        return getattr(pandas, kind)(**fields)
    if kind in ("date", "datetime"):
        return getattr(datetime, kind).fromisoformat(fields["value"])
    if kind in ("float", "dict"):
        return float(fields["value"]) if kind == "float" else dict(fields["items"])
    if kind is not None and "about" in fields:
        fields["description"] = fields.pop("about")
    if kind == "Description":
        fields.pop("sparse", None)
    if kind == "FitResult" and "loss" in fields:
        family, deltas = FAMILIES[fields.pop("loss")], fields.pop("huber_delta")
        fields["families"] = [family()] if deltas is None else [family(delta) for delta in np.ravel(deltas)]
    return fields if kind is None else _CLASSES[kind](**fields)


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A draft beside `path` that takes its place only once it is whole."""
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device is written to, not replaced
        yield Path(path)
        return
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {target.parent} does not exist")
    draft = target.with_name(f".{uuid.uuid4().hex[:8]}.{target.name}")
    try:
        yield draft
        if target.exists():
            shutil.copymode(target, draft)
        with open(draft, "rb+") as file:
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def save(model: Any, path: str | os.PathLike[str]) -> None:
    text = json.dumps({"format": FORMAT, "version": VERSION, "model": _encode(model)}, allow_nan=False)
    with replacing(path) as draft:
        draft.write_text(text + "\n", encoding="utf-8")


def read(path: str | os.PathLike[str]) -> Any:
    content = Path(path).read_bytes()
    try:
        header = json.loads(content)
        if not isinstance(header, dict) or header.get("format") != FORMAT:
            raise ValueError("it does not say that it is one")
        is_newer = header["version"] > VERSION
        if not is_newer:
            model = json.loads(content, object_hook=_decode)["model"]
            model.check()
            return model
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is damaged, or is not a fastgd model: {cause}") from None
    raise ValueError(
        f"{path} has format version {header['version']}, newer than this fastgd's {VERSION}; upgrade fastgd"
    )
