import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble as theirs
from sklearn import tree as their_trees
from sklearn.datasets import make_blobs
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

from gpuens import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
)

from ..helpers import make_data, random_weights


@pytest.mark.filterwarnings("ignore:divide by zero:RuntimeWarning:sklearn")
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "learner",
    [
        None,
        their_trees.DecisionTreeClassifier(max_depth=3, criterion="entropy", min_samples_leaf=20),
        their_trees.DecisionTreeClassifier(max_leaf_nodes=5, min_weight_fraction_leaf=0.05),
        their_trees.DecisionTreeClassifier(max_depth=2, class_weight={"a": 1.5}),
        GaussianNB(),
    ],
    ids=str,
)
def test_on_few_distinct_values_samme_is_scikit_learns(learner, n_classes):
    X, y = make_data(AdaBoostClassifier(), n_rows=600, n_classes=n_classes)
    X, y, weights = (4 * X).round(), np.array(list("dacb"))[y], random_weights(len(y))
    weights[::10] = 0
    ours, expected = (
        kind(learner, n_estimators=12, learning_rate=0.7, random_state=0).fit(X, y, weights)
        for kind in (AdaBoostClassifier, theirs.AdaBoostClassifier)
    )
    for name in ("estimator_errors_", "estimator_weights_", "feature_importances_"):
        assert hasattr(ours, name) == hasattr(expected, name)
        np.testing.assert_allclose(getattr(ours, name, 0), getattr(expected, name, 0), 1e-7, 1e-9)
    X, y = X[weights > 0], y[weights > 0]
    for name in ("decision_function", "predict_proba"):
        np.testing.assert_allclose(getattr(ours, name)(X), getattr(expected, name)(X), atol=1e-9)
        stages = (list(getattr(model, f"staged_{name}")(X)) for model in (ours, expected))
        np.testing.assert_allclose(*stages, atol=1e-9)
    assert list(ours.staged_score(X, y)) == list(expected.staged_score(X, y))
    np.testing.assert_allclose(ours[3].predict_proba(X), expected[3].predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("learner", [None, LinearRegression()], ids=str)
@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
def test_r2_follows_the_textbook(loss, learner):
    X, y = make_data(n_rows=2500)
    model = AdaBoostRegressor(learner, loss=loss, n_estimators=9, learning_rate=0.5, random_state=0)
    weights = random_weights(len(y))
    opinions = np.column_stack([each.predict(X) for each in model.fit(X, y, weights).estimators_])
    for index, predicted in enumerate(opinions.T):
        share = np.abs(predicted - y) / np.abs(predicted - y).max()
        losses = {"linear": share, "square": share**2, "exponential": 1 - np.exp(-share)}[loss]
        error = np.average(losses, weights=weights)
        assert model.estimator_errors_[index] == pytest.approx(error)
        assert model.estimator_weights_[index] == pytest.approx(0.5 * np.log((1 - error) / error))
        weights = weights * (error / (1 - error)) ** (0.5 * (1 - losses))
    median = np.quantile(
        opinions, 0.5, axis=1, weights=model.estimator_weights_, method="inverted_cdf"
    )
    assert np.array_equal(model.predict(X), median)
    assert np.array_equal(list(model.staged_predict(X))[-1], median)


def test_r2_draws_rows_by_their_weights(device):
    class Recorder(LinearRegression):
        def fit(self, X, y):
            self.drawn = X[:, 0].astype(int)
            return super().fit(X, y)

    X, weights = np.arange(3000.0)[:, None], np.tile([1, 3, 0], 1000) * np.repeat([1, 4], 1500)
    model = AdaBoostRegressor(Recorder(), n_estimators=1, random_state=0, device=device)
    drawn = model.fit(X, np.sin(X[:, 0]), weights)[0].drawn
    assert len(drawn) == 2000
    shares = np.bincount(drawn % 3 + 3 * (drawn >= 1500), minlength=6) / len(drawn)
    np.testing.assert_allclose(shares, np.array([1, 3, 0, 4, 12, 0]) / 20, atol=0.03)


@pytest.mark.parametrize("kind", [AdaBoostClassifier, AdaBoostRegressor])
def test_a_perfect_learner_ends_the_fit(device, kind):
    X = np.repeat([[0.0], [1.0]], 30, axis=0)
    y = X[:, 0] if kind is AdaBoostClassifier else 0.3 * X[:, 0] + 0.1
    model = kind(random_state=0, device=device).fit(X, y)
    assert len(model.estimators_) == len(list(model.staged_predict(X))) == 1
    assert model.estimator_weights_.tolist() == [1] + [0] * 49
    assert model.estimator_errors_.tolist() == [0] + [1] * 49
    np.testing.assert_allclose(model.predict(X), y)


def test_a_learner_no_better_than_chance():
    X, y = np.zeros((10, 1)), np.arange(10) < 3
    with pytest.raises(ValueError, match="worse than random"):
        AdaBoostClassifier(DummyClassifier(strategy="constant", constant=True)).fit(X, y)
    model = AdaBoostClassifier(
        DummyClassifier(strategy="constant", constant=False), learning_rate=2
    )
    assert len(model.fit(X, y).estimators_) == 1


@pytest.mark.parametrize("rate", [5, 1e6, 1e308])
def test_weights_cannot_overflow(rate):
    X, y = make_blobs(200, centers=3, cluster_std=3, random_state=0)
    model = AdaBoostClassifier(n_estimators=200, learning_rate=rate, random_state=0).fit(X, y)
    assert np.isfinite(model.estimator_weights_).all() and np.isfinite(model.predict_proba(X)).all()
    assert (model.estimator_errors_ > 0).all()  # no stump is right on three classes


def test_trees_take_frames_as_they_are():
    X = pd.DataFrame({"colour": list("rgbyk") * 40, "size": [1.0, None, 3.0, 4.0] * 50})
    y = X["colour"].isin(["r", "b", "k"]) | X["size"].isna()
    model = AdaBoostClassifier(DecisionTreeClassifier(max_depth=2)).fit(X, y)
    assert len(model) == model.score(X, y) == model[0].score(X, y) == 1


@pytest.mark.parametrize(
    ("learner", "complaint"),
    [
        (KNeighborsClassifier(), "sample_weight"),
        (DecisionTreeRegressor(), "cannot boost"),
        (DecisionTreeClassifier(max_depth=0), "max_depth"),
    ],
)
def test_unfit_learners_are_refused(learner, complaint):
    with pytest.raises(ValueError, match=complaint):
        AdaBoostClassifier(learner).fit([[0], [1]], [0, 1])
