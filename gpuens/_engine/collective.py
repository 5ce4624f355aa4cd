"""Collective operations among the workers of a distributed fit.

Each worker holds some partitions of the rows, and all run the same code. All must call the methods
marked *collective* in the same order, from one thread. A single machine uses `LOCAL`. No result
depends on how the rows are shared out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..backend import Device
from .numeric.runs import enumerate_runs, run_starts

#: Beyond this, each worker adds up one slice, so what it sends does not grow with their number.
_SLICED_FROM_BYTES = 1 << 16


class Communicator:
    """One worker's end of the collectives. A subclass for a cluster overrides `all_to_all`."""

    def __init__(self, rank: int, size: int, owners: Sequence[int], lengths: Sequence[int]) -> None:
        """`owners` and `lengths` give each partition's worker and number of rows, in order."""
        self.rank, self.size = rank, size
        self._owners, self._lengths = np.array(owners, int), np.array(lengths, int)

    def all_to_all(self, outgoing: list[Any]) -> list[Any]:
        """Collective: send each worker its item, and get one from each. Items are read-only."""
        return outgoing

    def allgather(self, own: Any) -> list[Any]:
        """Collective: every worker's value, by rank."""
        return self.all_to_all([own] * self.size)

    def allreduce_min(self, own: Any) -> Any:
        """Collective: the elementwise minimum of the workers' values."""
        return np.min(self.allgather(own), axis=0)

    def allreduce_max(self, own: Any) -> Any:
        """Collective: the elementwise maximum of the workers' values."""
        return np.max(self.allgather(own), axis=0)

    def allreduce_sum(self, own: Any) -> Any:
        """Collective: the elementwise sum of the workers' integers."""
        if self.size <= 2 or np.asarray(own).nbytes < _SLICED_FROM_BYTES:
            first, *others = self.allgather(own)
            return sum(others, first)
        share = sum(self.all_to_all(np.array_split(own.ravel(), self.size)))
        return np.concatenate(self.allgather(share)).reshape(own.shape)

    def allreduce_in_place(self, device: Device, array: Any, index: Any) -> None:
        """Collective: replace `array[index]`, integers on `device`, by its sum over workers."""
        if self.size > 1:
            own = device.to_host(array[index])
            # What is sent must not change, and a slice on a CPU is the array itself.
            array[index] = device.to_device(
                self.allreduce_sum(own if own.flags.owndata else own.copy())
            )

    def total(self, values: np.ndarray) -> float:
        """Collective: the sum of all workers' floats, in fixed point, so in any order."""
        shift = self._shift(max(values.max(initial=0), -values.min(initial=0)), len(values))
        return float(np.ldexp(float(self.allreduce_sum(_fixed(values, shift).sum())), -shift))

    def totals(self, labels: np.ndarray, weights: np.ndarray | None, n_labels: int) -> np.ndarray:
        """Collective: `np.bincount` over all workers, with a precision for each label's sum."""
        if weights is None or weights.dtype.kind != "f":
            return self.allreduce_sum(
                np.bincount(labels, weights, n_labels).astype(np.int64)
            ).astype(float)
        largest, sums = np.zeros(n_labels), np.zeros(n_labels, np.int64)
        np.maximum.at(largest, labels, weights)
        shifts = self._shift(largest, len(labels))
        np.add.at(sums, labels, _fixed(weights, shifts[labels]))
        return np.ldexp(self.allreduce_sum(sums).astype(float), -shifts)

    def _shift(self, largest: Any, n: int) -> Any:
        return (
            62 - int(self.allreduce_sum(n)).bit_length() - np.frexp(self.allreduce_max(largest))[1]
        )

    @property
    def n_rows(self) -> int:
        return int(self._lengths.sum())

    @cached_property
    def row_numbers(self) -> np.ndarray:
        """The indices of this worker's rows among all rows."""
        return self._numbers_of(self._lengths)

    def places(self, rows: np.ndarray) -> np.ndarray:
        """Collective: the positions of `rows`, which ascend, among all workers' `rows`."""
        return self._numbers_of(self._lengths_of(rows))

    def join(self, own: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """Collective: concatenate, in row order, each worker's array for its rows or `rows`."""
        if self.size == 1:
            return own
        lengths = self._lengths if rows is None else self._lengths_of(rows)
        return self.in_order(self.allgather(own), lengths)

    def in_order(self, pieces: list[np.ndarray], lengths: np.ndarray | None = None) -> np.ndarray:
        """Interleave one array per worker into the order of the partitions."""
        lengths, taken, parts = self._lengths if lengths is None else lengths, [0] * self.size, []
        for owner, length in zip(self._owners, lengths, strict=True):
            parts += [pieces[owner][taken[owner] : taken[owner] + length]] * bool(length)
            taken[owner] += length
        return np.concatenate(parts)

    def _lengths_of(self, rows: np.ndarray) -> np.ndarray:
        own = self._lengths * (self._owners == self.rank)
        return self.allreduce_sum(np.diff(np.searchsorted(rows, run_starts(own))))

    def _numbers_of(self, lengths: np.ndarray) -> np.ndarray:
        partition, place = enumerate_runs(lengths * (self._owners == self.rank))
        return run_starts(lengths)[partition] + place


def _fixed(values: np.ndarray, shift: Any) -> np.ndarray:
    return np.ldexp(values, shift).astype(np.int64)


LOCAL = Communicator(0, 1, [], [])


@dataclass(frozen=True)
class Shard:
    """Stands for all of X, on a worker that holds only its `own` rows."""

    own: Any
    comm: Communicator

    @property
    def shape(self) -> tuple[int, int]:
        return self.comm.n_rows, self.own.shape[1]


def own_rows(X: Any) -> tuple[Any, Communicator]:
    """This worker's rows of X, which may be a `Shard`, and its communicator."""
    return (X.own, X.comm) if isinstance(X, Shard) else (X, LOCAL)
