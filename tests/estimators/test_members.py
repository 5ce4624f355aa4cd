"""What ensembles hand to their members."""

import numpy as np
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.pipeline import make_pipeline

import gpuens

from ..helpers import make_data


class Same(gpuens.RandomForestRegressor):
    pass


class WithoutDevice(gpuens.RandomForestRegressor):
    def __init__(self, n_estimators=2):
        super().__init__(n_estimators)


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize("kind", [Same, WithoutDevice])
@pytest.mark.parametrize(
    "ensemble",
    [
        lambda member: gpuens.VotingRegressor([("only", member)]),
        lambda member: gpuens.BaggingRegressor(member, 1),
        lambda member: gpuens.AdaBoostRegressor(member, n_estimators=1),
        lambda member: gpuens.GradientBoostingRegressor(init=member, n_estimators=1),
    ],
    ids=["voting", "bagging", "adaboost", "init"],
)
def test_a_subclass_follows_its_ensembles_device(ensemble, kind, piped):
    given = kind(2)
    model = ensemble(make_pipeline(given) if piped else given).set_params(device="cpu")
    fitted = getattr(model.fit(*make_data()), "init_", model.estimators_[0])
    assert (fitted[-1] if piped else fitted).device == "cpu"
    assert given.device == "auto"


def test_adaboosts_learners_get_listed_numbers_as_an_array():
    class NeedsArray(DummyRegressor):
        def predict(self, X):
            return np.ones(X.shape[0])

    model = gpuens.AdaBoostRegressor(NeedsArray()).fit([[0], [1]], [0, 1])
    assert model.predict([[5]]).tolist() == [1]
