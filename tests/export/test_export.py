"""The real Treelite and ONNX Runtime must reproduce our predictions."""

import copy
import json
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator

import gpuens
from gpuens import export
from gpuens._estimators.tree_base import TreeModel
from gpuens._model.tree_sum import as_tree_sum

from ..extras import require
from ..helpers import make_data, outputs, roughen
from ..models import SUMS, each_sum, fit, name_of, with_categories


def checked_onnx(model, **options):
    onnx = require("onnx")
    exported = export.to_onnx(model, **options)
    onnx.checker.check_model(exported, full_check=True)
    return exported


def session_of(model, **options):
    onnxruntime = require("onnxruntime")
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 3  # threads change the order of its sums
    settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(
        checked_onnx(model, **options).SerializeToString(), settings
    )


def assert_reproduced_by_onnxruntime(model, X, numbers):
    session = session_of(model, dtype=numbers.dtype)
    predicted, *chances = session.run(None, {"X": numbers})
    np.testing.assert_allclose(
        chances[0] if chances else predicted, outputs(model, X), 1e-12, 1e-12
    )
    if is_classifier(model):
        labels = model.predict(X).tolist()
        assert predicted.tolist() == labels
        # A lone row takes another path through the runtime.
        alone = [session.run(None, {"X": row[None]})[0].item() for row in numbers[:60]]
        assert alone == labels[:60]


