import os
import subprocess
import sys

import numpy as np
import pytest
from scipy import special

import gpuens
from gpuens._engine.numeric import links

from ..helpers import make_data

EDGES = np.array([0, 5e-324, 1e-310, 1, 600, 600.1, 709.7, 710, 745, 746, 1e308, np.inf, np.nan])


@pytest.mark.parametrize("name", ["exp", "log"])
def test_they_are_numpys_to_the_last_bits_and_in_the_tails(name):
    rng = np.random.default_rng(0)
    sizes = np.r_[EDGES, rng.uniform(0, 750, 5000), 10 ** rng.uniform(-320, 300, 5000)]
    values = np.r_[sizes, -sizes]
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(values)
    np.testing.assert_allclose(getattr(links, name)(values), expected, 1e-15, 1e-323)


def test_whole_powers_of_two_are_exact():
    powers = np.arange(-1200.0, 1)
    assert np.array_equal(links.exp2(powers), np.exp2(powers))
    np.testing.assert_allclose(links.exp2(powers / 7), np.exp2(powers / 7), 1e-15)


def test_softmax_keeps_small_chances_and_takes_any_score():
    scores = np.random.default_rng(0).normal(size=(500, 4)) * np.logspace(-1, 3, 500)[:, None]
    np.testing.assert_allclose(links.softmax(scores), special.softmax(scores, 1), 2e-15, 1e-322)
    extreme = np.array([[np.inf, 0], [-np.inf, 0], [1e308, -1e308]])
    assert links.softmax(extreme).tolist() == [[1, 0], [0, 1], [1, 0]]


def print_bits():
    X, y = make_data(n_rows=1000)
    labels = np.digitize(y, np.quantile(y, [0.3, 0.6]))
    shared = {"n_estimators": 5, "random_state": 0, "device": "cpu"}
    entropic = gpuens.DecisionTreeClassifier(max_depth=2, criterion="entropy")
    start = gpuens.RandomForestClassifier(max_depth=3, **shared)
    models = [
        gpuens.GradientBoostingClassifier(init=start, **shared).fit(X, labels),
        gpuens.GradientBoostingClassifier(**shared).fit(X, labels > 0),
        gpuens.GradientBoostingRegressor(loss="poisson", **shared).fit(X, y),
        gpuens.GradientBoostingRanker(**shared).fit(X, y, np.arange(1000) // 50),
        gpuens.AdaBoostClassifier(entropic, **shared).fit(X, labels),
        gpuens.AdaBoostRegressor(**shared).fit(X, y),
        gpuens.BaggingClassifier(entropic, **shared).fit(X, labels),
        start.fit(X, labels),
    ]
    for model in models:
        for method in ("predict", "predict_proba", "predict_log_proba"):
            if hasattr(model, method):
                print(model, method, hash(tuple(getattr(model, method)(X).flat)))


def test_predictions_do_not_depend_on_the_processors_features():
    """NumPy and glibc are told to do without their vector and fused instructions."""
    found = np.show_config("dicts")["SIMD Extensions"].get("found", [])
    plain = {
        "NPY_DISABLE_CPU_FEATURES": " ".join(found),
        "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX2,-FMA,-FMA4",
    }
    command = [sys.executable, "-c", f"import {__name__} as tests; tests.print_bits()"]
    usual, limited = (
        subprocess.check_output(command, env=os.environ | each, text=True) for each in ({}, plain)
    )
    assert usual == limited and "predict_log_proba" in usual
