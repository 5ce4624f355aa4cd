import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import is_classifier

from gpuens import DecisionTreeClassifier, RandomForestClassifier, RandomForestRegressor
from gpuens._estimators.forest.base import ForestClassifier, ForestRegressor

from ..extras import Required
from ..helpers import make_data
from ..models import each_model, fit, predicts_y

pl = Required("polars")


@pytest.mark.parametrize("dtype", ["category", "string", object])
def test_categories_match_by_value(device, dtype):
    regions = ["east", "north", "west", None] * 10 + ["east"]
    y = [each in ("north", None) for each in regions]
    frame = pd.DataFrame({"region": pd.Series(regions, dtype=dtype)})
    model = DecisionTreeClassifier(device=device).fit(frame, y)
    assert model.get_n_leaves() == 2
    assert model.tree_.left_categories(0) in (["north"], ["east", "west"])
    later = ["west", "north", None, "south"]
    for query in (pd.DataFrame({"region": pd.Categorical(later)}), pl.DataFrame({"region": later})):
        assert model.predict(query).tolist() == [False, True, True, True]


def test_past_255_categories_the_rarest_share_a_code():
    codes = np.r_[np.repeat(np.arange(200), 5), np.arange(200, 3000)]
    y = (codes % 2 == 0) & (codes < 200)
    model = DecisionTreeClassifier(categorical_features=[0]).fit(codes[:, None], y)
    assert model.score(codes[:, None], y) == 1
    assert model.get_n_leaves() == 2


X4, Y4 = np.arange(8.0).reshape(4, 2), np.array([0, 1, 0, 1])


@pytest.mark.parametrize(
    ("parameters", "data", "message"),
    [
        ({"n_estimators": 0}, (X4, Y4), "n_estimators"),
        ({"n_jobs": 0}, (X4, Y4), "n_jobs"),
        ({"criterion": "absolute_error"}, (X4, Y4), "criterion"),
        ({"criterion": "poisson"}, (X4, -Y4), "negative"),
        ({"monotonic_cst": [1]}, (X4, Y4), "monotonic_cst"),
        ({"monotonic_cst": [1, 0], "categorical_features": [0]}, (X4, Y4), "Categorical"),
        ({"categorical_features": [2]}, (X4, Y4), "categorical_features"),
        ({"max_samples": 2**40}, (X4, Y4), "max_samples"),
        ({"bootstrap": False, "oob_score": True}, (X4, Y4), "bootstrap"),
        ({}, (X4[:0], Y4[:0]), "0 sample"),
        ({}, (X4[:, :0], Y4), "0 feature"),
        ({}, (X4[:, 0], Y4), "2D array"),
        ({}, (X4, Y4[:3]), "inconsistent"),
        ({}, (X4, [0, 1, np.nan, 1]), "y contains NaN"),
        ({}, (X4, Y4 * 1e300), "overflow"),
        ({}, (X4, Y4, [1, 1, -1, 1]), "Negative"),
        ({}, (X4, Y4, [0, 0, 0, 0]), "zero"),
        ({}, (X4, Y4, [1, 1]), "sample_weight"),
        ({}, (X4 + 1j, Y4), "Complex"),
        ({}, ([["a", "b"]] * 4, Y4), "string"),
        ({}, (sparse.csr_array(([1.0], [9], [0, 1, 1, 1, 1]), (4, 2)), Y4), "indices"),
    ],
)
def test_errors_name_their_cause(parameters, data, message):
    with pytest.raises((ValueError, TypeError), match=message):
        RandomForestRegressor(**{"n_estimators": 2, **parameters}).fit(*data)


def test_continuous_labels_are_refused():
    with pytest.raises(ValueError, match="continuous"):
        RandomForestClassifier().fit(X4, Y4 + 0.5)


def test_a_wrong_width_is_refused_even_unchecked():
    model = DecisionTreeClassifier().fit(X4, Y4)
    for check_input in (True, False):
        with pytest.raises(ValueError, match="X has 1 features"):
            model.predict(X4[:, :1], check_input=check_input)


