"""Ranks a node's categories, and writes the subset of them that a split sends left.

Each grower has its own sort key: a plain mean in forests, and a smoothed one in boosting.
"""

from ...backend.dialect import Bool, Int32, Int32s, Int64, Int64s, int64
from .flat import MAX_CATEGORIES, SUBSET_WORDS

#: The categories, and missing values.
N_CODES = MAX_CATEGORIES + 1
#: A subset is built in 32-bit words, on which lanes can set bits at once.
HALF_WORDS = 2 * SUBSET_WORDS


def category_key(order: Int64, code: Int32) -> Int64:
    """A key that sorts categories by `order`, and ties by code. Its low byte is the code."""
    return (order & -N_CODES) | code


def code_of(key: Int64) -> Int32:
    """The category that a `category_key` stands for."""
    return key & (N_CODES - 1)


def count_up_to(values: Int64s, n: Int32, limit: Int64) -> Int64:
    """How many of `n` values are at most `limit`: among distinct keys, a rank from 1."""
    count = int64(0)
    for i in range(n):
        count += int64(values[i] <= limit)
    return count


def subset_word(halves: Int32s, index: Int32, inverts: Bool) -> Int64:
    """64 bits of a subset's bitset, from two of its `HALF_WORDS`; or their complement."""
    bits = int64(halves[2 * index + 1]) * (int64(1) << 32) | (halves[2 * index] & 0xFFFFFFFF)
    return ~bits if inverts else bits
