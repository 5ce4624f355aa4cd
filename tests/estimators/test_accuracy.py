"""Problems on which binned forests fall short of exact ones."""

import numpy as np
import pytest
from sklearn import ensemble as theirs
from sklearn.metrics import f1_score

import gpuens


def test_a_label_far_out_in_the_tail():
    X = np.random.default_rng(0).lognormal(size=(100_000, 4))
    y = X[:, 0] > np.quantile(X[:, 0], 0.998)
    ours, exact = (
        library.RandomForestClassifier(20, random_state=0).fit(X[::2], y[::2]).predict(X[1::2])
        for library in (gpuens, theirs)
    )
    assert f1_score(y[1::2], ours) >= max(f1_score(y[1::2], exact) - 0.01, 0.97)


@pytest.mark.parametrize("name", ["RandomForestRegressor", "ExtraTreesRegressor"])
def test_hundreds_of_oscillations(name):
    rng = np.random.default_rng(0)
    x = rng.random((40_000, 1))
    y = np.sin(2 * np.pi * 400 * x[:, 0]) + 0.1 * rng.normal(size=len(x))
    ours, exact = (
        getattr(library, name)(10, random_state=0).fit(x[::2], y[::2]).score(x[1::2], y[1::2])
        for library in (gpuens, theirs)
    )
    assert ours >= max(exact - 0.002, 0.95)


def test_a_rare_flag_is_found():
    X = np.random.default_rng(0).random((200_000, 2))
    X[:, 1] = np.arange(len(X)) % 8000 == 0
    assert gpuens.RandomForestClassifier(5, random_state=0).fit(X, X[:, 1]).score(X, X[:, 1]) == 1


@pytest.mark.parametrize(("strength", "lead"), [(0, -0.004), (1, 0.03)])
def test_many_categories_help_when_they_matter_and_else_do_no_harm(strength, lead):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(20_000, 8)), rng.integers(100, size=20_000)])
    effects = strength * rng.normal(size=100)[X[:, 8].astype(int)]
    y = effects + X[:, 0] + X[:, 1] * X[:, 2] + 0.5 * rng.normal(size=len(X)) > 0
    as_categories, as_numbers = (
        gpuens.RandomForestClassifier(categorical_features=chosen, random_state=0)
        .fit(X[::2], y[::2])
        .score(X[1::2], y[1::2])
        for chosen in ([8], None)
    )
    assert as_categories > as_numbers + lead
