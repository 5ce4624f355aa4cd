"""The real Treelite and ONNX Runtime must reproduce our predictions."""

import json
import sys

import numpy as np
import pytest
from sklearn.base import is_classifier

import gpuens
from gpuens import export
from gpuens._tree_sum import as_tree_sum

from .helpers import make_data, outputs, roughen
from .models import each_sum, fit, with_categories

onnx, onnxruntime, treelite, pd = map(
    pytest.importorskip, ["onnx", "onnxruntime", "treelite", "pandas"]
)


def by_onnx(model, X, **options):
    exported = export.to_onnx(model, **options)
    onnx.checker.check_model(exported, full_check=True)
    return onnxruntime.InferenceSession(exported.SerializeToString()).run(None, {"X": X})


def by_treelite(model, X):
    exported = treelite.Model.deserialize_bytes(export.to_treelite(model).serialize_bytes())
    return treelite.gtil.predict(exported, X).reshape(len(X), -1)


def assert_reproduced(model, X):
    numbers, expected = export.to_numbers(model, X), outputs(model, X)
    predicted, *chances = by_onnx(model, numbers)
    np.testing.assert_allclose(chances[0] if chances else predicted, expected, 1e-12, 1e-12)
    if is_classifier(model):
        assert predicted.tolist() == model.predict(X).tolist()
    given = by_treelite(model, numbers)
    # Treelite's softmax is in single precision.
    np.testing.assert_allclose(
        given, expected.reshape(len(given), -1)[:, -given.shape[1] :], 1e-6, 1e-12
    )


def awkward_rows(model, X):
    """Values on each threshold and next to it, and infinite ones."""
    trees = as_tree_sum(model).trees
    thresholds = trees.nodes[(trees.links >= 0) & (trees.links & 2 == 0), 0].view(float)
    near = [np.nextafter(thresholds, side) for side in (-np.inf, np.inf)]
    values = np.concatenate([thresholds, *near, [np.inf, -np.inf, np.nan]])
    rows = np.random.default_rng(0).choice(values, (2000, X.shape[1]))
    rows[:, 0] = np.resize(X[:, 0], len(rows))
    return np.concatenate([X, rows])


@each_sum
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("categorical", [False, True])
def test_runtimes_reproduce_predictions(model, n_classes, categorical):
    X, y = make_data(model, n_classes=2 if "exponential" in str(model) else n_classes)
    X = roughen(X)
    model = fit(with_categories(model) if categorical else model, X, y)
    assert_reproduced(model, awkward_rows(model, X))


@pytest.mark.parametrize("n_categories", [1, 2, 31, 33, 64, 66, 255, 400])
@pytest.mark.parametrize("kind", [gpuens.RandomForestRegressor, gpuens.GradientBoostingRegressor])
def test_categories_of_any_number(kind, n_categories):
    rng = np.random.default_rng(0)
    codes = rng.integers(n_categories + 1, size=3000)
    names = np.array([None, *(f"c{each}" for each in range(n_categories))])
    X = pd.DataFrame({"kind": names[codes], "size": rng.normal(size=3000)})
    y = rng.normal(size=n_categories + 1)[codes] + X["size"] - 9 * (codes == 0)
    model = kind(n_estimators=8, max_depth=7, random_state=0).fit(X, y)
    X.loc[:5, "kind"] = "unseen"
    assert_reproduced(model, X)


@pytest.mark.parametrize(
    "labels", [["né", "$"], [True, False], [-7, 9], [2.0, 5.0], np.uint8([3, 4])]
)
def test_labels_keep_their_values(labels):
    X, y = make_data(gpuens.ExtraTreesClassifier(), n_classes=2)
    assert_reproduced(gpuens.ExtraTreesClassifier(4).fit(X, np.array(labels)[y]), X + 0.3)


def test_several_targets_and_one_class():
    X, y = make_data()
    assert_reproduced(gpuens.RandomForestRegressor(4).fit(X, np.c_[y, -y, 0 * y]), X)
    assert_reproduced(gpuens.RandomForestClassifier(4).fit(X, np.ones(len(X))), X)


def test_float32_inputs_meet_the_exact_thresholds():
    X, y = make_data()
    model = gpuens.RandomForestRegressor(5).fit(X, y)
    rows = awkward_rows(model, X).astype(np.float32)
    np.testing.assert_allclose(
        by_onnx(model, rows, dtype=np.float32)[0], model.predict(rows), 1e-13
    )


def test_the_description_suffices_to_encode_a_record():
    X = pd.DataFrame({'price "$"': [1.0, 2, 3], "soil": ["sand", "clay", "sand"]})
    model = gpuens.DecisionTreeClassifier().fit(X, ["a", "b", "a"])
    stored = {each.key: each.value for each in export.to_onnx(model).metadata_props}
    assert {name: json.loads(text) for name, text in stored.items()} == {
        "feature_names": [*X],
        "categories": {"soil": [["clay", 0], ["sand", 1]]},
        "classes": ["a", "b"],
    }
    attributes = export.to_treelite(model).get_header_accessor().get_field("attributes")
    assert json.loads(attributes) == stored


def test_what_a_format_cannot_express_is_refused():
    class Squared(gpuens.losses.SquaredError):
        def to_output(self, raw):
            return raw**2

    X, y = make_data()
    own_link = gpuens.GradientBoostingRegressor(loss=Squared()).fit(X, y)
    two_targets = gpuens.DecisionTreeClassifier().fit(X, X[:, :2] > 0)
    for function in (export.to_onnx, export.to_treelite):
        for model, reason in ((own_link, "to_output of Squared"), (two_targets, "several columns")):
            with pytest.raises(ValueError, match=reason):
                function(model)
    with pytest.raises(ValueError, match="categorical splits on 'x0'"):
        export.to_shap(gpuens.DecisionTreeRegressor(categorical_features=[0]).fit(roughen(X), y))


def test_a_missing_library_names_its_extra(monkeypatch):
    model = gpuens.DecisionTreeRegressor().fit([[0], [1]], [0, 1])
    for module, extra, function in [
        ("onnx", "onnx", export.to_onnx),
        ("treelite.model_builder", "treelite", export.to_treelite),
        ("shap", "explain", lambda model: gpuens.explain.shap_values(model, [[0]])),
        ("matplotlib.pyplot", "plot", gpuens.plot.importances),
    ]:
        monkeypatch.setitem(sys.modules, module, None)
        with pytest.raises(ImportError, match=f"extra `{extra}`"):
            function(model)
