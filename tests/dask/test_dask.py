"""On a real cluster of worker processes, on loopback."""

import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PowerTransformer
from sklearn.utils import get_tags

import gpuens
from gpuens.dask import _fitting, _prediction, _transport, _watching, fit, predict, predict_proba

from ..extras import Required, require
from ..helpers import assert_same_trees, make_data, outputs, random_weights, roughen
from ..models import each_model, name_of
from ..models import fit as fit_here

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")
dask, da, dd, distributed = map(Required, ["dask", "dask.array", "dask.dataframe", "distributed"])
#: Seconds; enough for a worker to start, or to compile its kernels, on a busy machine.
PATIENCE = 120


@contextmanager
def cluster_of(n_workers):
    # Importing it within `config.set` would lose all its defaults when that block ends.
    require("distributed")
    # By default, a local cluster gives up for good on a worker that takes 15 s to restart.
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        distributed.Client(
            n_workers=n_workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            memory_limit=0,
            silence_logs=100,
            set_as_default=False,
        ) as client,
    ):
        yield client


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def wait_for_restart(client, lost, n_workers):
    wait_until(lambda: len(client.nthreads().keys() - lost) == n_workers)
    client.wait_for_workers(n_workers, timeout=PATIENCE)


@pytest.fixture(scope="module")
def pair():
    """For tests that kill workers. Each leaves two running."""
    with cluster_of(2) as client:
        yield client


@pytest.fixture(scope="module")
def client():
    with cluster_of(3) as client:
        yield client
        n_boxes = client.run(lambda dask_worker: len(_transport.inboxes(dask_worker)))
        assert [*n_boxes.values()] == [0, 0, 0]


def chunked(lengths, *arrays):
    return [da.from_array(x, (tuple(lengths), *x.shape[1:])) for x in arrays]


MODELS = [
    gpuens.RandomForestClassifier(20, oob_score=True, class_weight="balanced"),
    gpuens.RandomForestRegressor(2, max_leaf_nodes=30, n_jobs=2),
    gpuens.ExtraTreesClassifier(7, categorical_features=[0]),
    gpuens.BaggingRegressor(n_estimators=20, max_features=0.6, oob_score=True),
    gpuens.GradientBoostingClassifier(n_estimators=8, subsample=0.7, n_iter_no_change=2),
    gpuens.GradientBoostingRegressor(
        n_estimators=8, loss="tweedie", max_depth=6, min_samples_leaf=3
    ),
]


@pytest.mark.filterwarnings("ignore:Some inputs")
@pytest.mark.parametrize("lengths", [[3000], [1000] * 3, [0, 1, 1700, 0, 299, 990, 10]], ids=str)
@pytest.mark.parametrize("model", MODELS, ids=name_of)
def test_the_model_is_one_machines(client, model, lengths, tmp_path):
    X, y = make_data(model, n_rows=3000)
    order = np.argsort(y)  # so that some classes are in one partition only
    data = roughen(X)[order], y[order], random_weights(3000) * (np.arange(3000) > 0)
    expected = clone(model).set_params(random_state=0).fit(*data)
    ours = fit(clone(model).set_params(random_state=0), *chunked(lengths, *data), client=client)
    assert_same_trees(ours, expected)
    assert ours.get_params() == expected.get_params() and vars(ours).keys() == vars(expected).keys()
    assert np.ravel(ours[:1])[0].get_params() == np.ravel(expected[:1])[0].get_params()
    for name in (name for name in vars(expected) if name.endswith("_") and "score" in name):
        np.testing.assert_array_equal(getattr(ours, name), getattr(expected, name), name)
    gpuens.save(ours, tmp_path / "model")
    assert np.array_equal(outputs(gpuens.load(tmp_path / "model"), X), outputs(expected, X))


