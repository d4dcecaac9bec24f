"""A summary as a DataFrame. Importing this imports pandas."""

import copy
from dataclasses import replace
from typing import Any

import pandas

from .table import Table


class Summary(pandas.DataFrame):
    """A DataFrame that prints as a report. What is derived from it, or unpickled, is a plain one."""

    _internal_names = [*pandas.DataFrame._internal_names, "_made_from"]  # noqa: RUF012
    _internal_names_set = set(_internal_names)  # noqa: RUF012
    _made_from: tuple[Table, pandas.Index]

    @staticmethod
    def of(table: Table) -> Summary:
        names, outputs = table.names, table.outputs
        summary = Summary(table.columns, names if outputs is None else pandas.MultiIndex.from_product([outputs, names]))
        summary.attrs = {**table.attrs, "notes": table.notes}
        summary._made_from = table, summary.index
        return summary

    def _table(self) -> Table | None:
        """With the values that we hold now; None once the rows or columns have been changed."""
        table, index = self._made_from
        if self.index is not index or list(self.columns) != list(table.columns) or (self.dtypes != "float64").any():
            return None
        return replace(table, columns={name: self[name].to_numpy() for name in table.columns})

    def __repr__(self) -> str:
        return str(self._table() or super().__repr__())

    def _repr_html_(self) -> str | None:
        table = self._table()
        return table.html() if table else super()._repr_html_()

    def __reduce__(self) -> tuple[Any, ...]:
        return copy.copy, (self.copy(deep=False),)
