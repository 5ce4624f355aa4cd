"""Computes each row's loss, gradient and hessian, and rounds the derivatives to integers.

They are scaled by their sum, not by their largest, so that one outlier costs little precision.
"""

from typing import NamedTuple

from ...backend import Kernel, team
from ...backend.dialect import (
    Bool,
    Float64,
    Float64s,
    Int32,
    Int32s,
    Int64,
    Int64s,
    float64,
    int32,
    int64,
    option,
    uint8,
    uint64,
    vectorized,
)
from ..hist_grower.records import IN_BAG, OUT_OF_BAG, PACKED, Job, Scale
from ..hist_grower.views import rounds_done
from ..numeric.arithmetic import INFINITY_BITS, exponent_above, magnitude, nearest, power_of_two
from ..numeric.exact_sums import ExactSums, exact_sum_of, merged, to_float
from ..numeric.random import derive, fraction, integer_below
from .chunks import CHUNK, Chunk, chunk_at, n_chunks
from .formulas import FORMULA, log_sum_exp, softmax
from .zero_targets import ZeroRegularization, regularized

REGULARIZES_ZEROS: bool = option("regularizes_zeros")

#: The columns of the totals: loss by role, weight by role, then |gradient| and hessian by output.
N_ROLES = 3
LOSSES, WEIGHTS, DERIVATIVES = 0, N_ROLES, 2 * N_ROLES

PACKED_BITS, WIDE_BITS = 30, 61
#: From here on `nearest` fails, and a fraction no longer counts.
_WHOLE_FROM = float64(2**50)
_SAMPLE_BRANCH = 1 << 40


class Fit(NamedTuple):
    """The targets, weights and raw scores of a fit. Rows from `n_fitted` on are for validation."""

    y: Float64s
    weights: Float64s
    weighted: Bool
    #: For the losses, if `weights` have had their gaps narrowed.
    true_weights: Float64s
    is_narrowed: Bool
    scores: Float64s  # (n_outputs, n_rows)
    #: The loss's one parameter, which a kernel may change.
    parameter: Float64s
    n_fitted: Int32
    #: The fitted rows of all workers, and if they are sampled, where ours are among them.
    n_all_fitted: Int32
    places: Int32s
    has_places: Bool
    n_roles: Int32
    chunk_sums: ExactSums  # (n_columns, n_chunks)
    totals: Float64s  # (n_columns,)
    n_columns: Int32
    subsample: Float64
    #: The weight that a round's sample is expected to have.
    sample_weight: Float64
    min_hessian: Float64
    regularization: ZeroRegularization
    l2: Float64


class Given(NamedTuple):
    """Losses and derivatives computed elsewhere: by a user's array code, or by the ranker."""

    values: Float64s
    gradients: Float64s  # (n_outputs, n_rows)
    hessians: Float64s


class History(NamedTuple):
    """Where `add_up` records each round's totals, if they are kept."""

    totals: Float64s  # (n_rounds + 1, n_columns): before the first round, and after each
    is_kept: Bool


class Addends(NamedTuple):
    """The partial sums that `add_up` merges, and its results."""

    partial_sums: ExactSums  # (n_columns, n)
    n: Int32
    sums: ExactSums  # (n_columns,)


class _Buffers(NamedTuple):
    """Scratch memory for one chunk of rows."""

    weights: Float64s
    values: Float64s
    gradients: Float64s
    hessians: Float64s


def draw_sample(task: Int32, job: Job, fit: Fit) -> None:
    """Mark one chunk's rows as in or out of this round's subsample.

    One row is always in the sample, and another always out, so that both have a loss.
    """
    chunk = chunk_at(task, fit.n_fitted)
    key = derive(job.inputs.keys[rounds_done(job)], uint64(_SAMPLE_BRANCH))
    inside = integer_below(key, fit.n_all_fitted)
    outside = (inside + 1) % fit.n_all_fitted
    for row in range(chunk.first + team.lane(), chunk.first + chunk.n, team.size()):
        place = int64(fit.places[row]) if fit.has_places else row
        is_sampled = fraction(derive(key, uint64(place))) < fit.subsample
        is_drawn = (is_sampled & (place != outside)) | (place == inside)
        job.inputs.roles[row] = uint8(IN_BAG if is_drawn else OUT_OF_BAG)


def _load_weights(fit: Fit, chunk: Chunk, weights: Float64s) -> None:
    for i in range(team.lane(), chunk.n, team.size()):
        weights[i] = fit.weights[chunk.first + i] if fit.weighted else float64(1)


def _keep_total(job: Job, fit: Fit, task: Int32, column: Int32, terms: Float64s, n: Int32) -> None:
    exact = exact_sum_of(terms, n)
    if team.lane() == 0:
        fit.chunk_sums[int64(column) * n_chunks(job.table.n_rows) + task] = exact


