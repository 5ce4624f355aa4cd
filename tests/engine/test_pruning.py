import numpy as np
import pytest

from gpuens import GradientBoostingRegressor


def weakest_link(tree):
    """The first alpha of a tree's pruning path, and how many leaves are left at it."""
    costs = tree.impurity * tree.weighted_n_node_samples / tree.weighted_n_node_samples[0]
    below, n_leaves = costs.copy(), np.ones(len(costs), int)
    splits = np.flatnonzero(tree.children_left > 0)
    for node in splits[::-1]:
        children = [tree.children_left[node], tree.children_right[node]]
        below[node], n_leaves[node] = below[children].sum(), n_leaves[children].sum()
    alphas = (costs - below)[splits] / (n_leaves[splits] - 1)
    return alphas.min(), n_leaves[0] - n_leaves[splits[alphas.argmin()]] + 1


@pytest.mark.parametrize("seed", range(3))
def test_boosting_prunes_a_link_at_its_own_alpha(device, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(200, 3)), rng.normal(size=200)

    def grow(alpha):
        model = GradientBoostingRegressor(
            n_estimators=1, max_depth=5, ccp_alpha=alpha, random_state=0, device=device
        )
        return model.fit(X, y).estimators_[0, 0].tree_

    tree = grow(0.0)
    while tree.n_leaves > 1:
        alpha, n_leaves = weakest_link(tree)
        assert grow(alpha * (1 - 1e-6)).n_leaves == tree.n_leaves
        tree = grow(alpha)
        assert tree.n_leaves == n_leaves
