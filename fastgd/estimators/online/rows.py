"""Rows that a learner keeps between batches, as plain arrays of its own."""

from dataclasses import replace

import numpy as np
lazy from scipy import sparse

from ...data.matrices import DenseMatrix, Matrix, frozen
from ...data.recoding import Recoding
from ...data.rows import Description, Rows
from ...data.sparse import SparseMatrix
from ...kernels.passes import Response
from ...results.storage.values import Document


def save_rows(rows: Rows) -> Document:
    X = rows.X
    saved = {"Y": rows.Y.copy(), "weights": rows.weights_or_ones().copy(), "offset": rows.response.offset.copy()}
    if isinstance(X, SparseMatrix):
        return saved | {"X": tuple(part.copy() for part in X.layout[:3])}
    return saved | {"X": np.array(X.dense(), float, order="C")}


def restore_rows(saved: Document, description: Description) -> Rows:
    X: Matrix
    if isinstance(saved["X"], tuple):
        X = SparseMatrix(sparse.csr_array(saved["X"], shape=(len(saved["weights"]), description.p)))
    else:
        X = DenseMatrix(saved["X"])
    response = Response(*(frozen(saved[name]) for name in Response._fields))
    has_offset = bool(len(response.offset))
    return Rows(X, response, replace(description, layout=type(X), categories=(), has_offset=has_offset))


def recode_rows(saved: Document, recoding: Recoding, description: Description) -> Document:
    X = restore_rows(saved, description).X.dense()
    return saved | {"X": recoding.apply(X) + recoding.constant(recoding.new.p)}


def stacked(top: Rows, bottom: Rows) -> Rows:
    return replace(bottom, X=top.X.stacked(bottom.X).by_rows(1), index=None).with_response(
        Y=frozen(np.hstack([top.Y, bottom.Y])),
        weights=frozen(np.append(top.weights_or_ones(), bottom.weights_or_ones())),
        offset=frozen(np.hstack([top.response.offset, bottom.response.offset])),
    )
