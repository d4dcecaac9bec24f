"""Newton's method for each run of rows, on one target. A group that is in any way hard is left unsolved."""

import math
from typing import NamedTuple

from . import normal_equations
from .groups import Fits, Scratch, Terms, clear, measure, penalty_scale
from .jit import helper, kernel
from .lasso import sweep_coordinates
from .layouts import RowMajor
from .losses import Loss
from .passes import HESSIAN, Response, loss_sums
from .simd import Array, as_index, clip

SEPARABLE = -1.0  # in place of a group's error
_MOST_STEPS = 40  # passes, the halvings of a step included
_WORST_CONDITION = 1e9
_L1, _L2, _LOWER, _UPPER, _SPREAD, _POINT, _GRADIENT, _STEP, _SCALE = range(9)  # the lines of `Search.flat`


class Search(NamedTuple):
    """Scratch for k scores, and so size = k·(p + 1) parameters."""

    shift: Array  # (p + 1,)
    trial: Array  # (k, p + 1)
    gradient: Array
    second: Array
    block: Array
    scaled: Array
    lines: Array  # the `work` of `loss_sums`
    flat: Array  # (9, size)
    H: Array  # (size, size)
    L: Array


class Traits(NamedTuple):
    """Of the family."""

    shifts_y: bool
    has_kinks: bool
    separation_floor: float  # times the lightest row's share
    tol: float


@kernel
def fit_by_newton(
    X: RowMajor, response: Response, loss: Loss, starts: Array, terms: Terms, traits: Traits, block: Array, h: Array,
    work: Scratch, search: Search, fits: Fits,
) -> None:  # fmt: skip
    """From the intercepts in fits.theta. It writes theta, squares, and an error of zero where it succeeds."""
    p = X.p
    for g in range(len(starts) - 1):
        first, last = starts[g], starts[g + 1]
        fits.errors[g] = math.inf
        if first == last:
            continue
        measure(X, response.Y, response.weights, first, last, block, h, work)
        _set_up(terms, traits, work, search, fits.theta[g])
        total, lightest = work.G[p + 1, p + 1], 1.0
        for i in range(first, last if len(response.weights) else first):
            lightest = response.weights[i] if i == first or response.weights[i] < lightest else lightest
        value, share, gap = math.inf, 0.0, 0.0
        for _ in range(_MOST_STEPS):
            penalty = _move(search, share)
            clear(search.gradient)
            clear(search.second)
            mean_loss = loss_sums(
                X, response, loss, search.shift, search.trial, first, last, as_index(HESSIAN),
                search.block, search.scaled, search.lines, search.gradient, search.second,
            ) / total  # fmt: skip
            if not mean_loss + penalty <= value - 1e-4 * share * gap + 1e-13 * value:
                share /= 4
                continue
            value, share = mean_loss + penalty, 1.0
            _take_derivatives(search, total)
            gap = _proximal_step(search, value) if traits.has_kinks else _newton_step(search)
            if value < traits.separation_floor * lightest / total:
                fits.errors[g], share = SEPARABLE, 0.0
            elif gap <= traits.tol**2 * value and _is_sound(search, traits, total / lightest):
                fits.errors[g] = 0.0
                fits.squares[g, 0] = 2 * mean_loss
            if fits.errors[g] <= 0 or not gap > traits.tol**2 * value:
                break
        _move(search, share)
        for a in range(len(search.trial)):
            fits.theta[g, a, p] = search.trial[a, p] + search.shift[p]
            for j in range(p):
                fits.theta[g, a, j] = search.trial[a, j]
                fits.theta[g, a, p] -= search.trial[a, j] * search.shift[j]


@helper
def _set_up(terms: Terms, traits: Traits, work: Scratch, search: Search, start: Array) -> None:
    flat, p = search.flat, len(work.basis)
    clear(flat)
    for j in range(p + 1):
        is_shifted = terms.intercept and (j < p or traits.shifts_y)
        search.shift[j] = work.shift[j] + work.G[p + 1, j] if is_shifted else 0.0
    for a in range(len(start)):
        at = a * (p + 1)
        for j in range(p):
            scale = penalty_scale(terms, work, j)
            spread = normal_equations.second_moment(work.G, work.shift, terms.intercept, j, j)
            flat[_SPREAD, at + j] = spread if spread > (normal_equations.EPSILON * work.shift[j]) ** 2 else 0.0
            flat[_L1, at + j], flat[_L2, at + j] = terms.l1[j] * scale, terms.l2[j] * scale * scale
            flat[_LOWER, at + j], flat[_UPPER, at + j] = terms.lower[j], terms.upper[j]
        flat[_LOWER, at + p], flat[_UPPER, at + p] = -math.inf, math.inf
        flat[_SPREAD, at + p] = terms.intercept
        flat[_POINT, at + p] = start[a, p]


