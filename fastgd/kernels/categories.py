"""Eliminating a table's widest category, and conjugate gradients on its other large ones.

Slots are numbered as in `coded`: the paired categories', then the further large ones', then the widest's.
"""

import math
from typing import NamedTuple

import numpy as np

from .coded import FIRST_SLOT, add_to, slot_of
from .jit import helper, inlined, kernel
from .normal_equations import add_multiple, dot
from .simd import LANES, Array, element, if_less, lane_sum, load, multiply_add, splat, store


class Cross(NamedTuple):
    """Compressed rows. For each slot of some large categories: the weight it shares with those of narrower ones."""

    starts: Array
    slots: Array  # int32; within a row, a narrower category's come first
    weights: Array


@kernel
def gather_cross(
    categories: Array, c: int, order: Array, starts: Array, h: Array, first: int, last: int, sums: Array, out: Cross
) -> None:
    """Fill `out` for the slots `first` to `last` of category c, from `sort_rows`. `sums` comes and goes as zeros."""
    count = 0
    for slot in range(first, last):
        begin = count
        for other in range(c):
            base = categories[other, FIRST_SLOT]
            for at in range(starts[slot], starts[slot + 1]):
                i = np.int64(element(order, at))
                found, weight = base + slot_of(categories, other, i), element(h, i) if len(h) else 1.0
                store(out.slots, count, np.int32(found))
                count += (element(sums, found) == 0) & (weight > 0)  # a branch would be mispredicted
                add_to(sums, found, weight)
        for at in range(begin, count):
            store(out.weights, at, element(sums, element(out.slots, at)))
            store(sums, element(out.slots, at), 0.0)
        out.starts[slot - first + 1] = count


@kernel
def add_eliminated(cross: Cross, sums: Array, gain: Array, n_paired: int, first: int, last: int, out: Array) -> None:
    """Add what eliminating these levels takes from the rest. `sums` has their sums of the lines.

    `out` has a row for each other slot and then each line, and a column for each paired slot and then each line.
    Two paired slots' product goes to only one of its two places.
    """
    width, n_lines = out.shape[1], out.shape[1] - n_paired
    for level in range(first, last):
        begin = paired_end = cross.starts[level]
        for at in range(begin, cross.starts[level + 1] if gain[level] else begin):
            slot, weight = element(cross.slots, at), gain[level] * element(cross.weights, at)
            paired_end += slot < n_paired
            for other in range(begin, paired_end):
                add_to(out, slot * width + element(cross.slots, other), weight * element(cross.weights, other))
            add_multiple(weight, sums, level * sums.shape[1], out, slot * width + n_paired, n_lines)
        for j in range(n_lines):
            line = (len(out) - n_lines + j) * width + n_paired
            add_multiple(gain[level] * sums[level, j], sums, level * sums.shape[1], out, line, n_lines)


@kernel
def push_to_rest(cross: Cross, sums: Array, amounts: Array, slots: Array, lines: Array) -> None:
    """Take from the other slots and the lines their products with these `amounts` of the eliminated levels."""
    for level in range(len(amounts)):
        if amounts[level]:
            for at in range(cross.starts[level], cross.starts[level + 1]):
                add_to(slots, element(cross.slots, at), -amounts[level] * element(cross.weights, at))
            add_multiple(-amounts[level], sums, level * sums.shape[1], lines, 0, len(lines))


@kernel
def pull_from_rest(cross: Cross, sums: Array, gain: Array, slots: Array, lines: Array, out: Array) -> None:
    """The transpose of `push_to_rest`, times each level's `gain`."""
    for level in range(len(out)):
        total = dot(sums, level * sums.shape[1], lines, 0, len(lines))
        for at in range(cross.starts[level], cross.starts[level + 1]):
            total = multiply_add(element(cross.weights, at), element(slots, element(cross.slots, at)), total)
        out[level] -= gain[level] * total


@kernel
def pivoted_cholesky(A: Array, rank: int, most: int, least: float, order: Array, pivots: Array, L: Array) -> int:
    """Go on from `rank` until `most` pivots are taken or none is over `least`; `pivots` starts as A's diagonal.

    The factor of A's rows and columns order[:rank] is then L[order[:rank], :rank].
    """
    size = len(A)
    while rank < most:
        best = rank
        for at in range(rank + 1, size):
            best = at if pivots[order[at]] > pivots[order[best]] else best
        j = order[best]
        if not pivots[j] > least:
            break
        order[best], order[rank] = order[rank], j
        L[j, rank] = root = math.sqrt(pivots[j])
        for at in range(rank + 1, size):
            i = order[at]
            L[i, rank] = entry = (A[j, i] - dot(L, i * size, L, j * size, rank)) / root
            pivots[i] -= entry * entry
        rank += 1
    return rank


