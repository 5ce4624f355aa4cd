import numpy as np
import pytest
from sklearn import ensemble as theirs
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss, mean_squared_error

from gpuens import GradientBoostingClassifier, GradientBoostingRegressor
from gpuens._engine.boosting import gradient
from gpuens._engine.hist_grower import layout
from gpuens._model.prediction import raw_scores

from ..helpers import assert_same_trees, make_data, outputs, random_weights, roughen

KINDS = [GradientBoostingClassifier, GradientBoostingRegressor]


def coarse_data(model=None, **options):
    """With few distinct values, bins lose nothing."""
    X, y = make_data(model, **{"n_rows": 500, **options})
    return (8 * X).round(), y


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"max_depth": 6, "min_samples_leaf": 9},
        {"max_depth": None, "min_samples_split": 60},
        {"max_depth": None, "max_leaf_nodes": 11},
        {"max_depth": 4, "max_leaf_nodes": 9},
        {"max_depth": 5, "min_weight_fraction_leaf": 0.05},
        {"max_depth": 5, "ccp_alpha": 0.02},
        {"max_depth": 5, "min_impurity_decrease": 0.02},
        {"init": "zero", "learning_rate": 0.7},
        {"init": LinearRegression()},
    ],
    ids=str,
)
def test_squared_error_gives_scikit_learns_model(parameters, weighted):
    X, y = coarse_data()
    weights = random_weights(len(y)) if weighted else None
    ours, expected = (
        kind(n_estimators=6, random_state=0, **parameters).fit(X, y, weights)
        for kind in (GradientBoostingRegressor, theirs.GradientBoostingRegressor)
    )
    np.testing.assert_allclose(ours.predict(X), expected.predict(X), atol=1e-4)
    np.testing.assert_allclose(ours.train_score_, expected.train_score_, 1e-5)
    if "min_samples_leaf" in parameters:  # else several features can cut off the same few rows
        np.testing.assert_allclose(ours.feature_importances_, expected.feature_importances_, 1e-4)
    for tree, other in zip(ours.estimators_[:, 0], expected.estimators_[:, 0], strict=True):
        np.testing.assert_allclose(tree.predict(X), other.predict(X), atol=1e-4)
        for name in ("n_node_samples", "weighted_n_node_samples"):
            np.testing.assert_allclose(
                *(np.sort(getattr(t.tree_, name)) for t in (tree, other)), 1e-4
            )


@pytest.mark.parametrize(
    ("loss", "n_classes"), [("log_loss", 2), ("log_loss", 4), ("exponential", 2)]
)
@pytest.mark.parametrize("init", [None, LogisticRegression()], ids=str)
def test_on_one_flag_a_classifier_gives_scikit_learns_model(loss, n_classes, init):
    X, y = make_data(GradientBoostingClassifier(), n_classes=n_classes)
    X, y = X[:, :1] > 0, np.array(list("dcba"))[y]
    ours, expected = (
        kind(loss=loss, init=init, n_estimators=5).fit(X, y)
        for kind in (GradientBoostingClassifier, theirs.GradientBoostingClassifier)
    )
    for method in ("predict_proba", "decision_function", "predict_log_proba"):
        np.testing.assert_allclose(
            getattr(ours, method)(X), getattr(expected, method)(X), atol=1e-5
        )
    np.testing.assert_allclose(ours.train_score_, expected.train_score_, 1e-5)
    np.testing.assert_allclose(ours.init_.predict_proba(X), expected.init_.predict_proba(X), 1e-3)
    assert np.array_equal(ours.predict(X), expected.predict(X))
    assert ours.apply(X).shape == expected.apply(X).shape


