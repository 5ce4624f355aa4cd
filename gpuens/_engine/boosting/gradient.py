"""The rounds of gradient boosting. Scores, gradients and trees stay on the device between them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...backend import Device, Kernel, Launch
from ..collective import Communicator
from ..data import bins
from ..hist_grower import HistGrower, Statistics, flatten
from ..hist_grower.grower import Step, run_steps
from ..hist_grower.partition import Scores
from ..hist_grower.records import IN_BAG, VALIDATION
from ..numeric.exact_sums import zero_sums
from ..numeric.random import tree_keys
from ..tree.flat import Trees
from ..tree.limits import Limits
from . import derivatives, outliers, quantiles
from .chunks import ROUNDS, batches, n_chunks
from .derivatives import (
    DERIVATIVES,
    LOSSES,
    N_ROLES,
    PACKED_BITS,
    WEIGHTS,
    WIDE_BITS,
    Addends,
    Fit,
    History,
)
from .objective import Objective
from .order_statistics import N_SHARED_STEPS, shared_passes
from .zero_targets import NO_REGULARIZATION, regularization_for

#: With more rows, 30 bits for a sum leave too few for a row.
_MAX_PACKED_ROWS = 1 << 24
_MAX_LEAF_TEAMS = 256


@dataclass(frozen=True)
class GradientTask:
    """The data and parameters of gradient boosting."""

    #: Pairs of X and the rows to take from it: those to fit, then any for validation.
    parts: list[tuple[Any, np.ndarray]]
    categorical: np.ndarray
    #: These two follow the rows of `parts`. Weights are positive and at most 1.
    y: np.ndarray
    weights: np.ndarray | None
    #: Whether y holds quantities, which may have outliers, and not classes or grades.
    regresses: bool
    #: Each part's first scores; shape (n_outputs, 1 or its n_rows).
    starts: list[np.ndarray]
    #: The user's weight for a weight of 1 here.
    weight_scale: float
    objective: Objective
    limits: Limits
    max_bins: int
    learning_rate: float
    subsample: float
    l2: float
    comm: Communicator

    @property
    def n_outputs(self) -> int:
        return len(self.starts[0])

    @property
    def n_fitted(self) -> int:
        return len(self.parts[0][1])

    @property
    def fitted_weights(self) -> np.ndarray | None:
        return None if self.weights is None else self.weights[: self.n_fitted]


class Batch(NamedTuple):
    """The trees of some rounds, and the losses before and after each."""

    trees: Trees
    #: Mean loss by role; shape (n_rounds + 1, N_ROLES). Row 0 holds only in the first batch.
    losses: np.ndarray


def integer_weights(weights: np.ndarray, total: float, bits: int) -> tuple[np.ndarray, float]:
    """Positive integers that sum to about `2 ** bits` where these sum to `total`; their unit."""
    unit = float(np.ldexp(1.0, np.frexp(total)[1] - bits))
    return np.clip(np.rint(weights / unit), 1, 2.0**bits).astype(np.int64), unit


class GradientRounds:
    """Bins the data and prepares the steps of a round, which `run` repeats."""

    def __init__(self, device: Device, task: GradientTask, n_rounds: int) -> None:
        self.device, self.task = device, task
        self.n_all_fitted = self.total_weight = task.comm.allreduce_sum(task.n_fitted)
        if task.fitted_weights is not None:
            self.total_weight = task.comm.total(task.fitted_weights)
        found = self._find_outliers()
        self.is_packed = not (found.needs_wide_sums or self.n_all_fitted > _MAX_PACKED_ROWS)
        #: What trees are grown on. Losses and the sizes of nodes keep the task's own weights.
        self.weights, self.l2 = task.weights, task.l2 / task.weight_scale
        if found.needs_wide_sums and task.weights is not None:
            fitted, held = np.split(task.weights, [task.n_fitted])
            fitted, self.l2 = outliers.narrow_gaps(fitted, self.l2, task.comm)
            self.weights = np.concatenate([fitted, held])
        table, self.edges = bins.encode(
            device, task.parts, task.categorical, task.max_bins, task.comm, found.rows
        )
        self.grower = self._grower(table, n_rounds)
        self.fit = fit = self._fit()
        self.history = device.xp.zeros((self.grower.capacity + 1, fit.n_columns), np.float64)
        prepare, objective = self.grower.prepare, task.objective

        evaluate = objective.evaluation(self.grower, fit)
        record = self._adding_up(History(self.history, True))
        n_tasks = n_chunks(task.n_fitted)
        setup: list[Step] = (
            [prepare(derivatives.DRAW_SAMPLE, n_tasks, fit)] if task.subsample < 1 else []
        )
        reevaluate: list[Step] = []
        update_leaves = []
        if objective.leaf_quantile:
            residuals = self._residuals()
            update_leaves = self._leaf_updates(residuals)
            if objective.inlier_share:
                setup.append(prepare(quantiles.GATHER_DISTANCES, n_tasks, fit, residuals))
                if self.grower.layout.n_blocks > 1:
                    setup += self._shared_steps(quantiles.NARROW_HUBER_DELTA, 1, residuals)
                setup.append(prepare(quantiles.SET_HUBER_DELTA, 1, fit, residuals))
                reevaluate = [*evaluate, *self._adding_up(History(self.history, False))]
        self.initial_steps = [*setup, *evaluate, *record]
        self.round = [
            *setup,
            *reevaluate,
            prepare(derivatives.QUANTISE_GRADIENTS, task.n_outputs * n_tasks, fit),
            *self.grower.round(Scores(fit.scores, self.rate), update_leaves),
            *evaluate,
            *record,
        ]

    @property
    def rate(self) -> float:
        return self.task.learning_rate * self.task.objective.damping

    def _find_outliers(self) -> outliers.Outliers:
        task, most = self.task, bins.most_isolated(self.task.max_bins)
        is_sensitive = task.regresses and not task.objective.leaf_quantile
        y = task.y[: task.n_fitted] if is_sensitive else None
        return outliers.find_outliers(y, task.fitted_weights, self.total_weight, most, task.comm)

    def _grower(self, table: bins.Binned, n_rounds: int) -> HistGrower:
        task, to_device = self.task, self.device.to_device
        roles = self.device.xp.full(table.n_rows, VALIDATION, np.uint8)
        roles[: task.n_fitted] = IN_BAG
        sizes, self.weight_unit, count_bits = None, task.weight_scale, 32
        if task.weights is not None:
            bits = PACKED_BITS
            if not self.is_packed:  # weights get all the bits that the count of rows can spare
                count_bits = int(self.n_all_fitted).bit_length() * (task.limits.min_rows_leaf > 1)
                bits = WIDE_BITS - count_bits
            weights, unit = integer_weights(task.weights, self.total_weight, bits)
            sizes = to_device(weights << count_bits | min(count_bits, 1))
            self.weight_unit = unit * task.weight_scale
        elif task.limits.min_rows_leaf > 1 or task.limits.min_weight_fraction_leaf > 0:
            sizes = self.device.xp.full(table.n_rows, 1 << 32 | 1, np.int64)
        statistics = Statistics(
            n_outputs=task.n_outputs,
            packed=self.is_packed,
            count_bits=count_bits,
            weighs_apart=True,
            weighted=task.weights is not None,
            max_value=task.objective.max_step,
        )
        inputs = {"roles": roles, "labels": None, "sizes": sizes}
        inputs["has_held_out"] = task.subsample < 1 or len(task.parts) > 1
        return HistGrower(
            self.device, table, task.limits, statistics, n_rounds, task.comm, **inputs
        )

    def _fit(self) -> Fit:
        task, xp, to_device = self.task, self.device.xp, self.device.to_device
        n_columns = DERIVATIVES + 2 * task.n_outputs
        places = None
        if task.subsample < 1 and task.comm.size > 1:
            places = to_device(task.comm.places(task.parts[0][1]).astype(np.int32))
        scores = xp.empty((task.n_outputs, len(task.y)), np.float64)
        for rows, start in zip(
            (slice(task.n_fitted), slice(task.n_fitted, None)), task.starts, strict=False
        ):
            scores[:, rows] = to_device(start)
        true_weights = None if self.weights is task.weights else task.weights
        regularization = NO_REGULARIZATION
        if task.objective.regularizes_zeros:
            y, extra_hessian = task.y[: task.n_fitted], task.objective.extra_hessian
            regularization = regularization_for(
                y, task.fitted_weights, self.total_weight, extra_hessian, task.comm
            )
        return Fit(
            y=to_device(task.y),
            weights=None if self.weights is None else to_device(self.weights),
            weighted=self.weights is not None,
            true_weights=None if true_weights is None else to_device(true_weights),
            is_narrowed=true_weights is not None,
            scores=scores,
            parameter=xp.full(1, task.objective.parameter, np.float64),
            n_fitted=task.n_fitted,
            n_all_fitted=self.n_all_fitted,
            places=places,
            has_places=places is not None,
            n_roles=N_ROLES if task.subsample < 1 else len(task.parts),
            chunk_sums=zero_sums(self.device, n_columns * n_chunks(len(task.y))),
            totals=xp.zeros(n_columns, np.float64),
            n_columns=n_columns,
            subsample=task.subsample,
            sample_weight=task.subsample * self.total_weight,
            min_hessian=task.objective.min_hessian,
            regularization=regularization,
            l2=self.l2,
        )

    def _adding_up(self, history: History) -> list[Step]:
        """The steps that total the losses and derivatives: over chunks, then over workers."""
        device, comm, n_columns = self.device, self.task.comm, self.fit.n_columns
        sums, shared = zero_sums(device, n_columns), zero_sums(device, n_columns * comm.size)

        def add_up(partial_sums: Any) -> Launch:
            addends = Addends(partial_sums, len(partial_sums) // n_columns, sums)
            return self.grower.prepare(derivatives.ADD_UP, n_columns, self.fit, addends, history)

        def share() -> None:
            by_column = np.stack(comm.allgather(device.to_host(sums).copy()), axis=1)
            shared[...] = device.to_device(by_column.reshape(shared.shape))

        own = add_up(self.fit.chunk_sums)
        return [own] if comm.size == 1 else [own, share, add_up(shared)]

    def _residuals(self) -> quantiles.Residuals:
        task, xp, to_device = self.task, self.device.xp, self.device.to_device
        row_weights = None
        if self.weights is not None:
            total, bits = self.total_weight, 52
            if not self.is_packed:
                total, bits = task.comm.total(self.weights[: task.n_fitted]), WIDE_BITS
            row_weights = to_device(integer_weights(self.weights, total, bits)[0])
        layout, n_teams = self.grower.layout, min(self.grower.layout.max_nodes, _MAX_LEAF_TEAMS)
        ends = np.minimum(np.arange(layout.n_blocks + 1) * layout.block_rows, task.n_fitted)
        n_parts = self._n_parts(n_teams)
        n_shared = min(layout.max_nodes, quantiles.MAX_SHARED_NODES) if n_parts > 1 else 1
        return quantiles.Residuals(
            row_weights=row_weights,
            values=xp.empty(len(task.y), np.float64),
            weights=xp.empty(len(task.y), np.int64),
            blocks=to_device(ends[:-1] << 32 | np.diff(ends)),
            leaf_quantile=task.objective.leaf_quantile,
            inlier_share=task.objective.inlier_share,
            deviations=xp.zeros((layout.max_nodes, 2), np.int64),
            passes=shared_passes(self.device, n_shared),
            shared_from_rows=self.device.tuning.rows_per_task if n_parts > 1 else task.n_fitted,
            n_parts=n_parts,
            n_leaf_teams=n_teams,
        )

    def _n_parts(self, n_samples: int) -> int:
        """How many parts each sample is cut into, so that together they keep the device busy."""
        n_wanted = self.device.tuning.enough_tasks * self.device.n_workers
        return max(min(n_wanted // n_samples, self.grower.layout.n_blocks), 1)

    def _shared_steps(
        self, kernel: Kernel, n_samples: int, residuals: quantiles.Residuals
    ) -> list[Launch]:
        """The launches in which many teams narrow down each sample's quantile."""
        n_parts = self._n_parts(n_samples)
        return [
            self.grower.prepare(kernel, n_samples * n_parts, residuals, quantiles.Step(x, n_parts))
            for x in range(N_SHARED_STEPS)
        ]

    def _leaf_updates(self, residuals: quantiles.Residuals) -> list[Launch]:
        """The launches that replace Newton steps by a robust loss's leaf values."""
        prepare, n_teams = self.grower.prepare, residuals.n_leaf_teams
        n_blocks = self.grower.layout.n_blocks
        launches = [prepare(quantiles.GATHER_RESIDUALS, n_blocks, self.fit, residuals)]
        if residuals.n_parts > 1:
            launches += self._shared_steps(quantiles.NARROW_LEAVES, n_teams, residuals)
        launches.append(prepare(quantiles.SET_LEAF_QUANTILES, n_teams, residuals))
        if residuals.inlier_share:
            n_tasks = n_teams * residuals.n_parts
            launches.append(prepare(quantiles.SUM_DEVIATIONS, n_tasks, self.fit, residuals))
            launches.append(prepare(quantiles.SHIFT_HUBER_LEAVES, 1, self.fit, residuals))
        if self.task.limits.monotonic_cst is not None:
            launches.append(prepare(quantiles.ENFORCE_MONOTONIC_CST, 1))
        return launches

    def run(self, seeds: np.ndarray, most: int) -> Iterator[Batch]:
        """Run a round per seed, and yield the results of at most `most` at a time."""
        keys = tree_keys(seeds, ROUNDS)
        for batch in batches(
            len(seeds), min(most, self.grower.capacity), self.task.comm.allreduce_min
        ):
            n_rounds = batch.stop - batch.start
            self.grower.rewind(keys[batch])
            if batch.start == 0:
                run_steps(self.device, self.initial_steps)
            run_steps(self.device, self.round, n_rounds)
            history = self.device.to_host(self.history[: n_rounds + 1])
            if not np.isfinite(history[:, DERIVATIVES:]).all():
                raise ValueError(
                    f"The loss {self.task.objective.name} gave a gradient or hessian that is not "
                    f"finite, by round {batch.stop}."
                )
            trees = flatten(
                self.grower.collect(n_rounds),
                self.edges,
                self.task.categorical,
                self.task.n_outputs,
                rate=self.rate,
                weight_unit=self.weight_unit,
            )
            with np.errstate(invalid="ignore"):
                losses = history[:, LOSSES:WEIGHTS] / history[:, WEIGHTS:DERIVATIVES]
            yield Batch(trees, losses * self.task.objective.score_factor)