@helper
def _move(search: Search, share: float) -> float:
    """Put the trial that share of the step from the point, and return its penalty."""
    flat, width, penalty = search.flat, search.trial.shape[1], 0.0
    for i in range(flat.shape[1]):
        w = clip(flat[_POINT, i] + share * flat[_STEP, i], flat[_LOWER, i], flat[_UPPER, i])
        search.trial[i // width, i % width] = w
        penalty += flat[_L1, i] * abs(w) + flat[_L2, i] / 2 * w * w
    return penalty


@helper
def _take_derivatives(search: Search, total: float) -> None:
    """The trial becomes the point. Several scores are softmax's, and so are stiffened as in `Curvature.hessian`."""
    flat, H, (k, width), pair = search.flat, search.H, search.trial.shape, 0
    for a in range(k):
        for j in range(width):
            i = a * width + j
            flat[_POINT, i] = search.trial[a, j]
            flat[_GRADIENT, i] = (
                search.gradient[a, j] / total + flat[_L2, i] * flat[_POINT, i] if flat[_SPREAD, i] else 0.0
            )
        for b in range(a, k):
            for i in range(width):
                for j in range(width):
                    size = (search.second[pair, i, j] if i < j else search.second[pair, j, i]) / total
                    H[a * width + i, b * width + j] = H[b * width + j, a * width + i] = size if a == b else -size
            pair += 1
    for j in range(width if k > 1 else 0):
        is_free = not flat[_L1, j] and flat[_LOWER, j] == -math.inf and flat[_UPPER, j] == math.inf
        stiffening = H[j, j] / k if is_free else 0.0
        for a in range(k):
            for b in range(k):
                H[a * width + j, b * width + j] += stiffening
    normal_equations.complete(H, flat[_SPREAD], flat[_L2])


@helper
def _newton_step(search: Search) -> float:
    """Returns the gap, or NaN if the Hessian is singular."""
    flat, size = search.flat, len(search.H)
    if not (
        normal_equations.scale_lower(search.H, flat[_SCALE], 0.0, search.L)
        and normal_equations.cholesky(search.L, size)
    ):
        return math.nan
    for i in range(size):
        flat[_STEP, i] = -flat[_SCALE, i] * flat[_GRADIENT, i]
    gap = normal_equations.substitute(search.L, size, flat[_STEP]) / 2
    for i in range(size):
        flat[_STEP, i] *= flat[_SCALE, i]
    return gap


@helper
def _proximal_step(search: Search, value: float) -> float:
    """Returns the gap, or NaN if coordinate descent crawls."""
    flat, size = search.flat, len(search.H)
    end, slope = flat[_STEP], flat[_SCALE]
    for i in range(size):
        end[i], slope[i] = flat[_POINT, i], flat[_GRADIENT, i]
    enough = 1e-24 * value
    if sweep_coordinates(search.H, flat[_L1], flat[_LOWER], flat[_UPPER], end, slope, as_index(2000), enough) > enough:
        return math.nan
    gap = 0.0
    for i in range(size):
        step = end[i] - flat[_POINT, i]
        gap -= (flat[_GRADIENT, i] + slope[i]) * step / 2 + flat[_L1, i] * (abs(end[i]) - abs(flat[_POINT, i]))
        end[i] = step
    return gap


@helper
def _is_sound(search: Search, traits: Traits, rows: float) -> bool:
    """Whether the gap can be believed: the last step hardly moves any score, and the Hessian kept its digits."""
    flat, size, moves = search.flat, len(search.H), 0.0
    for i in range(size):
        moves += flat[_SPREAD, i] * flat[_STEP, i] ** 2
    if moves * rows > 0.01 and not traits.shifts_y:
        return False
    return traits.has_kinks or normal_equations.amplification(search.L, size, flat[_GRADIENT]) < _WORST_CONDITION
