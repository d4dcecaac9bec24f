"""What the columns and the targets are."""

import math
import re
import unicodedata

import numpy as np

from ...data.levels import Levels, text_array
from ...data.rows import Description
from ...data.schema import Column, Kind, Schema
from ...kernels.simd import Array
from .values import Document

_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def write(description: Description) -> Document:
    schema = description.schema
    return {
        "n_features": description.p,
        "columns": schema and [_write_column(column) for column in schema.columns],
        "columns_are_named": bool(schema and schema.is_named),
        "fills_gaps": bool(schema and schema.fills),
        "needs_offset": description.needs_offset,
        "offset_column": description.offset_column,
        "n_targets": description.n_targets,
        "target_is_1d": description.flat_target,
        "target_names": description.target_names,
        "classes": description.classes,
    }


def _write_column(column: Column) -> Document:
    saved: Document = {"name": column.name, "kind": str(column.kind), "had_gaps": column.had_gaps}
    if not column.is_category:
        return saved | {"mean": None if math.isnan(column.mean) else column.mean}
    values = column.levels.values
    return saved | {
        "levels": values.tolist() if values.dtype == object else values,
        "has_reference": column.has_reference,
        "unseen_level": _write_unseen(column.shares),
    }


def _write_unseen(shares: Array | None) -> Array | str:
    if shares is None:
        return "missing"
    return shares if shares.any() else "zero"


def read(saved: Document) -> Description:
    schema = None
    if saved["columns"] is not None:
        schema = Schema(tuple(map(_read_column, saved["columns"])), saved["fills_gaps"], saved["columns_are_named"])
    return Description(
        p=saved["n_features"],
        n_targets=saved["n_targets"],
        flat_target=saved["target_is_1d"],
        schema=schema,
        target_names=saved["target_names"],
        classes=saved["classes"],
        needs_offset=saved["needs_offset"],
        offset_column=saved["offset_column"],
    )


def _read_column(saved: Document) -> Column:
    column = Column(saved["name"], Kind(saved["kind"]), had_gaps=saved["had_gaps"])
    if not column.is_category:
        column.mean = math.nan if saved["mean"] is None else saved["mean"]
        return column
    levels = saved["levels"]
    column.levels = Levels(text_array(levels) if isinstance(levels, list) else levels)
    column.has_reference = saved["has_reference"]
    unseen = saved["unseen_level"]
    if isinstance(unseen, str):
        column.shares = {"missing": None, "zero": np.zeros(column.width)}[unseen]
    else:
        column.shares = unseen.reshape(column.width)
    return column


def from_version_1(about: Document) -> Document:
    schema = about["schema"]
    return {
        "n_features": about["p"],
        "columns": schema and [_column_from_version_1(name, schema) for name in schema["names"]],
        "columns_are_named": schema is not None,
        "fills_gaps": False,
        "needs_offset": False,
        "offset_column": None,
        "n_targets": about["n_targets"],
        "target_is_1d": about["flat_target"],
        "target_names": about["target_names"],
        "classes": about["classes"],
    }


def _column_from_version_1(name: str, schema: Document) -> Document:
    """Version 1 kept every level as text, and gave an unseen one no prediction."""
    if (levels := schema["levels"].get(name)) is None:
        return {"name": name, "kind": "number", "had_gaps": False, "mean": None}
    if all(map(_WHOLE_NUMBER.fullmatch, levels)):
        levels = np.array(list(map(int, levels)), np.int64)
    else:
        composed = [unicodedata.normalize("NFC", level) for level in levels]
        levels = composed if len(set(composed)) == len(levels) else levels
    return {
        "name": name,
        "kind": "category",
        "had_gaps": False,
        "levels": levels,
        "has_reference": schema["drops_first"],
        "unseen_level": "missing",
    }
