from fractions import Fraction
from math import comb

import numpy as np
import pytest
from matplotlib.figure import Figure

from gpuens import ensemble_error
from gpuens.plot import ensemble_error_curve


@pytest.mark.parametrize("n", [1, 2, 11, 100, 1001])
@pytest.mark.parametrize("error", [0, Fraction(1, 4), Fraction(1, 2), Fraction(5, 8), 1])
def test_it_is_the_exact_sum(n, error):
    exact = sum(comb(n, k) * error**k * (1 - error) ** (n - k) for k in range((n + 1) // 2, n + 1))
    assert ensemble_error(n, float(error)) == pytest.approx(float(exact), rel=1e-12, abs=0)


def test_it_stays_accurate_for_many_voters():
    n, term, exact = 100_000, comb(100_000, 50_000) * 63**50_000 * 65**50_000, 0
    for k in range(50_000, 51_500):  # later terms are below the last digit
        exact, term = exact + term, term * (n - k) * 63 // ((k + 1) * 65)
    assert ensemble_error(n, 63 / 128) == pytest.approx(exact / 128**n, rel=1e-10)


def test_a_simulation_agrees():
    n_wrong = (np.random.default_rng(0).random((200_000, 11, 1)) < [0.25, 0.6]).sum(axis=1)
    np.testing.assert_allclose(
        (n_wrong >= 6).mean(axis=0), ensemble_error(11, [0.25, 0.6]), atol=0.003
    )


@pytest.mark.parametrize(
    ("n", "error"),
    [
        (0, 0.1),
        (2.5, 0.1),
        (True, 0.1),
        ("3", 0.1),
        (np.inf, 0.1),
        (3, -0.1),
        (3, [0, 2]),
        (3, np.nan),
    ],
)
def test_nonsense_is_refused(n, error):
    with pytest.raises(ValueError, match="must be"):
        ensemble_error(n, error)


def test_the_curve_and_its_diagonal():
    ax = Figure().subplots()
    assert ensemble_error_curve(11, ax=ax) is ax
    curve, diagonal = (line.get_xydata() for line in ax.lines)
    assert curve[100].tolist() == [0.25, 0.03432750701904297]
    assert diagonal.tolist() == [[0, 0], [1, 1]]
