import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble as theirs
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB

import gpuens
from gpuens import VotingClassifier, VotingRegressor

from ..helpers import make_data

X, NUMBERS = make_data(GaussianNB())
LABELS = np.array(["low", "middle", "high"])[NUMBERS]


@pytest.mark.parametrize("weights", [None, [1, 9, 2, 2.5]])
@pytest.mark.parametrize("voting", ["hard", "soft"])
def test_the_vote_is_scikit_learns(voting, weights):
    forest = gpuens.RandomForestClassifier(random_state=0)
    members = [("a", LogisticRegression()), ("b", "drop"), ("c", forest), ("d", GaussianNB())]
    ours, expected = (
        kind(members, voting=voting, weights=weights).set_params(c__max_depth=2).fit(X, LABELS)
        for kind in (VotingClassifier, theirs.VotingClassifier)
    )
    assert np.array_equal(ours.predict(X), expected.predict(X))
    np.testing.assert_allclose(ours.transform(X), expected.transform(X))
    assert np.array_equal(ours.get_feature_names_out(), expected.get_feature_names_out())
    assert ours.named_estimators_.c.classes_.tolist() == ["high", "low", "middle"]


def test_the_mean_is_scikit_learns():
    members = [("a", Ridge()), ("b", gpuens.GradientBoostingRegressor(random_state=0))]
    ours, expected = (
        kind(members, weights=[1, 3]).fit(X, NUMBERS, sample_weight=1 + NUMBERS).predict(X)
        for kind in (VotingRegressor, theirs.VotingRegressor)
    )
    np.testing.assert_allclose(ours, expected)


@pytest.mark.parametrize("voting", ["hard", "soft"])
def test_frozen_members_keep_their_own_classes(voting):
    knows_two = GaussianNB().fit(X[LABELS != "high"], LABELS[LABELS != "high"])
    knows_all = gpuens.DecisionTreeClassifier().fit(X, LABELS)
    members = [("two", FrozenEstimator(knows_two)), ("all", FrozenEstimator(knows_all))]
    model = VotingClassifier(members, voting=voting, weights=[1, 2], device="cpu")
    model.fit(X[LABELS != "low"], LABELS[LABELS != "low"])
    assert np.array_equal(model.predict(X), LABELS) and knows_all.device == "auto"
    with pytest.raises(ValueError, match="has the classes"):
        model.fit(X, NUMBERS)


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, lambda X: X.astype(int)])
def test_x_crosses_to_the_device_once(emulate, form):
    wide = form(np.tile(X, 20)[:120].round())
    names = "RandomForest", "ExtraTrees", "GradientBoosting"
    members = [
        (
            name,
            getattr(gpuens, name + "Regressor")(
                n_estimators=1, max_depth=1, max_features=1, random_state=0
            ),
        )
        for name in names
    ]
    model = VotingRegressor(members, device="cuda")
    with emulate() as costs:
        for call in (lambda: model.fit(wide, X[:120, 0]), lambda: model.predict(wide)):
            costs.clear()
            predicted = call()
            assert costs["matrices_to_device"] == 1
    assert np.array_equal(predicted, VotingRegressor(members).fit(wide, X[:120, 0]).predict(wide))