def assert_reproduced_by_reference(model, X, numbers):
    """ONNX's own evaluator is slow, so it gets only some rows."""
    evaluator = require("onnx.reference").ReferenceEvaluator(
        checked_onnx(model, dtype=numbers.dtype)
    )
    some = slice(None, None, len(X) // 12 + 1)
    predicted, *chances = evaluator.run(None, {"X": numbers[some]})
    expected = outputs(model, X)[some]
    np.testing.assert_allclose(chances[0] if chances else predicted, expected, 1e-12, 1e-12)
    if is_classifier(model):
        assert predicted.tolist() == model.predict(X)[some].tolist()


def assert_reproduced_by_treelite(model, X, numbers):
    treelite = require("treelite")
    exported = treelite.Model.deserialize_bytes(export.to_treelite(model).serialize_bytes())
    given = treelite.gtil.predict(exported, numbers.astype(float), nthread=1)
    given, expected = given.reshape(len(X), -1), outputs(model, X).reshape(len(X), -1)
    # Treelite's softmax is in single precision.
    np.testing.assert_allclose(given, expected[:, -given.shape[1] :], 1e-6, 1e-12)
    if is_classifier(model) and isinstance(model, TreeModel | gpuens.BaggingClassifier):
        assert model.classes_[given.argmax(axis=1)].tolist() == model.predict(X).tolist()


@pytest.fixture(params=["onnxruntime", "treelite", "onnx"])
def assert_reproduced(request):
    """`numbers` is X as the runtime is given it."""
    require(request.param)
    check = {
        "onnxruntime": assert_reproduced_by_onnxruntime,
        "treelite": assert_reproduced_by_treelite,
        "onnx": assert_reproduced_by_reference,
    }[request.param]
    return lambda model, X, numbers=None: check(
        model, X, export.to_numbers(model, X) if numbers is None else numbers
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
def test_runtimes_reproduce_predictions(assert_reproduced, model, n_classes, categorical):
    X, y = make_data(model, n_classes=2 if "exponential" in str(model) else n_classes)
    X = roughen(X)
    model = fit(with_categories(model) if categorical else model, X, y)
    assert_reproduced(model, awkward_rows(model, X))


@pytest.mark.parametrize("n_categories", [1, 2, 31, 33, 64, 66, 255, 400])
@pytest.mark.parametrize("kind", [gpuens.RandomForestRegressor, gpuens.GradientBoostingRegressor])
def test_categories_of_any_number(assert_reproduced, kind, n_categories):
    rng = np.random.default_rng(0)
    codes = rng.integers(n_categories + 1, size=3000)
    names = np.array([None, *(f"c{each}" for each in range(n_categories))])
    X = pd.DataFrame({"kind": names[codes], "size": rng.normal(size=3000)})
    y = rng.normal(size=n_categories + 1)[codes] + X["size"] - 9 * (codes == 0)
    model = kind(n_estimators=8, max_depth=7, random_state=0).fit(X, y)
    X.loc[:5, "kind"] = "unseen"
    assert_reproduced(model, X)


@pytest.mark.parametrize("n_classes", [3, 4, 40])
def test_a_class_for_each_category(assert_reproduced, n_classes):
    """All leaves have one weight, so only their targets tell the splits apart."""
    X = pd.DataFrame({"kind": [f"c{each:02}" for each in range(n_classes)] * 3})
    assert_reproduced(gpuens.DecisionTreeClassifier(random_state=0).fit(X, X.kind.str.upper()), X)


def test_subtrees_that_differ_only_in_the_side_of_missing_values(assert_reproduced):
    X = pd.DataFrame({"kind": [*"aaabbb", None], "size": [0, 1, np.nan] * 2 + [0]})
    y, weights = [0, 1, 0, 0, 1, 1, 9], [1e6, 1, 1e6, 1, 1e3, 1e3, 1]
    tree = gpuens.DecisionTreeRegressor(random_state=0).fit(X, y, weights)
    assert_reproduced(tree, X)


def generated(model, seed):
    """Few distinct rows with random targets, so that leaves repeat and classes tie."""
    rng = np.random.default_rng(seed)
    n_rows, n_codes = rng.choice([30, 200]), rng.choice([2, 4, 9, 40], 3)
    n_classes = 2 if "exponential" in str(model) else rng.choice([2, 3, 3, 12])
    X, rows = (rng.integers(n_codes, size=(n, 3)).astype(float) for n in (n_rows, 600))
    X[rng.random(X.shape) < rng.choice([0, 0.2])] = np.nan
    rows[rng.random(rows.shape) < 0.1] = np.nan
    y = rng.permutation(n_rows) % n_classes
    changes = {name: [0, 1] for name in model.get_params() if "categorical" in name}
    changes |= {name: seed for name in model.get_params() if "random_state" in name}
    if "RandomForestRegressor" in name_of(model) and seed % 2:
        y = np.eye(n_classes)[y]
    return fit(with_categories(model), X, y, **changes), np.concatenate([X, rows])


@each_sum
def test_generated_models(assert_reproduced, model):
    for seed in range(4):
        fitted, rows = generated(model, seed)
        assert_reproduced(fitted, rows, export.to_numbers(fitted, rows).astype("fd"[seed % 3 > 0]))


def test_a_code_that_no_category_has_counts_as_missing(assert_reproduced):
    X, y = make_data()
    X = roughen(X)
    model = fit(with_categories(SUMS[1]), X, y)
    X[:, 0] = np.nan
    numbers = export.to_numbers(model, X)
    numbers[:, 0] = np.resize([7, 8, 33, 64, 254, 255, 1000, -1], len(X))
    assert_reproduced(model, X, numbers)


_MIXED = gpuens.RandomForestClassifier(6, min_samples_leaf=3, random_state=0)
_PURE = [(str(x), gpuens.RandomForestClassifier(10, random_state=x)) for x in range(3)]


@pytest.mark.parametrize(
    "model",
    [
        _MIXED,
        gpuens.ExtraTreesClassifier(90, max_depth=5, random_state=0),
        gpuens.BaggingClassifier(n_estimators=7, random_state=0),
        gpuens.GradientBoostingClassifier(n_estimators=31, random_state=0),
        gpuens.VotingClassifier(_PURE, voting="soft"),
        gpuens.VotingClassifier(
            [_PURE[0], ("b", gpuens.VotingClassifier(_PURE[1:], voting="soft")), ("c", "drop")],
            voting="soft",
            weights=[0.1, 0.2, 1],
        ),
    ],
    ids=name_of,
)
def test_ties_between_classes_break_as_in_predict(assert_reproduced, model):
    rng, n_ties = np.random.default_rng(0), 0
    rows = np.indices([6] * 4).reshape(4, -1).T
    X = rng.integers(6, size=(60, 4))
    for X_train, y in [
        (X, rng.integers(3, size=60)),
        (np.tile(X, (3, 1)), np.r_[[0] * 60, [1] * 60, rng.integers(2, 4, 60)]),
    ]:
        fitted = fit(model, X_train, y)
        n_ties += np.sum(np.diff(np.sort(fitted.predict_proba(rows)))[:, -1] < 1e-12)
        assert_reproduced(fitted, rows)
    assert n_ties > 0


def test_tied_votes_of_adaboost(assert_reproduced):
    X, y = np.arange(12.0)[:, None], np.arange(12) // 2 % 2
    model = gpuens.AdaBoostClassifier(n_estimators=6, random_state=0).fit(X, y)
    for weights in np.random.default_rng(0).choice([0.1, 0.2, 0.3], (12, 6)):
        edited = copy.deepcopy(model)
        edited.estimator_weights_ = weights
        assert_reproduced(edited, np.tile(X, (9, 1)))


def test_a_frozen_member_that_lacks_a_class(assert_reproduced):
    X, y = make_data(_MIXED)
    members = [("a", FrozenEstimator(fit(_MIXED, X[y > 0], y[y > 0]))), ("b", _MIXED)]
    assert_reproduced(gpuens.VotingClassifier(members, voting="soft").fit(X, y), X)


def test_trees_of_one_leaf_among_others(assert_reproduced):
    X = np.arange(5.0)[:, None]
    for kind in (gpuens.RandomForestClassifier, gpuens.RandomForestRegressor):
        for y in ([1, 2, 2, 2, 2], [2, 2, 2, 2, 1], [3, 1, 2, 2, 2]):
            forest = kind(30, random_state=0).fit(X, y)
            assert {1, 2} <= {each.get_n_leaves() for each in forest}
            assert_reproduced(forest, X)
            assert_reproduced(kind(3, min_samples_split=9, random_state=0).fit(X, y), X)


def test_no_rows():
    X, y = make_data(_MIXED)
    labels, chances = session_of(fit(_MIXED, X, y)).run(None, {"X": X[:0]})
    assert labels.shape == (0,) and chances.shape == (0, 3)


@pytest.mark.parametrize(
    "labels", [["né", "$"], [True, False], [-7, 9], [2.0, 5.0], np.uint8([3, 4])]
)
def test_labels_keep_their_values(assert_reproduced, labels):
    X, y = make_data(gpuens.ExtraTreesClassifier(), n_classes=2)
    assert_reproduced(gpuens.ExtraTreesClassifier(4).fit(X, np.array(labels)[y]), X + 0.3)


def test_several_targets_and_one_class(assert_reproduced):
    X, y = make_data()
    assert_reproduced(gpuens.RandomForestRegressor(4).fit(X, np.c_[y, -y, 0 * y]), X)
    assert_reproduced(gpuens.RandomForestClassifier(4).fit(X, np.ones(len(X))), X)


def test_float32_inputs_meet_the_exact_thresholds(assert_reproduced):
    X, y = make_data()
    model = gpuens.RandomForestRegressor(5).fit(X, y)
    rows = awkward_rows(model, X).astype(np.float32)
    assert_reproduced(model, rows, rows)


def test_the_description_suffices_to_encode_a_record():
    require("onnx")
    require("treelite")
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
    require("onnx")
    require("treelite")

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
