"""The built-in losses, each a function of one row that kernels compile in.

Where a loss has no useful curvature the hessian is 1, and leaves get their values from `quantiles`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...backend import Kernel, team
from ...backend.cpu.device import Cpu
from ...backend.dialect import (
    Bool,
    Float64,
    Float64s,
    Int32,
    Int64,
    float64,
    int64,
    option,
    vectorized,
)
from ..numeric.arithmetic import clip, exp, log, magnitude

#: One of the functions `(y, raw, parameter) -> Terms` below.
FORMULA: Any = option("formula")


class Terms(NamedTuple):
    """A loss and its first two derivatives by the raw score, each up to a common factor."""

    value: Float64
    gradient: Float64
    hessian: Float64


def squared_error(y: Float64, raw: Float64, unused: Float64) -> Terms:
    return Terms((raw - y) * (raw - y) / 2, raw - y, 1)


def pinball(y: Float64, raw: Float64, quantile: Float64) -> Terms:
    """The quantile loss."""
    slope = (1 - quantile) * float64(raw > y) - quantile * float64(raw < y)
    return Terms(slope * (raw - y), slope, 1)


def absolute_error(y: Float64, raw: Float64, unused: Float64) -> Terms:
    return Terms(magnitude(raw - y), float64(raw > y) - float64(raw < y), 1)


def huber(y: Float64, raw: Float64, delta: Float64) -> Terms:
    slope = clip(raw - y, -delta, delta)
    return Terms(slope * (raw - y - slope / 2), slope, 1)


def poisson(y: Float64, raw: Float64, unused: Float64) -> Terms:
    mean = exp(raw)
    return Terms(mean - y * raw, mean - y, mean)


def gamma(y: Float64, raw: Float64, unused: Float64) -> Terms:
    ratio = y * exp(-raw)
    return Terms(raw + ratio, 1 - ratio, ratio)


def tweedie(y: Float64, raw: Float64, power: Float64) -> Terms:
    rising = exp((2 - power) * raw)
    falling = y * exp((1 - power) * raw)
    value = rising / (2 - power) + falling / (power - 1)
    return Terms(value, rising - falling, (2 - power) * rising + (power - 1) * falling)


def logistic(y: Float64, raw: Float64, unused: Float64) -> Terms:
    """Binary log loss, from the margin, so that both classes keep precision when it is wide."""
    sign = 2 * y - 1
    margin = sign * raw
    odds = exp(-magnitude(margin))
    likelier = 1 / (1 + odds)
    wrong = odds * likelier if margin > 0 else likelier
    value = log(1 + odds) - (margin if margin < 0 else float64(0))
    return Terms(value, -sign * wrong, odds * likelier * likelier)


def exponential(y: Float64, raw: Float64, unused: Float64) -> Terms:
    sign = 2 * y - 1
    value = exp(-sign * raw)
    return Terms(value, -sign * value, value)


@vectorized(32)
def log_sum_exp(
    scores: Float64s, step: Int64, n_outputs: Int32, n: Int32, result: Float64s, spare: Float64s
) -> None:
    """Write the softmax's log normaliser for `n` rows, whose outputs' scores lie `step` apart."""
    for i in range(team.lane(), n, team.size()):
        result[i] = scores[i]
        spare[i] = 0
    for output in range(1, n_outputs):
        for i in range(team.lane(), n, team.size()):
            score = scores[output * step + i]
            result[i] = score if score > result[i] else result[i]
    for output in range(n_outputs):
        for i in range(team.lane(), n, team.size()):
            spare[i] += exp(scores[output * step + i] - result[i])
    for i in range(team.lane(), n, team.size()):
        result[i] += log(spare[i])


def softmax(is_true: Bool, score: Float64, normaliser: Float64) -> Terms:
    """Log loss for one class of several. The value is the row's if this class is the true one."""
    chance = exp(score - normaliser)
    return Terms(normaliser - score, chance - float64(is_true), chance * (1 - chance))


class Rows(NamedTuple):
    """Targets and raw scores on the host, and room for their `Terms`."""

    y: Float64s
    raw: Float64s  # (n_outputs, n)
    terms: Float64s  # (3, n_outputs, n)
    n: Int32
    n_outputs: Int32
    parameter: Float64


def _write(rows: Rows, index: Int64, terms: Terms) -> None:
    size = int64(rows.n) * rows.n_outputs
    rows.terms[index] = terms.value
    rows.terms[size + index] = terms.gradient
    rows.terms[2 * size + index] = terms.hessian


def apply_formula(task: Int32, rows: Rows) -> None:
    """Write each row's loss, gradient and hessian under `FORMULA`."""
    for i in range(team.lane(), rows.n, team.size()):
        _write(rows, i, FORMULA(rows.y[i], rows.raw[i], rows.parameter))


def apply_softmax(task: Int32, rows: Rows) -> None:
    """Write each row's multiclass log loss, gradients and hessians."""
    log_sum_exp(rows.raw, rows.n, rows.n_outputs, rows.n, rows.terms, team.tail(rows.terms, rows.n))
    for i in range(team.lane(), rows.n, team.size()):
        normaliser = rows.terms[i]
        for output in range(rows.n_outputs):
            index = int64(output) * rows.n + i
            _write(rows, index, softmax(rows.y[i] == output, rows.raw[index], normaliser))


_apply_formula, _apply_softmax = Kernel(apply_formula), Kernel(apply_softmax)


def on_host(formula: Callable[..., Terms], parameter: float, y: Any, raw: Any) -> tuple[Any, ...]:
    """The terms of each row. With several columns in `raw`, the formula is `softmax`."""
    y, by_output = np.ascontiguousarray(y, float), np.ascontiguousarray(np.transpose(raw), float)
    if y.ndim != 1 or by_output.ndim > 2 or by_output.shape[-1] != len(y):
        raise ValueError(f"y has shape {y.shape}, which does not fit raw's {np.shape(raw)}.")
    terms = np.empty((3, *by_output.shape))
    if by_output.ndim == 1:
        Cpu().launch(
            _apply_formula, 1, Rows(y, by_output, terms, len(y), 1, parameter), formula=formula
        )
        return tuple(terms)
    if formula is not logistic or len(by_output) < 2:
        raise ValueError(
            "Only log loss takes one column of raw scores for each of several classes."
        )
    Cpu().launch(_apply_softmax, 1, Rows(y, by_output, terms, len(y), len(by_output), 0))
    return terms[0, y.astype(int), np.arange(len(y))], terms[1].T, terms[2].T
