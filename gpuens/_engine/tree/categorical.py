"""Splits on a categorical feature, as both growers make them."""

from ...backend.dialect import Bool, Int32, Int32s, Int64, Int64s, int64


def count_up_to(values: Int64s, n: Int32, limit: Int64) -> Int64:
    count = int64(0)
    for i in range(n):
        count += int64(values[i] <= limit)
    return count


def subset_word(halves: Int32s, index: Int32, inverts: Bool) -> Int64:
    bits = int64(halves[2 * index + 1]) * (int64(1) << 32) | (halves[2 * index] & 0xFFFFFFFF)
    return ~bits if inverts else bits