def _gradient_pairs_of(job: Job, output: Int32, first: Int64) -> Int64s:
    """The residuals, with the hessians `n_rows` further on."""
    return team.tail(job.inputs.gradient_pairs, 2 * int64(output) * job.table.n_rows + first)


def _store_pair(
    job: Job,
    gradient_pairs: Int64s,
    buffers: _Buffers,
    i: Int32,
    gradient: Float64,
    hessian: Float64,
) -> None:
    """Store a row's weighted residual and hessian, as float bits until their totals are known."""
    residual = -gradient * buffers.weights[i]
    curvature = hessian * buffers.weights[i]
    gradient_pairs[i] = team.to_bits(residual)
    gradient_pairs[int64(job.table.n_rows) + i] = team.to_bits(curvature)
    buffers.gradients[i] = magnitude(residual)
    buffers.hessians[i] = curvature


def _keep_derivatives(job: Job, fit: Fit, task: Int32, output: Int32, buffers: _Buffers) -> None:
    n = chunk_at(task, fit.n_fitted).n
    _keep_total(job, fit, task, DERIVATIVES + 2 * output, buffers.gradients, n)
    _keep_total(job, fit, task, DERIVATIVES + 2 * output + 1, buffers.hessians, n)


def _keep_losses(job: Job, fit: Fit, task: Int32, buffers: _Buffers) -> None:
    """Store the chunk's sums of weighted loss and of weight, for each role of rows."""
    chunk = chunk_at(task, job.table.n_rows)
    losses = buffers.gradients
    weights = buffers.hessians
    if fit.is_narrowed:
        for i in range(team.lane(), chunk.n, team.size()):
            buffers.weights[i] = fit.true_weights[chunk.first + i]
    for role in range(fit.n_roles):
        for i in range(team.lane(), chunk.n, team.size()):
            is_own = job.inputs.roles[chunk.first + i] == role
            weights[i] = buffers.weights[i] if is_own else float64(0)
            losses[i] = buffers.values[i] * buffers.weights[i] if is_own else float64(0)
        _keep_total(job, fit, task, LOSSES + role, losses, chunk.n)
        _keep_total(job, fit, task, WEIGHTS + role, weights, chunk.n)


def _buffers_in(scratch: Float64s) -> _Buffers:
    return _Buffers(
        scratch,
        team.tail(scratch, CHUNK),
        team.tail(scratch, 2 * CHUNK),
        team.tail(scratch, 3 * CHUNK),
    )


_BUFFER_SIZE = 4 * CHUNK


# Several vectors at once hide the long chains of `exp` and `log`.
@vectorized(32)
def evaluate_formula(task: Int32, job: Job, fit: Fit) -> None:
    """Compute one chunk's losses and derivatives under `FORMULA`."""
    buffers = _buffers_in(team.scratch(float64, _BUFFER_SIZE))
    chunk = chunk_at(task, job.table.n_rows)
    _load_weights(fit, chunk, buffers.weights)
    parameter = fit.parameter[0]
    gradient_pairs = _gradient_pairs_of(job, 0, chunk.first)
    for i in range(team.lane(), chunk.n, team.size()):
        y = fit.y[chunk.first + i]
        raw = fit.scores[chunk.first + i]
        terms = FORMULA(y, raw, parameter)
        if REGULARIZES_ZEROS:
            terms = regularized(terms, y, raw, fit.regularization)
        buffers.values[i] = terms.value
        hessian = fit.min_hessian if terms.hessian < fit.min_hessian else terms.hessian
        _store_pair(job, gradient_pairs, buffers, i, terms.gradient, hessian)
    _keep_derivatives(job, fit, task, 0, buffers)
    _keep_losses(job, fit, task, buffers)


@vectorized(32)
def evaluate_softmax(task: Int32, job: Job, fit: Fit) -> None:
    """Compute one chunk's multiclass log losses and derivatives. y holds class numbers."""
    buffers = _buffers_in(team.scratch(float64, _BUFFER_SIZE))
    chunk = chunk_at(task, job.table.n_rows)
    _load_weights(fit, chunk, buffers.weights)
    y = team.tail(fit.y, chunk.first)
    scores = team.tail(fit.scores, chunk.first)
    n_rows = int64(job.table.n_rows)
    log_sum_exp(scores, n_rows, job.layout.n_outputs, chunk.n, buffers.values, buffers.hessians)
    for output in range(job.layout.n_outputs):
        gradient_pairs = _gradient_pairs_of(job, output, chunk.first)
        for i in range(team.lane(), chunk.n, team.size()):
            terms = softmax(y[i] == output, scores[output * n_rows + i], buffers.values[i])
            _store_pair(job, gradient_pairs, buffers, i, terms.gradient, terms.hessian)
        _keep_derivatives(job, fit, task, output, buffers)
    for i in range(team.lane(), chunk.n, team.size()):
        buffers.values[i] = softmax(True, scores[int64(y[i]) * n_rows + i], buffers.values[i]).value
    _keep_losses(job, fit, task, buffers)


