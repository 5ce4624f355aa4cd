"""Kinds of input that have broken other ensemble libraries, in every estimator that they reach."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.metrics import f1_score, r2_score

import gpuens

from ..helpers import make_data, outputs, random_weights
from ..models import decides, each_model, fit, has_trees, predicts_y, takes_weights
from ..properties import for_all, st


def is_boosted(model):
    return "learning_rate" in model.get_params()


@each_model()
@pytest.mark.parametrize(
    "pair",
    [
        np.array([20260303, 20260304]),
        np.array([20260303.0, 20260304.0]),
        np.array([2.5e38, 3.2e38], np.float32),
        np.array([1.2e308, 1.7e308]),
        np.array([0, 5e-324]),
    ],
    ids=str,
)
def test_two_close_or_huge_values_are_told_apart(model, pair):
    X, y = pair.repeat(20)[:, None], np.repeat([0, 1], 20)
    assert np.array_equal(decides(fit(model, X, y), X), y)


@each_model(has_trees)
def test_infinity_is_ordered_and_nan_is_missing(model):
    X = np.repeat([-np.inf, 0, 1, np.inf, np.nan], 30)[:, None]
    for labels in ([0, 0, 0, 1, 0], [1, 0, 0, 0, 1], [0, 0, 0, 0, 1]):
        y = np.repeat(labels, 30)
        assert np.array_equal(decides(fit(model, X, y), X), y)


@each_model()
def test_consecutive_epoch_seconds(model):
    X, y = (1.7e9 + np.arange(200)).repeat(4)[:, None], np.arange(800) >= 400
    assert np.array_equal(decides(fit(model, X, y), X), y)


@each_model(has_trees, lambda model: hasattr(model, "apply") and "Ranker" not in str(model))
def test_a_value_on_a_threshold_goes_left(model):
    X = np.arange(1, 51)[:, None] / 10
    fitted = fit(model, X, np.arange(50) // 5 % 2)
    tree = np.ravel(
        np.fromiter(
            np.ravel(getattr(fitted, "estimators_", None))
            if is_boosted(model)
            else getattr(fitted, "estimators_", [fitted]),
            object,
        )
    )[0].tree_
    assert tree.node_count > 1
    for threshold in tree.threshold[tree.feature >= 0]:
        queries = np.array([np.nextafter(threshold, 0), threshold, np.nextafter(threshold, 9)])
        below, on, above = fitted.apply(queries[:, None]).reshape(3, -1)[:, 0]
        assert below == on != above


@each_model(is_classifier, has_trees)
def test_a_short_tail_is_separable(model):
    X = np.arange(1021).repeat(3)[:, None]
    y, bins = X[:, 0] >= 1013, {name: 128 for name in model.get_params() if "max_bins" in name}
    assert f1_score(y, fit(model, X, y, **bins).predict(X)) > 0.93


@each_model(is_classifier, is_boosted)
def test_boosting_finds_a_far_tail_and_a_rare_flag(model):
    X = np.random.default_rng(0).lognormal(size=(200_000, 2))
    y = X[:, 0] > np.quantile(X[:, 0], 0.998)
    assert f1_score(y[50_000:], fit(model, X[:50_000], y[:50_000]).predict(X[50_000:])) > 0.93
    X[:, 1] = np.arange(len(X)) % 8000 == 0
    assert fit(model, X, X[:, 1]).score(X, X[:, 1]) == 1


@each_model(is_classifier, lambda model: not getattr(model, "bootstrap", False))
def test_seven_rows(model):
    X, y = np.arange(7)[:, None], [0, 0, 1, 1, 1, 2, 2]
    assert fit(model, X, y).score(X, y) == 1


@each_model(predicts_y, lambda model: "GradientBoostingClassifier" not in str(model))
@pytest.mark.parametrize("n_rows", [1, 9])
def test_one_row_or_one_target_value(model, n_rows):
    X = np.arange(2.0 * n_rows).reshape(-1, 2)
    np.testing.assert_allclose(fit(model, X, [7] * n_rows).predict(X + 1), 7, 1e-15)


@each_model(has_trees)
def test_constant_and_empty_columns_are_never_split_on(model):
    y = np.arange(60) % 2
    X = np.column_stack([np.full(60, np.nan), np.ones(60), y])
    assert np.array_equal(decides(fit(model, X, y), np.where([1, 1, 0], -5, X)), y)


@each_model(is_regressor)
@pytest.mark.parametrize(("scale", "offset"), [(1e-10, 0), (1e-200, 0), (1e140, 0), (1, 1e9)])
def test_the_scale_and_offset_of_y_do_not_matter(model, scale, offset):
    X = np.linspace(0, 9, 300)[:, None]
    y = np.sin(X[:, 0])
    moved = (fit(model, X, y * scale + offset).predict(X) - offset) / scale
    assert r2_score(y, moved) == pytest.approx(fit(model, X, y).score(X, y), abs=0.01)


@each_model(has_trees)
@pytest.mark.parametrize("scale", [2.0**-1000, 2.0**1000])
def test_the_scale_of_x_does_not_matter(model, scale):
    X, y = make_data(model)
    assert np.array_equal(
        outputs(fit(model, X * scale, y), X * scale), outputs(fit(model, X, y), X)
    )


def test_a_tree_that_cannot_split_predicts_the_mean_in_every_round():
    X, y = np.arange(30)[:, None], 5000 + np.random.default_rng(0).uniform(-10, 10, 30)
    model = gpuens.GradientBoostingRegressor(min_samples_leaf=20, n_estimators=200).fit(X, y)
    np.testing.assert_allclose(list(model.staged_predict(X)), y.mean(), 1e-10)


@each_model(is_regressor)
def test_one_wild_target(model):
    X = np.random.default_rng(0).random((10_000, 1))
    y = np.where(np.arange(len(X)) == 0, 1e12, X[:, 0])
    errors = np.abs(fit(model, X, y).predict(X) - y)
    assert np.isfinite(errors).all()
    if not is_boosted(model) and not hasattr(model, "estimators"):
        assert np.quantile(errors, 0.99) < 1e-3


@each_model(is_classifier, takes_weights)
def test_tiny_weights_stay_positive(model):
    X, y = make_data(model, n_classes=2)
    weights = np.where(np.arange(len(y)) % 2, 1e-12, 1)
    long = {"n_estimators": 500, "learning_rate": 1} if is_boosted(model) else {}
    fitted = fit(model, X, y, weights, **long)
    assert np.isfinite(fitted.predict_proba(X)).all() and fitted.score(X, y, weights) > 0.95
    if is_boosted(model):
        assert np.ravel(fitted[0])[0].tree_.n_node_samples[0] == len(y)


def test_many_small_classes_get_bounded_leaves():
    y = np.arange(120).repeat(12)
    X = np.random.default_rng(0).normal(size=(120, 4))[y] + np.random.default_rng(1).normal(
        0, 0.3, (1440, 4)
    )
    model = gpuens.GradientBoostingClassifier().fit(X, y)
    assert (
        np.abs(model.model_.predictor.trees.leaf_values().data).max() <= 0.5
        and model.score(X, y) > 0.95
    )
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)


@each_model(takes_weights)
def test_rows_of_zero_weight_have_no_effect(model):
    X, y = make_data(model, n_rows=300)
    weights = (np.arange(300) >= 60) * 1.0
    spoilt_X, spoilt_y = X.copy(), y.copy()
    spoilt_X[:60], spoilt_y[:60] = 1e15, 0 if is_classifier(model) else 1e15
    expected = outputs(fit(model, X[60:], y[60:]), X)
    for data in ((X, y), (spoilt_X, spoilt_y)):
        assert np.array_equal(outputs(fit(model, *data, weights), X), expected)


@each_model(takes_weights)
@pytest.mark.parametrize("scale", [1e-300, 1e-9, 1 / 240, 1e9, 1e300])
def test_the_scale_of_weights_does_not_matter(model, scale):
    X, y = make_data(model)
    results = (outputs(fit(model, X, y, weights), X) for weights in (np.full(240, scale), None))
    np.testing.assert_allclose(*results, atol=1e-12)
    if predicts_y(model):
        power = 2.0 ** np.round(np.log2(scale))
        results = (outputs(fit(model, X, y, random_weights(240) * each), X) for each in (power, 1))
        np.testing.assert_allclose(*results, atol=1e-12)


@each_model(is_regressor, takes_weights)
def test_two_rows_of_positive_weight(model):
    X, y = make_data(n_rows=60)
    predicted = fit(model, X, y, np.arange(60) < 2).predict(X)
    assert y[:2].min() - 1e-6 <= predicted.min() and predicted.max() <= y[:2].max() + 1e-6


@each_model(is_classifier)
@pytest.mark.parametrize(
    "labels", [[-7, 2, 900], ["b", "a", "$c"], [True, False, True], [2.0, 1e6, -1.0]], ids=str
)
def test_labels_come_back_as_given(model, labels):
    X, y = np.arange(3).repeat(30)[:, None], np.repeat(labels, 30)
    for given in (y, pd.Series(y).convert_dtypes(), pd.Series(y, dtype="category")):
        predicted = fit(model, X, given).predict(X)
        assert np.array_equal(predicted, y) and isinstance(predicted[0], np.bool_) == (
            y.dtype == bool
        )


@each_model(is_classifier)
def test_fractional_labels_are_refused(model):
    with pytest.raises(ValueError, match="Unknown label type"):
        fit(model, *make_data(n_rows=300))


@each_model(is_classifier, lambda model: not hasattr(model, "estimators"))
def test_two_thousand_classes(model):
    y = np.arange(2000).repeat(3)
    few = {"n_estimators": 2} if is_boosted(model) else {}
    shares = fit(model, y[:, None], y, **few).predict_proba(y[::500, None])
    assert shares.shape == (12, 2000)
    np.testing.assert_allclose(shares.sum(axis=1), 1)


def test_leaves_hold_shares_not_votes():
    X, y = np.repeat([0, 1], 10)[:, None], np.isin(np.arange(20), [0, 10, 11, 12, 13])
    stump = gpuens.DecisionTreeClassifier(max_depth=1)
    for model in (
        gpuens.RandomForestClassifier(1, bootstrap=False),
        gpuens.BaggingClassifier(stump, 1, bootstrap=False),
    ):
        np.testing.assert_allclose(model.fit(X, y).predict_proba([[0], [1]])[:, 1], [0.1, 0.4])


@each_model(has_trees, predicts_y)
@pytest.mark.parametrize("boundary", [110, 190])
def test_a_first_missing_value_follows_the_larger_side(model, boundary):
    X = np.linspace(100, 200, 200)[:, None]
    if "Extra" in str(model):
        X = np.where(boundary > X, 100, 200)
    assert decides(fit(model, X, X[:, 0] > boundary), [[np.nan]])[0] == (boundary == 110)


@each_model(has_trees)
def test_categories_match_by_value(model):
    frame = pd.DataFrame({"region": pd.Categorical(["east", "north", "west", None] * 25)})
    y = np.tile([0, 1, 0, 1], 25)
    fitted = fit(model, frame, y)
    later = pd.Categorical(["west", "north", "south", None], ["west", "south", "north"])
    assert decides(fitted, pd.DataFrame({"region": later})).tolist() == [0, 1, 1, 1]


@each_model()
def test_swapped_columns_are_refused(model):
    X, y = make_data(model, n_features=4)
    fitted = fit(model, pd.DataFrame(X, columns=list("abcd")), y)
    with pytest.raises(ValueError, match="same order"):
        fitted.predict(pd.DataFrame(X, columns=list("bacd")))


@each_model()
def test_narrow_numpy_integers_as_parameters(model):
    X, y = make_data(model)
    counts = {
        name: 100 for name in model.get_params() if name.endswith(("n_estimators", "n_neighbors"))
    }
    counts |= {name: 8 for name in model.get_params() if name.endswith("max_depth")}
    narrow = fit(model, X, y, **{name: np.int8(value) for name, value in counts.items()})
    assert np.array_equal(outputs(narrow, X), outputs(fit(model, X, y, **counts), X))


NUMBERS = st.floats(width=32) | st.sampled_from([0.0, 1.0])


@each_model(has_trees, predicts_y)
@for_all(
    25,
    rows=st.lists(
        st.tuples(NUMBERS, NUMBERS, st.integers(-3, 3), st.floats(1e-6, 1e6)),
        min_size=2,
        max_size=40,
    ),
)
def test_any_small_table_gives_outputs_in_range(model, rows):
    table = np.array(rows)
    X, y, weights = table[:, :2], table[:, 2], table[:, 3]
    y[:2] = -3, 3
    try:
        result = outputs(fit(model, X, y, weights), X)
    except ValueError as error:
        assert "worse than random" in str(error)
        return
    if is_classifier(model):
        assert result.min() >= 0 and np.allclose(result.sum(axis=1), 1)
    else:
        slack = 9 if "Gradient" in str(model) else 1e-6  # a sum of trees can overshoot
        assert np.abs(result).max() <= 3 + slack


@pytest.mark.slow
@pytest.mark.parametrize("kind", [gpuens.DecisionTreeClassifier, gpuens.AdaBoostClassifier])
def test_more_than_two_billion_values(kind):
    X = np.zeros((2_200_000, 1000), np.uint8)
    X[-1000:, -1] = 1
    model = clone(kind(device="cpu")).fit(X, X[:, -1])
    assert np.array_equal(model.predict(X[-2000:]), X[-2000:, -1])
