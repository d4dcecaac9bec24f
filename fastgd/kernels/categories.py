"""Eliminating a table's widest category, and conjugate gradients on its other large ones.

Slots are numbered as in `coded`: the paired categories', then the further large ones', then the widest's.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .coded import ADDRESS, FIRST_CODE, FIRST_SLOT, ITEM_SIZE, WIDTH
from .coded_sums import add_each, add_to, batch
from .jit import helper, inlined, kernel
from .normal_equations import add_multiple, dot
from .simd import LANES, Array, as_index, element, if_less, lane_sum, load, multiply_add, pointer_to, splat, store


class Cross(NamedTuple):
    """Compressed rows. For each slot of some large categories: the weight it shares with those of narrower ones."""

    starts: Array
    slots: Array  # int32; within a row, a narrower category's come first
    weights: Array


@inlined
def _gather_rows(
    categories: Array, order: Array, h: Array, first: int, rows: int, found: Array, weights: Array
) -> None:
    """The slots and weights of the rows order[first:first + rows], with no weight from there to a whole batch."""
    store(weights, rows, splat(0.0))
    for r in range(rows):
        store(weights, r, element(h, as_index(element(order, first + r))) if len(h) else 1.0)
    for c in range(len(found)):
        address, size = categories[c, ADDRESS], categories[c, ITEM_SIZE]
        if size == 1:
            _gather_slots(pointer_to(address, np.int8), categories[c], order[first : first + rows], found[c])
        elif size == 2:
            _gather_slots(pointer_to(address, np.int16), categories[c], order[first : first + rows], found[c])
        else:
            _gather_slots(pointer_to(address, np.int32), categories[c], order[first : first + rows], found[c])


@inlined
def _gather_slots(codes: Any, category: Array, rows: Array, out: Array) -> None:
    first, width, slot = category[FIRST_CODE], np.uint64(category[WIDTH]), category[FIRST_SLOT]
    for r in range(len(rows)):
        level = element(codes, as_index(element(rows, r))) - first
        store(out, r, np.int32(slot + (level + 1) * (np.uint64(level) < width)))


@kernel
def gather_cross(
    categories: Array, order: Array, starts: Array, h: Array, found: Array, weights: Array, sums: Array, out: Cross
) -> None:
    """Fill `out` for the slots whose rows are order[starts[0]:starts[1]], order[starts[1]:starts[2]] and so on.

    `found` (narrower categories, rows + LANES) and `weights` are scratch. `sums`, one for each narrower slot, comes
    and goes as zeros. A slot with many rows is quicker to find in it than to keep a list for.
    """
    count, room = 0, len(weights) - LANES
    for slot in range(len(starts) - 1):
        begin, is_crowded = count, 2 * len(found) * (starts[slot + 1] - starts[slot]) > len(sums)
        for first in range(starts[slot], starts[slot + 1], room):
            rows = min(room, starts[slot + 1] - first)
            _gather_rows(categories, order, h, first, rows, found, weights)
            for r in range(0, rows if is_crowded else 0, LANES):
                for c in range(len(found)):
                    add_each(sums, batch(found, c * found.shape[1] + r, 1, 0), 1.0, weights, r)
            for c in range(0 if is_crowded else len(found)):
                for r in range(rows):
                    other, weight = element(found, c * found.shape[1] + r), element(weights, r)
                    store(out.slots, count, other)
                    count += (element(sums, other) == 0) & (weight > 0)  # a branch would be mispredicted
                    add_to(sums, other, weight)
        for other in range(len(sums) if is_crowded else 0):
            store(out.slots, count, np.int32(other))
            count += element(sums, other) > 0
        for at in range(begin, count):
            store(out.weights, at, element(sums, element(out.slots, at)))
            store(sums, element(out.slots, at), 0.0)
        out.starts[slot + 1] = count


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
            batched = begin + ((paired_end - begin) & -LANES)
            for other in range(begin, batched, LANES):
                add_each(out, batch(cross.slots, other, 1, slot * width), weight, cross.weights, other)
            for other in range(batched, paired_end):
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
    """The further large categories' matrix, once the widest is eliminated: diagonal + edges - linksᵀ·links."""

    diagonal: Array
    gain: Array  # the inverse of the whole matrix's diagonal; zero for a slot that may not move
    links: Cross
    edges: Cross


@helper
def _multiply(graph: Graph, x: Array, out: Array) -> None:
    links, edges = graph.links, graph.edges
    for row in range(len(x)):
        at, end = element(edges.starts, row), element(edges.starts, row + 1)
        total, other = element(graph.diagonal, row) * load(x, row * LANES), splat(0.0)
        while at + 1 < end:  # in two sums, since one would wait on itself
            total = multiply_add(element(edges.weights, at), load(x, element(edges.slots, at) * LANES), total)
            other = multiply_add(element(edges.weights, at + 1), load(x, element(edges.slots, at + 1) * LANES), other)
            at += 2
        if at < end:
            total = multiply_add(element(edges.weights, at), load(x, element(edges.slots, at) * LANES), total)
        store(out, row * LANES, total + other)
    for row in range(len(links.starts) - 1):
        total = splat(0.0)
        for at in range(element(links.starts, row), element(links.starts, row + 1)):
            total = multiply_add(-element(links.weights, at), load(x, element(links.slots, at) * LANES), total)
        for at in range(element(links.starts, row), element(links.starts, row + 1)):
            there = element(links.slots, at) * LANES
            store(out, there, multiply_add(element(links.weights, at), total, load(out, there)))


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
