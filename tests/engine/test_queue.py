import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

from gpuens import GradientBoostingRegressor


@pytest.mark.parametrize("n_leaves", [2, 3, 37, 150, 1000])
def test_leaves_come_best_first(device, n_leaves):
    rng = np.random.default_rng(0)
    X, y = rng.permutation(250)[:, None] * 1.0, rng.normal(size=250)
    ours = GradientBoostingRegressor(
        n_estimators=1, learning_rate=1, max_depth=None, max_leaf_nodes=n_leaves, device=device
    )
    exact = DecisionTreeRegressor(max_leaf_nodes=n_leaves)
    np.testing.assert_allclose(*(each.fit(X, y).predict(X) for each in (ours, exact)), atol=1e-5)
