"""Register tiles: the unrolled inner loops of every dense pass.

They work on a block, a 2-D scratch array that holds some rows of the data with one column of X to a line.
Vectors then run along the data's rows, and no lane is wasted however few columns there are.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .prefetching import emit_prefetch
from .simd import (
    I64,
    LANES,
    REGISTERS,
    VECTOR,
    emit_address,
    emit_call,
    emit_load,
    emit_load_first,
    emit_shuffle,
    emit_store,
)

SIDE = 4 if REGISTERS == 32 else 3  # SIDE² sums and SIDE + 1 operands must stay in registers


def _lines(context: Any, builder: Any, kind: Any, array: Any, first: Any, count: int, column: Any = None) -> list[Any]:
    """Addresses of array[first + k, column] for k < count."""
    length = cgutils.unpack_tuple(builder, context.make_array(kind)(context, builder, array).shape)[1]
    offsets = [builder.add(builder.mul(builder.add(first, I64(k)), length), column or I64(0)) for k in range(count)]
    return [emit_address(context, builder, kind, array, offset) for offset in offsets]


def _emit_lane_sums(builder: Any, vectors: list[Any]) -> Any:
    """One vector with the sum of each of `vectors`, by a tree that shares its shuffles between them."""
    size = 1 << (len(vectors) - 1).bit_length()
    vectors = vectors + [ir.Constant(VECTOR, None)] * (size - len(vectors))
    while len(vectors) > 1 or vectors[0].type.count > size:
        width = vectors[0].type.count
        pairs = list(zip(vectors[::2], vectors[1::2])) or [(vectors[0], vectors[0])]
        lanes = range(2 * width if len(vectors) > 1 else width)
        if len(vectors) * width > size:
            vectors = [builder.fadd(*(emit_shuffle(builder, a, b, lanes[k::2]) for k in (0, 1))) for a, b in pairs]
        else:
            vectors = [emit_shuffle(builder, a, b, lanes) for a, b in pairs]
    return vectors[0]


@intrinsic
def lane_sums(typing: Any, vectors: Any) -> Any:
    """The sum of each vector in a tuple."""
    result = types.UniTuple(types.float64, len(vectors))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        totals = _emit_lane_sums(builder, cgutils.unpack_tuple(builder, values[0]))
        return context.make_tuple(
            builder, result, [builder.extract_element(totals, I64(k)) for k in range(len(vectors))]
        )

    return result(vectors), lower


def _product_tile(height: int, width: int, upper: bool = False) -> Any:
    """Build `out[row + r, left + c] += A[top + r, :count] @ B[left + c, :count]` for r < height and c < width.

    As it goes, the tile prefetches `count` floats from each address in the tuple `ahead`: spread through the
    arithmetic like this, the wait for the next block costs next to nothing.
    """

    @intrinsic
    def tile(typing: Any, A: Any, top: Any, B: Any, left: Any, count: Any, out: Any, row: Any, ahead: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            a, top, b, left, count, sums_out, row, addresses = values
            tops, lefts = _lines(context, builder, A, a, top, height), _lines(context, builder, B, b, left, width)
            sums = [[cgutils.alloca_once_value(builder, ir.Constant(VECTOR, None)) for _ in lefts] for _ in tops]
            streams = [
                builder.inttoptr(at, tops[0].type) for at in cgutils.unpack_tuple(builder, addresses, len(ahead))
            ]
            outputs = _lines(context, builder, out, sums_out, row, height, left)
            for address in outputs if height > 1 else ():
                emit_prefetch(builder, address)
            with cgutils.for_range_slice(builder, I64(0), count, I64(LANES)) as (i, _):
                for stream in streams:
                    emit_prefetch(builder, builder.gep(stream, [i]))
                columns = [emit_load(builder, builder.gep(line, [i])) for line in lefts]
                for r, line in enumerate(tops):
                    x = columns[r] if upper else emit_load(builder, builder.gep(line, [i]))
                    for column, total in list(zip(columns, sums[r]))[r if upper else 0 :]:
                        builder.store(emit_call(builder, "fmuladd", x, column, builder.load(total)), total)
            totals = _emit_lane_sums(builder, [builder.load(total) for line in sums for total in line])
            for r, address in enumerate(outputs):
                line = emit_shuffle(builder, totals, totals, range(r * width, (r + 1) * width))
                emit_store(builder, address, builder.fadd(emit_load(builder, address, width), line))

        index = types.intp
        return types.void(A, index, B, index, index, out, index, ahead), lower

    return tile


square_tile = _product_tile(SIDE, SIDE)
TALL = 6 if REGISTERS == 32 else 4
tall_tile = _product_tile(TALL, SIDE)  # fewer loads for each product, where there are lines enough
diagonal_tile = _product_tile(SIDE, SIDE, upper=True)
STRIP = 4
strip_tile = _product_tile(1, STRIP)


@intrinsic
def transpose_tile(
    typing: Any, values: Any, offset: Any, stride: Any, rows: Any, columns: Any, shift: Any, block: Any, j: Any, i: Any
) -> Any:
    """`block[j + c, i + r] = values[offset + r·stride + c] - shift[j + c]` for a square of side LANES.

    Only the first `rows` and `columns` are read: the last row repeats, and the other lines become zero.
    """

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, offset, stride, rows, columns, shifts, target, j, i = arguments
        centre = emit_load_first(builder, emit_address(context, builder, shift, shifts, j), columns)
        lines = []
        for _ in range(LANES):
            line = emit_load_first(builder, emit_address(context, builder, values, source, offset), columns)
            lines.append(builder.fsub(line, centre))
            offset = builder.add(
                offset, builder.select(builder.icmp_signed(">", rows, I64(len(lines))), stride, I64(0))
            )
        for span in (1 << level for level in range(LANES.bit_length() - 1)):
            low = [k - span + LANES if k & span else k for k in range(LANES)]
            for r in (r for r in range(LANES) if not r & span):
                a, b = lines[r], lines[r + span]
                lines[r] = emit_shuffle(builder, a, b, low)
                lines[r + span] = emit_shuffle(builder, a, b, [k + span for k in low])
        for address, line in zip(_lines(context, builder, block, target, j, LANES, i), lines):
            emit_store(builder, address, line)

    index = types.intp
    return types.void(values, index, index, index, index, shift, block, index, index), lower
