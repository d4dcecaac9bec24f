"""A SIMD vector of float64 as a Numba type.

Arithmetic and the functions here take vectors and floats alike, so one formula serves a block of rows and a
single row. Arrays are addressed by flat offset from their first element; float32 widens as it is loaded.
"""

import ctypes
import operator
import platform
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

type Array = np.ndarray[Any, np.dtype[Any]]
type Lanes = Any  # in a kernel, a vector or a float

as_index: Any = np.intp  # in a kernel, int() would keep an unsigned type

_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
LANES = 8 if "+avx512f" in _FEATURES else 4 if "+avx" in _FEATURES else 2
REGISTERS = 32 if LANES == 8 or platform.machine().lower() in ("aarch64", "arm64") else 16
LINE_BYTES = 64

I32, I64 = ir.IntType(32), ir.IntType(64)
VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("fastgd_vector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, VECTOR)


vector = _VectorType()


def padded(count: int, multiple: int = LANES) -> int:
    return -(-count // multiple) * multiple


def aligned_zeros(rows: int, columns: int) -> Array:
    """Zeros that start on a cache line. A vector across two lines costs two loads, and stalls after a store."""
    spare: Any = np.zeros(rows * columns + LINE_BYTES // 8)
    skip = -ctypes.addressof(ctypes.c_char.from_buffer(spare)) % LINE_BYTES  # quicker than spare.ctypes
    return np.ndarray((rows, columns), float, spare, skip)


def emit_call(builder: Any, name: str, *arguments: Any) -> Any:
    suffix = f"v{LANES}f64" if arguments[0].type == VECTOR else "f64"
    shape = ir.FunctionType(arguments[0].type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, f"llvm.{name}.{suffix}"), arguments)


def emit_shuffle(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(I32, len(lanes)), list(lanes)))


def emit_splat(builder: Any, value: Any) -> Any:
    seed = builder.insert_element(ir.Constant(ir.VectorType(value.type, LANES), None), value, I32(0))
    return emit_shuffle(builder, seed, seed, [0] * LANES)


def emit_address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    is_array = isinstance(array_type, types.Array)
    return builder.gep(context.make_array(array_type)(context, builder, array).data if is_array else array, [offset])


def emit_load(builder: Any, address: Any, count: int = LANES) -> Any:
    return builder.load(builder.bitcast(address, ir.VectorType(address.type.pointee, count).as_pointer()), align=1)


def emit_store(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=1)


def emit_widen(builder: Any, value: Any) -> Any:
    if isinstance(value.type.element, ir.IntType):
        return builder.sitofp(value, VECTOR)
    return value if value.type == VECTOR else builder.fpext(value, VECTOR)


def emit_load_first(builder: Any, address: Any, count: Any) -> Any:
    """Load min(count, LANES) elements, with zeros after them, touching no memory past the last."""
    kind = ir.VectorType(address.type.pointee, LANES)
    result = cgutils.alloca_once(builder, kind)
    with builder.if_else(builder.icmp_signed(">=", count, I64(LANES))) as (whole, part):
        with whole:  # even under AVX-512, a masked load is slower on a cache miss
            builder.store(emit_load(builder, address), result)
        with part:
            lane_numbers = ir.Constant(ir.VectorType(I64, LANES), list(range(LANES)))
            mask = builder.icmp_signed("<", lane_numbers, emit_splat(builder, count))
            arguments = [builder.bitcast(address, kind.as_pointer()), I32(1), mask, ir.Constant(kind, None)]
            shape = ir.FunctionType(kind, [argument.type for argument in arguments])
            name = f"llvm.masked.load.v{LANES}{kind.element.intrinsic_name}.p0"
            builder.store(builder.call(cgutils.get_or_insert_function(builder.module, shape, name), arguments), result)
    return emit_widen(builder, builder.load(result))


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Lower `emit(builder, *operands)` with every operand brought to the result's type."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def convert(value: Any, kind: Any) -> Any:
            if kind == vector:
                return value
            value = context.cast(builder, value, kind, types.float64)
            return emit_splat(builder, value) if signature.return_type == vector else value

        return emit(builder, *map(convert, values, signature.args))

    return lower


def _lanewise(emit: Callable[..., Any], *operands: Any) -> Any:
    return (vector if vector in operands else types.float64)(*operands), _lowering(emit)


def _define_operator(functions: Any, instruction: str, *forms: Any) -> None:
    class Template(AbstractTemplate):
        def generic(self, operands: Any, keywords: Any) -> Any:
            return vector(*operands) if vector in operands else None

    for function in functions:
        infer_global(function)(type("VectorOperator", (Template,), {}))
        for form in forms:
            lower_builtin(function, *form)(_lowering(lambda builder, *values: getattr(builder, instruction)(*values)))


_PAIRS = (_VectorType, _VectorType), (_VectorType, types.Number), (types.Number, _VectorType)
_define_operator((operator.add, operator.iadd), "fadd", *_PAIRS)
_define_operator((operator.sub, operator.isub), "fsub", *_PAIRS)
_define_operator((operator.mul, operator.imul), "fmul", *_PAIRS)
_define_operator((operator.truediv,), "fdiv", *_PAIRS)
_define_operator((operator.neg,), "fneg", (_VectorType,))


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, fused where that is faster."""
    return _lanewise(lambda builder, *values: emit_call(builder, "fmuladd", *values), a, b, c)


@intrinsic
def fused_multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c with one rounding, on every processor."""
    return _lanewise(lambda builder, *values: emit_call(builder, "fma", *values), a, b, c)


@intrinsic
def magnitude(typing: Any, a: Any) -> Any:
    return _lanewise(lambda builder, value: emit_call(builder, "fabs", value), a)


@intrinsic
def square_root(typing: Any, a: Any) -> Any:
    return _lanewise(lambda builder, value: emit_call(builder, "sqrt", value), a)


def _emit_if_less(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


@intrinsic
def if_less(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` where a < b, else `otherwise`."""
    return _lanewise(_emit_if_less, a, b, then, otherwise)


@intrinsic
def clip(typing: Any, a: Any, low: Any, high: Any) -> Any:
    """`a` brought within the bounds; NaN stays NaN."""

    def emit(builder: Any, a: Any, low: Any, high: Any) -> Any:
        return _emit_if_less(builder, high, a, high, _emit_if_less(builder, a, low, low, a))

    return _lanewise(emit, a, low, high)


@intrinsic
def shift_bits(typing: Any, a: Any, places: Any) -> Any:
    """The floats whose bits are those of `a` moved left by a literal count, or right if it is negative."""
    if not isinstance(places, types.IntegerLiteral):
        return None

    def emit(builder: Any, value: Any, _: Any) -> Any:
        kind = ir.VectorType(I64, LANES) if value.type == VECTOR else I64
        move = builder.shl if places.literal_value > 0 else builder.lshr
        bits = move(builder.bitcast(value, kind), ir.Constant(kind, abs(places.literal_value)))
        return builder.bitcast(bits, value.type)

    return _lanewise(emit, a, places)


@intrinsic
def or_bits(typing: Any, a: Any, b: Any) -> Any:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        kind = ir.VectorType(I64, LANES) if a.type == VECTOR else I64
        return builder.bitcast(builder.or_(builder.bitcast(a, kind), builder.bitcast(b, kind)), a.type)

    return _lanewise(emit, a, b)


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    return vector(value), _lowering(lambda builder, lanes: lanes)


@intrinsic
def lane_sum(typing: Any, a: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total = values[0]
        if a != vector:
            return total
        while (half := total.type.count // 2) > 0:
            halves = (emit_shuffle(builder, total, total, range(k, k + half)) for k in (0, half))
            total = builder.fadd(*halves)
        return builder.extract_element(total, I32(0))

    return types.float64(a), lower


def at_address(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Lower `emit(builder, address, *rest)` for a call whose first arguments are an array and an offset."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, emit_address(context, builder, signature.args[0], *values[:2]), *values[2:])

    return lower


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    return vector(array, types.intp), at_address(lambda builder, at: emit_widen(builder, emit_load(builder, at)))


@intrinsic
def load_first(typing: Any, array: Any, offset: Any, count: Any) -> Any:
    """A vector of at most `count` elements, then zeros."""
    return vector(array, types.intp, types.intp), at_address(emit_load_first)


@intrinsic
def load_like(typing: Any, array: Any, offset: Any, like: Any) -> Any:
    """A vector if `like` is one, else a float."""
    lower = at_address(lambda builder, at, _: emit_load(builder, at) if like == vector else builder.load(at))
    return (vector if like == vector else types.float64)(array, types.intp, like), lower


@intrinsic
def element(typing: Any, array: Any, offset: Any) -> Any:
    """One element, without the test for a negative index that brackets make."""
    return array.dtype(array, types.intp), at_address(lambda builder, at: builder.load(at))


@intrinsic
def store(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    return types.void(array, types.intp, vector if value == vector else array.dtype), at_address(emit_store)


@intrinsic
def pointer_to(typing: Any, address: Any, kind: Any) -> Any:
    """An integer address as something to load from."""
    pointer = types.CPointer(kind.instance_type)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(pointer))

    return pointer(types.intp, kind), lower