@pytest.mark.parametrize("model", [MODELS[2], MODELS[4]], ids=name_of)
def test_frames_as_read_from_files(client, model, tmp_path):
    X, y = make_data(model, n_rows=900)
    table = pd.DataFrame(roughen(X)).add_prefix("x").assign(label=np.array(["a", "b", "c"])[y])
    table["soil"] = np.where(X[:, 1] > 0, "clay", "sand")
    table.loc[880:, ["soil", "label"]] = "peat", "rare"
    table.loc[:9, "soil"] = None
    for index, rows in enumerate(np.split(np.arange(900), [10, 10, 500])):
        table.iloc[rows].to_csv(tmp_path / f"{index}.csv", index=False)
    kinds = {f"x{index}": float for index in range(5)} | {"soil": "category", "label": str}
    frame = dd.read_csv(tmp_path / "*.csv", dtype=kinds)
    X, y, whole = (
        frame.drop(columns="label"),
        frame.label,
        pd.concat(pd.read_csv(path, dtype=kinds) for path in sorted(tmp_path.glob("*.csv"))),
    )
    model = clone(model).set_params(random_state=0, categorical_features="from_dtype")
    expected, ours = (
        clone(model).fit(whole[X.columns], whole.label),
        fit(model, X, y, client=client),
    )
    assert_same_trees(ours, expected)
    assert ours.model_.features.categories == expected.model_.features.categories and [
        *ours.feature_names_in_
    ] == [*X.columns]

    with client.as_current():
        labels, chances = predict(ours, X).compute(), predict_proba(ours, X).compute()
    assert labels.tolist() == expected.predict(whole[X.columns]).tolist()
    assert np.array_equal(chances, expected.predict_proba(whole[X.columns]))
    assert chances.index.equals(whole.index) and [*chances] == ["a", "b", "c", "rare"]


def test_predictions_are_lazy_and_follow_the_chunks():
    X, y = make_data()
    forest = gpuens.RandomForestRegressor(3).fit(X, np.c_[y, -y])
    lazy = predict(forest, da.from_array(X, ((100, 0, 140), (2, 3))))
    expected = forest.predict(X)
    forest.fit(X, y)
    assert lazy.chunks == ((100, 0, 140), (2,)) and np.array_equal(lazy.compute(), expected)
    assert np.array_equal(predict(forest, da.from_array(X, 50)).compute(), forest.predict(X))


def test_an_unseeded_fit_and_a_shared_stream(client, capsys):
    X, y = make_data(n_rows=600)
    for model in (MODELS[1], clone(MODELS[5]).set_params(subsample=0.5)):
        ours, theirs = (
            clone(model).set_params(random_state=np.random.RandomState(0)) for _ in "ab"
        )
        for _ in range(2):
            assert_same_trees(fit(ours, *chunked([200] * 3, X, y), client=client), theirs.fit(X, y))
        unseeded = fit(clone(model).set_params(verbose=1), *chunked([200] * 3, X, y), client=client)
        assert unseeded.random_state is None and unseeded.score(X, y) > 0.5
        assert f"{model.n_estimators}/{model.n_estimators}" in capsys.readouterr().err


