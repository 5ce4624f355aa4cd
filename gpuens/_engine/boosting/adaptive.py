"""The rounds of AdaBoost, with trees that grow on the device or with any other learner."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...backend import Device, Kernel, Launch
from ..collective import LOCAL
from ..data import bins
from ..hist_grower import HistGrower, Statistics, flatten
from ..hist_grower.grower import Step, run_steps
from ..hist_grower.partition import Scores
from ..numeric.random import tree_keys
from ..tree.flat import Trees
from ..tree.limits import Limits
from . import outliers, reweighting
from .chunks import ROUNDS, batches, n_chunks
from .reweighting import N_TOTALS, Draws, Units, Weights, target_bits

_LOSSES = {
    None: reweighting.MISCLASSIFICATION,
    "linear": reweighting.LINEAR,
    "square": reweighting.SQUARE,
    "exponential": reweighting.EXPONENTIAL,
}
_MAX_WEIGHT_RATIO = 1e300
_MAX_BINS = bins.N_BINS - 1


@dataclass(frozen=True)
class AdaptiveTask:
    """The targets and parameters of AdaBoost: SAMME for classes, R2 for regression."""

    #: Class numbers, or targets less their `origin`.
    y: np.ndarray
    origin: float
    #: Positive.
    weights: np.ndarray | None
    #: 0 for regression, which has a `loss`.
    n_classes: int
    loss: str | None
    learning_rate: float


@dataclass(frozen=True)
class TreeLearner:
    """The data and parameters of a base estimator that is a tree grown on the device."""

    X: Any
    rows: np.ndarray
    categorical: np.ndarray
    criterion: str
    limits: Limits


class Batch(NamedTuple):
    """The weighted errors and estimator weights of some rounds, and any trees that they grew."""

    errors: np.ndarray
    estimator_weights: np.ndarray
    trees: Trees | None


class AdaptiveRounds:
    """Runs an AdaBoost round per seed, with the sample weights on the device."""

    def __init__(self, device: Device, task: AdaptiveTask, seeds: np.ndarray) -> None:
        self.device, self.task, self.keys = device, task, tree_keys(seeds, ROUNDS)
        xp, n_rows = device.xp, len(task.y)
        self.n_chunks, self.reach = n_chunks(n_rows), float(max(task.y.max(), -task.y.min()))
        self.weights = Weights(
            logs=xp.zeros(n_rows, np.float64),
            integers=xp.empty(n_rows, np.int64),
            y=device.to_device(task.y).astype(np.float64, copy=False),
            predicted=xp.zeros(n_rows, np.float64),
            n_rows=n_rows,
            loss=_LOSSES[task.loss],
            n_classes=max(task.n_classes, 2),
            learning_rate=task.learning_rate,
            tolerance=self.reach * 2.0 ** (3 - target_bits(n_rows.bit_length())),
            totals=xp.zeros(N_TOTALS, np.int64),
            chunk_weights=xp.empty(self.n_chunks, np.int64),
            errors=xp.empty(len(seeds), np.float64),
            estimator_weights=xp.empty(len(seeds), np.float64),
        )
        if task.weights is not None:
            relative = np.maximum(task.weights / task.weights.max(), 1 / _MAX_WEIGHT_RATIO)
            self.weights.logs[:] = device.to_device(relative / relative.min())
            device.launch(reweighting.TAKE_LOGARITHMS, self.n_chunks, self.weights)
        counts = xp.empty(0 if task.n_classes else n_rows, np.int32)
        self.draws = Draws(device.to_device(self.keys), xp.empty(self.n_chunks, np.int32), counts)

    def _each_chunk(self, kernel: Kernel, *more: Any) -> Launch:
        return self.device.prepare(kernel, self.n_chunks, self.weights, *more)

    def _once(self, kernel: Kernel, *more: Any) -> Launch:
        return self.device.prepare(kernel, 1, self.weights, *more)

    def _round(self, learn: list[Step]) -> list[Step]:
        """The steps of a round. `learn` fits to the weights or the draws, and predicts."""
        resample, compare = [], []
        if not self.task.n_classes:
            resample = [
                self._once(reweighting.APPORTION_DRAWS, self.draws),
                self._each_chunk(reweighting.DRAW_ROWS, self.draws),
            ]
            compare = [self._each_chunk(reweighting.FIND_MAX_ERROR)]
        return [
            self._each_chunk(reweighting.WEIGH_ROWS),
            *resample,
            *learn,
            *compare,
            self._each_chunk(reweighting.MEASURE_LOSSES),
            self._once(reweighting.COMPUTE_ESTIMATOR_WEIGHT),
            self._each_chunk(reweighting.REWEIGH_ROWS),
        ]

    def _errors_and_weights(self, batch: slice) -> list[np.ndarray]:
        return [
            self.device.to_host(each[batch])
            for each in (self.weights.errors, self.weights.estimator_weights)
        ]

    def with_any(self, learn: Callable[[np.ndarray], np.ndarray]) -> Iterator[Batch]:
        """Boost any learner, a round at a time.

        `learn` is given the rows' weights or counts of draws, and predicts the task's y.
        """

        def call() -> None:
            sample_weight = self.weights.integers if self.task.n_classes else self.draws.counts
            predicted = learn(self.device.to_host(sample_weight))
            self.weights.predicted[:] = self.device.to_device(predicted.astype(np.float64))

        steps = self._round([call])
        for index in range(len(self.keys)):
            run_steps(self.device, steps)
            errors, estimator_weights = self._errors_and_weights(slice(index, index + 1))
            yield Batch(errors, estimator_weights, None)

    def _find_outliers(self) -> np.ndarray:
        task, weights, total = self.task, None, float(len(self.task.y))
        if task.weights is not None:
            weights = task.weights / task.weights.max()
            total = LOCAL.total(weights)
        y = None if task.n_classes else task.y
        return outliers.find_outliers(y, weights, total, bins.most_isolated(_MAX_BINS), LOCAL).rows

    def with_trees(self, learner: TreeLearner) -> Iterator[Batch]:
        """Boost trees that grow on the device, a batch of rounds at a time."""
        device, task, n_rows = self.device, self.task, len(self.task.y)
        parts = [(learner.X, learner.rows)]
        table, edges = bins.encode(
            device, parts, learner.categorical, _MAX_BINS, LOCAL, self._find_outliers()
        )
        entropy = learner.criterion == "entropy"
        grower = HistGrower(
            device,
            table,
            learner.limits,
            Statistics(n_classes=task.n_classes, entropy=entropy, weighted=not task.n_classes),
            len(self.keys),
            roles=device.xp.zeros(n_rows, np.uint8),
            has_held_out=not task.n_classes,
            labels=self.weights.y.astype(np.int32) if task.n_classes else None,
            sizes=device.xp.ones(n_rows, np.int64),
        )
        inputs = grower.job.inputs
        units = Units(self.reach, 1 / np.log(2) if entropy else 1.0)
        if task.n_classes:
            self.weights = self.weights._replace(integers=inputs.gradient_pairs[0, 0])
            load = self._once(reweighting.SET_WEIGHT_SCALE, inputs, units)
        else:
            load = self._each_chunk(reweighting.LOAD_DRAWS, self.draws, inputs, units)
        steps = self._round([load, *grower.round(Scores(self.weights.predicted, 1.0))])
        for batch in batches(len(self.keys), grower.capacity):
            grower.rewind(self.keys[batch])
            run_steps(device, steps, batch.stop - batch.start)
            trees = flatten(
                grower.collect(batch.stop - batch.start),
                edges,
                learner.categorical,
                task.n_classes or 1,
                origin=task.origin,
                criterion=learner.criterion if task.n_classes else None,
            )
            errors, estimator_weights = self._errors_and_weights(batch)
            yield Batch(errors, estimator_weights, trees)
