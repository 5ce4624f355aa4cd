"""Random numbers as pure functions of a key, so that no order of work can change them.

`derive` also works on the host, on arrays of uint64.
"""

from functools import lru_cache

import numpy as np

from ...backend.dialect import Float64, Int32, Int64, UInt64, float64, int64, uint64


def derive(key: UInt64, branch: UInt64) -> UInt64:
    """Output number `branch` of the SplitMix64 generator started at `key`."""
    x = key + (branch + uint64(1)) * uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> uint64(27))) * uint64(0x94D049BB133111EB)
    return x ^ (x >> uint64(31))


def fixed_point_below(key: UInt64, n: Int32) -> Int64:
    """Uniform on [0, n), with 31 bits after the point."""
    upper = int64(key >> uint64(33))
    lower = int64(key & uint64(0x7FFFFFFF))
    return upper * n + ((lower * n) >> 31)


def integer_below(key: UInt64, n: Int32) -> Int32:
    """A uniform integer on [0, n)."""
    return fixed_point_below(key, n) >> 31


def fraction(key: UInt64) -> Float64:
    """Uniform on [0, 1)."""
    return float64(int64(key >> uint64(11))) * float64(2.0**-53)


def tree_keys(seeds: np.ndarray, purpose: int) -> np.ndarray:
    """A key for each seed. Each `purpose` gives an independent stream."""
    return derive(seeds.astype(np.uint64), np.full(1, purpose, np.uint64))  # type: ignore[arg-type, return-value]


@lru_cache(maxsize=8)
def shuffled_orders(n: int) -> np.ndarray:
    """Fixed, well shuffled orders of `range(n)`, one a row.

    There is a power of two of them: fewer when each is long, and so offers many different windows.
    """
    n_orders = 1 << min(max(18 - n.bit_length(), 2), 6)
    noise = tree_keys(np.arange(n_orders * n), 0).reshape(n_orders, n)
    return np.argsort(noise, axis=1).astype(np.int32)
