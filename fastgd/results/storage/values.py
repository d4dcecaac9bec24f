"""Arrays, dates and the like as JSON: an object whose "$" names the kind. Decoding runs no code from the file."""

import datetime
import decimal
import math
import sys
from typing import Any

import numpy as np
lazy import pandas

type Document = dict[str, Any]  # a model or a part of one, as plain values and arrays

_ARRAY_KINDS = "biufUTSMmO"
_ISO_TYPES = (datetime.datetime, datetime.date, datetime.time)  # a datetime is also a date


def encode(value: object) -> object:
    value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) and value.dtype.kind != "m" else value
    match value:
        case float() if not math.isfinite(value):  # JSON has no word for these
            return {"$": "float", "value": repr(value)}
        case None | str() | int() | float():
            return value
        case list():
            return [encode(item) for item in value]
        case tuple():
            return {"$": "tuple", "items": encode(list(value))}
        case dict() if all(isinstance(key, str) and key != "$" for key in value):
            return {key: encode(item) for key, item in value.items()}
        case dict():
            return {"$": "dict", "items": [[encode(key), encode(item)] for key, item in value.items()]}
        case np.ndarray() if value.dtype.kind in _ARRAY_KINDS:
            return _encode_array(value)
    return _encode_label(value)


def _encode_array(array: np.ndarray) -> Document:
    flat, kind = array.ravel(), array.dtype.kind
    flat = flat.view(np.int64) if kind in "Mm" else flat
    is_plain = kind in "biuUMm" or (kind == "f" and np.isfinite(flat).all())
    values = flat.tolist() if is_plain else encode(flat.tolist())
    return {"$": "array", "dtype": "T" if kind == "T" else str(array.dtype), "shape": array.shape, "values": values}


def _encode_label(value: object) -> Document:
    if "pandas" in sys.modules:
        match value:
            case pandas.Timestamp():
                return {"$": "Timestamp", "value": value.isoformat(), "zone": getattr(value.tzinfo, "key", None)}
            case pandas.Timedelta():
                return {"$": "Timedelta", "value": value.isoformat()}
            case pandas.Period():
                return {"$": "Period", "value": str(value), "freq": value.freqstr}
            case pandas.Interval():
                return {
                    "$": "Interval",
                    "left": encode(value.left),
                    "right": encode(value.right),
                    "closed": value.closed,
                }
    match value:
        case datetime.date() | datetime.time():
            kind = next(kind for kind in _ISO_TYPES if isinstance(value, kind))
            return {"$": kind.__name__, "value": value.isoformat()}
        case datetime.timedelta():
            return {"$": "timedelta", "days": value.days, "seconds": value.seconds, "microseconds": value.microseconds}
        case decimal.Decimal():
            return {"$": "decimal", "value": str(value)}
        case bytes():
            return {"$": "bytes", "value": value.hex()}
    raise TypeError(f"a label or key of type {type(value).__name__} cannot be saved; use text, numbers or dates")


def decode(fields: Document) -> object:
    """One JSON object, whose own members are decoded already."""
    match kind := fields.pop("$", None):
        case (
            None | "FitResult" | "GroupsResult" | "Description" | "Schema" | "Trace" | "Evidence"
        ):  # version 1's records
            return fields
        case "array":
            return _decode_array(fields)
        case "float":
            return float(fields["value"])
        case "tuple":
            return tuple(fields["items"])
        case "dict":
            return dict(fields["items"])
        case "date" | "datetime" | "time":
            return getattr(datetime, kind).fromisoformat(fields["value"])
        case "timedelta":
            return datetime.timedelta(**fields)
        case "decimal":
            return decimal.Decimal(fields["value"])
        case "bytes":
            return bytes.fromhex(fields["value"])
        case "Timestamp":
            moment = pandas.Timestamp(fields["value"])
            return moment.tz_convert(fields["zone"]) if fields["zone"] else moment
        case "Timedelta" | "Period":
            return getattr(pandas, kind)(**fields)
        case "Interval":
            ends = (fields["left"], fields["right"])
            left, right = (pandas.Timestamp(end) if isinstance(end, datetime.date) else end for end in ends)
            return pandas.Interval(left, right, fields["closed"])
    raise ValueError(f"it has a value of the unknown kind {kind!r}")


def _decode_array(fields: Document) -> np.ndarray:
    dtype = np.dtype("T" if fields["dtype"].startswith("StringDType") else fields["dtype"])
    if dtype.kind not in _ARRAY_KINDS or dtype.itemsize > 1 << 20:
        raise ValueError(f"it has an array of {dtype}")
    if dtype.kind != "O":
        return np.array(fields["values"], dtype).reshape(fields["shape"])
    labels = (tuple(label) if isinstance(label, list) else label for label in fields["values"])
    return np.fromiter(labels, object).reshape(fields["shape"])
