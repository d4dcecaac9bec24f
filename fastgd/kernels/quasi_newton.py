"""The two loops of L-BFGS. S and Y hold past steps and gradient changes in a ring; `slots` lists them newest first."""

from .jit import kernel
from .normal_equations import add_multiple, dot
from .simd import Array


@kernel
def peel(S: Array, Y: Array, curvatures: Array, slots: Array, q: Array, shares: Array) -> None:
    size = len(q)
    for slot in slots:
        shares[slot] = dot(S, slot * size, q, 0, size) / curvatures[slot]
        add_multiple(-shares[slot], Y, slot * size, q, 0, size)


@kernel
def restore(S: Array, Y: Array, curvatures: Array, slots: Array, q: Array, shares: Array) -> None:
    size = len(q)
    for k in range(len(slots) - 1, -1, -1):
        slot = slots[k]
        add_multiple(shares[slot] - dot(Y, slot * size, q, 0, size) / curvatures[slot], S, slot * size, q, 0, size)
