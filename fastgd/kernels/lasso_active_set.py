"""An active-set method for a quadratic with an elastic net and bounds (Osborne, Presnell and Turlach, 2000).

The quadratic is given by H and by its `slope` at w, which every function keeps current. The penalty is apart from it.
A *face* is the coefficients that are off their kinks. Its Cholesky factor is updated as they come and go.
"""

import math
from typing import NamedTuple

from .jit import helper, inlined, kernel
from .lasso import soft_threshold
from .normal_equations import add_multiple, dot, extend_cholesky, substitute
from .simd import Array, clip, element, store
from .tiles import SIDE

SOUND_PIVOT = 1e-7  # squared, on a unit diagonal: one solve then leaves a gap that float64 cannot show
_LEAST_PIVOT = 1e-13
_LEAST_DAMPING = 1e-12
_RANK, _DAMPING, _PIVOT = range(3)
N_NUMBERS, N_LINES = 3, 7


class Net(NamedTuple):
    """The arrays of a `Penalty`."""

    l1: Array
    l2: Array
    lower: Array
    upper: Array


class Face(NamedTuple):
    """It starts as zeros, and serves for one H."""

    L: Array  # the factor, on a unit diagonal, of the coefficients order[:rank]
    order: Array
    is_member: Array
    ridge: Array  # what the factor has on top of H's diagonal
    numbers: Array  # the rank, the damping, and the least squared pivot
    lines: Array  # scratch


@inlined
def _is_at_kink(net: Net, alpha: float, w: Array, j: int) -> bool:
    return (w[j] == 0 and alpha * net.l1[j] > 0) or w[j] <= net.lower[j] or w[j] >= net.upper[j]


@kernel
def add_product(H: Array, w: Array, out: Array) -> None:
    """out += H @ w, for a symmetric H that may be larger."""
    for j in range(len(w)):
        if w[j] != 0:
            add_multiple(w[j], H, j * H.shape[1], out, 0, len(w))


@helper
def _remove(face: Face, place: int) -> None:
    """Delete a row of the factor, and restore the triangle by Givens rotations."""
    L, width, rank = face.L, face.L.shape[1], int(face.numbers[_RANK]) - 1
    cosines, sines = face.lines[5], face.lines[6]
    face.is_member[face.order[place]] = False
    for i in range(place, rank):
        source, target = (i + 1) * width, i * width
        face.order[i] = face.order[i + 1]
        for j in range(place):
            store(L, target + j, element(L, source + j))
        carried = element(L, source + place)
        for j in range(place, i):
            following = element(L, source + j + 1)
            store(L, target + j, element(cosines, j) * carried + element(sines, j) * following)
            carried = element(cosines, j) * following - element(sines, j) * carried
        last = element(L, source + i + 1)
        length = math.sqrt(carried * carried + last * last)
        cosines[i], sines[i] = carried / length, last / length
        store(L, target + i, length)
    face.numbers[_RANK] = rank


@helper
def _drop_kinks(net: Net, alpha: float, w: Array, face: Face) -> None:
    """Where many go, it is quicker to cut the factor short at the first and extend it again."""
    rank = first = int(face.numbers[_RANK])
    count = 0
    for i in range(rank - 1, -1, -1):
        if _is_at_kink(net, alpha, w, face.order[i]):
            first = i
            count += 1
    if count > 2 + rank // 32:
        for i in range(first, rank):
            face.is_member[face.order[i]] = False
        face.numbers[_RANK] = first
        return
    for i in range(rank - 1, first - 1, -1):
        if _is_at_kink(net, alpha, w, face.order[i]):
            _remove(face, i)


@helper
def _refactor(H: Array, net: Net, alpha: float, w: Array, face: Face) -> bool:
    """Bring the factor up to date with w's face, damped if that is singular. False if no damping is enough."""
    L, order, scale = face.L, face.order, face.lines[0]
    _drop_kinks(net, alpha, w, face)
    rank = known = int(face.numbers[_RANK])
    for j in range(len(w)):
        if not face.is_member[j] and not _is_at_kink(net, alpha, w, j):
            face.is_member[j] = True
            order[rank] = j
            scale[j] = 1 / math.sqrt(H[j, j] + face.ridge[j])
            rank += 1
    face.numbers[_RANK] = rank
    first = known - known % SIDE if rank > known else rank
    while face.numbers[_DAMPING] < 1:
        damping = face.numbers[_DAMPING]
        for i in range(first, rank):
            j = order[i]
            for place in range(i):
                other = element(order, place)
                store(L, i * L.shape[1] + place, element(H, j * H.shape[1] + other) * scale[j] * element(scale, other))
            L[i, i] = 1 + damping
        pivot = 1.0 if extend_cholesky(L, first, rank) else 0.0
        for i in range(rank):
            pivot = min(pivot, L[i, i] * L[i, i])
        if pivot > _LEAST_PIVOT and pivot > damping / 4:
            face.numbers[_PIVOT] = pivot
            return True
        face.numbers[_DAMPING] = 100 * damping if damping else _LEAST_DAMPING
        first = 0
    return False


