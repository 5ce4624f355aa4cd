"""One seed gives one model, whatever the device and however the work is cut up."""

import numpy as np
import pytest
from sklearn.base import clone

from gpuens import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    GradientBoostingClassifier,
    GradientBoostingRanker,
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from gpuens._engine.boosting import chunks
from gpuens._engine.data import ranks
from gpuens.backend import get_device

from ..helpers import assert_same_trees, make_data, outputs, random_weights, roughen

MODELS = [
    DecisionTreeClassifier(),
    DecisionTreeRegressor(criterion="poisson", min_samples_leaf=3),
    RandomForestClassifier(3, criterion="entropy"),
    RandomForestClassifier(3, min_weight_fraction_leaf=0.01, max_leaf_nodes=20),
    RandomForestRegressor(2, max_features=4, ccp_alpha=0.001),
    ExtraTreesClassifier(2),
    ExtraTreesRegressor(2, max_features=2),
]


def fit_on(device, model, *data, **parameters):
    return clone(model).set_params(device=device, random_state=1, **parameters).fit(*data)


@pytest.mark.parametrize("rough", [False, True], ids=["clean", "rough"])
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_a_gpu_gives_the_cpus_model(gpu, model, rough):
    # Sized to pass the limit above which a node takes several teams.
    X, y = make_data(model, n_rows=4 * subtree_rows(gpu), n_features=7)
    data, parameters = (X, y), {}
    if rough:
        data, parameters = (roughen(X), y, random_weights(len(y))), {"categorical_features": [0]}
    ours, expected = (fit_on(each, model, *data, **parameters) for each in (gpu, "cpu"))
    assert_same_trees(ours, expected)
    assert np.array_equal(outputs(ours, data[0]), outputs(expected, data[0]))


def subtree_rows(name):
    return get_device(name).tuning.subtree_rows


@pytest.mark.parametrize(
    "tuning",
    [
        {"subtree_rows": 10**6},
        {"subtree_rows": 32, "teams_per_node": 8},
        {"batch_bytes": 20_000},
        {"enough_tasks": 1, "lone_sort_rows": 10**6},
    ],
    ids=str,
)
def test_tuning_cannot_change_the_model(emulate, monkeypatch, tuning):
    model = RandomForestClassifier(3, max_features=4)
    X, y = make_data(model, n_rows=300, n_features=12)
    X[:, 3:10] = X[:, 3:10] > 1.5  # often constant in a node, so that extra draws are needed
    expected = fit_on("cpu", model, X, y)
    monkeypatch.setattr(ranks, "_BY_ROW_FROM_BYTES", 0)
    with emulate(**tuning):
        ours = fit_on("cuda", model, X, y)
        assert np.array_equal(ours.predict_proba(X), expected.predict_proba(X))
    assert_same_trees(ours, expected)


@pytest.mark.parametrize("model", [DecisionTreeRegressor(), RandomForestClassifier(9)], ids=str)
def test_threads_cannot_change_the_model(model):
    X, y = make_data(model, n_rows=70_000, n_features=16)
    first, *others = (
        fit_on("cpu", model, X, y, random_weights(len(y)), n_jobs=n) for n in (1, 2, 20)
    )
    for other in others:
        assert_same_trees(first, other)


def test_launches_and_waits_grow_with_depth_alone(emulate):
    X, y = make_data(RandomForestClassifier(), n_rows=400)

    def costs_of(n_trees, depth):
        with emulate(subtree_rows=32) as costs:
            fit_on("cuda", RandomForestClassifier(n_trees, max_depth=depth), X, y)
            return costs["launches"] + costs["array_operations"], costs["waits"]

    shallow, deep = costs_of(2, 1), costs_of(2, 3)
    assert np.less_equal(costs_of(12, 3), (deep[0] + 1, deep[1])).all()
    assert np.less_equal(np.subtract(deep, shallow), (2 * 3 + 1, 2)).all()
    assert deep[1] <= 12


def test_a_model_crosses_to_the_device_once(emulate):
    model = RandomForestClassifier(20)
    X, y = make_data(model)
    model.fit(X, y).set_params(device="cuda")
    with emulate() as costs:
        model.predict(X)
        costs.clear()
        model.predict(X)
        assert (costs["launches"], costs["waits"], costs["bytes_to_device"]) == (1, 1, X.nbytes)


BOOSTERS = [
    GradientBoostingClassifier(n_estimators=2, max_depth=4),
    GradientBoostingClassifier(n_estimators=2, max_features=1, subsample=0.7, n_iter_no_change=5),
    GradientBoostingRegressor(n_estimators=2, loss="huber", monotonic_cst=[0, 1, 0, 0, 0, 0, -1]),
    GradientBoostingRegressor(n_estimators=2, loss="tweedie", max_leaf_nodes=5, min_samples_leaf=9),
    GradientBoostingRegressor(
        n_estimators=1, max_depth=None, min_samples_split=200, ccp_alpha=0.01
    ),
    GradientBoostingRanker(n_estimators=2, max_depth=2, ndcg_at=2),
    AdaBoostClassifier(n_estimators=3),
    AdaBoostClassifier(DecisionTreeClassifier(max_depth=3, criterion="entropy"), n_estimators=2),
    AdaBoostRegressor(DecisionTreeRegressor(max_depth=2), n_estimators=3, loss="exponential"),
]


