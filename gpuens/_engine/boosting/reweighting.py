"""AdaBoost's sample weights. SAMME and R2 both multiply one by `exp(estimator_weight * loss)`.

Weights are kept as logarithms that start at or above zero and only grow, so none can underflow.
Each round turns them into positive integers, relative to the heaviest.
"""

from typing import NamedTuple

from ...backend import Kernel, team
from ...backend.dialect import (
    Float64,
    Float64s,
    Int32,
    Int32s,
    Int64,
    Int64s,
    UInt64s,
    float64,
    int32,
    int64,
    uint8,
    uint64,
)
from ..hist_grower.records import IN_BAG, OUT_OF_BAG, Inputs, Scale
from ..numeric.arithmetic import clip, exp, exponent_above, log, magnitude, nearest, power_of_two
from ..numeric.random import derive, fraction
from .chunks import CHUNK, chunk_at, n_chunks

MISCLASSIFICATION, LINEAR, SQUARE, EXPONENTIAL = range(4)

#: What tasks add to or raise. Floats are there as their bits.
HEAVIEST, WEIGHT, MAX_ERROR, WEIGHTED_LOSS, ROUND, N_TOTALS = range(6)

_MAX_LOG_WEIGHT = float64(1e300)
_SUM_BITS = 62
_DRAW_BRANCH = 1 << 40


class Weights(NamedTuple):
    """The sample weights, the round's predictions, and each round's error and weight."""

    logs: Float64s
    integers: Int64s
    y: Float64s
    #: The round's learner adds its predictions here, and reweighing clears them.
    predicted: Float64s
    n_rows: Int32
    loss: Int32
    #: 2 for regression.
    n_classes: Int32
    learning_rate: Float64
    #: In regression, an error this small is rounding.
    tolerance: Float64
    totals: Int64s
    chunk_weights: Int64s
    #: By round.
    errors: Float64s
    estimator_weights: Float64s


class Draws(NamedTuple):
    """R2's bootstrap: as many draws as rows. Each chunk gets its share, and draws within itself."""

    keys: UInt64s  # by round
    chunk_draws: Int32s
    counts: Int32s


class Units(NamedTuple):
    """The scales that relate a tree's integer sums to y and to impurity."""

    #: The largest distance of y from zero.
    reach: Float64
    #: From a classifying criterion's scores to its impurity.
    impurity: Float64


def weigh_rows(task: Int32, weights: Weights) -> None:
    """Turn one chunk's log weights into positive integers, and add them to the total."""
    chunk = chunk_at(task, weights.n_rows)
    heaviest = team.from_bits(weights.totals[HEAVIEST])
    scale = power_of_two(_SUM_BITS - team.bit_length(weights.n_rows))
    total = int64(0)
    for row in range(chunk.first + team.lane(), chunk.first + chunk.n, team.size()):
        integer = max(int64(exp(weights.logs[row] - heaviest) * scale), int64(1))
        weights.integers[row] = integer
        total += integer
    total = team.sum(total)
    if team.lane() == 0:
        weights.chunk_weights[task] = total
        team.global_add(weights.totals, WEIGHT, total)


def _draws_before(weights: Weights, weight: Int64, offset: Float64) -> Int32:
    share = float64(weight) / float64(weights.totals[WEIGHT])
    return min(int32(share * float64(weights.n_rows) + offset), weights.n_rows)


def apportion_draws(task: Int32, weights: Weights, draws: Draws) -> None:
    """Divide R2's draws among the chunks, in proportion to their weights."""
    offset = fraction(derive(draws.keys[weights.totals[ROUND]], uint64(_DRAW_BRANCH)))
    n = n_chunks(weights.n_rows)
    before = int64(0)
    for start in range(0, n, team.size()):
        index = start + team.lane()
        own = weights.chunk_weights[index] if team.covers(index, n) else int64(0)
        earlier, added = team.running_sum(own)
        if team.covers(index, n):
            last = _draws_before(weights, before + earlier + own, offset)
            draws.chunk_draws[index] = last - _draws_before(weights, before + earlier, offset)
        before += added