def test_fits_may_share_a_cluster(client):
    X, y = make_data(n_rows=600)
    model = clone(MODELS[5]).set_params(random_state=0)
    with ThreadPoolExecutor(3) as pool:
        fitted = pool.map(
            lambda _: fit(clone(model), *chunked([200] * 3, X, y), client=client),
            "abc",
            timeout=PATIENCE,
        )
        for each in fitted:
            assert_same_trees(each, model.fit(X, y))


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (gpuens.AdaBoostRegressor(), "AdaBoostRegressor"),
        (gpuens.GradientBoostingRanker(), "GradientBoostingRanker"),
        (LinearRegression(), "LinearRegression"),
        (gpuens.BaggingRegressor(gpuens.KNeighborsRegressor()), "estimator=KNeighbors"),
        (gpuens.GradientBoostingRegressor(loss="huber"), "loss='huber'"),
        (gpuens.GradientBoostingRegressor(init=LinearRegression()), "init=Linear"),
        (gpuens.ExtraTreesRegressor(warm_start=True), "warm_start=True"),
        (gpuens.ExtraTreesRegressor(max_depth=-1), "max_depth"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_refusals_come_before_any_work(model, named):
    with pytest.raises(ValueError, match=named):
        fit(model, None, None)


def test_bad_data_is_named(client):
    X, y = make_data()
    frame, model = pd.DataFrame(X), gpuens.GradientBoostingRegressor()
    for given, reason in [
        (chunked([120] * 2, X) + chunked([240], y), "have 2 and 1 partitions"),
        (chunked([120] * 2, X) + chunked([100, 140], y), "have 120 and 100 rows"),
        ([dd.from_pandas(x, 2, sort=False) for x in (frame, frame[0][::-1])], "different indexes"),
        (chunked([120] * 2, X, np.r_[y[:-1], np.nan]), "y contains NaN"),
        (
            [dd.from_map(frame.get, [[0, 1], [1, 0]]), da.tile(da.from_array(y), 2)],
            "unlike columns",
        ),
        (chunked([120] * 2, X, y, 0 * y), "weights"),
    ]:
        with pytest.raises(ValueError, match=reason):
            fit(model, *given, client=client)
    with pytest.raises(TypeError, match="y must be a Dask array"):
        fit(model, da.from_array(X), y, client=client)
    assert not hasattr(model, "n_features_in_")


@pytest.mark.parametrize(
    "model",
    [
        gpuens.GradientBoostingRegressor(n_estimators=100_000),
        gpuens.RandomForestRegressor(100_000, max_depth=4),
    ],
    ids=name_of,
)
def test_a_worker_killed_mid_fit_raises_and_frees_the_others(pair, model):
    X, y = make_data(n_rows=20_000)
    (victim, victims_pid), (survivor, survivors_pid) = pair.run(os.getpid).items()

    def n_done(dask_worker):
        return sum(box.n_done for box in _transport.inboxes(dask_worker).values())

    def n_running(dask_worker):
        return len(dask_worker.active_threads)

    def kill():
        try:
            wait_until(lambda: all(pair.run(n_done).values()))
        finally:  # or the fit would go on
            os.kill(victims_pid, signal.SIGKILL)

    with ThreadPoolExecutor(1) as pool:
        killing = pool.submit(kill)
        with pytest.raises(RuntimeError, match="lost"):
            fit(model, *chunked([10_000] * 2, X, y), client=pair)
        killing.result(PATIENCE)
    assert not hasattr(model, "n_features_in_")
    wait_for_restart(pair, {victim}, 2)
    wait_until(lambda: pair.run(n_running)[survivor] == 0)
    assert pair.run(os.getpid)[survivor] == survivors_pid
    small = clone(model).set_params(n_estimators=3, random_state=0)
    ours = fit(clone(small), *chunked([10_000] * 2, X, y), client=pair)
    assert_same_trees(ours, small.fit(X, y))


@pytest.mark.parametrize(
    "settings",
    [
        lambda: dask.annotate(retries=2),
        lambda: dask.annotate(retries=10**6, allow_other_workers=True),
        lambda: dask.config.set(annotations={"retries": 2}),
    ],
    ids=["annotation", "loose", "config"],
)
def test_retries_change_neither_an_error_nor_a_model(client, settings):
    X, y = make_data(n_rows=600)
    model = gpuens.GradientBoostingRegressor(loss="poisson", n_estimators=3, random_state=0)
    with pytest.raises(ValueError) as alone:
        clone(model).fit(X, np.r_[y[:-1], -1])
    with settings():
        with pytest.raises(ValueError, match=re.escape(str(alone.value))):
            fit(clone(model), *chunked([200] * 3, X, np.r_[y[:-1], -1]), client=client)
        ours = fit(clone(model), *chunked([200] * 3, X, y), client=client)
    assert_same_trees(ours, model.fit(X, y))


def test_a_part_that_dask_runs_again_ends_as_it_first_did(client, monkeypatch):
    """As when the scheduler releases a task, which no annotation prevents."""

    def twice(function, *arguments):
        with mock.patch("distributed.secede"):  # a thread can do that only once
            with suppress(ValueError):
                function(*arguments)
            return function(*arguments)

    monkeypatch.setattr(_fitting, "take_part", partial(twice, _fitting.take_part))
    X, y = make_data(n_rows=600)
    model = gpuens.GradientBoostingRegressor(loss="poisson", n_estimators=3, random_state=0)
    with pytest.raises(ValueError, match="negative"):
        fit(clone(model), *chunked([200] * 3, X, np.r_[y[:-1], -1]), client=client)
    ours = fit(clone(model), *chunked([200] * 3, X, y), client=client)
    assert_same_trees(ours, model.fit(X, y))


def test_lazy_predictions_outlast_every_worker(pair, monkeypatch):
    X, y = make_data(gpuens.RandomForestClassifier())
    forest = gpuens.RandomForestClassifier(3, random_state=0).fit(X, y)
    lazy = []
    with pair.as_current(), dask.config.set({"distributed.admin.large-graph-warning-threshold": 9}):
        for n_bytes in (_prediction._LARGE_BYTES, 0):
            monkeypatch.setattr(_prediction, "_LARGE_BYTES", n_bytes)
            lazy += [
                predict_proba(forest, x) for x in (da.from_array(X, 120), dd.from_array(X, 120))
            ]
    (submitted,) = distributed.futures_of(lazy[2])
    wait_until(submitted.done)
    pids = pair.run(os.getpid)
    for pid in pids.values():
        os.kill(pid, signal.SIGKILL)
    wait_for_restart(pair, pids.keys(), 2)
    for each in lazy:
        assert np.array_equal(pair.compute(each).result(PATIENCE), forest.predict_proba(X))


@pytest.mark.parametrize("n_targets", [1, 2])
@pytest.mark.parametrize(
    "first",
    [
        make_column_transformer((OneHotEncoder(), ["c"]), remainder="passthrough"),
        make_column_transformer((PowerTransformer("box-cox"), [1])),
    ],
    ids=["by name", "positive"],
)
def test_no_model_is_called_on_made_up_rows(first, n_targets):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"c": rng.choice(["a", "b"], 200), "x": rng.uniform(1, 2, 200)})
    y = rng.normal(size=(200, n_targets)).squeeze() + 3
    member = make_pipeline(first, Ridge())
    models = [gpuens.BaggingRegressor(member, 3, random_state=0)]
    if n_targets == 1:
        models.append(gpuens.VotingRegressor([("a", models[0]), ("b", member)]))
    for model in models:
        model.fit(X, y)
        with mock.patch.object(type(member), "predict", side_effect=AssertionError):
            lazy = predict(model, dd.from_pandas(X, 3))
        np.testing.assert_allclose(lazy.compute(scheduler="sync"), model.predict(X), 1e-12)


