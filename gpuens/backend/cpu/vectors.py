"""The code behind the primitives whose loops LLVM cannot vectorise by itself."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_SUMMED, _DEALT = 8, 16


def _pick(builder: Any, vector: Any, lanes: list[int]) -> Any:
    """Shuffle a vector. Lanes past the last are zero."""
    indices = ir.VectorType(_INT32, len(lanes))(lanes)
    return builder.shuffle_vector(vector, vector.type([0] * len(lanes)), indices)


def _load(builder: Any, place: Any, width: int) -> Any:
    kind = ir.VectorType(place.type.pointee, width)
    return builder.load(builder.bitcast(place, kind.as_pointer()), align=1)


def _store(builder: Any, vector: Any, place: Any) -> None:
    builder.store(vector, builder.bitcast(place, vector.type.as_pointer()), align=1)


def accumulate(builder: Any, values: Any, n: Any, start: Any, sums: Any) -> Any:
    """Emit `team.accumulate`: running sums, eight at a time."""
    first = builder.insert_element(ir.VectorType(start.type, _SUMMED)(None), start, _INT32(0))
    before = cgutils.alloca_once_value(builder, _pick(builder, first, [0] * _SUMMED))
    sums = builder.bitcast(sums, values.type)
    with cgutils.for_range_slice(builder, _INT64(0), n, _INT64(_SUMMED)) as (index, _):
        own = _load(builder, builder.gep(values, [index]), _SUMMED)
        for shift in (1, 2, 4):
            lanes = [_SUMMED] * shift + [*range(_SUMMED - shift)]
            own = builder.add(own, _pick(builder, own, lanes))
        earlier = builder.load(before)
        _store(builder, builder.add(earlier, own), builder.gep(sums, [index]))
        builder.store(builder.add(earlier, _pick(builder, own, [_SUMMED - 1] * _SUMMED)), before)
    return builder.extract_element(builder.load(before), _INT32(0))


def deal_by_compressing(builder: Any, items: Any, flags: Any, front: Any, back: Any) -> Any:
    """Emit `team.deal_out` with AVX-512's compress instruction."""
    own, marks = _load(builder, items, _DEALT), _load(builder, flags, _DEALT)
    chosen = builder.icmp_unsigned("!=", marks, marks.type(None))
    signature = ir.FunctionType(own.type, [own.type, chosen.type, own.type])
    name = f"llvm.experimental.vector.compress.v{_DEALT}i32"
    compress = cgutils.get_or_insert_function(builder.module, signature, name)
    left, right = (
        builder.call(compress, [own, mask, own.type(ir.Undefined)])
        for mask in (chosen, builder.not_(chosen))
    )
    _store(builder, left, front)
    backwards = _pick(builder, right, [*reversed(range(_DEALT))])
    _store(builder, backwards, builder.gep(back, [_INT64(-_DEALT)]))
    return builder.zext(builder.ctpop(builder.bitcast(chosen, ir.IntType(_DEALT))), _INT64)


def deal_one_by_one(builder: Any, items: Any, flags: Any, front: Any, back: Any) -> Any:
    """Emit `team.deal_out` with no branch: write each item to both sides, and advance one."""
    n_left = _INT64(0)
    for index in range(_DEALT):
        item, flag = (builder.load(builder.gep(x, [_INT64(index)])) for x in (items, flags))
        builder.store(item, builder.gep(front, [n_left]))
        builder.store(item, builder.gep(back, [builder.sub(n_left, _INT64(index + 1))]))
        n_left = builder.add(n_left, builder.zext(flag, _INT64))
    return n_left
