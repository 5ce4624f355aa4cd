import math
from typing import NamedTuple

import numpy as np
import pytest

from gpuens._engine.numeric.arithmetic import exact_sum
from gpuens._engine.numeric.exact_sums import ExactSums, exact_sum_of, merged, to_float, zero_sums
from gpuens.backend import Kernel, get_device, team
from gpuens.backend.dialect import Float64s, Int32, int64


class Job(NamedTuple):
    values: Float64s  # (n_parts, part_size)
    n_parts: Int32
    part_size: Int32
    partial_sums: ExactSums
    totals: Float64s


def add_both_ways(task: Int32, job: Job) -> None:
    for part in range(job.n_parts):
        own = exact_sum_of(team.tail(job.values, int64(part) * job.part_size), job.part_size)
        if team.lane() == 0:
            job.partial_sums[part] = own
    team.sync()
    by_parts = to_float(merged(job.partial_sums, job.n_parts))
    at_once = exact_sum(job.values, job.n_parts * job.part_size)
    if team.lane() == 0:
        job.totals[0] = by_parts
        job.totals[1] = at_once


ADD_BOTH_WAYS = Kernel(add_both_ways, lanes=32)


def totals_of(name, values, n_parts):
    def add(device):
        totals, partial_sums = device.xp.empty(2), zero_sums(device, n_parts)
        job = Job(device.to_device(values), n_parts, len(values) // n_parts, partial_sums, totals)
        device.launch(ADD_BOTH_WAYS, 1, job)
        return device.to_host(totals)

    return get_device(name).run(add)


def test_a_sum_does_not_depend_on_its_parts(device):
    values = np.random.default_rng(0).random(60) * np.repeat(2.0 ** np.arange(110, -70, -30), 10)
    whole = totals_of(device, values, 1)
    np.testing.assert_allclose(whole, math.fsum(values), 1e-15)
    for n_parts in (2, 6, 60):
        assert np.array_equal(totals_of(device, values, n_parts), whole)


def test_small_parts_show_where_large_ones_cancel(device):
    values = np.array([2.0**64, -(2.0**64), 2.0**32, 3])
    assert totals_of(device, values, 4)[0] == 2**32 + 3


@pytest.mark.parametrize("spoiler", [np.inf, np.nan])
def test_a_value_that_is_not_finite_shows_in_the_sum(device, spoiler):
    np.testing.assert_array_equal(totals_of(device, np.array([1, spoiler, 2, 3]), 2), spoiler)
