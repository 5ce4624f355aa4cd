import numpy as np
import pytest
from sklearn.metrics import ndcg_score

from benchmarks.datasets import queries
from gpuens import GradientBoostingRanker, GradientBoostingRegressor

from .helpers import assert_same_trees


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
        ({"qid": None}, "needs qid"),
        ({"qid": [0]}, "inconsistent"),
        ({"qid": [0, np.nan]}, "NaN"),
        ({"y": [-1, 0]}, "negative"),
        ({"sample_weight": [1, 2]}, "all rows of a query"),
    ],
)
def test_bad_queries_are_refused(arguments, complaint):
    with pytest.raises(ValueError, match=complaint):
        GradientBoostingRanker().fit(**{"X": [[0], [1]], "y": [0, 1], "qid": [0, 0], **arguments})
