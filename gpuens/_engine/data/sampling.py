"""Samples rows or features for each member of an ensemble, as counts recomputed from seeds."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...backend import Device, Kernel, team
from ...backend.cpu.device import Cpu
from ...backend.dialect import (
    Bool,
    Float64s,
    Int32,
    Int32s,
    Int64,
    Int64s,
    UInt64,
    UInt64s,
    int32,
    int64,
    uint64,
)
from ..numeric.arithmetic import INFINITY_BITS, log, magnitude
from ..numeric.random import derive, fixed_point_below, fraction, tree_keys

ROWS, FEATURES = 1, 4

_DIGIT_BITS = 8
_DIGITS = 1 << _DIGIT_BITS
#: The low bits of a priority are its row, so that no two are equal.
_ROW_MASK = (1 << 30) - 1


class Urn(NamedTuple):
    """A `Bootstrap` on the device: the rows to draw from, and their chances.

    Weighted rows lie end to end on [0, n_live), in fixed point. A draw is a point on that line.
    """

    ends: Int64s
    #: The row that holds each whole number, from which a draw's row is a step or two away.
    guide: Int32s
    #: Without replacement, the weights themselves serve.
    weights: Float64s
    weighted: Bool
    replace: Bool
    purpose: Int32
    n_rows: Int32
    n_live: Int32
    n_draws: Int32


class Draws(NamedTuple):
    """Each tree's random key, and how often it has drawn each row."""

    keys: UInt64s
    counts: Int32s  # (n_trees, n_rows), zero at the start
    #: The teams that share one tree's draws with replacement.
    n_parts: Int32


def draw_bootstraps(task: Int32, urn: Urn, draws: Draws) -> None:
    """Make a part of one tree's draws with replacement."""
    key = draws.keys[task // draws.n_parts]
    counts = team.tail(draws.counts, int64(task // draws.n_parts) * urn.n_rows)
    first = int64(task % draws.n_parts) * urn.n_draws // draws.n_parts
    last = int64(task % draws.n_parts + 1) * urn.n_draws // draws.n_parts
    for draw in range(first + team.lane(), last, team.size()):
        point = fixed_point_below(derive(key, uint64(draw)), urn.n_live)
        row = int32(point >> 31)
        if urn.weighted:
            row = urn.guide[row]
            while urn.ends[row] <= point:
                row += 1
        team.add(counts, row, 1)


def _priority(urn: Urn, key: UInt64, row: Int32) -> Int64:
    """A row's random priority: the lowest are drawn.

    With weights it is an exponential waiting time, with the weight as its rate.
    """
    priority = int64(derive(key, uint64(row)) >> uint64(1))
    if urn.weighted:
        wait = magnitude(log(1 - fraction(derive(key, uint64(row)))))
        priority = team.to_bits(wait / urn.weights[row]) if urn.weights[row] > 0 else INFINITY_BITS
    return (priority & ~_ROW_MASK) | row


def draw_distinct(task: Int32, urn: Urn, draws: Draws) -> None:
    """Draw one tree's rows without replacement, by a radix select among their priorities."""
    digit_counts = team.scratch(int32, _DIGITS)
    key = draws.keys[task]
    prefix = int64(0)
    n_wanted = urn.n_draws
    n_open = urn.n_rows
    shift = int32(64)
    while n_wanted < n_open:
        shift -= _DIGIT_BITS
        for digit in range(team.lane(), _DIGITS, team.size()):
            digit_counts[digit] = 0
        team.sync()
        for row in range(team.lane(), urn.n_rows, team.size()):
            top = _priority(urn, key, row) >> shift
            if top >> _DIGIT_BITS == prefix:
                team.add(digit_counts, top & (_DIGITS - 1), 1)
        team.sync()
        digit = int32(0)
        while digit_counts[digit] < n_wanted:
            n_wanted -= digit_counts[digit]
            digit += 1
        n_open = digit_counts[digit]
        prefix = (prefix << _DIGIT_BITS) | digit
        team.sync()
    counts = team.tail(draws.counts, int64(task) * urn.n_rows)
    for row in range(team.lane(), urn.n_rows, team.size()):
        counts[row] = int32(shift == 64 or _priority(urn, key, row) >> shift <= prefix)


_draw_bootstraps = Kernel(draw_bootstraps, lanes=256)
_draw_distinct = Kernel(draw_distinct, lanes=1024)


@dataclass(frozen=True)
class Bootstrap:
    """`n_draws` draws, with chances proportional to `weights` if there are any."""

    n_rows: int
    n_draws: int
    weights: np.ndarray | None = None
    replace: bool = True
    purpose: int = ROWS

    def urn(self, device: Device) -> Urn:
        """The form that `draw_counts` takes."""
        plain = Urn(
            None,
            None,
            None,
            False,
            self.replace,
            self.purpose,
            self.n_rows,
            self.n_rows,
            self.n_draws,
        )
        if self.weights is None:
            return plain
        if not self.replace:
            relative = np.maximum(self.weights / self.weights.max(), 1e-300) * (self.weights > 0)
            return plain._replace(weights=device.to_device(relative), weighted=True)
        live = np.flatnonzero(self.weights)
        running = np.cumsum(self.weights / self.weights.max())
        ends = (running * (len(live) / running[-1]) * 2.0**31).astype(np.int64)
        ends[live[-1] :] = np.iinfo(np.int64).max
        guide = np.searchsorted(ends, np.arange(len(live)) << 31, side="right").astype(np.int32)
        ends, guide = device.to_device(ends), device.to_device(guide)
        return plain._replace(ends=ends, guide=guide, weighted=True, n_live=len(live))

    def host_counts(self, seeds: np.ndarray) -> Iterator[np.ndarray]:
        """For each seed in turn, how often each row is drawn."""
        urn = self.urn(Cpu())
        for seed in seeds:
            yield draw_counts(Cpu(), urn, seed[None])[0]


def draw_counts(device: Device, urn: Urn, seeds: np.ndarray) -> Any:
    """How often each tree draws each row, in one launch; shape (n_trees, n_rows)."""
    keys = device.to_device(tree_keys(seeds, urn.purpose))
    n_parts = 1
    if urn.replace and not device.solo:
        n_parts = -(-urn.n_draws // device.tuning.rows_per_task)
    draws = Draws(keys, device.xp.zeros((len(seeds), urn.n_rows), np.int32), n_parts)
    kernel = _draw_bootstraps if urn.replace else _draw_distinct
    device.launch(kernel, len(seeds) * n_parts, urn, draws)
    return draws.counts