def evaluate_given(task: Int32, job: Job, fit: Fit, given: Given) -> None:
    """Weigh and store one chunk of the losses and derivatives that were computed elsewhere."""
    buffers = _buffers_in(team.scratch(float64, _BUFFER_SIZE))
    chunk = chunk_at(task, job.table.n_rows)
    _load_weights(fit, chunk, buffers.weights)
    for output in range(job.layout.n_outputs):
        gradient_pairs = _gradient_pairs_of(job, output, chunk.first)
        first = int64(output) * job.table.n_rows + chunk.first
        for i in range(team.lane(), chunk.n, team.size()):
            buffers.values[i] = given.values[chunk.first + i]
            hessian = magnitude(given.hessians[first + i])
            _store_pair(job, gradient_pairs, buffers, i, given.gradients[first + i], hessian)
        _keep_derivatives(job, fit, task, output, buffers)
    _keep_losses(job, fit, task, buffers)


def add_up(task: Int32, job: Job, fit: Fit, addends: Addends, history: History) -> None:
    """Merge the partial sums of one column of the totals."""
    exact = merged(team.tail(addends.partial_sums, int64(task) * addends.n), addends.n)
    total = to_float(exact)
    if team.lane() == 0:
        addends.sums[task] = exact
        fit.totals[task] = total
        if history.is_kept:
            history.totals[int64(rounds_done(job)) * fit.n_columns + task] = total


def _is_finite(value: Float64) -> Bool:
    return team.to_bits(magnitude(value)) < INFINITY_BITS


def _exponent_for(total: Float64) -> Int32:
    """The exponent of the power of two that scales a total to the bits that it may fill."""
    bits = int32(WIDE_BITS)
    if PACKED:
        bits = int32(PACKED_BITS)
    return min(bits - exponent_above(total), int32(1000)) if total > 0 else int32(0)


def _to_integer(value: Float64) -> Int64:
    if PACKED:
        return nearest(value)
    return nearest(value) if magnitude(value) < _WHOLE_FROM else int64(value)


def quantise_gradients(task: Int32, job: Job, fit: Fit) -> None:
    """Round one chunk's residuals and hessians to integers, and record their scale."""
    output = task // n_chunks(fit.n_fitted)
    chunk = chunk_at(task % n_chunks(fit.n_fitted), fit.n_fitted)
    residual_total = fit.totals[DERIVATIVES + 2 * output]
    hessian_total = fit.totals[DERIVATIVES + 2 * output + 1]
    is_sound = _is_finite(residual_total) and _is_finite(hessian_total)  # else the host will raise
    residual_exponent = _exponent_for(residual_total)
    hessian_exponent = _exponent_for(hessian_total)
    residual_scale = power_of_two(residual_exponent)
    hessian_scale = power_of_two(hessian_exponent)
    residuals = _gradient_pairs_of(job, output, chunk.first)
    hessians = team.tail(residuals, job.table.n_rows)
    for i in range(team.lane(), chunk.n, team.size()):
        residual = _to_integer(
            team.from_bits(residuals[i]) * residual_scale if is_sound else float64(0)
        )
        hessian = _to_integer(
            team.from_bits(hessians[i]) * hessian_scale if is_sound else float64(0)
        )
        if PACKED:
            residuals[i] = residual * (int64(1) << 32) + max(hessian, int64(1))
        else:
            residuals[i] = residual
            hessians[i] = max(hessian, int64(1))
    if chunk.first == 0 and team.lane() == 0:
        value_unit = power_of_two(hessian_exponent - residual_exponent)
        gain_unit = value_unit / fit.sample_weight / residual_scale
        job.inputs.scales[output] = Scale(value_unit, gain_unit, fit.l2 * hessian_scale)


DRAW_SAMPLE = Kernel(draw_sample, lanes=256)
EVALUATE_FORMULA = Kernel(evaluate_formula, lanes=256)
EVALUATE_SOFTMAX = Kernel(evaluate_softmax, lanes=256)
EVALUATE_GIVEN = Kernel(evaluate_given, lanes=256)
ADD_UP = Kernel(add_up, lanes=256)
QUANTISE_GRADIENTS = Kernel(quantise_gradients, lanes=256)
