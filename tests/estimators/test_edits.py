"""Whatever is done to a fitted model's attributes, the process lives: kernels check no index."""

import copy
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.naive_bayes import GaussianNB
from sklearn.utils.validation import validate_data

import gpuens

from .. import emulator
from ..helpers import make_data, roughen
from ..models import MODELS, SUMS, has_trees, is_ranker, name_of, with_categories

METHODS = "predict predict_log_proba decision_function staged_predict apply decision_path"
MORE = [gpuens.AdaBoostClassifier(GaussianNB()), gpuens.BaggingClassifier(GaussianNB()), SUMS[-3]]


def edits_of(value):
    if isinstance(value, np.ndarray | list):
        longer = np.arange(50 * len(value))
        return [value[:1], value[:2], value[::-1], longer, longer > 0, None]
    return [-1, 0, 1, 2, 7, 1000, None]


def attempt(function, *arguments):
    try:
        result = function(*arguments)
        return list(result) if hasattr(result, "__next__") else result
    except emulator.KernelFault:
        raise
    except Exception:
        return None


def use(model, X, y):
    for method in [*METHODS.split(), "kneighbors_graph"]:
        attempt(getattr(model, method, None), X)
    attempt(gpuens.explain.shap_values, model, X[:3])
    if hasattr(model, "warm_start"):
        more = [np.zeros(len(y))] * is_ranker(model)
        resumed = copy.copy(model)
        resumed.warm_start, resumed.n_estimators = True, 3
        if attempt(resumed.fit, X, y, *more) is not None:
            attempt(resumed.predict, X)


def edit_everything(device):
    warnings.simplefilter("ignore")
    for model in [*MODELS, *MORE]:
        X, y = make_data(model, n_rows=40, n_classes=5)
        if has_trees(model):
            model, X = with_categories(model), roughen(X) * [1, 1e3, 1, 1, 1]
        fewer = {name: 2 for name in model.get_params() if name.endswith("n_estimators")}
        model = clone(model).set_params(**fewer, device=device)
        model.fit(X, y, *[np.zeros(len(y))] * is_ranker(model))
        attributes = {name for name in vars(model) if name[0] != "_"} | {"n_classes_"}
        for name in sorted(attributes):
            # A fit validates the parameters, and a prediction reads few of them.
            is_fitted = name.endswith("_") or name in ("n_neighbors", "leaf_size")
            for value in edits_of(vars(model).get(name)) if is_fitted else [0]:
                print(name_of(model), name, value, file=sys.stderr)
                edited, rows, labels = copy.deepcopy(model), X, y
                attempt(setattr, edited, name, value)
                # Data that agrees with the edit gets past the checks of inputs.
                if name == "n_features_in_" and value:
                    rows = X[:, np.arange(value) % X.shape[1]]
                if name == "classes_" and value is not None:
                    labels = np.resize(value[::-1], len(y))
                use(edited, rows, labels)


def test_no_edit_ends_the_process():
    code = f"import {__name__} as tests; tests.edit_everything('cpu')"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[-1000:]


@pytest.mark.slow
def test_no_edit_lets_a_kernel_stray(emulate):
    """A processor lets most accesses out of bounds pass."""
    with emulate(), warnings.catch_warnings():
        edit_everything("cuda")


@pytest.mark.parametrize(
    "name", ["n_classes_", "n_trees_per_iteration_", "n_estimators_", "n_features_in_"]
)
def test_a_report_does_not_steer_a_warm_start(name):
    model = gpuens.GradientBoostingClassifier(n_estimators=2, warm_start=True, random_state=0)
    X, y = make_data(model)
    whole = clone(model).set_params(n_estimators=3).fit(X, y)
    setattr(model.fit(X, y), name, 1)
    model.set_params(n_estimators=3).fit(X, y)
    assert getattr(model, name) == getattr(whole, name)
    np.testing.assert_allclose(model.predict_proba(X), whole.predict_proba(X))


def test_classes_can_be_renamed():
    model = gpuens.RandomForestClassifier(2).fit([[0]] * 9 + [[1]] * 9, [0] * 9 + [1] * 9)
    model.classes_ = ["no", "yes"]
    assert model.predict([[1], [0]]).tolist() == ["yes", "no"]


def test_a_subclass_may_set_attributes_before_it_refits():
    class Checked(gpuens.RandomForestClassifier):
        def fit(self, X, y):
            X, y = validate_data(self, X, y)
            self.classes_ = np.unique(y)
            return super().fit(X, y)

    X, y = make_data(Checked())
    frame = pd.DataFrame(X, columns=list("abcde"))
    model = Checked(2, random_state=0).fit(frame, y).fit(frame[["a", "b"]], y % 2)
    expected = gpuens.RandomForestClassifier(2, random_state=0).fit(X[:, :2], y % 2)
    assert np.array_equal(model.predict_proba(X[:, :2]), expected.predict_proba(X[:, :2]))


def test_changed_reports_stay_changed_in_a_file(tmp_path):
    model = gpuens.RandomForestRegressor(40, oob_score=True, random_state=0).fit(*make_data())
    model.oob_score_ = 0.125
    del model.oob_prediction_
    gpuens.save(model, tmp_path / "model")
    loaded = gpuens.load(tmp_path / "model")
    assert loaded.oob_score_ == 0.125 and not hasattr(loaded, "oob_prediction_")


def test_a_vote_of_assigned_members_is_saved_and_explained(tmp_path):
    X, y = make_data()
    tree = gpuens.DecisionTreeRegressor().fit(X, y)
    vote = gpuens.VotingRegressor([("tree", tree)])
    vote.estimators_ = [tree]
    gpuens.save(vote, tmp_path / "model")
    why = gpuens.explain.shap_values(gpuens.load(tmp_path / "model"), X)
    np.testing.assert_allclose(why.base_values + why.values.sum(axis=1), y, atol=1e-9)


def test_adaboost_follows_edited_weights():
    model = gpuens.AdaBoostClassifier(n_estimators=3)
    X, y = make_data(model)
    model.fit(X, y).predict(X)
    model.estimator_weights_ = [0, 1, 0]
    assert np.array_equal(model.predict(X), model.estimators_[1].predict(X))
