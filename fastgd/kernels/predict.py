"""The scores of rows, written out."""

from .blocks import ROW_MULTIPLE
from .jit import inlined, kernel
from .layouts import Layout, held, score_block
from .passes import ALL_AHEAD, block_length, load_rows
from .simd import LANES, Array, Lanes, element, lane_sum, load, load_first, multiply_add, splat, store

type Four = tuple[Lanes, Lanes, Lanes, Lanes]

_TOGETHER = 3  # scores that share each load of a block's rows; their twelve sums fit in any processor's registers


@kernel
def write_scores(
    X: Layout, shift: Array, theta: Array, first: int, last: int, block: Array, work: Array, out: Array
) -> float:
    """out (last - first, k) = (X[first:last] - shift) @ theta[:, :p].T + theta[:, p].

    Returns NaN if any score is not finite, and otherwise zero.
    """
    k = len(theta)
    tiled = k - k % _TOGETHER if held(X) == X.p else 0
    check = splat(0.0)
    for start in range(first, last, block.shape[1] - LANES):
        rows = block_length(block, start, last)
        load_rows(X, shift[:0], start, rows, shift, block, 0, work[k], ALL_AHEAD)
        for a in range(0, tiled, _TOGETHER):
            _score_together(block, X.p + 1, rows, theta, a, work)
        for a in range(tiled, k):
            score_block(X, start, rows, block, theta, a, work)
        for a in range(k):
            for i in range(0, rows, LANES):
                check = multiply_add(load_first(work, a * work.shape[1] + i, rows - i), 0.0, check)
        _transpose(work, k, rows, out, start - first)
    return lane_sum(check)


@inlined
def _transpose(work: Array, k: int, rows: int, out: Array, top: int) -> None:
    """out[top:top + rows] = work[:k, :rows].T."""
    whole = rows - rows % LANES if k == 1 else 0
    for i in range(0, whole, LANES):
        store(out, top + i, load(work, i))
    for a in range(k):
        for i in range(whole, rows):
            store(out, (top + i) * k + a, element(work, a * work.shape[1] + i))


@inlined
def _score_together(block: Array, n_lines: int, count: int, theta: Array, a: int, work: Array) -> None:
    """work[a:a + 3] = theta[a:a + 3] @ block[:n_lines], summed in the order of `combine_lines`."""
    zero = splat(0.0)
    for i in range(0, count, ROW_MULTIPLE):
        first = second = third = (zero, zero, zero, zero)
        for j in range(n_lines):
            at = j * block.shape[1] + i
            x = load(block, at), load(block, at + LANES), load(block, at + 2 * LANES), load(block, at + 3 * LANES)
            first = _add_multiple(element(theta, a * theta.shape[1] + j), x, first)
            second = _add_multiple(element(theta, (a + 1) * theta.shape[1] + j), x, second)
            third = _add_multiple(element(theta, (a + 2) * theta.shape[1] + j), x, third)
        _store_four(work, a * work.shape[1] + i, first)
        _store_four(work, (a + 1) * work.shape[1] + i, second)
        _store_four(work, (a + 2) * work.shape[1] + i, third)


@inlined
def _add_multiple(w: float, x: Four, z: Four) -> Four:
    return (
        multiply_add(w, x[0], z[0]),
        multiply_add(w, x[1], z[1]),
        multiply_add(w, x[2], z[2]),
        multiply_add(w, x[3], z[3]),
    )


@inlined
def _store_four(work: Array, at: int, z: Four) -> None:
    store(work, at, z[0])
    store(work, at + LANES, z[1])
    store(work, at + 2 * LANES, z[2])
    store(work, at + 3 * LANES, z[3])
