import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.metrics import ndcg_score
from sklearn.model_selection import GridSearchCV, GroupKFold

from benchmarks.datasets import queries
from gpuens import GradientBoostingRanker, GradientBoostingRegressor, explain

from ..helpers import assert_same_trees

X, Y = make_friedman1(600, noise=3, random_state=0)
GRADES, QID = np.digitize(Y, [12, 16, 20]), np.arange(600) // 20
COLUMNS = dict(zip("abcdefghij", X.T, strict=True))
SMALL = GradientBoostingRanker(n_estimators=5, random_state=0)


def reference_ndcg(grades, scores, qid, k=10):
    return np.mean(
        [
            ndcg_score([2.0 ** grades[own] - 1], [scores[own]], k=k)
            if grades[own].any() and own.sum() > 1
            else 1
            for own in (qid == each for each in np.unique(qid))
        ]
    )


def test_the_scores_are_scikit_learns_ndcg():
    data = queries(3000)
    held = {"X_val": data.X_test, "y_val": data.y_test, "qid_val": data.qid_test}
    few = GradientBoostingRanker(n_estimators=1, max_depth=2, ndcg_at=5).fit(
        data.X, data.y, data.qid
    )
    tied = reference_ndcg(data.y, few.predict(data.X), data.qid, 5)
    assert few.score(data.X, data.y, data.qid) == pytest.approx(tied)
    model = GradientBoostingRanker().fit(data.X, data.y, data.qid, **held)
    expected = reference_ndcg(data.y_test, model.predict(data.X_test), data.qid_test)
    assert 1 - model.validation_score_[-1] == pytest.approx(expected, abs=1e-3)
    assert 1 - model.train_score_[-1] == pytest.approx(
        model.score(data.X, data.y, data.qid), abs=1e-3
    )


def test_one_round_steps_by_the_lambdas():
    grades = np.array([0, 3, 1, 0, 2])
    model = GradientBoostingRanker(
        n_estimators=1, learning_rate=0.3, max_depth=None, warm_start=True
    )
    X, qid = np.arange(5)[:, None], np.zeros(5)
    model.set_params(n_estimators=3).fit(X, [0, 1, 2, 3, 4], qid)
    before = model.predict(X)
    assert len(set(before)) == 5
    step = (model.set_params(n_estimators=4).fit(X, grades, qid).predict(X) - before) / 0.3
    discounts = 1 / np.log2(2 + np.argsort(np.argsort(-before)))
    pulls, curves = np.zeros((2, 5))
    for better, worse in zip(*np.nonzero(grades[:, None] > grades), strict=True):
        lead = before[better] - before[worse]
        stake = (2.0 ** grades[better] - 2.0 ** grades[worse]) / (0.01 + abs(lead))
        pull = stake * abs(discounts[better] - discounts[worse]) / (1 + np.exp(lead))
        pulls[[better, worse]] += pull, -pull
        curves[[better, worse]] += pull / (1 + np.exp(-lead))
    np.testing.assert_allclose(step, np.clip(pulls / curves, -5, 5), 1e-5)


def test_it_sees_past_what_whole_queries_share():
    rng = np.random.default_rng(0)
    qid = np.arange(6000) // 10
    X = np.column_stack([rng.random(600)[qid], rng.random(6000)])
    grades = np.floor(12 * X[:, 0]) + (X[:, 1] > 0.7)
    shared = {"n_estimators": 3, "max_depth": 1}
    ranker = GradientBoostingRanker(**shared).fit(X, grades, qid)
    assert ranker.score(X, grades, qid) > 0.999
    assert (
        reference_ndcg(grades, GradientBoostingRegressor(**shared).fit(X, grades).predict(X), qid)
        < 0.95
    )


def test_queries_may_be_interleaved_and_named():
    data = queries(1000)
    model = GradientBoostingRanker(n_estimators=5, random_state=0)
    order = np.argsort(np.arange(1000) - np.searchsorted(data.qid, data.qid), kind="stable")
    grouped = GradientBoostingRanker(**model.get_params()).fit(data.X, data.y, data.qid)
    names = [f"q{each:04}" for each in data.qid[order]]
    assert_same_trees(model.fit(data.X[order], data.y[order], names), grouped)


