"""Asking for cache lines before they are needed."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .simd import I32, I64, LINE_BYTES, at_address


def emit_prefetch(builder: Any, address: Any, once: bool = False) -> None:
    address = builder.bitcast(address, cgutils.voidptr_t)
    shape = ir.FunctionType(ir.VoidType(), [address.type, I32, I32, I32])
    hint = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
    builder.call(hint, [address, I32(0), I32(0 if once else 2), I32(1)])  # read; non-temporal, or into L2; data


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Ask for a cache line early. Any address is safe, but asking twice for one that is on its way stalls."""
    return types.void(array, types.intp), at_address(emit_prefetch)


@intrinsic
def prefetch_once(typing: Any, array: Any, offset: Any) -> Any:
    """For a line that will be read soon and not again, and so should not push others out."""
    return types.void(array, types.intp), at_address(lambda builder, address: emit_prefetch(builder, address, True))


@intrinsic
def per_line(typing: Any, array: Any) -> Any:
    """The elements in a cache line, as a constant."""
    return types.intp(array), lambda context, builder, signature, values: I64(8 * LINE_BYTES // array.dtype.bitwidth)


@intrinsic
def prefetch_run(typing: Any, array: Any, offset: Any, count: Any, once: Any) -> Any:
    """Ask for a line at every 64 bytes of `count` elements. Written as a Python loop, LLVM would unroll it 64 times."""

    if not isinstance(once, types.BooleanLiteral):
        return None

    def emit(builder: Any, address: Any, count: Any, _: Any) -> None:
        first = builder.ptrtoint(address, I64)
        last, entry = builder.ptrtoint(builder.gep(address, [count]), I64), builder.block
        body, after = builder.append_basic_block("prefetch"), builder.append_basic_block("fetched")
        builder.branch(body)
        builder.position_at_end(body)
        line = builder.phi(I64)
        emit_prefetch(builder, builder.inttoptr(line, cgutils.voidptr_t), once.literal_value)
        following = builder.add(line, I64(LINE_BYTES))
        line.add_incoming(first, entry)
        line.add_incoming(following, body)
        hints = builder.module.add_metadata(
            [builder.module.add_metadata(["llvm.loop.unroll.disable"]), line.name + builder.function.name]
        )
        hints.operands = (hints, hints.operands[0])  # a loop's node begins with itself
        builder.cbranch(builder.icmp_unsigned("<", following, last), body, after).set_metadata("llvm.loop", hints)
        builder.position_at_end(after)

    return types.void(array, types.intp, types.intp, once), at_address(emit)