def draw_rows(task: Int32, weights: Weights, draws: Draws) -> None:
    """Make one chunk's draws, with chances in proportion to its rows' weights."""
    ends = team.scratch(int64, CHUNK)
    points = team.scratch(int64, CHUNK)
    found = team.scratch(int32, CHUNK)
    chunk = chunk_at(task, weights.n_rows)
    counts = team.tail(draws.counts, chunk.first)
    total = int64(0)
    for start in range(0, CHUNK, team.size()):
        i = start + team.lane()
        own = weights.integers[chunk.first + i] if i < chunk.n else int64(0)
        earlier, added = team.running_sum(own)
        ends[i] = total + earlier + own
        total += added
        if i < chunk.n:
            counts[i] = 0
    team.sync()
    key = derive(draws.keys[weights.totals[ROUND]], uint64(_DRAW_BRANCH + 1 + int64(task)))
    for start in range(0, draws.chunk_draws[task], CHUNK):
        n = min(draws.chunk_draws[task] - start, int32(CHUNK))
        for i in range(team.lane(), n, team.size()):
            point = fraction(derive(key, uint64(start + i))) * float64(total)
            points[i] = min(int64(point), total - 1)
            found[i] = 0
        half = int32(CHUNK >> 1)
        while half > 0:
            for i in range(team.lane(), n, team.size()):
                found[i] += int32(team.select(ends[found[i] + half - 1] <= points[i], half, 0))
            half >>= 1
        for i in range(team.lane(), n, team.size()):
            team.add(counts, found[i], 1)


def set_weight_scale(task: Int32, weights: Weights, inputs: Inputs, units: Units) -> None:
    """Give a classifying tree the unit of the integer weights, which it reads in place."""
    if team.lane() == 0:
        inputs.scales[0] = Scale(1, units.impurity / float64(weights.totals[WEIGHT]), 0)


def target_bits(row_bits: Int32) -> Int32:
    """The bits that a target may take, so that its sum over all rows fits an int64."""
    return min(_SUM_BITS - row_bits, 50)


def load_draws(task: Int32, weights: Weights, draws: Draws, inputs: Inputs, units: Units) -> None:
    """Write one chunk's drawn targets and counts as a regression tree's gradient pairs."""
    chunk = chunk_at(task, weights.n_rows)
    bits = target_bits(team.bit_length(weights.n_rows))
    scale = power_of_two(bits - exponent_above(units.reach) if units.reach > 0 else int32(0))
    for row in range(chunk.first + team.lane(), chunk.first + chunk.n, team.size()):
        count = int64(draws.counts[row])
        inputs.gradient_pairs[row] = nearest(weights.y[row] * scale) * count
        inputs.gradient_pairs[weights.n_rows + row] = count
        inputs.sizes[row] = (count << 32) | 1
        inputs.roles[row] = uint8(IN_BAG if count > 0 else OUT_OF_BAG)
    if task == 0 and team.lane() == 0:
        inputs.scales[0] = Scale(1 / scale, 1 / scale / float64(weights.n_rows) / scale, 0)


def _distance(weights: Weights, row: Int64) -> Float64:
    distance = magnitude(weights.predicted[row] - weights.y[row])
    return distance if distance > weights.tolerance else float64(0)


def find_max_error(task: Int32, weights: Weights) -> None:
    """Raise the round's largest absolute error to that of one chunk."""
    chunk = chunk_at(task, weights.n_rows)
    max_error = int64(0)
    for row in range(chunk.first + team.lane(), chunk.first + chunk.n, team.size()):
        max_error = max(max_error, team.to_bits(_distance(weights, row)))
    max_error = team.max(max_error)
    if team.lane() == 0:
        team.global_max(weights.totals, MAX_ERROR, max_error)