def test_newton_gain_and_l2_give_the_model_of_histogram_boosting():
    X, y = coarse_data(GradientBoostingClassifier(), n_classes=2, n_rows=2000)
    X[::7, 0] = np.nan
    shared = {
        "l2_regularization": 3.0,
        "min_samples_leaf": 20,
        "max_leaf_nodes": 12,
        "max_depth": 6,
    }
    ours = GradientBoostingClassifier(n_estimators=8, **shared).fit(X, y)
    expected = theirs.HistGradientBoostingClassifier(max_iter=8, **shared).fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), expected.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize(
    "parameters",
    [{"subsample": 0.5}, {"max_features": 1, "max_depth": 9}, {"max_bins": 5}, {"ccp_alpha": 0.01}],
    ids=str,
)
@pytest.mark.parametrize("kind", KINDS)
def test_training_routes_rows_as_prediction_does(kind, parameters):
    X, y = make_data(kind(), n_rows=1500, n_features=7)
    X, X_val, y, y_val = roughen(X)[:1000], roughen(X, 1)[1000:], y[:1000], y[1000:]
    X_val[::9, 0], X[:, 2] = 50, np.nan_to_num(X[:, 2])  # a new category, and new missing values
    model = kind(n_estimators=15, categorical_features=[0], random_state=0, **parameters)
    model.fit(X, y, X_val=X_val, y_val=y_val)
    is_classifier = hasattr(model, "classes_")
    metric = log_loss if is_classifier else mean_squared_error
    stages = model.staged_predict_proba if is_classifier else model.staged_predict
    np.testing.assert_allclose(model.validation_score_, [metric(y_val, p) for p in stages(X_val)])
    assert np.array_equal(list(stages(X))[-1], outputs(model, X))
    assert_same_trees(model, clone(model).fit(X, y))


def test_sampling_draws_what_it_claims():
    X, y = make_data(n_rows=4000, n_features=12)
    model = GradientBoostingRegressor(subsample=0.3, max_features=1, random_state=0).fit(X, y)
    trees = [each.tree_ for each in model.estimators_[:, 0]]
    sizes = [tree.n_node_samples[0] for tree in trees]
    assert np.mean(sizes) == pytest.approx(1200, abs=10) and 15 < np.std(sizes) < 45
    assert len({tree.feature[0] for tree in trees}) == 12
    whole = mean_squared_error(y, model.predict(X))
    share = sizes[-1] / len(y)
    assert share * model.train_score_[-1] + (1 - share) * model.oob_score_ == pytest.approx(whole)
    assert model.oob_improvement_.sum() == pytest.approx(y.var() - whole, rel=0.15)


@pytest.mark.parametrize("patience", [1, 4])
def test_early_stopping_follows_scikit_learns_rule(patience):
    X, y = make_data(n_rows=600)
    model = GradientBoostingRegressor(
        n_estimators=900, learning_rate=0.4, random_state=0, tol=0.001
    )
    data = {"X": X[::2], "y": y[::2], "X_val": X[1::2], "y_val": y[1::2]}
    losses = np.r_[[np.inf] * patience, model.fit(**data).validation_score_]
    stop = next(
        i for i in range(900) if losses[i + patience] + 0.001 >= losses[i : i + patience].max()
    )
    model.set_params(n_iter_no_change=patience).fit(**data)
    assert np.array_equal(model.validation_score_, losses[patience : patience + stop + 1])
    assert 2 < len(model.fit(X, y).validation_score_) < 200
    assert model.estimators_[0, 0].tree_.n_node_samples[0] == 540


def test_a_monitor_sees_each_round_and_can_stop():
    seen = []

    def monitor(index, model, _):
        seen.append((index, len(model.train_score_)))
        return index == 2

    assert GradientBoostingRegressor().fit(*make_data(), monitor=monitor).n_estimators_ == 3
    assert seen == [(0, 1), (1, 2), (2, 3)]


@pytest.mark.parametrize("kind", KINDS)
def test_a_warm_start_gives_the_model_of_one_fit(kind):
    X, y = make_data(kind())
    model = kind(
        n_estimators=12, subsample=0.7, max_features=3, n_iter_no_change=50, random_state=0
    )
    stepwise = clone(model).set_params(n_estimators=5, warm_start=True).fit(X, y)
    assert_same_trees(stepwise.set_params(n_estimators=12).fit(X, y), model.fit(X, y))
    assert np.array_equal(stepwise.oob_improvement_, model.oob_improvement_)
    with pytest.raises(ValueError, match="must be larger"):
        stepwise.set_params(n_estimators=3).fit(X, y)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber", "gamma", "log_loss"])
