"""scikit-learn's own checks of its estimator protocol."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.utils.estimator_checks import estimator_checks_generator

import gpuens


class Ranker(gpuens.GradientBoostingRanker):
    """The checks know nothing of queries, so this puts all rows in one."""

    def fit(self, X, y):
        y = y if y is None else np.abs(np.asarray(y))
        return super().fit(X, y, qid=np.zeros(0 if y is None else len(y)))

    score = property()


def small_estimators():
    for name in gpuens.__all__:
        kind = getattr(gpuens, name)
        kind = Ranker if kind is gpuens.GradientBoostingRanker else kind
        if name.startswith("Voting"):
            members = (
                getattr(gpuens, name.replace("Voting", x)) for x in ("DecisionTree", "AdaBoost")
            )
            yield kind([(member.__name__, member(random_state=0)) for member in members])
        elif isinstance(kind, type) and issubclass(kind, BaseEstimator):
            yield kind(n_estimators=5) if "n_estimators" in kind().get_params() else kind()


def expected_failures(estimator):
    """scikit-learn's classes fail these too."""
    if not getattr(estimator, "bootstrap", False):
        return {}
    reason = "a weighted draw is not the draw from repeated rows"
    return {f"check_sample_weight_equivalence_on_{x}_data": reason for x in ("dense", "sparse")}


def applicable_checks():
    for estimator in small_estimators():
        failures = expected_failures(estimator)
        for instance, check in estimator_checks_generator(estimator):
            name = check.func.__name__
            if name.endswith("_decision_function") and not hasattr(instance, "decision_function"):
                continue
            marks = (
                [pytest.mark.xfail(reason=failures[name], strict=True)] if name in failures else []
            )
            yield pytest.param(instance, check, marks=marks, id=f"{type(instance).__name__}-{name}")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("estimator", "check"), list(applicable_checks()))
def test_protocol(estimator, check):
    check(estimator)
