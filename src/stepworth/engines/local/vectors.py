"""A numba type for one register of floats, which numba's own vectoriser does not keep a running sum in."""

import math
import operator
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FEATURES = binding.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 16 if "+avx512f" in _FEATURES else 8
SUMS = LANES  # how many vectors a product keeps in registers: half of those that there are
# A lane can then hold two bfloat16s, and one instruction adds both of their products. In an array they are a uint32.
HAS_PAIRS = "+avx512bf16" in _FEATURES

_WORD = ir.IntType(32)
_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_WORD, LANES)
_FUSED = ("contract",)  # a product and a sum may be one instruction


class _Vector(types.Type):  # type: ignore[misc]
    pass


_VECTOR = _Vector("vector")
_SUMS = types.UniTuple(_VECTOR, SUMS)
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _define(symbol: Any, instruction: str) -> None:
    type_callable(symbol)(lambda _: lambda left, right: _VECTOR if left == right == _VECTOR else None)
    lower_builtin(symbol, _Vector, _Vector)(
        lambda _context, builder, _signature, both: getattr(builder, instruction)(*both, flags=_FUSED)
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


def _address(context: Any, builder: Any, signature: Any, given: Any, kind: Any) -> Any:
    """Of an item of this kind, counted from the start of a contiguous array. Nothing checks the bounds."""
    data = context.make_array(signature.args[0])(context, builder, given[0]).data
    return builder.gep(builder.bitcast(data, kind.as_pointer()), [given[1]])


def _everywhere(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_FLOATS(None), value, _WORD(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    """The array's vector number `at`."""

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.load(_address(context, builder, signature, given, _FLOATS), align=4)

    return _VECTOR(array, types.intp), build


@intrinsic
def store(_: Any, array: Any, at: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, given: Any) -> None:
        builder.store(given[2], _address(context, builder, signature, given, _FLOATS), align=4)

    return types.void(array, types.intp, value), build


@intrinsic
def spread(_: Any, array: Any, at: Any) -> Any:
    """The array's float number `at`, in every lane."""

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return _everywhere(builder, builder.load(_address(context, builder, signature, given, ir.FloatType())))

    return _VECTOR(array, types.intp), build


@intrinsic
def load_sums(_: Any, array: Any, at: Any, factor: Any) -> Any:
    """`SUMS` vectors from number `at`, each times `factor`."""

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        first = _address(context, builder, signature, given, _FLOATS)
        found = (builder.load(builder.gep(first, [_WORD(each)]), align=4) for each in range(SUMS))
        return cgutils.pack_array(builder, [builder.fmul(each, given[2]) for each in found])

    return _SUMS(array, types.intp, factor), build


@intrinsic
def store_sums(_: Any, array: Any, at: Any, sums: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, given: Any) -> None:
        first = _address(context, builder, signature, given, _FLOATS)
        for each, vector in enumerate(cgutils.unpack_tuple(builder, given[2])):
            builder.store(vector, builder.gep(first, [_WORD(each)]), align=4)

    return types.void(array, types.intp, sums), build


@intrinsic
def add_products(_: Any, array: Any, at: Any, step: Any, by: Any, sums: Any) -> Any:
    """sums[i * len(by) + j] + array[at + i * step] * by[j]. If the array holds pairs, so does `by`."""

    def add(builder: Any, total: Any, left: Any, right: Any) -> Any:
        if array.dtype != types.uint32:
            return builder.fadd(total, builder.fmul(left, right, flags=_FUSED), flags=_FUSED)
        kind = ir.FunctionType(_FLOATS, [_FLOATS, _INTEGERS, _INTEGERS])
        dot = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx512bf16.dpbf16ps.512")
        return builder.call(dot, [total, builder.bitcast(right, _INTEGERS), builder.bitcast(left, _INTEGERS)])

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        first, added = _address(context, builder, signature, given, ir.FloatType()), []
        rights, totals = cgutils.unpack_tuple(builder, given[3]), iter(cgutils.unpack_tuple(builder, given[4]))
        for each in range(len(sums) // len(by)):
            left = builder.load(builder.gep(first, [builder.mul(given[2], given[2].type(each))]))
            added += [add(builder, next(totals), _everywhere(builder, left), right) for right in rights]
        return cgutils.pack_array(builder, added)

    return sums(array, types.intp, types.intp, by, sums), build


@intrinsic
def paired(_: Any, first: Any, second: Any) -> Any:
    """Each lane's two floats, rounded to bfloat16."""

    def build(_context: Any, builder: Any, _signature: Any, given: Any) -> Any:
        low, high = (builder.add(builder.bitcast(each, _INTEGERS), _INTEGERS([0x8000] * LANES)) for each in given)
        low, high = builder.lshr(low, _INTEGERS([16] * LANES)), builder.and_(high, _INTEGERS([-0x10000] * LANES))
        return builder.bitcast(builder.or_(low, high), _FLOATS)

    return _VECTOR(first, second), build


@intrinsic
def unpaired(_: Any, pairs: Any) -> Any:
    """Undoes `paired`."""

    def build(_context: Any, builder: Any, _signature: Any, given: Any) -> Any:
        words = builder.bitcast(given[0], _INTEGERS)
        both = builder.shl(words, _INTEGERS([16] * LANES)), builder.and_(words, _INTEGERS([-0x10000] * LANES))
        return cgutils.pack_array(builder, [builder.bitcast(each, _FLOATS) for each in both])

    return types.UniTuple(_VECTOR, 2)(pairs), build


@intrinsic
def prefetch(_: Any, array: Any, byte: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, given: Any) -> None:
        address = _address(context, builder, signature, given, ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [address.type, _WORD, _WORD, _WORD])
        builder.call(builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind), [address, *map(_WORD, (0, 2, 1))])

    return types.void(array, types.intp), build


@intrinsic
def constant(_: Any, value: Any) -> Any:
    return _VECTOR(types.float32), lambda _context, builder, _signature, given: _everywhere(builder, given[0])


@intrinsic
def if_less(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    def build(_context: Any, builder: Any, _signature: Any, given: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *given[:2]), *given[2:])

    return _VECTOR(left, right, then, otherwise), build


@intrinsic
def exp2(_: Any, power: Any) -> Any:
    """For powers up to 0. The whole part goes into the exponent's bits, and the rest into a Taylor series."""

    def build(_context: Any, builder: Any, _signature: Any, given: Any) -> Any:
        least = _FLOATS([-127.0] * LANES)  # its bits are those of 0
        power = builder.select(builder.fcmp_ordered("<", given[0], least), least, given[0])
        whole = builder.fptosi(builder.fsub(power, _FLOATS([0.5] * LANES)), _INTEGERS)
        rest, series = builder.fsub(power, builder.sitofp(whole, _FLOATS)), None
        for degree in range(6, -1, -1):
            term = _FLOATS([math.log(2) ** degree / math.factorial(degree)] * LANES)
            series = builder.fadd(builder.fmul(series, rest, flags=_FUSED), term, flags=_FUSED) if series else term
        bits = builder.shl(builder.add(whole, _INTEGERS([127] * LANES)), _INTEGERS([23] * LANES))
        return builder.fmul(series, builder.bitcast(bits, _FLOATS))

    return _VECTOR(power), build


@intrinsic
def widen(_: Any, stored: Any) -> Any:
    """numba has no half types. A uint16 holds the bits of a bfloat16, and an int16 those of a float16."""

    def build(_context: Any, builder: Any, _signature: Any, given: Any) -> Any:
        if stored == types.uint16:
            return builder.bitcast(builder.shl(builder.zext(given[0], _WORD), _WORD(16)), ir.FloatType())
        if stored == types.int16:
            return builder.fpext(builder.bitcast(given[0], ir.HalfType()), ir.FloatType())
        return given[0]

    return (stored if stored == types.uint32 else types.float32)(stored), build


@intrinsic
def narrow(_: Any, value: Any, array: Any) -> Any:
    """Undoes `widen`, for an item of this array. A tie goes to the even one."""

    def build(_context: Any, builder: Any, _signature: Any, given: Any) -> Any:
        if array.dtype == types.uint16:
            bits = builder.bitcast(given[0], _WORD)
            half = builder.add(builder.and_(builder.lshr(bits, _WORD(16)), _WORD(1)), _WORD(0x7FFF))
            return builder.trunc(builder.lshr(builder.add(bits, half), _WORD(16)), ir.IntType(16))
        if array.dtype == types.int16:
            return builder.bitcast(builder.fptrunc(given[0], ir.HalfType()), ir.IntType(16))
        return given[0]

    return array.dtype(types.float32, array), build
