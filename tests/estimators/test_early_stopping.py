import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.metrics import log_loss

import gpuens
from gpuens import GradientBoostingClassifier, GradientBoostingRanker, GradientBoostingRegressor

from ..helpers import assert_same_trees, outputs

X, Y = make_friedman1(600, noise=3, random_state=0)
GRADES, QID = np.digitize(Y, [12, 18]), np.arange(600) // 20
KINDS = [GradientBoostingClassifier, GradientBoostingRegressor, GradientBoostingRanker]


def arguments(kind, given=True):
    whole = {"X": X, "y": Y if kind is GradientBoostingRegressor else GRADES}
    whole |= {"qid": QID} if kind is GradientBoostingRanker else {}
    if not given:
        return whole
    return {k: x[:400] for k, x in whole.items()} | {f"{k}_val": x[400:] for k, x in whole.items()}


def eager(kind, **parameters):
    defaults = {"n_estimators": 1000, "learning_rate": 0.5, "n_iter_no_change": 50}
    return kind(**defaults | parameters, random_state=0)


@pytest.mark.parametrize("n_estimators", [40, 1000], ids=["rounds run out", "patience runs out"])
@pytest.mark.parametrize("given", [True, False], ids=["X_val", "validation_fraction"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_model_ends_at_its_best_round(kind, given, n_estimators, tmp_path):
    data = arguments(kind, given)
    model = eager(kind, n_estimators=n_estimators, subsample=0.8).fit(**data)
    best = model.best_iteration_
    assert best == model.validation_score_.argmin() + 1 < len(model.validation_score_)
    assert len(model.validation_score_) >= 40
    kept = model, model.estimators_, model.train_score_, model.oob_scores_, model.oob_improvement_
    assert {model.n_estimators_, model.apply(X).shape[1], *map(len, kept)} == {best}
    assert len(list(model.staged_predict(X))) == best
    assert_same_trees(model, clone(model).set_params(n_estimators=best).fit(**data))
    gpuens.save(model, tmp_path / "model")
    loaded = gpuens.load(tmp_path / "model")
    assert loaded.best_iteration_ == best
    assert np.array_equal(outputs(loaded, X), outputs(model, X))


def test_predictions_and_explanations_have_the_best_loss():
    data = arguments(GradientBoostingRegressor)
    model = eager(GradientBoostingRegressor).fit(**data)
    why = gpuens.explain.shap_values(model, X[400:])
    for predicted in model.predict(X[400:]), why.base_values + why.values.sum(axis=1):
        assert np.mean((predicted - Y[400:]) ** 2) == pytest.approx(model.validation_score_.min())


def test_without_patience_every_round_stays():
    model = eager(GradientBoostingRegressor, n_estimators=40, n_iter_no_change=None)
    model.fit(**arguments(GradientBoostingRegressor))
    assert model.best_iteration_ == model.validation_score_.argmin() + 1 < model.n_estimators_ == 40
    assert not hasattr(model.fit(X, Y), "best_iteration_")


def test_a_monitor_sees_every_round_and_the_best_stays():
    seen, model = [], eager(GradientBoostingRegressor)

    def monitor(index, model, _):
        seen.append((len(model), model.best_iteration_))
        return index == 29

    model.fit(**arguments(GradientBoostingRegressor), monitor=monitor)
    assert seen == [(n, model.validation_score_[:n].argmin() + 1) for n in range(1, 31)]
    assert model.n_estimators_ == seen[-1][1] < 30


@pytest.mark.parametrize("given", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_warm_starts_end_where_one_fit_does(kind, given):
    data = arguments(kind, given)
    model = eager(kind, n_iter_no_change=8, warm_start=True)
    whole = clone(model).fit(**data)
    for n_estimators in (3, 12, 30, 1000, 1000):
        model.set_params(n_estimators=n_estimators).fit(**data)
        assert model.best_iteration_ == model.n_estimators_ == len(model.estimators_)
    assert_same_trees(model, whole)
    assert np.array_equal(model.validation_score_, whole.validation_score_)


def test_a_warm_start_on_harder_data_is_not_judged_by_the_old_losses():
    model = eager(GradientBoostingRegressor, n_iter_no_change=5, warm_start=True).fit(X, Y)
    first = model.n_estimators_
    model.fit(X, 5 * Y)
    assert model.best_iteration_ == model.n_estimators_ > first
    assert model.best_iteration_ == first + model.validation_score_[first:].argmin() + 1
    assert model.score(X, 5 * Y) > 0.7


def test_rounds_without_a_subsample_improve_nothing_out_of_bag():
    model = GradientBoostingRegressor(n_estimators=3, warm_start=True, random_state=0).fit(X, Y)
    model.set_params(n_estimators=9, subsample=0.5).fit(X, Y)
    assert not model.oob_improvement_[:3].any() and model.oob_improvement_.sum() > 0


@pytest.mark.parametrize(
    ("y", "fraction"),
    [
        (np.r_[2, Y[1:] > 14], 0.1),
        (np.r_[2, 2, Y[2:] > 14], 0.9),
        (np.r_[np.arange(2, 9), Y[7:] > 14], 0.1),
        (np.arange(60) // 3, 0.1),
    ],
    ids=["one row", "two rows", "many single rows", "more classes than held rows"],
)
def test_every_class_is_trained_on(y, fraction):
    model = eager(GradientBoostingClassifier, n_estimators=5, validation_fraction=fraction)
    model.fit(X[: len(y)], y)
    assert np.array_equal(model.classes_, np.unique(y))
    assert model.init_.class_prior_.min() > 1 / (2 * len(y))
    n_held = len(y) - model.estimators_[0, 0].tree_.n_node_samples[0]
    assert n_held == pytest.approx(fraction * len(y), abs=3)


def test_with_no_row_to_spare_all_rounds_are_fitted():
    model = GradientBoostingClassifier(n_iter_no_change=1).fit([[0], [1]], ["a", "b"])
    assert model.predict([[0], [1]]).tolist() == ["a", "b"] and model.n_estimators_ == 100


@pytest.mark.parametrize("names", [np.arange(3), np.array(["a", "b", "c"])], ids=str)
def test_class_weights_are_checked_against_the_training_classes(names):
    y, held = names[GRADES], np.flatnonzero((np.arange(600) >= 400) & (GRADES < 2))
    model = GradientBoostingClassifier(n_estimators=3, class_weight={names[2]: 5, names[0]: 2})
    model.fit(X[:400], y[:400], X_val=X[held], y_val=y[held])
    weights, shares = np.array([2, 1])[GRADES[held]], model.predict_proba(X[held])
    expected = log_loss(y[held], shares, sample_weight=weights, labels=names)
    assert model.validation_score_[-1] == pytest.approx(expected)
    with pytest.raises(ValueError, match="not in class_weight"):
        model.set_params(class_weight={"other": 2}).fit(X, y)


@pytest.mark.parametrize(
    "model",
    [
        GradientBoostingClassifier(class_weight={2: 5}),
        gpuens.BaggingClassifier(gpuens.DecisionTreeClassifier(class_weight={2: 5})),
    ],
    ids=["boosting", "bagging"],
)
def test_a_warm_start_may_lack_a_weighted_class(model):
    model = clone(model).set_params(n_estimators=2, warm_start=True).fit(X, GRADES)
    model.set_params(n_estimators=4).fit(X[GRADES < 2], GRADES[GRADES < 2])
    assert len(model) == 4 and model.predict_proba(X).shape == (600, 3)
