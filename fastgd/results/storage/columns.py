"""What the columns and the targets are."""

from ...data.rows import Description
from ...data.schema import Schema
from .values import Document


def write(description: Description) -> Document:
    schema = description.schema
    columns = schema and [{"name": name, "levels": schema.levels.get(name)} for name in schema.names]
    return {
        "n_features": description.p,
        "columns": columns,
        "drops_first_level": bool(schema and schema.drops_first),
        "n_targets": description.n_targets,
        "target_is_1d": description.flat_target,
        "target_names": description.target_names,
        "classes": description.classes,
    }


def read(saved: Document) -> Description:
    schema = None
    if (columns := saved["columns"]) is not None:
        levels = {column["name"]: column["levels"] for column in columns if column["levels"] is not None}
        schema = Schema([column["name"] for column in columns], levels, saved["drops_first_level"])
    targets = saved["n_targets"], saved["target_is_1d"]
    return Description(saved["n_features"], *targets, schema, saved["target_names"], saved["classes"])


def from_version_1(about: Document) -> Document:
    schema = about["schema"]
    return {
        "n_features": about["p"],
        "columns": schema and [{"name": name, "levels": schema["levels"].get(name)} for name in schema["names"]],
        "drops_first_level": bool(schema and schema["drops_first"]),
        "n_targets": about["n_targets"],
        "target_is_1d": about["flat_target"],
        "target_names": about["target_names"],
        "classes": about["classes"],
    }
