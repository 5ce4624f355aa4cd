import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import config_context, neighbors, tree
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

from gpuens import (
    BaggingClassifier,
    BaggingRegressor,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    KNeighborsClassifier,
    KNeighborsRegressor,
    RandomForestRegressor,
)

from ..helpers import make_data, outputs

FORMS = {
    "pasting": {"bootstrap": False, "max_samples": 0.4},
    "bagging": {},
    "subspaces": {"bootstrap": False, "max_features": 0.5},
    "patches": {"max_samples": 0.5, "max_features": 0.5, "bootstrap_features": True},
}
MEMBERS = [
    DecisionTreeClassifier(),
    DecisionTreeClassifier(max_features=2, min_samples_leaf=3, class_weight={0: 4}),
    DecisionTreeRegressor(max_leaf_nodes=9),
    KNeighborsClassifier(),
    KNeighborsClassifier(4, weights="distance", algorithm="kd_tree", p=1),
    KNeighborsRegressor(3, metric="cosine"),
    GaussianNB(),
    make_pipeline(StandardScaler(), Ridge()),
]


def bagging_of(member, n_estimators=4, **parameters):
    kind = BaggingClassifier if hasattr(member, "predict_proba") else BaggingRegressor
    return kind(member, n_estimators, random_state=0, **parameters)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_draws_what_it_claims(form):
    X, y = make_data(n_rows=500, n_features=10)
    model = bagging_of(KNeighborsRegressor(), 400, **FORMS[form]).fit(X, y)
    for draws, n, share, replaces in (
        (model.estimators_samples_, 500, model.max_samples or 1, model.bootstrap),
        (model.estimators_features_, 10, model.max_features, model.bootstrap_features),
    ):
        assert {len(each) for each in draws} == {share * n}
        expected = n * (1 - (1 - 1 / n) ** (share * n)) if replaces else share * n
        assert np.mean([len(set(each)) for each in draws]) == pytest.approx(expected, rel=0.02)
        assert stats.chisquare(np.bincount(np.concatenate(draws))).pvalue > 0.001
    if form == "bagging":
        held = np.mean([len(set(each)) for each in model.estimators_samples_]) / 500
        assert held == pytest.approx(0.632, abs=0.003)


def test_pasting_draws_by_weight():
    weights = np.array([8, 4, 2, 1, 1, 0])
    model = bagging_of(KNeighborsRegressor(1), 4000, bootstrap=False, max_samples=2)
    with pytest.warns(UserWarning, match="bootstrap=True"):
        drawn = np.concatenate(model.fit(np.eye(6), weights, weights).estimators_samples_)
    first = weights / 16
    expected = first * (1 + np.sum(first / (1 - first)) - first / (1 - first))
    np.testing.assert_allclose(np.bincount(drawn, minlength=6) / 4000, expected, atol=0.025)
    assert 5 not in drawn


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("member", MEMBERS, ids=str)
def test_the_batch_equals_its_members_fitted_one_by_one(member, form):
    X, y = make_data(member, n_rows=300, n_features=6)
    X = (3 * X).round()  # few enough values for a tree to try them all
    model = bagging_of(member, **FORMS[form]).fit(X[:250], y[:250])
    results = []
    for made, rows, features in zip(
        model, model.estimators_samples_, model.estimators_features_, strict=True
    ):
        alone, own = clone(made), X[:, features]
        if hasattr(alone, "max_depth"):
            alone.fit(own[:250], y[:250], np.bincount(rows, minlength=250))
        else:
            alone.fit(own[rows], y[rows])
        results.append(outputs(alone, own))
        np.testing.assert_allclose(outputs(made, own), results[-1], atol=1e-6)
    np.testing.assert_allclose(outputs(model, X), np.mean(results, axis=0), atol=1e-6)


@pytest.mark.parametrize("form", ["subspaces", "patches"])
@pytest.mark.parametrize(
    "member",
    [neighbors.KNeighborsClassifier(), tree.DecisionTreeClassifier(), *MEMBERS[2::3]],
    ids=str,
)
def test_a_gpu_gives_the_cpus_results(gpu, member, form):
    X, y = make_data(member, n_rows=300, n_features=6)
    ours, expected = (
        bagging_of(member, 3, device=each, **FORMS[form]).fit(X, y) for each in (gpu, "cpu")
    )
    assert type(ours[0]).__module__.startswith("gpuens")
    assert np.array_equal(outputs(ours, X[:40]), outputs(expected, X[:40]))


def test_neighbours_share_one_copy_and_one_search(emulate):
    X, y = make_data(KNeighborsClassifier(), n_features=30)
    model = bagging_of(neighbors.KNeighborsClassifier(), 9, **FORMS["patches"]).fit(X, y)
    with emulate() as costs:
        model.set_params(device="cuda").predict(X[:3])
        assert costs["launches"] == 3  # widen the queries, search, merge
        assert costs["bytes_to_device"] < 1.2 * X.nbytes


