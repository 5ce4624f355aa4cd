"""Printed rules must read as scikit-learn's, and lead to the model's own predictions."""

import ast
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier
from sklearn.tree import export_text

import gpuens
from gpuens.export import to_text

from ..helpers import make_data, random_weights, roughen


def follow(text, record):
    """The text of the leaf that a reader of the rules reaches."""
    depth = 0
    for line in text.splitlines():
        bars, rule = line.split("|--- ", 1)
        if len(bars) != 4 * depth:
            continue
        if rule.startswith(("class: ", "value: ")):
            return rule[7:]
        name, test, operand = rule.removesuffix(" or missing").split(maxsplit=2)
        value = record[name]
        if pd.isna(value):
            depth += rule.endswith((" or missing", " is missing"))
        elif test == "is":
            depth += operand == "not missing"
        elif test == "in":
            depth += value in ast.literal_eval(operand)
        else:
            depth += (value <= float(operand)) == (test == "<=")
    raise AssertionError(f"No rule takes {record}.")


def table_for(model):
    X, y = make_data(model)
    X = pd.DataFrame(roughen(X), columns=[*"abcde"])
    X["a"] = X.a.map(dict(enumerate(["7", "x, y", "it's", "{", "né", "missing", "a\nb"])))
    return X, np.array(["no", "so-so", "yes"])[y] if is_classifier(model) else y


@pytest.mark.parametrize("kind", [gpuens.DecisionTreeClassifier, gpuens.DecisionTreeRegressor])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_depth": 0},
        {"max_depth": 2, "spacing": 1, "decimals": 4},
        {"show_weights": True, "feature_names": [*"vwxyz"], "class_names": [*"pqr"]},
    ],
    ids=str,
)
def test_numeric_splits_read_as_in_scikit_learn(kind, options):
    X, y = make_data(kind())
    tree = kind(random_state=0).fit(X, y, random_weights(len(y)))
    assert to_text(tree, **options).replace(" or missing", "") == export_text(tree, **options)


@pytest.mark.parametrize(
    "model",
    [
        gpuens.DecisionTreeClassifier(),
        gpuens.RandomForestClassifier(1),
        gpuens.ExtraTreesRegressor(1, max_depth=6),
        gpuens.BaggingClassifier(n_estimators=1, max_features=0.8),
        gpuens.BaggingClassifier(
            gpuens.DecisionTreeClassifier(categorical_features=["a"]), 1, max_features=5
        ),
        gpuens.AdaBoostClassifier(gpuens.DecisionTreeClassifier(max_depth=4), n_estimators=1),
        gpuens.AdaBoostRegressor(gpuens.DecisionTreeRegressor(splitter="random"), n_estimators=1),
        gpuens.GradientBoostingRegressor(n_estimators=1, max_depth=5, init="zero"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_rules_lead_to_the_predictions(model):
    X, y = table_for(model)
    model.set_params(random_state=0).fit(X, y)
    text = to_text(model, max_depth=None, decimals=17)
    reached = [follow(text, record) for record in X.to_dict("records")]
    if is_classifier(model):
        assert reached == model.predict(X).tolist()
    else:
        np.testing.assert_allclose([float(each[1:-1]) for each in reached], model.predict(X))


def test_the_trees_of_a_round_add_to_one_class_each():
    model = gpuens.GradientBoostingClassifier(n_estimators=2, init="zero", random_state=0)
    X, y = table_for(model)
    texts = [to_text(model.fit(X, y), index, decimals=17) for index in range(-6, 0)]
    values = [[float(follow(x, row)[1:-1]) for x in texts] for row in X.to_dict("records")]
    np.testing.assert_allclose(np.reshape(values, (-1, 2, 3)).sum(1), model.decision_function(X))


def test_a_member_prints_its_categories():
    forest = gpuens.RandomForestRegressor(3, random_state=0)
    forest.fit(*table_for(forest))
    assert "a in {" in to_text(forest, 2) == to_text(forest[2])


def test_users_text_stays_on_its_line():
    X = pd.DataFrame({"{0}\n%s": ["7", "7", "a\nb", "a\nb"]})
    tree = gpuens.DecisionTreeClassifier().fit(X, ["01", "01", "x\x1b$", "x\x1b$"])
    assert {re.sub(r"^[|\- ]+| or missing$", "", x) for x in to_text(tree).splitlines()} == {
        r"{0}\n%s in {'7'}",
        r"{0}\n%s in {'a\nb'}",
        "class: 01",
        r"class: x\x1b$",
    }


def test_one_leaf_and_several_targets():
    tree = gpuens.DecisionTreeClassifier().fit([[0]] * 3, [["a", "x"], ["a", "y"], ["b", "y"]])
    assert (
        to_text(tree, show_weights=True, decimals=0) == "|--- weights: [2, 1], [1, 2] class: a, y\n"
    )


def test_what_cannot_be_printed_is_named():
    X, y = make_data(gpuens.DecisionTreeClassifier())
    tree = gpuens.DecisionTreeClassifier().fit(X, y)
    for model, options, reason in [
        (gpuens.DecisionTreeClassifier(), {}, "not fitted"),
        (gpuens.VotingClassifier([("a", tree)]).fit(X, y), {}, "Pass a member"),
        (tree, {"feature_names": "abcde"}, "5 names"),
        (tree, {"class_names": ["a"]}, "3 names"),
        (tree, {"max_depth": -1}, "max_depth"),
    ]:
        with pytest.raises(ValueError, match=reason):
            to_text(model, **options)
    with pytest.raises(IndexError, match="no tree 1"):
        to_text(tree, 1)