def test_queries_with_one_row_or_one_grade_teach_nothing(device):
    X = np.arange(6.0)[:, None]
    model = GradientBoostingRanker(n_estimators=2, device=device).fit(
        X, [3, 1, 1, 0, 0, 0], [0, 1, 1, 2, 2, 2]
    )
    assert not model.predict(X).any()


def test_early_stopping_holds_out_whole_queries():
    data = queries(2000)
    qid = np.arange(2000) // 20
    model = GradientBoostingRanker(n_estimators=999, n_iter_no_change=3, random_state=0)
    assert model.fit(data.X[:2000], data.y[:2000], qid).n_estimators_ < 100
    assert model.estimators_[0, 0].tree_.n_node_samples[0] == 90 * 20


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"qid": None}, "needs qid.*routing.*column named 'qid'"),
        ({"qid": [0]}, "inconsistent"),
        ({"qid": [0, np.nan]}, "NaN"),
        ({"y": [-1, 0]}, "negative"),
        ({"sample_weight": [1, 2]}, "all rows of a query"),
    ],
)
def test_bad_queries_are_refused(arguments, complaint):
    with pytest.raises(ValueError, match=complaint):
        GradientBoostingRanker().fit(**{"X": [[0], [1]], "y": [0, 1], "qid": [0, 0], **arguments})


@pytest.mark.parametrize("routes", [True, False], ids=["routing", "column"])
def test_a_search_scores_each_fold_by_its_queries(routes):
    folds = GroupKFold(3)
    search = GridSearchCV(SMALL, {"max_depth": [1, 3]}, cv=folds, error_score="raise")
    given, more = (X, {"qid": QID}) if routes else (pd.DataFrame({"qid": QID, **COLUMNS}), {})
    with sklearn.config_context(enable_metadata_routing=routes):
        search.fit(given, GRADES, groups=QID, **more)
    train, test = next(folds.split(X, groups=QID))
    model = clone(SMALL).set_params(max_depth=3).fit(X[train], GRADES[train], QID[train])
    expected = model.score(X[test], GRADES[test], QID[test])
    assert search.cv_results_["split0_test_score"][1] == expected


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_column_of_queries_is_no_feature(frame):
    given = frame({"qid": [f"q{each:02}" for each in QID], **COLUMNS})
    model = clone(SMALL).fit(given, GRADES, X_val=given, y_val=GRADES)
    expected = clone(SMALL).fit(X, GRADES, QID, X_val=X, y_val=GRADES, qid_val=QID)
    assert_same_trees(model, expected)
    assert np.array_equal(model.validation_score_, expected.validation_score_)
    assert model.score(given, GRADES) == expected.score(X, GRADES, QID)
    for rows in given, frame(COLUMNS):
        assert np.array_equal(model.predict(rows), expected.predict(X))
    assert explain.shap_values(model, given[:2]).feature_names == list(COLUMNS)
    assert clone(SMALL).fit(given, GRADES, QID).n_features_in_ == 11


@pytest.mark.parametrize(
    "qid",
    [
        *(pd.Series(QID + 2**60, dtype=each) for each in ("Int64", "UInt64", "int64[pyarrow]")),
        pd.array(QID + 2**60, dtype="Int64"),
        pl.Series([each + 2**70 for each in QID.tolist()], dtype=pl.Int128),
        [each and each + 2**63 for each in QID.tolist()],
        [each + 2**63 if each else -1 for each in QID.tolist()],
    ],
    ids=range(7),
)
def test_long_ids_stay_apart(qid):
    model, expected = (clone(SMALL).fit(X, GRADES, each) for each in (qid, QID))
    assert_same_trees(model, expected)
    assert model.score(X, GRADES, qid) == expected.score(X, GRADES, QID)