def test_monotonic_constraints_hold(loss):
    kind = KINDS[loss != "log_loss"]
    X, y = make_data(kind(), n_rows=800, n_classes=2)
    model = kind(loss=loss, max_depth=5, n_estimators=30, monotonic_cst=[1, -1, 0, 0, 0]).fit(X, y)
    for feature, direction in ((0, 1), (1, -1)):
        grid = X[:50].repeat(40, axis=0)
        grid[:, feature] = np.tile(np.linspace(-3, 3, 40), 50)
        steps = direction * np.diff(raw_scores(model, grid).reshape(50, 40))
        assert steps.min() >= -1e-12 and steps.max() > 0


def test_categories_split_as_subsets():
    codes = np.arange(4000) % 200
    y = np.random.default_rng(0).integers(2, size=200)[codes]
    model = GradientBoostingClassifier(n_estimators=1, max_depth=1, learning_rate=1)
    assert (
        model.set_params(categorical_features=[0]).fit(codes[:, None], y).score(codes[:, None], y)
        == 1
    )


def test_class_weights_are_sample_weights():
    X, y = make_data(GradientBoostingClassifier())
    model = GradientBoostingClassifier(n_estimators=5, random_state=0)
    by_class = clone(model).set_params(class_weight={0: 1, 1: 5, 2: 2}).fit(X, y)
    assert_same_trees(by_class, model.fit(X, y, np.array([1, 5, 2])[y]))


def test_exclusive_or_is_learnt_and_constants_are_not_split():
    X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert GradientBoostingClassifier().fit(X, [0, 1, 1, 0]).score(X, [0, 1, 1, 0]) == 1
    constant = GradientBoostingRegressor(max_depth=None).fit(X, [0.1] * 4)
    assert constant.predict(X).tolist() == [0.1] * 4
    assert constant.model_.predictor.trees.n_leaves().max() == 1


def test_wide_sums_give_nearly_the_model_of_packed_ones(device, monkeypatch):
    X, y = coarse_data()
    model = GradientBoostingRegressor(n_estimators=3, min_samples_leaf=5, device=device)
    packed = model.fit(X, y).predict(X)
    monkeypatch.setattr(gradient, "_MAX_PACKED_ROWS", 0)
    np.testing.assert_allclose(model.fit(X, y).predict(X), packed, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "value"), [("_FEW_DRAWN", 1), ("_MAX_WIDTH", 3), ("_CPU_MEMORY_FACTOR", 0)]
)
def test_the_layout_cannot_change_the_model(monkeypatch, name, value):
    model = GradientBoostingClassifier(n_estimators=4, max_depth=7, max_features=3, random_state=0)
    X, y = make_data(model, n_rows=700)
    expected = clone(model).fit(X, y)
    monkeypatch.setattr(layout, name, value)
    assert_same_trees(model.fit(X, y), expected)


def test_constant_columns_do_not_use_up_the_draw():
    X, y = make_data(n_rows=1000)
    padded = np.column_stack([np.zeros((1000, 45)), X])
    ours, expected = (
        GradientBoostingRegressor(max_features=0.2, random_state=0).fit(each, y).predict(each)
        for each in (padded, X)
    )
    assert np.array_equal(ours, expected)


@pytest.mark.parametrize("subsample", [0.01, 0.99])
def test_no_sample_is_empty_or_whole(subsample):
    model = GradientBoostingRegressor(subsample=subsample).fit(*make_data(n_rows=8))
    assert np.isfinite([model.train_score_, model.oob_improvement_]).all()


def test_a_warm_start_with_other_data_and_parameters():
    X, y = make_data(n_rows=1000)
    model = GradientBoostingRegressor(
        n_estimators=20, warm_start=True, n_iter_no_change=5, random_state=0
    )
    first = model.fit(X, y)[0, 0].predict(X)
    model.set_params(n_estimators=50, learning_rate=0.01).fit(X, 3 * y)
    assert model.n_estimators_ == 50 and np.array_equal(model[0, 0].predict(X), first)
    with pytest.raises(ValueError, match="cannot go on"):
        model.set_params(loss="poisson").fit(X, y)