@helper
def _descend_face(H: Array, net: Net, alpha: float, w: Array, slope: Array, face: Face) -> float:
    """Go to the face's minimum, dropping each coefficient that meets a kink on the way. Returns the gain."""
    order, lines = face.order, face.lines
    scale, before, pull, step = lines[0], lines[1], lines[2], lines[3]
    for j in range(len(w)):
        before[j] = w[j]
        pull[j] = -(slope[j] + face.ridge[j] * w[j] + math.copysign(alpha * net.l1[j], w[j])) * scale[j]
    gain = 0.0
    left = 1.0  # of the pull, which each partial step shrinks in proportion
    for rank in range(int(face.numbers[_RANK]), 0, -1):
        for i in range(rank):
            step[i] = left * pull[order[i]]
        energy = substitute(face.L, rank, step)
        ends = lines[4]
        share = 1.0
        blocked = -1
        for i in range(rank):
            j = order[i]
            step[i] *= scale[j]
            ends[i] = net.upper[j] if step[i] > 0 else net.lower[j]
            if alpha * net.l1[j] > 0 and before[j] * step[i] < 0 and before[j] * ends[i] < 0:
                ends[i] = 0.0
            if abs(ends[i] - w[j]) < share * abs(step[i]):
                share = abs((ends[i] - w[j]) / step[i])
                blocked = i
        for i in range(rank):
            j = order[i]
            moved = w[j] + share * step[i]
            w[j] = ends[i] if i == blocked or (moved - ends[i]) * step[i] > 0 else moved
        gain += energy * share * (1 - share / 2)
        if blocked < 0:
            break
        left *= 1 - share
        _remove(face, blocked)
    for j in range(len(w)):
        step[j] = w[j] - before[j]
    if 2 * face.numbers[_RANK] > len(w) and face.numbers[_PIVOT] > SOUND_PIVOT:
        for j in range(len(w)):  # the face's slopes now balance the penalty, so only the others' rows are read
            if face.is_member[j]:
                slope[j] = -face.ridge[j] * w[j] - math.copysign(alpha * net.l1[j], before[j])
            else:
                slope[j] += dot(H, j * H.shape[1], step, 0, len(w))
    else:
        add_product(H, step, slope)
    return gain


@helper
def _leave_kinks(H: Array, net: Net, alpha: float, w: Array, slope: Array, face: Face, least: float) -> float:
    """Minimise along each coefficient outside the face that would gain over `least`. Returns the gain."""
    gain = 0.0
    for j in range(len(w)):
        if face.is_member[j] or net.lower[j] == net.upper[j]:
            continue
        curvature = H[j, j] + face.ridge[j]
        free = soft_threshold(w[j] - (slope[j] + face.ridge[j] * w[j]) / curvature, alpha * net.l1[j] / curvature)
        moved = clip(free, net.lower[j], net.upper[j])
        own = 0.5 * curvature * (moved - w[j]) * (moved - w[j])
        if own > least:
            add_multiple(moved - w[j], H, j * H.shape[1], slope, 0, len(w))
            w[j] = moved
            gain += own
    return gain


@helper
def _minimise(
    H: Array, net: Net, alpha: float, w: Array, slope: Array, face: Face, enough: float, rounds: int
) -> float:
    energy = 0.0
    for j in range(len(w)):
        if face.ridge[j] != alpha * net.l2[j]:
            for other in range(len(w)):
                face.ridge[other] = alpha * net.l2[other]
                face.is_member[other] = False
            face.numbers[_RANK] = face.numbers[_DAMPING] = 0.0
        energy += H[j, j] * w[j] * w[j]
    gain = math.inf
    for _ in range(rounds):
        if not _refactor(H, net, alpha, w, face):
            return -1.0
        gain += _descend_face(H, net, alpha, w, slope, face)
        damping, pivot = face.numbers[_DAMPING], face.numbers[_PIVOT]
        if gain <= enough + (1e-30 * energy / damping if damping else 0.0):  # damping magnifies the slope's rounding
            return pivot
        # Beside a nearly collinear column, a coefficient may gain far more than it can alone.
        gain = _leave_kinks(H, net, alpha, w, slope, face, 1e-6 * enough)
        if gain == 0 and pivot > SOUND_PIVOT:
            return pivot
    return 0.0


@kernel
def minimise_along(
    H: Array, net: Net, alphas: Array, w: Array, slope: Array, face: Face, enough: float, rounds: int,
    optima: Array, pivots: Array,
) -> None:  # fmt: skip
    """For each alpha in turn, move w to the optimum under that multiple of the penalty, and copy it to `optima`.

    `pivots` takes the factor's least squared pivot; zero if the `rounds` ran out, and less if H has no factor.
    """
    for a in range(len(alphas)):
        pivots[a] = _minimise(H, net, alphas[a], w, slope, face, enough, rounds)
        for j in range(len(w)):
            optima[a, j] = w[j]


@kernel
def step_gain(net: Net, start: Array, start_slope: Array, w: Array, slope: Array) -> float:
    """How far the objective falls from `start` to w, with no difference of large values."""
    gain = 0.0
    for j in range(len(w)):
        mean_slope = 0.5 * ((start_slope[j] + net.l2[j] * start[j]) + (slope[j] + net.l2[j] * w[j]))
        if w[j] * start[j] > 0:
            gain -= (mean_slope + math.copysign(net.l1[j], w[j])) * (w[j] - start[j])
        else:
            gain -= mean_slope * (w[j] - start[j]) + net.l1[j] * (abs(w[j]) - abs(start[j]))
    return gain


@kernel
def quadratic_forms(H: Array, lines: Array, out: Array) -> None:
    """out[a] += lines[a] @ H @ lines[a], for a symmetric H that may be larger. Zeros in a line cost nothing."""
    size = lines.shape[1]
    for j in range(size):
        for a in range(len(lines)):
            own = lines[a, j]
            if own != 0:
                out[a] += own * (2 * dot(H, j * H.shape[1], lines, a * size, j) + own * H[j, j])
