"""A cheap upper bound on a feature's gain, which spares a CPU the exact search of most features.

It works in float32, sixteen bins at a time, and errs upwards, so it cannot change a model.
"""

from ...backend import team
from ...backend.dialect import (
    Float32,
    Int32,
    Int32s,
    Int64,
    Int64s,
    float32,
    float64,
    int32,
    int64,
    vectorized,
)
from ..data.bins import N_BINS
from ..numeric.arithmetic import INFINITY_BITS
from ..tree.gain import NO_CUT
from .cuts import GradientSums, Search, own_score
from .records import LOW_HALF

UNBOUNDED = INFINITY_BITS

_WIDTH = 16
_N_HALVES = 2 * N_BINS
#: Several times the rounding error of a score.
_SLACK = float64(1 + 4e-6)
#: Beyond this a penalty, or the inverse of a limit, could make a float32 overflow or vanish.
_RANGE = float64(1e15)


def padded(n_bins: Int32) -> Int32:
    """A number of bins, rounded up to whole vectors."""
    return (n_bins + _WIDTH - 1) & -_WIDTH


def _side_score(
    sum_residuals: Int32, sum_hessians: Int32, penalty: Float32, limit: Float32
) -> Float32:
    size = float32(int32(max(sum_residuals, int32(-sum_residuals))))
    hessian = float32(sum_hessians) + penalty
    value = size / hessian
    value = value if value < limit else limit
    return value * (size + size - hessian * value)


@vectorized(_WIDTH)
def _top_score(halves: Int32s, n: Int64, total: Int64, penalty: Float32, limit: Float32) -> Int32:
    """The best cut's score as the bits of a float32, or -1 if none has rows on both sides."""
    top = int32(-1)
    for place in range(n):
        sum_hessians = halves[2 * place]
        sum_residuals = halves[2 * place + 1]
        rest = int32(int32(total) - sum_hessians)
        score = _side_score(sum_residuals, sum_hessians, penalty, limit)
        score += _side_score(int32(int32(total >> 32) - sum_residuals), rest, penalty, limit)
        is_one_sided = int32(int32(min(sum_hessians, rest) - 1) >> 31)
        top = max(top, int32(team.float32_bits(score) | is_one_sided))
    return top


def gain_upper_bound(search: Search, cells: Int64s, n_bins: Int32) -> Int64:
    """A bound on the packed gain of any cut in a numeric feature, whose cells are packed."""
    halves = team.scratch(int32, _N_HALVES)
    limit = max(search.upper, -search.lower)
    if search.penalty > _RANGE or limit * _RANGE < 1:
        return UNBOUNDED
    n = padded(n_bins)
    total = team.accumulate(cells, n, 0, halves)
    top = _top_score(halves, n, total, search.penalty, limit)
    if cells[0] != 0:
        team.accumulate(cells, n, -cells[0], halves)
        top = max(top, _top_score(halves, n, total, search.penalty, limit))
    if top < 0:
        return NO_CUT
    # A normal float32's bits, moved to where a float64 has them.
    score = team.from_bits((int64(top) + ((1023 - 127) << 23)) << 29)
    gain = score * _SLACK - own_score(search, GradientSums(total >> 32, total & LOW_HALF))
    return team.to_bits(gain if gain > 0 else float64(0))
