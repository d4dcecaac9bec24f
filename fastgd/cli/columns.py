"""Which of a table's columns a command uses, and for what."""

import re
from argparse import Namespace
from dataclasses import dataclass

import polars as pl

from .files.table import Kind, Table
from .messages import note

_ROW_NUMBER_NAME = re.compile(
    r"unnamed: 0|__index_level_0__|#|id|idx|index|no\.?|nr\.?|obs|row[ _]?(id|no|num|number)?|rownames", re.IGNORECASE
)


@dataclass
class Roles:
    features: list[str]
    target: str
    categories: list[str]
    weight: str | None
    offset: str | None
    clusters: list[str]

    @property
    def amounts(self) -> list[str]:
        """The columns that can only be numbers."""
        return [name for name in (self.weight, self.offset) if name]

    @property
    def used(self) -> list[str]:
        return list(dict.fromkeys([*self.features, self.target, *self.amounts, *self.clusters]))


def choose_roles(table: Table, flags: Namespace) -> Roles:
    """The columns that the flags name, and by default the last as the target and the others as features."""

    def find_one(flag: str) -> str | None:
        name = getattr(flags, flag, None)
        return name and table.find(name)

    def find_all(flag: str) -> list[str]:
        return list(dict.fromkeys(map(table.find, getattr(flags, flag, []))))

    roles = Roles(
        features=find_all("features"),
        target=find_one("target") or "",
        categories=find_all("categories"),
        weight=find_one("sample_weight"),
        offset=find_one("offset"),
        clusters=find_all("cluster"),
    )
    excluded = find_all("exclude")
    for name in excluded:
        if name in (*roles.features, *roles.categories, roles.target):
            raise ValueError(f"{name!r} is named in --exclude and in another flag; choose one")
    if not (roles.target and roles.features):
        _fill_defaults(table, roles, excluded)
    if roles.target in roles.features:
        raise ValueError(f"{roles.target!r} is both the target and a feature; choose the target with --target")
    if roles.offset in roles.features:
        raise ValueError(f"{roles.offset!r} is both the offset and a feature; choose one")
    if not roles.features:
        raise ValueError(
            f"{table.name} has no column besides the target {roles.target!r}; "
            "if it should have, name the separator with --sep"
        )
    return roles


def _fill_defaults(table: Table, roles: Roles, excluded: list[str]) -> None:
    taken = {*excluded, *roles.amounts, *roles.clusters, roles.target}
    blank = blank_columns(table)
    labels = [name for name in row_label_columns(table, blank) if name not in (*taken, *roles.categories)]
    taken.update(blank, labels)
    others = [name for name in table.names if name not in taken]
    if not (roles.target or others):
        raise ValueError(f"{table.name} has no column left to be the target; name it with --target")
    roles.target = roles.target or others.pop()
    if not roles.features:
        roles.features = others
        for name in labels:
            note(f"left out column {name!r}, which numbers or labels the rows; name it in --features to use it")
        for name in roles.clusters:
            if name in roles.categories:
                note(f"column {name!r} only makes clusters; name it in --features to give its levels effects too")


def blank_columns(table: Table) -> list[str]:
    """Those with no name and no values, as a separator at the end of each line makes."""
    return [name for name, kind in table.kinds(table.unnamed).items() if kind is Kind.EMPTY]


def row_label_columns(table: Table, blank: list[str]) -> list[str]:
    """Those that only tell the rows apart, judged by the first rows."""
    names = [name for name in table.names if name not in blank]
    return [name for name in names if name in table.row_labels or _labels_rows(table, name, names)]


def _labels_rows(table: Table, name: str, names: list[str]) -> bool:
    is_first = name == names[0]
    is_unnamed = name in table.unnamed
    if not (_ROW_NUMBER_NAME.fullmatch(name) or (is_unnamed and (is_first or table.has_header))):
        return False
    column = table.sample[name]
    is_index = is_first and is_unnamed and table.has_header  # as pandas and R write one
    if table.sampled_kind(name) is not Kind.NUMBER:
        return is_index and column.is_unique().all()
    if column.dtype == pl.String:
        column = column.str.replace(r"[.,]0$", "").str.replace(r"^(\d+)\.00+$", "$1")
    numbers = column.cast(pl.Float64, strict=False)
    if numbers.has_nulls() or (numbers % 1 != 0).any():
        return False
    if is_index or len(names) < 3 or len(numbers) < 3:
        return is_index
    if table.has_header:
        return numbers.is_unique().all()
    return numbers[0] in (0, 1) and (numbers.diff() == 1).all()