def measure_losses(task: Int32, weights: Weights) -> None:
    """Replace one chunk's predictions by losses from 0 to 1, and add up the weighted loss."""
    chunk = chunk_at(task, weights.n_rows)
    max_error = team.from_bits(weights.totals[MAX_ERROR])
    weighted_loss = int64(0)
    for row in range(chunk.first + team.lane(), chunk.first + chunk.n, team.size()):
        loss = float64(weights.predicted[row] != weights.y[row])
        if weights.loss != MISCLASSIFICATION:
            loss = _distance(weights, row) / max_error if max_error > 0 else float64(0)
            if weights.loss == SQUARE:
                loss *= loss
            if weights.loss == EXPONENTIAL:
                loss = 1 - exp(-loss)
        weights.predicted[row] = loss
        weighted_loss += max(int64(loss * float64(weights.integers[row])), int64(loss > 0))
    weighted_loss = team.sum(weighted_loss)
    if team.lane() == 0:
        team.global_add(weights.totals, WEIGHTED_LOSS, weighted_loss)


def compute_estimator_weight(task: Int32, weights: Weights) -> None:
    """Store the round's weighted error, and its estimator's weight.

    The weight is `learning_rate * log((1 - error) / error * (n_classes - 1))`. It is 0 if the error
    is 0 or no better than chance; the host then ends the fit.
    """
    if team.lane() == 0:
        totals = weights.totals
        error = float64(totals[WEIGHTED_LOSS]) / float64(totals[WEIGHT])
        estimator_weight = float64(0)
        if error > 0 and error < 1 - 1 / float64(weights.n_classes):
            estimator_weight = weights.learning_rate * log(
                (1 - error) / error * float64(weights.n_classes - 1)
            )
        weights.errors[totals[ROUND]] = error
        weights.estimator_weights[totals[ROUND]] = clip(estimator_weight, 0, _MAX_LOG_WEIGHT)
        totals[ROUND] += 1
        for index in range(ROUND):
            totals[index] = 0


def reweigh_rows(task: Int32, weights: Weights) -> None:
    """Add `estimator_weight * loss` to the log weights of one chunk."""
    chunk = chunk_at(task, weights.n_rows)
    estimator_weight = weights.estimator_weights[weights.totals[ROUND] - 1]
    heaviest = int64(0)
    for row in range(chunk.first + team.lane(), chunk.first + chunk.n, team.size()):
        weights.logs[row] = clip(
            weights.logs[row] + estimator_weight * weights.predicted[row], 0, _MAX_LOG_WEIGHT
        )
        weights.predicted[row] = 0
        heaviest = max(heaviest, team.to_bits(weights.logs[row]))
    heaviest = team.max(heaviest)
    if team.lane() == 0:
        team.global_max(weights.totals, HEAVIEST, heaviest)


def take_logarithms(task: Int32, weights: Weights) -> None:
    """Replace one chunk's first weights, of which the lightest is 1, by their logarithms."""
    chunk = chunk_at(task, weights.n_rows)
    for row in range(chunk.first + team.lane(), chunk.first + chunk.n, team.size()):
        weights.logs[row] = log(weights.logs[row])
        team.global_max(weights.totals, HEAVIEST, team.to_bits(weights.logs[row]))


TAKE_LOGARITHMS = Kernel(take_logarithms, lanes=256)
WEIGH_ROWS = Kernel(weigh_rows, lanes=256)
APPORTION_DRAWS = Kernel(apportion_draws, lanes=256)
DRAW_ROWS = Kernel(draw_rows, lanes=256)
SET_WEIGHT_SCALE = Kernel(set_weight_scale)
LOAD_DRAWS = Kernel(load_draws, lanes=256)
FIND_MAX_ERROR = Kernel(find_max_error, lanes=256)
MEASURE_LOSSES = Kernel(measure_losses, lanes=256)
COMPUTE_ESTIMATOR_WEIGHT = Kernel(compute_estimator_weight)
REWEIGH_ROWS = Kernel(reweigh_rows, lanes=256)
