"""The team primitives for a team of one lane, as Numba intrinsics."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from . import vectors
from .pointers import BarePointer, load, store

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)

#: The record type behind each record constructor, for `scratch`.
record_types: dict[Any, Any] = {}

team = ModuleType("cpu_team")


def _primitive(definition: Callable[..., Any]) -> None:
    literal = definition.__name__ == "_scratch"
    setattr(team, definition.__name__[1:], intrinsic(prefer_literal=literal)(definition))


def _code(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Adapt `emit(builder, *arguments)` to Numba's signature for code generators."""
    return lambda context, builder, signature, arguments: emit(builder, *arguments)


@_primitive
def _lane(typer: Any) -> Any:
    return types.int32(), _code(lambda builder: _INT32(0))


@_primitive
def _size(typer: Any) -> Any:
    return types.int32(), _code(lambda builder: _INT32(1))


@_primitive
def _sync(typer: Any) -> Any:
    return types.none(), lambda context, *_: context.get_dummy_value()


@_primitive
def _covers(typer: Any, index: Any, n: Any) -> Any:
    return types.boolean(index, n), _code(lambda *_: cgutils.true_bit)


@_primitive
def _scratch(typer: Any, kind: Any, n: Any) -> Any:
    if not isinstance(n, types.IntegerLiteral):
        return None
    element = record_types.get(getattr(kind, "typing_key", None)) or kind.dtype

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        stored = context.get_data_type(element)
        with builder.goto_entry_block():
            block = builder.alloca(ir.ArrayType(stored, n.literal_value))
        block.align = 64
        return builder.bitcast(block, stored.as_pointer())

    return BarePointer(element)(kind, n), emit


@_primitive
def _tail(typer: Any, array: Any, offset: Any) -> Any:
    emit = _code(lambda builder, start, steps: builder.gep(start, [steps], inbounds=True))
    return array(array, types.int64), emit


@_primitive
def _not_scratch(typer: Any, array: Any) -> Any:
    return array(array), _code(lambda builder, start: start)


@_primitive
def _prefetch(typer: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(builder.gep(arguments[0], arguments[1:]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(fetch, [address, _INT32(0), _INT32(3), _INT32(1)])  # read, keep, data
        return context.get_dummy_value()

    return types.none(array, types.int64), emit


def _update(array: Any, operation: str) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start, index, value = arguments
        updated = getattr(builder, operation)(load(context, builder, array, start, index), value)
        store(context, builder, array, start, index, updated)
        return context.get_dummy_value()

    return types.none(array, types.int64, array.dtype), emit


@_primitive
def _add(typer: Any, array: Any, index: Any, value: Any) -> Any:
    return _update(array, "add")


@_primitive
def _set_bits(typer: Any, array: Any, index: Any, bits: Any) -> Any:
    return _update(array, "or_")


def _atomic(array: Any, operation: str) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start, index, value = arguments
        builder.atomic_rmw(operation, builder.gep(start, [index]), value, "acq_rel")
        return context.get_dummy_value()

    return types.none(array, types.int64, types.int64), emit


@_primitive
def _global_add(typer: Any, array: Any, index: Any, value: Any) -> Any:
    return _atomic(array, "add")


@_primitive
def _global_max(typer: Any, array: Any, index: Any, value: Any) -> Any:
    return _atomic(array, "max")


@intrinsic
def _same(typer: Any, value: Any) -> Any:
    return value(value), _code(lambda builder, only: only)


vars(team).update(min=_same, max=_same, sum=_same)


def _running(kind: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pair = [context.get_constant(kind, 0), arguments[0]]
        return context.make_tuple(builder, signature.return_type, pair)

    return types.UniTuple(kind, 2)(kind), emit


@_primitive
def _running_count(typer: Any, flag: Any) -> Any:
    return _running(types.int32)


@_primitive
def _running_sum(typer: Any, value: Any) -> Any:
    return _running(value)


@_primitive
def _accumulate(typer: Any, values: Any, n: Any, start: Any, sums: Any) -> Any:
    return values.dtype(values, types.int64, values.dtype, sums), _code(vectors.accumulate)


@_primitive
def _deal_out(typer: Any, items: Any, flags: Any, front: Any, back: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        can_compress = "+avx512f" in context.codegen().magic_tuple()[2]
        deal = vectors.deal_by_compressing if can_compress else vectors.deal_one_by_one
        return deal(builder, *arguments)

    return types.int64(items, flags, front, back), emit


@_primitive
def _float32_bits(typer: Any, value: Any) -> Any:
    return types.int32(types.float32), _code(lambda builder, x: builder.bitcast(x, _INT32))


@_primitive
def _select(typer: Any, flag: Any, if_true: Any, if_false: Any) -> Any:
    def emit(builder: Any, *arguments: Any) -> Any:
        chosen = builder.select(*arguments)
        # Without the mark, LLVM turns the select back into a branch.
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return types.int64(types.boolean, types.int64, types.int64), _code(emit)


@_primitive
def _bit_length(typer: Any, value: Any) -> Any:
    def emit(builder: Any, number: Any) -> Any:
        zeros = builder.ctlz(number, cgutils.false_bit)
        return builder.sub(_INT32(64), builder.trunc(zeros, _INT32))

    return types.int32(types.int64), _code(emit)


@_primitive
def _sqrt(typer: Any, value: Any) -> Any:
    def emit(builder: Any, number: Any) -> Any:
        return builder.call(builder.module.declare_intrinsic("llvm.sqrt", [number.type]), [number])

    return types.float64(types.float64), _code(emit)


@_primitive
def _multiply_add(typer: Any, first: Any, second: Any, addend: Any) -> Any:
    return types.float64(*[types.float64] * 3), _code(lambda builder, *x: builder.fma(*x))


@_primitive
def _to_bits(typer: Any, value: Any) -> Any:
    return types.int64(types.float64), _code(lambda builder, x: builder.bitcast(x, _INT64))


@_primitive
def _from_bits(typer: Any, bits: Any) -> Any:
    emit = _code(lambda builder, x: builder.bitcast(x, ir.DoubleType()))
    return types.float64(types.int64), emit


# The rest serve `replay` alone.


@_primitive
def _load_shared(typer: Any, array: Any, index: Any) -> Any:
    def emit(builder: Any, start: Any, place: Any) -> Any:
        return builder.load_atomic(builder.gep(start, [place]), "acquire", 8)

    return types.int64(array, types.int64), _code(emit)


@_primitive
def _exchange_if(typer: Any, array: Any, index: Any, expected: Any, value: Any) -> Any:
    def emit(builder: Any, start: Any, place: Any, old: Any, new: Any) -> Any:
        outcome = builder.cmpxchg(builder.gep(start, [place]), old, new, "acq_rel", "acquire")
        return builder.extract_value(outcome, 1)

    return types.boolean(array, *[types.int64] * 3), _code(emit)


@_primitive
def _call_kernel(typer: Any, kernel: Any, first: Any, last: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kinds = [types.int64] * 3
        pointer = context.call_conv.get_function_type(types.none, kinds).as_pointer()
        entry = builder.inttoptr(arguments[0], pointer)
        context.call_conv.call_function(builder, entry, types.none, kinds, arguments[1:])
        return context.get_dummy_value()

    return types.none(*[types.int64] * 4), emit