@inlined
def _root(parents: Array, node: int) -> int:
    while parents[node] != node:
        parents[node] = node = parents[parents[node]]
    return node


@kernel
def label_components(cross: Cross, low: int, high: int, labels: Array) -> None:
    """Label the slots from `low` to `high`, and then the rows of `cross`, by the first that each is connected to."""
    for node in range(len(labels)):
        labels[node] = node
    for row in range(len(cross.starts) - 1):
        for at in range(cross.starts[row], cross.starts[row + 1]):
            if low <= cross.slots[at] < high:
                a, b = _root(labels, cross.slots[at] - low), _root(labels, high - low + row)
                labels[max(a, b)] = min(a, b)
    for node in range(len(labels)):
        labels[node] = labels[labels[node]]


class Graph(NamedTuple):
    """The further large categories' matrix, once the widest is eliminated: diagonal + edges + edgesᵀ - linksᵀ·links."""

    diagonal: Array
    gain: Array  # the inverse of the whole matrix's diagonal; zero for a slot that may not move
    links: Cross
    edges: Cross


@kernel
def link_levels(cross: Cross, gain: Array, first: int, diagonal: Array, linked: Array, out: Cross) -> int:
    """Write `Graph.links` for the slots from `first` on, and return its rows. `linked` takes its squares.

    A level that meets only one slot goes straight into the `diagonal`.
    """
    rows = count = 0
    for level in range(len(gain)):
        begin, root = count, math.sqrt(gain[level])
        for at in range(cross.starts[level], cross.starts[level + 1] if root else 0):
            if cross.slots[at] >= first:
                out.slots[count], out.weights[count] = cross.slots[at] - first, root * cross.weights[at]
                count += 1
        if count == begin + 1:
            diagonal[out.slots[begin]] -= out.weights[begin] ** 2
            count = begin
        for at in range(begin, count):
            linked[out.slots[at]] += out.weights[at] ** 2
        rows += count > begin
        out.starts[rows] = count
    return rows


@helper
def _multiply(graph: Graph, x: Array, out: Array) -> None:
    links, edges = graph.links, graph.edges
    for slot in range(len(x)):
        store(out, slot * LANES, element(graph.diagonal, slot) * load(x, slot * LANES))
    for row in range(len(links.starts) - 1):
        total = splat(0.0)
        for at in range(element(links.starts, row), element(links.starts, row + 1)):
            total = multiply_add(-element(links.weights, at), load(x, element(links.slots, at) * LANES), total)
        for at in range(element(links.starts, row), element(links.starts, row + 1)):
            there = element(links.slots, at) * LANES
            store(out, there, multiply_add(element(links.weights, at), total, load(out, there)))
    for row in range(len(edges.starts) - 1):
        total, here = load(out, row * LANES), load(x, row * LANES)
        for at in range(element(edges.starts, row), element(edges.starts, row + 1)):
            there, weight = element(edges.slots, at) * LANES, element(edges.weights, at)
            total = multiply_add(weight, load(x, there), total)
            store(out, there, multiply_add(weight, here, load(out, there)))
        store(out, row * LANES, total)


@kernel
def multiply(graph: Graph, x: Array, out: Array) -> None:
    """out = the graph's matrix times x, which has LANES columns."""
    _multiply(graph, x, out)


@kernel
def conjugate_step(
    graph: Graph, x: Array, residual: Array, direction: Array, product: Array, size: Array, enough: Array
) -> float:
    """One step for LANES systems at once; returns how many go on. `size` is each residual's square under the gain."""
    _multiply(graph, direction, product)
    before, curvature, length, after = load(size, 0), splat(0.0), splat(0.0), splat(0.0)
    for slot in range(len(x)):
        along = load(direction, slot * LANES)
        curvature = multiply_add(along, load(product, slot * LANES), curvature)
        length = multiply_add(element(graph.diagonal, slot) * along, along, length)
    # A direction with no curvature is one of aliased levels, which rounding alone has led into.
    step = if_less(load(enough, 0), before, if_less(1e-15 * length, curvature, before / curvature, 0.0), 0.0)
    for slot in range(len(x)):
        at = slot * LANES
        store(x, at, multiply_add(step, load(direction, at), load(x, at)))
        left = multiply_add(-step, load(product, at), load(residual, at))
        store(residual, at, left)
        after = multiply_add(element(graph.gain, slot) * left, left, after)
    after = if_less(0.0, step, after, 0.0)
    kept = if_less(0.0, step, after / before, 0.0)
    for slot in range(len(x)):
        at = slot * LANES
        store(direction, at, multiply_add(kept, load(direction, at), element(graph.gain, slot) * load(residual, at)))
    store(size, 0, after)
    return lane_sum(if_less(load(enough, 0), after, 1.0, 0.0))
