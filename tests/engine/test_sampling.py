import numpy as np
import pytest
from scipy import stats

from gpuens._engine.data.sampling import Bootstrap, draw_counts
from gpuens.backend import get_device


def counts_of(name, bootstrap, n_trees):
    device = get_device(name)
    return device.to_host(draw_counts(device, bootstrap.urn(device), np.arange(n_trees)))


def test_a_bootstrap_holds_63_percent_of_the_rows(device):
    counts = counts_of(device, Bootstrap(5000, 5000), 10)
    assert (counts.sum(axis=1) == 5000).all()
    assert (counts > 0).mean() == pytest.approx(1 - 1 / np.e, abs=0.005)
    assert abs(np.corrcoef(counts)[np.triu_indices(10, 1)]).max() < 0.05


def test_weights_are_the_chances_of_a_draw(device):
    weights = np.array([0, 1, 0, 0, 5, 0.5, 20, 3, 0])
    totals = counts_of(device, Bootstrap(9, 5000, weights), 4).sum(axis=0)
    live = weights > 0
    assert not totals[~live].any()
    assert stats.chisquare(totals[live], 20_000 * weights[live] / weights.sum()).pvalue > 0.01


def test_weights_are_the_chances_of_a_draw_without_replacement(device):
    weights = np.array([0, 1, 5, 0, 2])
    totals = counts_of(device, Bootstrap(5, 1, weights, replace=False), 200).sum(axis=0)
    live = weights > 0
    assert stats.chisquare(totals[live], 200 * weights[live] / weights.sum()).pvalue > 0.01
    assert (counts_of(device, Bootstrap(5, 3, weights, replace=False), 2) == live).all()


def test_distinct_draws_are_as_many_as_asked_for(device):
    counts = counts_of(device, Bootstrap(5000, 1234, replace=False), 2)
    assert counts.max() == 1 and (counts.sum(axis=1) == 1234).all()
