"""What a kernel may ask of the team of lanes that runs it.

These are declarations: `cpu.team` and `cuda.team` replace them when a kernel is compiled.
A *collective* must be reached by every lane of the team, the same number of times. Only `sync`
orders memory between lanes.
"""

from typing import Any, NoReturn


def _outside_kernel() -> NoReturn:
    raise RuntimeError("team primitives exist only inside compiled kernels")


def lane() -> int:
    """This lane's number, from 0 to `size() - 1`."""
    _outside_kernel()


def size() -> int:
    """The number of lanes: 1 on a CPU, a multiple of 32 on a GPU."""
    _outside_kernel()


def sync() -> None:
    """Collective: wait for all lanes, and see what they wrote."""
    _outside_kernel()


def covers(index: int, n: int) -> bool:
    """Whether `index`, a chunk's start plus `lane()`, is below `n`. A lone lane's always is."""
    _outside_kernel()


def scratch(kind: Any, n: int) -> Any:
    """`n` uninitialised numbers or records that the team shares until this function returns."""
    _outside_kernel()


def tail(array: Any, offset: int) -> Any:
    """`array[offset:]`."""
    _outside_kernel()


def not_scratch(array: Any) -> Any:
    """`array`, with a promise that spares a GPU its slower, generic accesses.

    NVRTC knows this of a launch's arrays, but loses track where branches return unlike records.
    """
    _outside_kernel()


def prefetch(array: Any, index: int) -> None:
    """Ask a CPU to fetch `array[index]` into its cache. The index need not be valid."""
    _outside_kernel()


def add(array: Any, index: int, value: int) -> None:
    """Add to a 32- or 64-bit integer that other lanes may add to. On a CPU no other task may."""
    _outside_kernel()


def set_bits(array: Any, index: int, bits: int) -> None:
    """Like `add`, for a bitwise or on an int32."""
    _outside_kernel()


def global_add(array: Any, index: int, value: int) -> None:
    """Add to an int64 that any task may add to, but that none reads in this launch."""
    _outside_kernel()


def global_max(array: Any, index: int, value: int) -> None:
    """Like `global_add`, but keeps the larger number."""
    _outside_kernel()


def min(value: Any) -> Any:
    """Collective: the smallest of the lanes' values."""
    _outside_kernel()


def max(value: Any) -> Any:
    """Collective: the largest of the lanes' values."""
    _outside_kernel()


def sum(value: Any) -> Any:
    """Collective: the sum of the lanes' integers."""
    _outside_kernel()


def running_count(flag: bool) -> tuple[int, int]:
    """Collective: how many earlier lanes raised the flag, and how many lanes in all."""
    _outside_kernel()


def running_sum(value: Any) -> tuple[Any, Any]:
    """Collective: the sum of the earlier lanes' integers, and of all."""
    _outside_kernel()


def accumulate(values: Any, n: int, start: int, sums: Any) -> Any:
    """Only under `SOLO`: `start` plus the running sums of `n` integers, a multiple of 8.

    Return the last. `sums` may be `values`, or memory of another type.
    """
    _outside_kernel()


def deal_out(items: Any, flags: Any, front: Any, back: Any) -> int:
    """Only under `SOLO`: of 16 int32 items, count those whose flag byte is 1 and write them from
    `front` on, and the others downwards from just before `back`. It overwrites 16 places at each.
    """
    _outside_kernel()


def float32_bits(value: float) -> int:
    """Only under `SOLO`: a float32's bits as an int32."""
    _outside_kernel()


def select(flag: bool, if_true: int, if_false: int) -> int:
    """A conditional on int64 that stays free of branches, for flags that defy prediction."""
    _outside_kernel()


def bit_length(value: int) -> int:
    """`int.bit_length` of a non-negative integer."""
    _outside_kernel()


def sqrt(value: float) -> float:
    """Correctly rounded, so the same on every device."""
    _outside_kernel()


def multiply_add(first: float, second: float, addend: float) -> float:
    """With a single rounding, on every device."""
    _outside_kernel()


def to_bits(value: float) -> int:
    """A float64's bits as an int64. Non-negative floats keep their order."""
    _outside_kernel()


def from_bits(bits: int) -> float:
    """The inverse of `to_bits`."""
    _outside_kernel()
