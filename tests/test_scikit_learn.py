"""scikit-learn's own checks of its estimator protocol."""

import pytest
from sklearn.base import BaseEstimator
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpuens


def small_estimators():
    for name in gpuens.__all__:
        kind = getattr(gpuens, name)
        if isinstance(kind, type) and issubclass(kind, BaseEstimator):
            yield kind(n_estimators=5) if "n_estimators" in kind().get_params() else kind()


def expected_failures(estimator):
    """scikit-learn's classes fail these too."""
    if not getattr(estimator, "bootstrap", False):
        return {}
    reason = "a weighted draw is not the draw from repeated rows"
    return {f"check_sample_weight_equivalence_on_{x}_data": reason for x in ("dense", "sparse")}


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(list(small_estimators()), expected_failed_checks=expected_failures)
def test_protocol(estimator, check):
    check(estimator)
