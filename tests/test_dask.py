"""On a real cluster of worker processes, on loopback."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LinearRegression

import gpuens
from gpuens.dask import _mail, _watching, fit, predict, predict_proba

from .helpers import assert_same_trees, make_data, outputs, random_weights, roughen
from .models import name_of

da, dd, distributed, pd = map(
    pytest.importorskip, ["dask.array", "dask.dataframe", "distributed", "pandas"]
)
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")


def cluster_of(n_workers):
    return distributed.Client(
        n_workers=n_workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        memory_limit=0,
        silence_logs=100,
        set_as_default=False,
    )


@pytest.fixture(scope="module")
def client():
    with cluster_of(3) as client:
        yield client
        assert not any(client.run(lambda dask_worker: len(_mail.mailboxes(dask_worker))).values())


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
    for name in ("oob_score_", "train_score_", "validation_score_"):
        assert np.array_equal(getattr(ours, name, 0), getattr(expected, name, 0))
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
    assert ours._codes == expected._codes and [*ours.feature_names_in_] == [*X.columns]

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
            lambda _: fit(clone(model), *chunked([200] * 3, X, y), client=client), "abc"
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
def test_a_worker_killed_mid_fit_raises_and_frees_the_others(model):
    X, y = make_data(n_rows=20_000)

    def n_done(dask_worker):
        return sum(box.n_done for box in _mail.mailboxes(dask_worker).values())

    with cluster_of(2) as client:

        def kill():
            while not all(client.run(n_done).values()):
                time.sleep(0.05)
            os.kill(max(client.run(os.getpid).values()), signal.SIGKILL)

        threading.Thread(target=kill, daemon=True).start()
        with pytest.raises(RuntimeError, match="lost"):
            fit(model, *chunked([10_000] * 2, X, y), client=client)
        assert not hasattr(model, "n_features_in_")
        client.wait_for_workers(2)
        small = clone(model).set_params(n_estimators=3, random_state=0)
        ours = fit(clone(small), *chunked([10_000] * 2, X, y), client=client)
        assert_same_trees(ours, small.fit(X, y))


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