@each_model()
def test_every_model_predicts_in_its_own_shape(model):
    X, y = make_data(model)
    targets = [y, np.c_[y, y[::-1]]] if get_tags(model).target_tags.multi_output else [y]
    for fitted in (fit_here(model, X, each) for each in targets):
        lazy, expected = predict(fitted, da.from_array(X, 100)), fitted.predict(X)
        assert lazy.shape == expected.shape and lazy.dtype == expected.dtype
        assert np.array_equal(lazy.compute(scheduler="sync"), expected)


def test_a_model_may_take_long_to_fetch(client, monkeypatch):
    monkeypatch.setattr(_watching, "_WATCH_SECONDS", 1e-4)
    X, y = make_data(n_rows=9000)
    assert len(fit(gpuens.ExtraTreesRegressor(30), *chunked([9000], X, y), client=client)) == 30


@pytest.mark.parametrize("model", [MODELS[1], MODELS[5]], ids=name_of)
def test_other_forms_of_partitions(client, model, tmp_path):
    X, y = make_data(n_rows=800, n_features=9)
    X[X > 1] = np.nan
    model = clone(model).set_params(random_state=0)
    dd.from_pandas(pd.DataFrame(X).add_prefix("x").assign(y=y), 8).to_parquet(tmp_path)
    frame, (hidden, targets) = (
        dd.read_parquet(tmp_path),
        chunked([100] * 8, np.nan_to_num(X, nan=7), y),
    )
    for given in [
        (frame.drop(columns="y"), frame.y),
        (da.ma.masked_equal(hidden, 7), targets),
        (da.from_array(X).map_blocks(sparse.coo_matrix), da.from_array(y)),
    ]:
        assert_same_trees(fit(clone(model), *given, client=client), model.fit(X, y))
