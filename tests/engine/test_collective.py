"""The engine's seam, with threads for workers: any sharing of rows gives one machine's model."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.base import clone

import gpuens
from gpuens._engine.collective import LOCAL, Communicator, Shard

from ..helpers import assert_same_trees, make_data, random_weights, roughen


class ThreadCommunicator(Communicator):
    def __init__(self, board, barrier, *plan):
        super().__init__(*plan)
        self.board, self.barrier = board, barrier

    def all_to_all(self, outgoing):
        self.board[self.rank] = outgoing
        self.barrier.wait()
        incoming = [each[self.rank] for each in self.board]
        self.barrier.wait()
        return incoming


def on_workers(function, owners, lengths):
    size = max(owners) + 1
    board, barrier = [None] * size, threading.Barrier(size, timeout=200)

    def run(rank):
        try:
            return function(ThreadCommunicator(board, barrier, rank, size, owners, lengths))
        except threading.BrokenBarrierError:
            return None
        except BaseException:
            barrier.abort()
            raise

    with ThreadPoolExecutor(size) as pool:
        return list(pool.map(run, range(size)))


def assert_same_booster(ours, expected):
    assert_same_trees(ours, expected)
    own, other = ours.model_, expected.model_
    np.testing.assert_array_equal(own.predictor.baseline, other.predictor.baseline)
    np.testing.assert_array_equal(own.history.losses, other.history.losses)
    assert ours.n_estimators_ == expected.n_estimators_


def fit_on_workers(model, data, owners, lengths, devices=("cpu",)):
    def fit(comm):
        X, *rest = (each[comm.row_numbers] for each in data)
        own = clone(model).set_params(
            device=devices[comm.rank % len(devices)], n_jobs=comm.rank + 1
        )
        return own.fit(Shard(X, comm), *rest)

    return on_workers(fit, owners, lengths)


@pytest.mark.parametrize("seed", range(40))
def test_boosting_does_not_depend_on_who_holds_which_rows(seed):
    rng = np.random.default_rng(seed)

    def one_of(*values):
        return values[rng.integers(len(values))]

    model = one_of(
        gpuens.GradientBoostingRegressor(loss=one_of("squared_error", "poisson", "gamma")),
        gpuens.GradientBoostingClassifier(class_weight=one_of(None, "balanced", {0: 2.5})),
    ).set_params(
        n_estimators=6,
        max_depth=one_of(1, 4, None),
        max_leaf_nodes=one_of(None, None, 7),
        min_samples_leaf=one_of(1, 0.01),
        max_features=one_of(None, 1, 0.5),
        subsample=one_of(1.0, 0.6),
        n_iter_no_change=one_of(None, 1),
        categorical_features=one_of(None, [0]),
        random_state=0,
    )
    n = one_of(200, 3000, 20_000 if model.max_depth else 900)
    X, y = make_data(model, n, 7, one_of(2, 5), seed)
    order = one_of(np.argsort(y), np.arange(n))
    weights = random_weights(n) ** one_of(1, 9) * (np.arange(n) % (n // 2) >= one_of(0, n // 20))
    data = (roughen(X)[order], y[order], weights)[: one_of(2, 3)]
    lengths = np.diff([0, 1, 3, *sorted(rng.choice(np.arange(4, n), 4, replace=False)), n])
    expected = clone(model).set_params(device="cpu").fit(*data)
    for ours in fit_on_workers(
        model, data, one_of([0, 1, 2, 3, 2, 3, 2], [1, 0, 1, 0, 0, 1, 0]), lengths
    ):
        assert_same_booster(ours, expected)


def test_workers_may_mix_a_gpu_and_a_cpu(gpu):
    model = gpuens.GradientBoostingClassifier(n_estimators=2, subsample=0.8, random_state=0)
    X, y = make_data(model, n_rows=900)
    data = roughen(X), y, random_weights(900)
    expected = clone(model).set_params(device="cpu").fit(*data)
    for ours in fit_on_workers(model, data, [0, 1, 0], [500, 250, 150], (gpu, "cpu")):
        assert_same_booster(ours, expected)

    forest = gpuens.RandomForestClassifier(2, max_depth=3, oob_score=True, random_state=0)

    def grow(comm):
        own = clone(forest).set_params(device=(gpu, "cpu")[comm.rank])
        return own.fit(Shard(X[comm.row_numbers], comm), y)

    with pytest.warns(UserWarning, match="Some inputs"):
        shares, whole = on_workers(grow, [0, 1, 0], [500, 250, 150]), forest.fit(X, y)
    for rank, share in enumerate(shares):
        assert_same_trees(share, whole[rank])
        np.testing.assert_array_equal(share.oob_decision_function_, whole.oob_decision_function_)


def test_totals_are_accurate_and_shared_alike():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=30_000)
    values = rng.lognormal(size=30_000) * 1e-100**labels

    def add_up(comm, rows=None):
        rows = comm.row_numbers if rows is None else rows
        return [comm.total(values[rows]), *comm.totals(labels[rows], values[rows], 3)]

    alone = add_up(LOCAL, ...)
    exact = [math.fsum(values), *(math.fsum(values[labels == each]) for each in range(3))]
    np.testing.assert_allclose(alone, exact, rtol=1e-11)
    assert on_workers(add_up, [0, 1, 2], [5, 9995, 20_000]) == [alone] * 3