@pytest.mark.parametrize(
    "member", [None, KNeighborsClassifier(1), make_pipeline(KNeighborsClassifier(1))], ids=str
)
def test_a_class_that_a_member_never_saw(member):
    y = np.repeat(["a", "b", "c"], [60, 2, 60])
    X = np.random.default_rng(0).normal(np.unique(y, return_inverse=True)[1] * 9.0)[:, None]
    model = BaggingClassifier(member, 30, max_samples=12, oob_score=True, random_state=0)
    shares = model.fit(X, y).predict_proba(X)
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert np.array_equal(model.predict(X)[y != "b"], y[y != "b"])
    assert model.oob_decision_function_.shape == (122, 3) and model.oob_score_ > 0.97


@pytest.mark.parametrize(
    "member", [MEMBERS[0], MEMBERS[2], MEMBERS[3], MEMBERS[5], MEMBERS[7]], ids=str
)
def test_out_of_bag_is_the_mean_of_the_members_that_missed_the_row(member):
    X, y = make_data(member)
    with pytest.warns(UserWarning, match="do not have OOB"):
        model = bagging_of(member, 3, oob_score=True, max_features=4).fit(X, y)
    each = np.array(
        [outputs(m, X[:, own]) for m, own in zip(model, model.estimators_features_, strict=True)]
    )
    missed = np.array([~np.isin(np.arange(len(y)), rows) for rows in model.estimators_samples_])
    with np.errstate(invalid="ignore"):
        expected = ((each.T * missed.T).sum(axis=-1) / missed.sum(axis=0)).T
    found = model.oob_prediction_ if each.ndim == 2 else model.oob_decision_function_
    np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("member", [MEMBERS[0], MEMBERS[3], MEMBERS[7]], ids=str)
def test_a_warm_start_gives_the_members_of_one_fit(member):
    X, y = make_data(member)
    stepwise = bagging_of(member, 2, max_features=3, warm_start=True).fit(X, y)
    stepwise.set_params(n_estimators=5).fit(X, y)
    assert np.array_equal(
        outputs(stepwise, X), outputs(bagging_of(member, 5, max_features=3).fit(X, y), X)
    )
    with pytest.raises(ValueError, match="first fit's kind"):
        stepwise.set_params(
            n_estimators=6,
            estimator=KNeighborsRegressor(1) if member is MEMBERS[7] else KNeighborsClassifier(1),
        ).fit(X, y)


def test_frames_reach_trees_and_pipelines_as_they_are():
    X = pd.DataFrame({"colour": list("rgbyk") * 40, "size": np.arange(200.0) % 7})
    y = X["colour"].isin(["r", "b"])
    encode = make_column_transformer((OneHotEncoder(), ["colour"]))
    for member in (None, make_pipeline(encode, LogisticRegression())):
        assert BaggingClassifier(member, n_jobs=2, random_state=0).fit(X, y).score(X, y) == 1
    trees = BaggingClassifier(None, 30, bootstrap_features=True, random_state=0).fit(X, y)
    assert trees.score(X, y) == 1
    for member, features in zip(trees, trees.estimators_features_, strict=True):
        assert 0 not in features or member.score(X.to_numpy()[:, features], y.astype(int)) == 1
    numbers = X.assign(colour=y * 9.0)
    assert (
        bagging_of(GaussianNB(), 9, bootstrap_features=True).fit(numbers, y).score(numbers, y) == 1
    )


def test_members_without_probabilities_vote():
    X, y = make_data(GaussianNB())
    model = BaggingClassifier(LinearSVC(), 5, random_state=0).fit(X, y)
    votes = np.mean([np.eye(3)[member.predict(X)] for member in model], axis=0)
    np.testing.assert_allclose(model.predict_proba(X), votes)
    np.testing.assert_allclose(
        model.decision_function(X), np.mean([m.decision_function(X) for m in model], axis=0)
    )


def test_metadata_reaches_the_members_with_their_rows():
    class Tagged(Ridge):
        def fit(self, X, y, tags=None):
            assert np.array_equal(tags, y)
            return super().fit(X, y)

    X, y = make_data()
    with config_context(enable_metadata_routing=True):
        assert len(BaggingRegressor(Tagged().set_fit_request(tags=True), 2).fit(X, y, tags=y)) == 2


@pytest.mark.parametrize("form", [np.array, pd.DataFrame])
@pytest.mark.parametrize("repeats", [False, True])
def test_members_that_work_in_place_get_copies(form, repeats):
    X, y = make_data()
    given, results = form(X * 5 + 9), []
    for copies in (True, False):
        member = make_pipeline(StandardScaler(copy=copies), Ridge())
        results.append(bagging_of(member, bootstrap_features=repeats).fit(given, y).predict(given))
    assert np.array_equal(*results) and np.array_equal(given, X * 5 + 9)


def test_the_device_reaches_members_unless_they_name_their_own():
    X, y = make_data()
    forests = bagging_of(make_pipeline(RandomForestRegressor(2)), device="cpu").fit(X, y)
    assert forests[0][0].device == "cpu"
    with pytest.raises(RuntimeError, match="cuda:99"):
        bagging_of(DecisionTreeRegressor(device="cuda:99")).fit(X, y)
