"""The seam for fitting on several machines.

Each member of a *crew* holds some partitions of the rows, and all run the same code. They must
call the collective methods in the same order, from one thread. One machine is the crew `LOCAL`.
No result depends on how the rows are shared out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..backend import Device
from .numeric.runs import enumerate_runs, run_starts

#: Beyond this, each member adds up one slice, so the bytes that it sends do not grow with the crew.
_SLICED_FROM_BYTES = 1 << 16


class Communicator:
    def __init__(self, rank: int, size: int, owners: Sequence[int], lengths: Sequence[int]) -> None:
        """`owners` and `lengths` describe all the partitions, in order."""
        self.rank, self.size = rank, size
        self._owners, self._lengths = np.array(owners, int), np.array(lengths, int)

    def all_to_all(self, outgoing: list[Any]) -> list[Any]:
        """Collective: send each member its item, and get one from each. Items are read-only."""
        return outgoing

    def allgather(self, own: Any) -> list[Any]:
        return self.all_to_all([own] * self.size)

    def allreduce_min(self, own: Any) -> Any:
        return np.min(self.allgather(own), axis=0)

    def allreduce_max(self, own: Any) -> Any:
        return np.max(self.allgather(own), axis=0)

    def allreduce_sum(self, own: Any) -> Any:
        """Of integers."""
        if self.size <= 2 or np.asarray(own).nbytes < _SLICED_FROM_BYTES:
            first, *others = self.allgather(own)
            return sum(others, first)
        share = sum(self.all_to_all(np.array_split(own.ravel(), self.size)))
        return np.concatenate(self.allgather(share)).reshape(own.shape)

    def allreduce_in_place(self, device: Device, array: Any, index: Any) -> None:
        if self.size > 1:
            own = device.to_host(array[index])
            # What is sent must not change, and a slice on a CPU is the array itself.
            array[index] = device.to_device(
                self.allreduce_sum(own if own.flags.owndata else own.copy())
            )

    def total(self, values: np.ndarray) -> float:
        """The sum of all members' floats, in fixed point."""
        shift = self._shift(max(values.max(initial=0), -values.min(initial=0)), len(values))
        return float(np.ldexp(float(self.allreduce_sum(_fixed(values, shift).sum())), -shift))

    def totals(self, labels: np.ndarray, weights: np.ndarray | None, n_labels: int) -> np.ndarray:
        """Like `np.bincount`, over all members. Each label's sum has a precision of its own."""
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
        """Where this member's rows are among all."""
        return self._numbers_of(self._lengths)

    def places(self, rows: np.ndarray) -> np.ndarray:
        """Collective: where these own rows, ascending, are among those that all members name."""
        return self._numbers_of(self._lengths_of(rows))

    def join(self, own: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """Collective: one array, in the rows' order, from each member's for its rows or `rows`."""
        if self.size == 1:
            return own
        lengths = self._lengths if rows is None else self._lengths_of(rows)
        return self.in_order(self.allgather(own), lengths)

    def in_order(self, pieces: list[np.ndarray], lengths: np.ndarray | None = None) -> np.ndarray:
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
    """Stands for all of X, in a member that holds only its `own` rows."""

    own: Any
    comm: Communicator

    @property
    def shape(self) -> tuple[int, int]:
        return self.comm.n_rows, self.own.shape[1]


def own_rows(X: Any) -> tuple[Any, Communicator]:
    return (X.own, X.comm) if isinstance(X, Shard) else (X, LOCAL)
