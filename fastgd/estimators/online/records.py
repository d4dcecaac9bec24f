"""What the leader keeps of each column that has occurred."""

import numpy as np

from ...data.recoding import Recoding
from ...kernels import online
from ...kernels.simd import Array, aligned_zeros, padded
from ...results.storage.values import Document
from .columns import Numbering

# A record: how many values were off centre, the sum of the roots of their distances, and the two clocks when it was
# last read. Then for the iterate and for the mean, each score's linear term and each score's curvature.
COUNT, ROOTS, _CLOCKS = range(3)
_PARABOLAS = _CLOCKS + 2
ITERATE, MEAN = range(2)


class Records:
    """Each lies in one piece, which for one score is a cache line. They are read as lines, a line for each field."""

    def __init__(self, p: int, k: int) -> None:
        self._p = p
        self._k = k
        self._numbering = Numbering(p)
        self._table = np.zeros((0, _PARABOLAS + 4 * k))

    @property
    def columns(self) -> Array:
        return self._numbering.columns

    def read(self, columns: Array, clocks: Array) -> tuple[Array, Array]:
        """Where these columns' records are, and their lines, faded up to the clocks."""
        slots = self._numbering.number(columns)
        if (count := len(self.columns)) > len(self._table):
            self._grow(min(2 * count, self._p))
        return slots, self._lines(slots, clocks)

    def read_all(self, clocks: Array) -> Array:
        return self._lines(np.arange(len(self.columns), dtype=np.uint32), clocks)

    def _grow(self, capacity: int) -> None:
        table = aligned_zeros(capacity, self._table.shape[1])
        table[: len(self._table)] = self._table
        self._table = table

    def _lines(self, slots: Array, clocks: Array) -> Array:
        lines = aligned_zeros(self._table.shape[1], padded(len(slots) + 1))
        online.gather_records(self._table, slots, lines)
        for part, clock in enumerate(clocks.tolist()):
            if clock:
                online.fade_lines(lines[_CLOCKS + part], clock, self._part(lines, part))
        return lines

    def write(self, slots: Array, lines: Array) -> None:
        online.scatter_records(lines, slots, self._table)

    def _part(self, lines: Array, part: int) -> Array:
        first = _PARABOLAS + 2 * self._k * part
        return lines[first : first + 2 * self._k]

    def parabolas(self, lines: Array, part: int) -> tuple[Array, Array]:
        """The linear terms and the curvatures."""
        own = self._part(lines, part)
        return own[: self._k], own[self._k :]

    def recoded(self, recoding: Recoding) -> Records:
        records = Records(recoding.new.p, self._k)
        table = self._numbering.spread(self._table[: len(self.columns)].T, recoding).T
        records.restore({"columns": np.arange(recoding.new.p), "records": table})
        return records

    def save(self) -> Document:
        return {"columns": self.columns.copy(), "records": self._table[: len(self.columns)].copy()}

    def restore(self, state: Document) -> None:
        self._numbering = Numbering(self._p, state["columns"])
        self._table = state["records"]
        self._grow(len(self._table))
