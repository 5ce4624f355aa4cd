"""With metadata routing on, what runs with scikit-learn's classes runs with ours."""

import numpy as np
import pytest
import sklearn
from sklearn.base import BaseEstimator, ClassifierMixin, clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpuens

from ..helpers import make_data, outputs, random_weights
from ..models import each_model, predicts_y, takes_weights


@pytest.fixture(autouse=True)
def _routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


@each_model(predicts_y)
def test_cross_validation_passes_weights_to_fit_and_score(model):
    (X, y), weights, folds = make_data(model), random_weights(240), KFold(2)
    expected = []
    for train, test in folds.split(X):
        weighted = {"sample_weight": weights[train]} if takes_weights(model) else {}
        fitted = clone(model).fit(X[train], y[train], **weighted)
        # scikit-learn's votes route nothing to their own `score`.
        scored = None if hasattr(model, "estimators") else weights[test]
        expected.append(fitted.score(X[test], y[test], scored))
    found = cross_val_score(model, X, y, cv=folds, params={"sample_weight": weights})
    assert found.tolist() == expected


@each_model(predicts_y, takes_weights)
def test_weights_pass_through_other_estimators(model):
    (X, y), weights = make_data(model), random_weights(240)
    expected = outputs(clone(model).fit(X, y, sample_weight=weights), X)
    search = GridSearchCV(make_pipeline(clone(model)), {}, cv=2).fit(X, y, sample_weight=weights)
    assert np.array_equal(outputs(search, X), expected)
    if is_classifier(model):
        calibrated = CalibratedClassifierCV(model, cv=2, ensemble=False)
        (only,) = calibrated.fit(X, y, sample_weight=weights).calibrated_classifiers_
        assert np.array_equal(outputs(only.estimator, X), expected)


def test_a_request_can_still_be_declined():
    X, y = make_data()
    forest = gpuens.RandomForestRegressor(3, random_state=0).set_fit_request(sample_weight=False)
    expected = clone(forest).fit(X, y).predict(X)
    search = GridSearchCV(forest, {}, cv=2).fit(X, y, sample_weight=random_weights(240))
    assert np.array_equal(search.predict(X), expected)


@pytest.mark.parametrize("kind", ["Classifier", "Regressor", "Ranker"])
def test_validation_data_passes_through_a_pipeline(kind):
    model = getattr(gpuens, "GradientBoosting" + kind)(n_estimators=3, random_state=0)
    X, y = make_data(model)
    more = {"qid": np.arange(120) // 9} if kind == "Ranker" else {"sample_weight": y[:120] + 1}
    more |= {f"{name}_val": each for name, each in more.items()} | {"y_val": y[120:]}
    pipeline = make_pipeline(StandardScaler(), clone(model), transform_input=["X_val"])
    pipeline.fit(X[:120], y[:120], X_val=X[120:], **more)
    X = pipeline[0].transform(X)
    model.fit(X[:120], y[:120], X_val=X[120:], **more)
    assert np.array_equal(pipeline[-1].validation_score_, model.validation_score_)


class Told(ClassifierMixin, BaseEstimator):
    """It gives the second class the chance that it is told."""

    def fit(self, X, y):
        self.classes_ = np.arange(2)
        return self

    def predict(self, X, chance=0.0):
        return np.full(len(X), chance)

    def decision_function(self, X, chance=0.0):
        return np.full(len(X), chance)

    def predict_proba(self, X, chance=0.0):
        return np.tile([1 - chance, chance], (len(X), 1))

    def predict_log_proba(self, X, chance=0.0):
        return np.log(self.predict_proba(X, chance))


def test_bagging_routes_to_every_method_of_its_members():
    X, y, member = np.zeros((8, 1)), np.arange(8) % 2, Told()
    methods = "predict", "predict_proba", "predict_log_proba", "decision_function"
    for method in methods:
        getattr(member, f"set_{method}_request")(chance=True)
    model = gpuens.BaggingClassifier(member).fit(X, y)
    for method, expected in zip(methods, (1, [0.2, 0.8], np.log([0.2, 0.8]), 0.8), strict=True):
        np.testing.assert_allclose(getattr(model, method)(X, chance=0.8)[0], expected)
    assert gpuens.BaggingRegressor(member).fit(X, y).predict(X, chance=0.5)[0] == 0.5
    with pytest.raises(TypeError, match="chance"):
        gpuens.BaggingClassifier().fit(X, y).predict(X, chance=0.5)
