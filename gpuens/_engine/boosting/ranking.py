"""LambdaMART's gradients: each pair of a query's rows counts by the NDCG that a swap changes.

NDCG is cut off, so only pairs with a row near the top count, and no query is ever sorted whole.
"""

from typing import NamedTuple

import numpy as np

from ...backend import Kernel, team
from ...backend.dialect import (
    Float64,
    Float64s,
    Int32,
    Int32s,
    Int64,
    Int64s,
    float64,
    int32,
    int64,
    uint64,
)
from ..hist_grower import HistGrower
from ..hist_grower.grower import Step
from ..numeric import links
from ..numeric.arithmetic import exact_sum, exp, log, magnitude, to_order
from ..numeric.random import derive
from ..numeric.runs import enumerate_runs, run_starts
from .derivatives import Fit, Given
from .objective import from_given

_LAST = int64(-(2**63))
_TIE_BITS = 0xFFF
#: Keeps the weight of a pair with nearly equal scores finite.
_SOFTENING = float64(0.01)


class Queries(NamedTuple):
    """The queries of a ranking task, and room for their rows' places and lambdas.

    Each query's rows are contiguous, and `Fit.y` holds gains divided by the ideal DCG.
    """

    starts: Int64s
    #: By place, for the places that training counts.
    discounts: Float64s
    n_places: Int32
    #: The loss is 1 - NDCG at this many places: by query, the factor from y to that NDCG's gain.
    n_scored: Int32
    rescales: Float64s
    #: By query, what makes the mean of the loss over rows its mean over queries.
    shares: Float64s
    #: Room, by row.
    keys: Int64s
    places: Int32s
    top_rows: Int32s
    own_discounts: Float64s
    odds: Float64s
    lambdas: Float64s
    pair_hessians: Float64s


def _rank_top_rows(queries: Queries, first: Int64, n: Int32, n_top: Int32) -> None:
    """Find a query's `n_top` best-scored rows, by taking the highest key out time after time."""
    keys = team.tail(queries.keys, first)
    for place in range(n_top):
        top = _LAST
        for i in range(team.lane(), n, team.size()):
            top = max(top, keys[i])
        top = team.max(top)
        top_row = n
        for i in range(team.lane(), n, team.size()):
            top_row = min(top_row, i if keys[i] == top else n)
        top_row = team.min(top_row)
        if team.lane() == top_row % team.size():
            keys[top_row] = _LAST
            queries.places[first + top_row] = place
            queries.own_discounts[first + top_row] = queries.discounts[place]
            queries.top_rows[first + place] = top_row
    team.sync()


def _add_pair_gradients(
    fit: Fit, given: Given, queries: Queries, first: Int64, n: Int32, place: Int32
) -> Float64:
    """Add the derivatives of the pairs of the row at this place with each row below it.

    Return the sum of the lambdas' magnitudes.
    """
    top_row = first + queries.top_rows[first + place]
    gain = fit.y[top_row]
    score = fit.scores[top_row]
    odds = queries.odds[top_row]
    discount = queries.discounts[place]
    lambdas = team.tail(queries.lambdas, first)
    pair_hessians = team.tail(queries.pair_hessians, first)
    for i in range(team.lane(), n, team.size()):
        row = first + i
        pair_weight = (gain - fit.y[row]) * (discount - queries.own_discounts[row])
        pair_weight = pair_weight if queries.places[row] > place else float64(0)
        pair_weight /= _SOFTENING + magnitude(score - fit.scores[row])
        chance_wrong = (queries.odds[row] if pair_weight > 0 else odds) / (odds + queries.odds[row])
        lambdas[i] = pair_weight * chance_wrong
        pair_hessians[i] = magnitude(lambdas[i]) * (1 - chance_wrong)
        given.gradients[row] += lambdas[i]
        given.hessians[row] += pair_hessians[i]
    sum_lambdas = exact_sum(lambdas, n)
    sum_hessians = exact_sum(pair_hessians, n)
    if team.lane() == (top_row - first) % team.size():
        given.gradients[top_row] -= sum_lambdas
        given.hessians[top_row] += sum_hessians
    for i in range(team.lane(), n, team.size()):
        lambdas[i] = magnitude(lambdas[i])
    return exact_sum(lambdas, n)


