import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import gpuens
from gpuens import plot

from .helpers import make_data, random_weights, roughen
from .models import SUMS, fit, name_of, with_categories


def test_training_curves_show_what_the_model_kept_or_predicts():
    model = gpuens.GradientBoostingRegressor(n_estimators=20, subsample=0.5)
    X, y = make_data(model)
    model.fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:])
    kept = {line.get_label(): line.get_ydata() for line in plot.training_curves(model).lines}
    assert [*kept] == ["training", "out of bag", "validation"]
    _, ax = plt.subplots()
    assert plot.training_curves(model, {"held": (X[200:], y[200:])}, ax=ax) is ax
    np.testing.assert_allclose(ax.lines[0].get_ydata(), kept["validation"])


@pytest.mark.filterwarnings("ignore:Some inputs")
@pytest.mark.parametrize("model", [*SUMS[:2], *SUMS[6:8]], ids=name_of)
def test_each_point_of_the_oob_curve_is_a_smaller_ensembles_score(model):
    X, y = make_data(model)
    weights = random_weights(len(y)) * (X[:, 0] < 1)
    curve = plot.oob_curve(fit(model, X, y, weights), X, y).lines[0].get_ydata()
    smaller = fit(model, X, y, weights, n_estimators=4, oob_score=True)
    if hasattr(smaller, "oob_prediction_"):
        expected = np.nanmean((smaller.oob_prediction_ - y)[weights > 0] ** 2)
    else:
        expected = 1 - smaller.oob_score_
    assert curve[3] == pytest.approx(expected)
    with pytest.raises(ValueError, match="240 rows"):
        plot.oob_curve(smaller, X[:9], y[:9])


@pytest.mark.parametrize("model", [x for x in SUMS if "Voting" not in name_of(x)], ids=name_of)
def test_no_box_or_condition_of_a_tree_overlaps_another(model):
    X, y = make_data(model, n_classes=2)
    ax = plot.tree(fit(with_categories(model), roughen(X), y), -1)
    ax.figure.canvas.draw()
    boxes = [text.get_window_extent() for text in ax.texts]
    assert len(boxes) >= 2  # a leaf and the legend
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_users_text_appears_as_typed():
    odd = ["$a$", "_b $^{", "c\\$"]
    X = pd.DataFrame({odd[0]: np.resize(odd, 90), odd[1]: np.arange(90), odd[2]: 1})
    y = np.where(X[odd[0]] == odd[0], odd[0], np.where(X[odd[1]] > 40, odd[1], odd[2]))
    forest = gpuens.RandomForestClassifier(5, max_features=None, random_state=0).fit(X, y)
    booster = gpuens.AdaBoostClassifier(n_estimators=3).fit(X, y)
    for ax, expected in [
        (plot.importances(forest), odd),
        (plot.tree(forest), odd),
        (plot.oob_curve(forest, X, y, label=odd[1]), odd[1:2]),
        (plot.training_curves(booster, dict.fromkeys(odd, (X, y))), odd),
    ]:
        with plt.rc_context({"svg.fonttype": "none"}):
            ax.figure.savefig(drawn := io.StringIO(), format="svg")
        assert all(text in drawn.getvalue() for text in expected)


def test_what_cannot_be_drawn_is_named():
    X, y = make_data(n_rows=600)
    forest = gpuens.ExtraTreesRegressor(2).fit(X, y)
    for draw, reason in [
        (lambda: plot.oob_curve(forest, X, y), "bootstrap=True"),
        (lambda: plot.training_curves(forest), "keeps no losses"),
        (lambda: plot.tree(forest, max_depth=None), "Lower max_depth"),
        (lambda: plot.importances(gpuens.KNeighborsRegressor().fit(X, y)), "no feature_imp"),
        (lambda: plot.tree(clone(forest)), "not fitted"),
    ]:
        with pytest.raises(ValueError, match=reason):
            draw()
