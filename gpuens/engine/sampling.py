"""Bootstraps: how often each tree draws each row. They are recomputed from seeds, never stored."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..backend import Device, Kernel, team
from ..backend.cpu import Cpu
from ..backend.dialect import Bool, Int32, Int32s, Int64s, UInt64s, int32, int64, uint64
from .keyed_random import derive, fixed_point_below, tree_keys

_BOOTSTRAP = 1


class Urn(NamedTuple):
    """Weighted rows lie end to end on [0, n_live), in fixed point. A draw is a point on it."""

    ends: Int64s
    #: The row that holds each whole number, from which a draw's row is a step or two away.
    guide: Int32s
    weighted: Bool
    n_rows: Int32
    n_live: Int32
    n_draws: Int32


class Draws(NamedTuple):
    keys: UInt64s
    counts: Int32s  # (n_trees, n_rows), zero at the start


def draw_bootstraps(task: Int32, urn: Urn, draws: Draws) -> None:
    key = draws.keys[task]
    counts = team.tail(draws.counts, int64(task) * urn.n_rows)
    for draw in range(team.lane(), int64(urn.n_draws), team.size()):
        point = fixed_point_below(derive(key, uint64(draw)), urn.n_live)
        row = int32(point >> 31)
        if urn.weighted:
            row = urn.guide[row]
            while urn.ends[row] <= point:
                row += 1
        team.add(counts, row, 1)


_draw_bootstraps = Kernel(draw_bootstraps, lanes=512)


@dataclass(frozen=True)
class Bootstrap:
    """`n_draws` draws with replacement, with chances proportional to `weights` if there are any."""

    n_rows: int
    n_draws: int
    weights: np.ndarray | None = None

    def urn(self, device: Device) -> Urn:
        if self.weights is None:
            return Urn(None, None, False, self.n_rows, self.n_rows, self.n_draws)
        live = np.flatnonzero(self.weights)
        running = np.cumsum(self.weights / self.weights.max())
        ends = (running * (len(live) / running[-1]) * 2.0**31).astype(np.int64)
        ends[live[-1] :] = np.iinfo(np.int64).max
        guide = np.searchsorted(ends, np.arange(len(live)) << 31, side="right").astype(np.int32)
        on_device = device.to_device(ends), device.to_device(guide)
        return Urn(*on_device, True, self.n_rows, len(live), self.n_draws)

    def host_counts(self, seeds: np.ndarray) -> Iterator[np.ndarray]:
        urn = self.urn(Cpu())
        for seed in seeds:
            yield draw_counts(Cpu(), urn, seed[None])[0]


def draw_counts(device: Device, urn: Urn, seeds: np.ndarray) -> Any:
    """One launch for all trees; shape (n_trees, n_rows)."""
    keys = device.to_device(tree_keys(seeds, _BOOTSTRAP))
    draws = Draws(keys, device.xp.zeros((len(seeds), urn.n_rows), np.int32))
    device.launch(_draw_bootstraps, len(seeds), urn, draws)
    return draws.counts
