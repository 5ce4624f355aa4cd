"""The team primitives for a block of whole warps, in the kernel dialect itself."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

from .. import team
from ..dialect import Bool, Int32, Int32s, Int64, int32, int64, option
from ..kernel import WARP

LANES: int = option("lanes")

#: Primitives that are one CUDA expression: its template, and its type (None: the first argument's).
EXPRESSIONS: dict[str, tuple[str, Any]] = {
    "lane": ("(int)threadIdx.x", int32),
    "sync": ("__syncthreads()", "void"),
    "tail": ("({} + {})", None),
    "not_scratch": ("_not_scratch({})", None),
    "prefetch": ("", "void"),
    "set_bits": ("atomicOr({} + {}, (int){})", "void"),
    "global_add": (
        "atomicAdd((unsigned long long*)_not_scratch({} + {}), (unsigned long long){})",
        "void",
    ),
    "global_max": ("atomicMax(_not_scratch({} + {}), (long long){})", "void"),
    "bit_length": ("(64 - __clzll({}))", int32),
    "sqrt": ("__dsqrt_rn({})", float),
    "multiply_add": ("__fma_rn({}, {}, {})", float),
    "to_bits": ("__double_as_longlong({})", int64),
    "from_bits": ("__longlong_as_double({})", float),
    # The rest serve this file alone.
    "votes": ("(long long)__ballot_sync(0xffffffffu, {})", int64),
    "count_bits": ("__popcll({})", int32),
    "from_lane": ("__shfl_sync(0xffffffffu, {}, {})", None),
    "from_below": ("__shfl_up_sync(0xffffffffu, {}, {})", None),
    "from_partner": ("__shfl_xor_sync(0xffffffffu, {}, {})", None),
    "add_to_word": ("(long long)atomicAdd((unsigned*)({} + {}) + {}, (unsigned){})", int64),
    "width_of": ("(int)sizeof(*{})", int32),
}

cuda: Any = team

_LOW_WORD = int64(0xFFFFFFFF)


def size() -> Int32:
    return LANES


def covers(index: Int64, n: Int64) -> Bool:
    return index < n


def select(flag: Bool, if_true: Int64, if_false: Int64) -> Int64:
    return if_true if flag else if_false


def add(array: Int32s, index: Int64, value: Int64) -> None:
    """Add atomically. Shared memory has no native 64-bit add, so go word by word and carry."""
    low = value & _LOW_WORD
    before = cuda.add_to_word(array, index, 0, low)
    if cuda.width_of(array) == 8:
        high = (value >> 32) + ((before + low) >> 32)
        if high != 0:
            cuda.add_to_word(array, index, 1, high)


def _reduction(name: str, combine: Callable[[Any, Any], Any]) -> Callable[[Any], Any]:
    """A function that combines all lanes' values: by shuffles in a warp, then across warps."""

    def reduce(value: Any) -> Any:
        for step in range(5):
            value = _combine(value, cuda.from_partner(value, int32(1 << step)))
        if LANES > WARP:
            of_warp = cuda.scratch_like(value, LANES // WARP)
            if team.lane() & (WARP - 1) == 0:
                of_warp[team.lane() >> 5] = value
            team.sync()
            value = of_warp[0]
            for warp in range(1, LANES // WARP):
                value = _combine(value, of_warp[warp])
            team.sync()
        return value

    return FunctionType(reduce.__code__, {**globals(), "_combine": combine}, name)


def _combine(first: Any, second: Any) -> Any:
    """Addition; `_reduction` puts other operations in its place."""
    return first + second


def _smaller(first: Any, second: Any) -> Any:
    return second if second < first else first


def _larger(first: Any, second: Any) -> Any:
    return second if second > first else first


def _across_warps(before: Any, total: Any) -> tuple[Any, Any]:
    """Widen a running sum from the warp to the team."""
    if LANES > WARP:
        of_warp = cuda.scratch_like(total, LANES // WARP)
        if team.lane() & (WARP - 1) == 0:
            of_warp[team.lane() >> 5] = total
        team.sync()
        total = of_warp[0]
        for warp in range(1, LANES // WARP):
            if warp == team.lane() >> 5:
                before += total
            total += of_warp[warp]
        team.sync()
    return before, total


def running_count(flag: Bool) -> tuple[Any, Any]:
    votes = cuda.votes(flag)
    earlier = (int64(1) << (team.lane() & (WARP - 1))) - 1
    return _across_warps(cuda.count_bits(votes & earlier), cuda.count_bits(votes))


def running_sum(value: Any) -> tuple[Any, Any]:
    through = value
    for step in range(5):
        distance = int32(1 << step)
        below = cuda.from_below(through, distance)
        if team.lane() & (WARP - 1) >= distance:
            through += below
    return _across_warps(through - value, cuda.from_lane(through, WARP - 1))


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{each.__name__: each for each in (size, covers, select, add, running_count, running_sum)},
    "min": _reduction("team_min", _smaller),
    "max": _reduction("team_max", _larger),
    "sum": _reduction("team_sum", _combine),
}
