"""The random draws behind an ensemble's members."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from .._engine.data.sampling import Bootstrap


@dataclass(frozen=True, eq=False)
class Draws:
    #: By member, or by round of gradient boosting.
    seeds: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    #: Pairs of how rows were drawn and for how many members in turn. Counts are recomputed.
    row_draws: tuple[tuple[Bootstrap, int], ...] = ()
    #: In bagging, each member's features, ascending, with repeats.
    features: tuple[np.ndarray, ...] = ()
    #: In a forest, the rows of the last fit.
    n_rows: int = 0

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
        """The rows that each member drew, sorted, with repeats."""
        return (np.arange(len(counts)).repeat(counts) for counts in self.row_counts())
