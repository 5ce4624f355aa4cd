import pickle

import numpy as np
import pytest
from sklearn import ensemble as theirs
from sklearn.base import clone, is_classifier

import gpuens
from gpuens import DecisionTreeRegressor, RandomForestClassifier, RandomForestRegressor

from ..helpers import assert_same_trees, make_data, outputs, random_weights, roughen

NAMES = [a + b for a in ("RandomForest", "ExtraTrees") for b in ("Classifier", "Regressor")]


@pytest.fixture(params=NAMES)
def forest(request, device):
    return getattr(gpuens, request.param)(3, max_depth=5, random_state=0, device=device)


@pytest.mark.parametrize("name", NAMES)
def test_the_defaults_are_scikit_learns(name):
    assert getattr(theirs, name)().get_params().items() - {("categorical_features", None)} <= (
        getattr(gpuens, name)().get_params().items()
    )


def test_a_forest_is_the_mean_of_its_members(forest):
    X, y = make_data(forest)
    X = roughen(X)
    members = forest.set_params(categorical_features=[0]).fit(X, y).estimators_
    np.testing.assert_allclose(outputs(forest, X), np.mean([outputs(m, X) for m in members], 0))
    assert np.array_equal(forest.apply(X).T, [member.apply(X) for member in members])
    importances = np.mean([member.feature_importances_ for member in members], axis=0)
    np.testing.assert_allclose(forest.feature_importances_, importances)
    paths, starts = forest.decision_path(X)
    assert (paths[:, starts[1] : starts[2]] != members[1].decision_path(X)).nnz == 0


def test_a_member_is_a_tree_fitted_on_its_draw(device):
    forest = RandomForestRegressor(2, max_features=2, random_state=0, device=device)
    X, y = make_data(forest, n_rows=150)
    X = np.round(X * 2)
    forest.fit(X, y)
    for member, rows in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        alone = clone(member).fit(X, y, np.bincount(rows, minlength=len(y)))
        assert isinstance(member, DecisionTreeRegressor)
        assert np.array_equal(alone.predict(X), member.predict(X))


def test_out_of_bag_predictions_use_only_trees_that_missed_the_row(forest):
    X, y = make_data(forest)
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        forest.set_params(bootstrap=True, oob_score=True).fit(X, y)
    missed = np.array([~np.isin(np.arange(len(y)), rows) for rows in forest.estimators_samples_])
    votes = np.array([outputs(member, X).reshape(len(y), -1) for member in forest])
    with np.errstate(invalid="ignore"):
        expected = (votes * missed[..., None]).sum(axis=0) / missed.sum(axis=0)[:, None]
    scored = missed.any(axis=0)
    if is_classifier(forest):
        np.testing.assert_allclose(forest.oob_decision_function_, expected)
        score = np.mean(expected[scored].argmax(axis=1) == y[scored])
    else:
        np.testing.assert_allclose(forest.oob_prediction_, expected[:, 0])
        score = 1 - np.mean((expected[scored, 0] - y[scored]) ** 2) / y[scored].var()
    assert forest.oob_score_ == pytest.approx(score)


def test_warm_start_gives_the_forest_of_one_fit(forest):
    X, y = make_data(forest)
    stepwise = clone(forest).set_params(warm_start=True, n_estimators=1).fit(X, y)
    assert_same_trees(stepwise.set_params(n_estimators=3).fit(X, y), forest.fit(X, y))
    with pytest.raises(ValueError, match="must be larger or equal"):
        stepwise.set_params(n_estimators=2).fit(X, y)


def test_rows_of_zero_weight_take_no_part(forest):
    X, y = make_data(forest)
    weights = random_weights(len(y)) * (np.arange(len(y)) % 4 > 0)
    live = weights > 0
    expected = clone(forest).fit(X[live], y[live], weights[live])
    X[~live] = 1e15
    assert_same_trees(forest.fit(X, y, weights), expected)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_scale_of_weights_does_not_matter(forest, scale):
    X, y = make_data(forest)
    expected = outputs(clone(forest).fit(X, y), X)
    assert np.array_equal(outputs(forest.fit(X, y, np.full(len(y), scale)), X), expected)


def test_monotonic_constraints_hold_everywhere(forest):
    X, y = make_data(forest, n_classes=2)
    forest.set_params(monotonic_cst=[0, 1, 0, 0, -1], max_depth=None, n_estimators=2).fit(X, y)
    for feature, sign in ((1, 1), (4, -1)):
        moved = X + 0.7 * np.eye(5)[feature]
        change = (outputs(forest, moved) - outputs(forest, X)).reshape(len(y), -1)[:, -1]
        assert (sign * change >= -1e-12).all()
        assert change.any()


def test_max_leaf_nodes_matches_trees_grown_one_by_one(device):
    forest = gpuens.ExtraTreesRegressor(5, max_leaf_nodes=12, random_state=0, device=device)
    X, y = make_data(forest)
    for member in forest.fit(X, y):
        assert member.get_n_leaves() == 12
        assert np.array_equal(clone(member).fit(X, y).predict(X), member.predict(X))


