"""A table's passes against those over its indicator matrix."""

import pickle

import numpy as np
import pytest

from fastgd.data.matrices import DenseMatrix, frozen
from fastgd.data.rows import NO_OFFSET, Description, Response, Rows
from fastgd.data.tables import Codes, TableMatrix, from_table
from fastgd.kernels.losses import Logistic, Softmax
from fastgd.kernels.passes import BLOCKS, DIAGONAL, GRADIENT, HESSIAN
from fastgd.linalg.loss_sums import LossSums, loss_sums
from fastgd.linalg.moments import take_moments

N = 1003


def mixed(rng, numbers=0):
    """Parts of every type, and the matrix that they stand for."""
    common = (rng.random(N) < 0.995).astype(np.int8)
    parts = [
        Codes(rng.integers(-1, 7, N).astype(np.int16), 6, 1),
        1e6 + rng.standard_normal(N),
        Codes(rng.integers(0, 40, N).astype(np.int32), 40),
        rng.integers(0, 9, N),
        Codes(np.zeros(N, np.int8), 0, 1),
        Codes(common, 3),
        rng.random(N) < 0.5,
        Codes(np.sort(rng.integers(0, 3, N)), 2, 1),
        *rng.standard_normal((numbers, N)).astype(np.float32),
    ]
    columns = [p.values[:, None] - p.first == np.arange(p.width) if isinstance(p, Codes) else p for p in parts]
    return parts, np.column_stack(columns).astype(float)


def both(rng, numbers=0, classes=2):
    parts, indicators = mixed(rng, numbers)
    y, weights = rng.integers(0, classes, (1, N)).astype(float), rng.random(N) * (rng.random(N) < 0.9)
    response = Response(frozen(y), frozen(weights), NO_OFFSET)
    return [Rows(X, response, Description(X.p)) for X in (TableMatrix(parts), DenseMatrix(indicators))]


@pytest.mark.parametrize("numbers", [0, 15])
@pytest.mark.parametrize("full", [False, True])
def test_moments(rng, numbers, full):
    ours, theirs = (take_moments(rows, full) for rows in both(rng, numbers))
    np.testing.assert_allclose(ours.mean, theirs.mean, rtol=1e-12)
    np.testing.assert_allclose(ours.covariance, theirs.covariance, atol=1e-12)


@pytest.mark.parametrize("order", [GRADIENT, DIAGONAL, BLOCKS, HESSIAN])
@pytest.mark.parametrize(("loss", "k"), [(Logistic(), 1), (Softmax(3), 3)])
def test_derivatives(rng, loss, k, order):
    pair = both(rng, 7, max(k, 2))
    moments, m = take_moments(pair[1], False), pair[0].X.p + 1
    shift = np.append(TableMatrix.affordable_shift(moments.mean, moments.variance)[:-1], 0.0)
    assert np.count_nonzero(shift) == 2  # the offset column, and the level that nearly all rows have
    theta = rng.standard_normal((k, m)) / 4
    ours, theirs = (LossSums.unpack(loss_sums(rows, loss, 0, shift, theta, order), (k, m), order) for rows in pair)
    assert ours.value == pytest.approx(theirs.value, rel=1e-12)
    np.testing.assert_allclose(ours.gradient, theirs.gradient, atol=1e-10)
    part = (lambda second: np.triu(second[:, :m, :m])) if order >= BLOCKS else (lambda second: second[..., :m])
    np.testing.assert_allclose(part(ours.second), part(theirs.second), atol=1e-10)


def test_parts_of_a_table(rng):
    parts, indicators = mixed(rng)
    X = TableMatrix(parts)
    rows, theta = rng.integers(0, N, 50), rng.standard_normal((2, X.p + 1))
    np.testing.assert_allclose(X.scores(theta, np.zeros(X.p), 1), indicators @ theta[:, :-1].T + theta[:, -1])
    np.testing.assert_array_equal(X.take(rows).dense(), indicators[rows])
    np.testing.assert_array_equal(X.take(rows).stacked(X).dense(), np.vstack([indicators[rows], indicators]))
    np.testing.assert_array_equal(X.appended(indicators[:, :2]).dense(), np.hstack([indicators, indicators[:, :2]]))
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(X)).scores(theta, theta[0], 1), X.scores(theta, theta[0], 1)
    )
    for columns in ([], [6], [0, 2, 5, 6, 9, 46, 47, 49], slice(3, 20), rng.permutation(X.p)):
        np.testing.assert_array_equal(X.select(columns).dense(), indicators[:, columns])
    weights = rng.random(N)
    np.testing.assert_allclose(parts[0].counts(weights), weights @ indicators[:, :6])
    for kind in (np.int8, np.int16):
        codes = Codes(np.array([-1, 0, 3, 64, 65, 100, 127], kind), 100, 1)
        assert np.flatnonzero(codes.used()).tolist() == [2, 63, 64, 99]


def test_codes_are_read_where_they_lie():
    codes = np.arange(40_000, dtype=np.int32) % 50
    X = from_table([Codes(codes, 49, 1), np.ones(40_000)])
    assert isinstance(X, TableMatrix) and X.parts[0].values is codes
    assert isinstance(from_table([Codes(codes[:100], 49, 1)]), DenseMatrix)
    assert isinstance(from_table([Codes(codes[:100], 49, 1)], is_part=True), TableMatrix)
