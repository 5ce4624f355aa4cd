import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import neighbors as theirs

from gpuens import KNeighborsClassifier, KNeighborsRegressor

from ..helpers import make_data
from ..properties import for_all, st

METRICS = [
    ("euclidean", {}),
    ("cityblock", {}),
    ("chebyshev", {}),
    ("cosine", {}),
    ("minkowski", {"p": 3.5}),
]


def brute_force(X, queries, k, metric="euclidean", **options):
    distances = cdist(queries, X, metric, **options)
    rows = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, rows, axis=1), rows


def search(X, queries, k, **parameters):
    return KNeighborsRegressor(k, **parameters).fit(X, np.zeros(X.shape[0])).kneighbors(queries)


@pytest.mark.parametrize(("metric", "options"), METRICS, ids=str)
def test_neighbours_equal_a_float64_search(device, metric, options):
    X, _ = make_data(n_rows=640)
    X, queries = X[:603].astype(np.float32), X[603:]
    found = search(X, queries, 7, metric=metric, device=device, algorithm="brute", **options)
    distances, rows = brute_force(X, queries, 7, metric, **options)
    assert np.array_equal(found[1], rows)
    np.testing.assert_allclose(found[0], distances, 1e-12, 1e-15)
    others = ["brute"] if metric == "cosine" else ["brute", "kd_tree"]
    for algorithm in others:
        on_cpu = search(X, queries, 7, metric=metric, device="cpu", algorithm=algorithm, **options)
        assert np.array_equal(found, on_cpu)


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
@for_all(
    40,
    seed=st.integers(0, 999),
    n=st.integers(1, 300),
    n_values=st.integers(1, 9),
    share=st.floats(0, 1),
)
def test_of_equals_the_earlier_row_is_nearer(algorithm, seed, n, n_values, share):
    X, k = (
        np.random.default_rng(seed).integers(n_values, size=(n + 40, 2)),
        1 + int(share**3 * (n - 1)),
    )
    found = search(X[:n], X[n:], k, algorithm=algorithm, device="cpu")
    assert np.array_equal(found, brute_force(X[:n], X[n:], k))


def test_ties_break_the_same_way_across_stripes(device):
    X = np.random.default_rng(0).integers(3, size=(900, 3))
    assert np.array_equal(search(X, X[:5], 20, device=device), brute_force(X, X[:5], 20))


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
@pytest.mark.parametrize("offsets", [[1e5], [0, 1e5], [1e12]], ids=str)
def test_points_far_from_the_origin(algorithm, offsets):
    X = np.random.default_rng(0).random((500, 3)) + np.resize(offsets, 500)[:, None]
    distances, rows = search(X, X, 5, algorithm=algorithm)
    assert np.array_equal(rows, brute_force(X, X, 5)[1]) and not distances[:, 0].any()


@pytest.mark.parametrize("scale", [2.0**-900, 2.0**900])
@pytest.mark.parametrize(("metric", "options"), METRICS, ids=str)
def test_the_scale_does_not_matter(metric, options, scale):
    X, _ = make_data()
    plain, scaled = (
        search(X * each, X[:9] * each, 4, metric=metric, **options) for each in (1, scale)
    )
    assert np.array_equal(plain[1], scaled[1])
    np.testing.assert_allclose(scaled[0], plain[0] * (1 if metric == "cosine" else scale))


@pytest.mark.parametrize(
    "weights", ["uniform", "distance", lambda d: np.exp(-d)], ids=["u", "d", "f"]
)
@pytest.mark.parametrize("n_targets", [1, 2])
@pytest.mark.parametrize("name", ["KNeighborsClassifier", "KNeighborsRegressor"])
def test_predictions_are_scikit_learns(name, n_targets, weights):
    ours, expected = globals()[name](weights=weights), getattr(theirs, name)(weights=weights)
    X, y = make_data(ours)
    y = y if n_targets == 1 else np.column_stack([y, y[::-1]])
    ours.fit(X[:200], y[:200]), expected.fit(X[:200], y[:200])
    for queries in (X[190:], None):
        for method in {"predict", "predict_proba", "kneighbors"} & set(dir(ours)):
            results = (getattr(model, method)(queries) for model in (ours, expected))
            np.testing.assert_allclose(*results, atol=1e-7)
    assert (ours.kneighbors_graph() != expected.kneighbors_graph()).nnz == 0


def test_sparse_points_give_the_dense_result(device):
    X = np.maximum(make_data(n_rows=90)[0], 0)
    X[:3] = 0
    for metric in ("euclidean", "cosine"):
        found = search(sparse.csc_array(X), sparse.coo_array(X), 3, metric=metric, device=device)
        assert np.array_equal(found, search(X, X, 3, metric=metric))
    assert found[0][0].tolist() == [1, 1, 1]


def test_many_classes_need_no_table_of_all_shares():
    X = np.arange(70_000.0)[:, None]
    model = KNeighborsClassifier(2).fit(X.repeat(3, axis=0), np.arange(70_000).repeat(3))
    np.testing.assert_allclose(model.predict_proba(X[:50]).sum(axis=1), 1)
    assert np.array_equal(model.predict(X[:3000]), np.arange(3000))


@pytest.mark.parametrize(
    ("parameters", "query", "complaint"),
    [
        ({}, np.nan, "NaN"),
        ({}, 1e300, "overflow"),
        ({"algorithm": "kd_tree"}, 1e300, "overflow"),
        ({"n_neighbors": 9}, 0, "n_neighbors"),
        ({"metric": "hamming"}, 0, "metric"),
        ({"metric_params": {"w": [1]}}, 0, "metric_params"),
        ({"weights": np.zeros_like}, 0, "weights"),
    ],
)
def test_what_cannot_be_answered_is_refused(parameters, query, complaint):
    with pytest.raises(ValueError, match=complaint):
        KNeighborsRegressor(**parameters).fit(np.arange(8)[:, None], np.arange(8)).predict(
            [[query]]
        )


@pytest.mark.parametrize("parameters", [{}, {"p": 3}, {"p": 200}, {"metric": "cosine"}], ids=str)
def test_a_wild_row_or_a_huge_constant_column_harms_no_other(parameters):
    X, _ = make_data()
    expected = search(X, X, 3, **parameters)[1]
    wild = np.vstack([X, [np.finfo(float).max, 0, 0, 0, 0]])
    tame = np.vstack([X, [1e6, 0, 0, 0, 0]])
    assert np.array_equal(search(wild, X, 3, **parameters)[1], search(tame, X, 3, **parameters)[1])
    if "metric" not in parameters:
        stamped = np.column_stack([X, np.full(len(X), 1.7e18)])
        assert np.array_equal(search(stamped, stamped, 3, **parameters)[1], expected)