@pytest.mark.parametrize("rough", [False, True], ids=["clean", "rough"])
@pytest.mark.parametrize("model", BOOSTERS, ids=str)
def test_a_gpu_boosts_as_the_cpu_does(gpu, model, rough):
    n_rows = 2 * get_device(gpu).tuning.block_rows - 50
    X, y = make_data(model, n_rows=n_rows, n_features=7, n_classes=2 + rough)
    arguments, parameters = {}, {}
    if rough:
        X, arguments = (
            roughen(X),
            {"sample_weight": random_weights(n_rows)[np.arange(n_rows) // 50]},
        )
        parameters = {name: [0] for name in model.get_params() if "categorical" in name}
    if isinstance(model, GradientBoostingRanker):
        arguments["qid"] = np.arange(n_rows) // 50
    ours, expected = (
        clone(model).set_params(device=each, random_state=1, **parameters).fit(X, y, **arguments)
        for each in (gpu, "cpu")
    )
    assert_same_trees(ours, expected)
    names = "train_score_", "validation_score_", "estimator_weights_"
    present = [name for name in names if hasattr(expected, name)]
    assert present
    for name in present:
        assert np.array_equal(getattr(ours, name), getattr(expected, name))


@pytest.mark.parametrize("model", [BOOSTERS[0], BOOSTERS[2], BOOSTERS[6], BOOSTERS[8]], ids=str)
@pytest.mark.parametrize("n_classes", [2, 5])
def test_threads_cannot_change_a_boosted_model(model, n_classes):
    X, y = make_data(model, n_rows=70_000, n_features=7, n_classes=n_classes)
    first, *others = (fit_on("cpu", model, X, y, n_jobs=n) for n in (1, 2, 20))
    for other in others:
        assert_same_trees(first, other)


@pytest.mark.parametrize("n_classes", [2, 6])
@pytest.mark.parametrize("depth", [1, 4])
@pytest.mark.parametrize("kind", [GradientBoostingClassifier, AdaBoostClassifier])
def test_a_round_costs_four_launches_a_level_and_no_wait(
    emulate, monkeypatch, kind, depth, n_classes
):
    monkeypatch.setattr(chunks, "_BATCH_SECONDS", np.inf)
    model = kind(DecisionTreeClassifier()) if kind is AdaBoostClassifier else kind()
    model.set_params(**{name: depth for name in model.get_params() if "max_depth" in name})
    X, y = make_data(model, n_rows=150, n_features=2, n_classes=n_classes)

    def costs_of(n_rounds):
        with emulate() as costs:
            assert len(fit_on("cuda", model, X, y, n_estimators=n_rounds)) == n_rounds
            return np.array([costs["launches"] + costs["array_operations"], costs["waits"]])

    launches, waits = costs_of(3) - costs_of(2)
    assert launches <= 4 * depth + 10 and waits == 0


@pytest.mark.parametrize("seed", range(24))
def test_a_cpus_short_cuts_change_nothing(emulate, seed):
    """Screening, vectors and fusing against the GPU's plan, on more rows than fibers take."""
    from benchmarks.gpu_plan import rehearse

    rng = np.random.default_rng(seed)

    def one_of(*values):
        return values[rng.integers(len(values))]

    model = one_of(GradientBoostingClassifier, GradientBoostingRegressor)(
        n_estimators=12,
        learning_rate=one_of(0.1, 1.0, 3.0),
        max_depth=one_of(2, 6, 12),
        l2_regularization=one_of(0, 1e-9, 1, 1e6),
        min_samples_leaf=one_of(1, 1, 5),
        max_features=one_of(None, None, 0.5),
        random_state=0,
    )
    X, y = make_data(model, one_of(300, 9000), one_of(3, 70), one_of(2, 4), seed)
    X = one_of(X, roughen(X), X.round(), X * (X > 1))
    if len(set(y)) != 4:
        model.set_params(monotonic_cst=one_of(None, [1] + [0] * (X.shape[1] - 1)))
    expected = clone(model).set_params(device="cpu").fit(X, y)
    rehearse(model, X, y, 1 << 28)
    assert_same_trees(model, expected)


@pytest.mark.parametrize(
    "model", [RandomForestRegressor(4), GradientBoostingRegressor(n_estimators=4)], ids=str
)
def test_a_progress_bar_costs_no_waits(emulate, monkeypatch, capsys, model):
    monkeypatch.setattr(chunks, "_BATCH_SECONDS", np.inf)
    waits = []
    for verbose in (0, 1):
        with emulate() as costs:
            fit_on("cuda", model, *make_data(n_rows=90), verbose=verbose)
            waits.append(costs["waits"])
        assert ("4/4" in capsys.readouterr().err) == verbose
    assert waits[0] == waits[1]


@pytest.mark.parametrize("tells", [False, True])
def test_a_forest_judges_a_column_of_many_categories(gpu, tells):
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 40, 600)
    X, y = (
        np.c_[codes, rng.normal(size=600)],
        rng.random(600) < (rng.random(40)[codes] if tells else 0.5),
    )
    model = RandomForestClassifier(2, max_depth=3, categorical_features=[0])
    assert_same_trees(fit_on(gpu, model, X, y), fit_on("cpu", model, X, y))


def test_a_gpu_finds_hubers_delta_in_a_single_block(gpu):
    model = GradientBoostingRegressor(n_estimators=2, loss="huber", random_state=0)
    X, y = make_data(model, n_rows=30)
    ours, expected = (clone(model).set_params(device=each).fit(X, y) for each in (gpu, "cpu"))
    assert_same_trees(ours, expected)