def rank_queries(task: Int32, fit: Fit, given: Given, queries: Queries) -> None:
    """Compute one query's loss, 1 - NDCG, and its rows' gradients and hessians."""
    first = queries.starts[task]
    n = int32(queries.starts[task + 1] - first)
    for row in range(first + team.lane(), first + n, team.size()):
        noise = int64(derive(uint64(team.to_bits(fit.scores[row])), uint64(row)) >> uint64(1))
        queries.keys[row] = (to_order(fit.scores[row]) & ~_TIE_BITS) | (noise & _TIE_BITS) | 1
        queries.places[row] = n
        queries.own_discounts[row] = 0
        given.gradients[row] = 0
        given.hessians[row] = 0
    n_top = min(n, queries.n_places)
    _rank_top_rows(queries, first, n, n_top)
    top = fit.scores[first + queries.top_rows[first]]
    for row in range(first + team.lane(), first + n, team.size()):
        queries.odds[row] = exp(fit.scores[row] - top)
    team.sync()

    total_lambda = float64(0)
    ndcg = float64(0)
    for place in range(n_top):
        total_lambda += 2 * _add_pair_gradients(fit, given, queries, first, n, place)
        if place < queries.n_scored:
            ndcg += fit.y[first + queries.top_rows[first + place]] * queries.discounts[place]
    # So that a query with many wrong pairs does not outweigh the others.
    damping = (
        log(1 + total_lambda) / log(float64(2)) / total_lambda if total_lambda > 0 else float64(0)
    )
    loss = 1 - ndcg * queries.rescales[task] if queries.rescales[task] > 0 else float64(0)
    for row in range(first + team.lane(), first + n, team.size()):
        given.gradients[row] *= damping
        given.hessians[row] *= damping
        given.values[row] = loss * queries.shares[task]


RANK_QUERIES = Kernel(rank_queries)


def discounts(n_places: int) -> np.ndarray:
    """DCG's discount, `1 / log2(place + 2)`, for the first places."""
    return links.LN2 / links.log(np.arange(n_places) + 2)


def dcg(gains: np.ndarray, scores: np.ndarray, starts: np.ndarray, n_places: int) -> np.ndarray:
    """The DCG of each query, whose rows are contiguous. Rows with equal scores share gains."""
    query, place = enumerate_runs(np.diff(starts))
    order = np.lexsort((-scores, query))
    ranked = scores[order]
    tie = np.cumsum((place == 0) | (ranked != np.roll(ranked, 1))) - 1
    shared = (np.bincount(tie, gains[order]) / np.bincount(tie))[tie]
    weights = np.append(discounts(min(n_places, len(gains))), 0)
    return np.bincount(query, shared * weights[np.minimum(place, len(weights) - 1)])


def by_ranking(
    sizes: np.ndarray,
    n_places: int,
    n_scored: int,
    rescales: np.ndarray,
    shares: np.ndarray,
    grower: HistGrower,
    fit: Fit,
) -> list[Step]:
    """The evaluation of LambdaMART, for queries of these sizes. See `Queries`."""
    device, n_rows = grower.device, grower.job.table.n_rows
    given, read = from_given(grower, fit)
    room = (np.int64, np.int32, np.int32, *[np.float64] * 4)
    queries = Queries(
        device.to_device(run_starts(sizes)),
        device.to_device(discounts(n_places)),
        n_places,
        min(n_scored, n_places),
        device.to_device(rescales),
        device.to_device(shares),
        *(device.xp.empty(n_rows, dtype) for dtype in room),
    )
    return [device.prepare(RANK_QUERIES, len(sizes), fit, given, queries), read]
