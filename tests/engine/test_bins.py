import numpy as np
import pytest

from gpuens._engine.data import bins
from gpuens.backend import get_device

from ..properties import for_all, st


def encode(column, max_bins=255, device="cpu"):
    device, X = get_device(device), np.asarray(column, float)[:, None]
    table, edges = bins.encode(device, [(X, np.arange(len(X)))], np.zeros(1, bool), max_bins)
    assert np.array_equal(device.to_host(table.by_row)[:, 0], device.to_host(table.by_column)[0])
    return device.to_host(table.by_column)[0], edges[0, 1 : device.to_host(table.n_bins)[0] - 1]


@for_all(
    150,
    values=st.lists(st.floats() | st.sampled_from([0, 1]), min_size=1),
    max_bins=st.integers(2, 12),
)
def test_bins_agree_with_their_edges(values, max_bins):
    codes, edges = encode(values, max_bins)
    present = ~np.isnan(values)
    assert np.array_equal(codes, (np.searchsorted(edges, values) + 1) * present)
    n_distinct = len(np.unique(np.compress(present, values)))
    assert len(np.unique(codes[present])) == (len(edges) + 1 if n_distinct else 0) <= max_bins
    assert n_distinct > max_bins or len(edges) == max(n_distinct - 1, 0)


@pytest.mark.parametrize("share_of_zeros", [0, 0.5, 0.9])
def test_bins_are_used_and_finer_in_the_tails(device, share_of_zeros):
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000) * (rng.random(20_000) >= share_of_zeros)
    codes, _ = encode(x, device=device)
    sizes = np.bincount(codes)[1:]
    assert 230 <= len(sizes) <= 255
    assert sizes[0] == sizes[-1] <= 3
    assert np.sort(sizes)[-2] <= 4 * np.count_nonzero(x) / len(sizes)
    if share_of_zeros:
        assert not x[codes == codes[x == 0][0]].any()
    assert np.array_equal(codes, encode(x)[0])


def test_a_rare_flag_keeps_its_bin():
    flag = np.arange(2_000_000) % 80_000 == 0
    assert np.array_equal(encode(flag)[0], flag + 1)


@pytest.mark.parametrize("max_bins", [5, 32, 255])
def test_isolated_values_get_bins_of_their_own(device, max_bins):
    rng, device = np.random.default_rng(0), get_device(device)
    X = rng.normal(size=(2000, 4)) * [1, 1, 30, 1]
    X[:, 2], X[::2, 3] = X[:, 2].round(), np.nan
    X[:2, 1] = -np.inf, np.inf
    rows, chosen = np.arange(len(X)), np.arange(bins.most_isolated(max_bins))
    table, edges = bins.encode(device, [(X, rows)], np.zeros(4, bool), max_bins, isolated=chosen)
    assert device.to_host(table.n_bins).max() <= max_bins + 1
    for column, codes, own in zip(X.T, device.to_host(table.by_column), edges, strict=True):
        assert np.array_equal(codes, (np.searchsorted(own[1:], column) + 1) * ~np.isnan(column))
        assert np.array_equal(np.unique(codes[codes > 0]), np.arange(codes.max()) + 1)
        for row in chosen:
            assert len(np.unique(column[codes == codes[row]])) == 1