@pytest.mark.parametrize("X", [np.zeros((1, 1)), np.ones((4, 2)), np.full((4, 2), np.nan)])
def test_with_nothing_to_split_on_the_mean_is_predicted(device, X):
    y = np.arange(len(X))
    model = RandomForestRegressor(2, bootstrap=False, device=device).fit(X, y)
    assert (model.predict(X) == y.mean()).all()
    assert not model.feature_importances_.any()


def test_dates_are_the_same_in_every_container():
    days = pd.Series(pd.to_datetime(["2020-06-01", None, "2020-06-03", "1960-01-01"]))
    forms = [days.to_frame(), days.dt.date.to_frame(), days.astype(object).to_frame()]
    forms += [days.to_numpy().astype(f"M8[{unit}]")[:, None] for unit in ("D", "ns")]
    for fitted in (DecisionTreeClassifier().fit(X, list("abcd")) for X in forms):
        assert all(fitted.predict(X).tolist() == list("abcd") for X in forms)
    by_value = DecisionTreeClassifier(categorical_features={0}).fit(forms[0], list("abcd"))
    assert by_value.predict(forms[-1]).tolist() == list("abcd")


def test_text_among_numbers_makes_categories_that_match_either_spelling():
    column = pd.Series([3] * 120 + ["1", "x", pd.NA], dtype=object)
    model = DecisionTreeClassifier().fit(column.to_frame(), ["a"] * 120 + list("bcd"))
    assert model.predict(pd.DataFrame([1, 3, None])).tolist() == list("bad")
    assert model.predict(pd.DataFrame(["1", "3", "03"])).tolist() == list("bad")


def test_masked_values_are_missing():
    masked = np.ma.masked_array([[1], [2], [3], [4]], [[0], [1], [0], [1]])
    model = DecisionTreeClassifier().fit(masked, [0, 1, 0, 1])
    assert model.predict([[np.nan], [2], [4]]).tolist() == [1, 0, 0]


@pytest.mark.parametrize("hole", [None, np.nan, pd.NA])
@pytest.mark.parametrize("form", [list, pd.Series, pd.DataFrame, lambda y: np.array(y, object)])
def test_a_missing_label_is_refused(form, hole):
    with pytest.raises(ValueError, match="missing values"):
        DecisionTreeClassifier().fit([[0], [1], [2]], form(["a", hole, "b"]))


def test_nullable_labels_in_a_frame_stay_integers():
    y = pd.DataFrame({"a": pd.array(2**60 + np.arange(3), "Int64")})
    assert DecisionTreeClassifier().fit([[0], [1], [2]], y).classes_.tolist() == y["a"].tolist()


@pytest.mark.parametrize("dtype", ["Int64", "UInt64", "int64[pyarrow]"])
@each_model(is_classifier)
def test_long_nullable_labels_stay_apart(model, dtype):
    X, y = make_data(model)
    small, long = fit(model, X, y), fit(model, X, pd.Series(y + 2**60, dtype=dtype))
    assert np.array_equal(long.predict(X).astype(np.int64) - 2**60, small.predict(X))
    assert long.score(X, pd.Series(y[::-1] + 2**60, dtype=dtype)) == small.score(X, y[::-1])


def test_long_labels_of_unlike_types_stay_apart():
    y = pd.DataFrame({"a": [2**60, 2**60 + 1], "b": [2**60 + 1, 2**60]}).astype({"a": "UInt64"})
    model = DecisionTreeClassifier().fit([[0], [1]], y)
    assert (model.predict([[0], [1]]) - 2**60).tolist() == [[0, 1], [1, 0]]


@each_model(predicts_y)
def test_a_sparse_y_raises_what_it_does_in_scikit_learn(model):
    is_forest = isinstance(model, ForestClassifier | ForestRegressor)
    with pytest.raises(ValueError if is_forest else TypeError, match=r"[Ss]parse"):
        fit(model, X4, sparse.csr_array(np.eye(4)))
