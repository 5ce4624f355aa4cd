"""Sums histograms and row counts over the workers of a cluster, between a round's launches.

All workers then search the same histograms, and so grow the same trees.
"""

from typing import Any

import numpy as np

from ...backend import Device
from ..collective import Communicator
from ..numeric.runs import enumerate_runs
from .records import STRIDE, Job, Pair, Progress
from .views import n_summed_children, store_index


class HistogramAllreduce:
    """The collective steps of a round. Each method is one."""

    def __init__(self, device: Device, job: Job, comm: Communicator) -> None:
        self.device, self.job, self.comm = device, job, comm
        feature, bin_ = enumerate_runs(device.to_host(job.table.n_bins))
        planes = np.arange(0, job.layout.n_cells, job.table.row_bytes * STRIDE)
        self.cells = device.to_device((planes[:, None] + feature * STRIDE + bin_).ravel())

    def _progress(self) -> np.ndarray:
        return self.device.records_to_host(Progress, self.job.work.progress)

    def count_roots(self) -> None:
        """Add up the workers' counts of the rows in each root."""
        progress = self._progress()
        self._count(progress, progress["n_nodes"])

    def count_children(self) -> None:
        """Add up the workers' counts of the rows in the last step's children."""
        progress = self._progress()
        self._count(progress, 2 * progress["n_pairs"])

    def _count(self, progress: np.ndarray, n_new: np.ndarray) -> None:
        """Add up the rows of each tree's newest nodes."""
        place: Any
        layout, (place, age) = self.job.layout, enumerate_runs(n_new)
        if len(place):
            trees = store_index(layout, place, int(self.device.to_host(self.job.clock)[0]) - 1)
            nodes = trees * layout.max_nodes + progress["n_nodes"][place] - 1 - age
            n_rows = self.job.store.n_rows.reshape(-1)
            self.comm.allreduce_in_place(self.device, n_rows, self.device.to_device(nodes))

    def add_histograms(self) -> None:
        """Add up the workers' partial histograms. Only the summed children's used bins travel."""
        device, layout = self.device, self.job.layout
        pairs: Any = device.records_to_host(Pair, self.job.work.pairs)
        pairs = pairs.reshape(layout.wave_size, 1, -1)
        is_live = np.arange(layout.width) < self._progress()["n_pairs"][:, None, None]
        n_summed = n_summed_children(pairs["is_searched"], pairs["inherits"], pairs["n_children"])
        summed = np.flatnonzero(is_live & (np.arange(2)[:, None] < n_summed))
        if len(summed):
            partials = self.job.work.partials.reshape(-1, layout.n_copies, layout.n_cells)
            children = device.to_device(summed)
            if layout.n_copies > 1:
                partials[children, 0] = partials[children].sum(axis=1)
                partials[children, 1:] = 0
            places = children[:, None] * (layout.n_copies * layout.n_cells) + self.cells
            self.comm.allreduce_in_place(device, partials.reshape(-1), places)
