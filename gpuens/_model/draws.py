"""Which rows and features a bagging's members have."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._engine.data.sampling import Bootstrap


@dataclass(frozen=True, eq=False)
class Draws:
    seeds: np.ndarray
    #: How rows were drawn in each fit that added members, and for how many. Counts are recomputed.
    row_draws: list[tuple[Bootstrap, int]]
    #: Each member's features, ascending, with repeats.
    features: list[np.ndarray]

    def __add__(self, more: "Draws") -> "Draws":
        seeds = np.concatenate([self.seeds, more.seeds])
        return Draws(seeds, self.row_draws + more.row_draws, self.features + more.features)

    def row_counts(self) -> Iterator[np.ndarray]:
        """How often each member drew each row."""
        first = 0
        for draw, n_members in self.row_draws:
            yield from draw.host_counts(self.seeds[first : first + n_members])
            first += n_members

    def samples(self) -> Iterator[np.ndarray]:
        return (np.arange(len(counts)).repeat(counts) for counts in self.row_counts())