@pytest.mark.parametrize(
    ("max_samples", "n_draws"), [(None, 240), (30, 30), (0.5, 120), (2.0, 480)]
)
def test_max_samples(device, max_samples, n_draws):
    forest = RandomForestClassifier(2, max_samples=max_samples, max_depth=1, device=device)
    forest.fit(*make_data(forest))
    assert [len(rows) for rows in forest.estimators_samples_] == [n_draws] * 2
    assert [tree.tree_.weighted_n_node_samples[0] for tree in forest] == [n_draws] * 2


@pytest.mark.parametrize(("preset", "slack"), [("balanced", 0.1), ("balanced_subsample", 1e-9)])
def test_balanced_classes_weigh_the_same(device, preset, slack):
    X, _ = make_data()
    forest = RandomForestClassifier(3, class_weight=preset, max_depth=2, random_state=0)
    for tree in forest.set_params(device=device).fit(X, X[:, 0] > 1.2):
        assert tree.tree_.value[0, 0] == pytest.approx([0.5, 0.5], abs=slack)


@pytest.mark.parametrize("labels", [[-7, 2, 900], ["b", "a", "c"], [True, False, True]])
def test_labels_come_back_as_given(device, labels):
    X, y = np.arange(60.0)[:, None], np.repeat(labels, 20)
    forest = RandomForestClassifier(5, random_state=0, device=device).fit(X, y)
    assert forest.predict([[5], [30], [55]]).tolist() == labels


def test_several_targets(forest):
    X, y = make_data(forest)
    y = np.column_stack([y, X[:, 2] > 0]).astype(y.dtype)
    forest.set_params(bootstrap=False, max_depth=None, n_estimators=1).fit(X[:120], y[:120])
    assert np.array_equal(forest.predict(X[:120]), y[:120])


def test_members_can_be_chosen_and_merged():
    X, y = make_data(RandomForestClassifier())
    first, second = (RandomForestClassifier(4, random_state=s).fit(X, y) for s in (0, 1))
    expected = (first.predict_proba(X) + second.predict_proba(X)) / 2
    first.estimators_ += second.estimators_
    np.testing.assert_allclose(pickle.loads(pickle.dumps(first)).predict_proba(X), expected)
    with pytest.raises(ValueError, match="takes fitted gpuens trees"):
        first.estimators_ = RandomForestClassifier(1).fit(X[:, :2], y).estimators_


def test_a_failed_fit_leaves_the_model_as_it_was():
    forest = RandomForestClassifier(3)
    X, y = make_data(forest)
    expected = forest.fit(X, y).predict(X)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        forest.fit(X[:, :2], ["a", "b"])
    assert np.array_equal(forest.predict(X), expected)


def test_verbose_reports_progress(capsys):
    RandomForestRegressor(3, verbose=1, device="cpu").fit(*make_data())
    assert "3/3" in capsys.readouterr().err


@pytest.mark.parametrize("scale", [1 / 240, 1e-9, 1e9])
@pytest.mark.parametrize("kind", [RandomForestRegressor, gpuens.BaggingRegressor])
def test_a_fraction_of_the_rows_is_drawn_at_any_scale_of_weights(kind, scale):
    X, y = make_data()
    model = kind(n_estimators=3, max_samples=0.5, random_state=0)
    assert_same_trees(clone(model).fit(X, y, np.full(240, scale)), model.fit(X, y))
    model.fit(X, y, scale * random_weights(240))
    assert [len(rows) for rows in model.estimators_samples_] == [120] * 3
    model.fit(X, y, np.tile([1, 3], 120))
    assert [len(rows) for rows in model.estimators_samples_] == [240] * 3


@pytest.mark.parametrize("kind", [RandomForestClassifier, gpuens.BaggingClassifier])
def test_no_out_of_bag_score_leaves_out_a_class(kind):
    X, y = make_data(n_rows=600)[0], np.where(np.arange(600) < 6, "rare", "common")
    model = kind(n_estimators=20, oob_score=True, random_state=0)
    with pytest.warns(UserWarning, match="NaN.*'rare'"):
        model.fit(X, y, np.where(y == "rare", 99, 1))
    assert np.isnan(model.oob_score_)
    with pytest.raises(ValueError, match="'rare'"):
        gpuens.plot.oob_curve(model, X, y)
    assert model.set_params(n_estimators=40).fit(X, y, y == "common").oob_score_ == 1


@pytest.mark.parametrize(
    "kind", [RandomForestRegressor, gpuens.ExtraTreesRegressor, DecisionTreeRegressor]
)
def test_friedmans_criterion_is_deprecated_squared_error(kind):
    with pytest.warns(FutureWarning, match="friedman_mse"):
        model = kind(criterion="friedman_mse", max_depth=2, random_state=0)
    X, y = make_data()
    assert_same_trees(model.fit(X, y), kind(max_depth=2, random_state=0).fit(X, y))
