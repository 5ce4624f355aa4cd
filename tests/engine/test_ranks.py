import numpy as np
import pytest
from scipy import sparse, stats

from gpuens._engine.data import ranks
from gpuens.backend import get_device


def encode(name, X):
    device = get_device(name)
    rows, categorical = np.arange(X.shape[0]), np.zeros(X.shape[1], bool)
    return device.to_host(device.run(ranks.encode, X, rows, categorical).ranks).T


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, np.float32, sparse.csc_array])
def test_ranks_count_distinct_values_from_one(device, form):
    X = np.random.default_rng(0).integers(-300, 300, (700, 4)) / 4
    X[:6, 0] = [np.inf, -np.inf, -0.0, 0.0, 2.0**-149, np.nan]
    X[:, 1], X[:, 2] = np.nan, 7
    expected = np.nan_to_num(stats.rankdata(X, "dense", axis=0, nan_policy="omit"))
    assert np.array_equal(encode(device, form(X)), expected)


def test_neighbours_share_ranks_evenly_past_the_limit(device):
    x = np.random.default_rng(0).lognormal(size=80_000)
    in_order = encode(device, x[:, None])[np.argsort(x), 0].astype(int)
    assert (in_order[0], in_order[-1]) == (1, ranks.MAX_RANK)
    assert set(np.diff(in_order)) == {0, 1}
    assert np.bincount(in_order).max() == 2
