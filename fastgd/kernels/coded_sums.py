"""Adding to scattered places, a batch of LANES at a time.

Where a processor may not guess that a load misses the stores before it, as on many virtual machines, reading each
place just before its store waits on the store before. Reading a batch of places first is over twice as fast.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from .jit import inlined
from .simd import I64, LANES, element, emit_address, emit_call, emit_load, emit_splat, emit_store, store

_Batch = types.UniTuple(types.intp, LANES)


@inlined
def add_to(array: Any, at: int, amount: float) -> None:
    store(array, at, element(array, at) + amount)


def _elements(context: Any, builder: Any, kind: Any, array: Any, first: Any) -> list[Any]:
    address = emit_address(context, builder, kind, array, first)
    return [builder.load(builder.gep(address, [I64(r)])) for r in range(LANES)]


@intrinsic
def batch(typing: Any, numbers: Any, first: Any, scale: Any, offset: Any) -> Any:
    """The places numbers[first : first + LANES] * scale + offset, for int32 numbers."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, first, scale, offset = values
        found = (builder.sext(number, I64) for number in _elements(context, builder, numbers, array, first))
        return context.make_tuple(builder, _Batch, [builder.add(builder.mul(at, scale), offset) for at in found])

    return _Batch(numbers, types.intp, types.intp, types.intp), lower


@intrinsic
def batch_sum(typing: Any, first: Any, second: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(*(cgutils.unpack_tuple(builder, value) for value in values))
        return context.make_tuple(builder, _Batch, [builder.add(*pair) for pair in pairs])

    return _Batch(_Batch, _Batch), lower


@intrinsic
def add_each(typing: Any, out: Any, places: Any, factor: Any, amounts: Any, first: Any) -> Any:
    """out.flat[places[r]] += factor * amounts.flat[first + r], in turn."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, places, factor, source, first = values
        terms = _elements(context, builder, amounts, source, first)
        for at, term in zip(cgutils.unpack_tuple(builder, places), terms):
            address = emit_address(context, builder, out, array, at)
            builder.store(builder.fadd(builder.load(address), builder.fmul(factor, term)), address)

    return types.void(out, _Batch, types.float64, amounts, types.intp), lower


@intrinsic
def copy_each(typing: Any, source: Any, places: Any, out: Any) -> Any:
    """out.flat[places] = source.flat[places]."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        for at in cgutils.unpack_tuple(builder, values[1]):
            value = builder.load(emit_address(context, builder, source, values[0], at))
            builder.store(value, emit_address(context, builder, out, values[2], at))

    return types.void(source, _Batch, out), lower


@intrinsic
def add_each_vector(typing: Any, out: Any, places: Any, tile: Any, weights: Any, first: Any) -> Any:
    """The vector at out.flat[places[r]] += weights[first + r] * tile[r], in turn."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, places, lines, source, first = values
        factors = _elements(context, builder, weights, source, first)
        for r, (at, factor) in enumerate(zip(cgutils.unpack_tuple(builder, places), factors)):
            address = emit_address(context, builder, out, array, at)
            line = emit_load(builder, emit_address(context, builder, tile, lines, I64(r * LANES)))
            total = emit_call(builder, "fmuladd", emit_splat(builder, factor), line, emit_load(builder, address))
            emit_store(builder, address, total)

    return types.void(out, _Batch, tile, weights, types.intp), lower


@intrinsic
def square_at(typing: Any, address: Any, side: Any) -> Any:
    """A view of the memory there. Numba's `carray` needs the reference counts that kernels do without."""
    kind = types.float64[:, ::1]

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        view, (address, side) = context.make_array(kind)(context, builder), values
        data, size = builder.inttoptr(address, view.data.type), side.type(8)
        populate_array(view, data, [side, side], [builder.mul(side, size), size], size, meminfo=None)
        return view._getvalue()

    return kind(types.intp, types.intp), lower
