from typing import NamedTuple

import numpy as np
import pytest

from gpuens._engine.numeric.arithmetic import exp, log
from gpuens.backend import Kernel, get_device, team
from gpuens.backend.dialect import Float64s, Int32, Int64s, int64


class Numbers(NamedTuple):
    values: Int64s
    sums_before: Int64s
    odd_before: Int64s
    summary: Int64s
    n: Int32


def summarise(task: Int32, numbers: Numbers) -> None:
    total = int64(0)
    n_odd = int64(0)
    low = numbers.values[0]
    high = low
    own = int64(0)
    for start in range(0, numbers.n, team.size()):
        i = start + team.lane()
        value = numbers.values[i] if team.covers(i, numbers.n) else int64(0)
        earlier, added = team.running_sum(value)
        odd_earlier, odd_added = team.running_count((value & 1) == 1)
        if team.covers(i, numbers.n):
            numbers.sums_before[i] = total + earlier
            numbers.odd_before[i] = n_odd + odd_earlier
            team.add(numbers.summary, 3, value)
            low = min(low, value)
            high = max(high, value)
            own += value
        total += added
        n_odd += odd_added
    low = team.min(low)
    high = team.max(high)
    own = team.sum(own)
    if team.lane() == 0:
        numbers.summary[0] = low
        numbers.summary[1] = high
        numbers.summary[2] = own


@pytest.mark.parametrize("lanes", [32, 128])
def test_collectives_agree_with_numpy(device, lanes):
    device = get_device(device)
    values = np.random.default_rng(0).integers(-(2**50), 2**50, 301)
    results = [device.xp.zeros(n, np.int64) for n in (301, 301, 4)]
    device.launch(Kernel(summarise, lanes), 1, Numbers(device.to_device(values), *results, 301))
    sums_before, odd_before, summary = map(device.to_host, results)
    assert np.array_equal(sums_before, np.cumsum(values) - values)
    assert np.array_equal(odd_before, np.cumsum(values & 1) - (values & 1))
    assert summary.tolist() == [values.min(), values.max(), values.sum(), values.sum()]


class Reals(NamedTuple):
    values: Float64s
    n: Int32


def take_logs(task: Int32, reals: Reals) -> None:
    for i in range(team.lane(), reals.n, team.size()):
        reals.values[i] = log(reals.values[i])


def apply(function, name, values):
    device = get_device(name)
    reals = Reals(device.to_device(values.copy()), len(values))
    device.launch(Kernel(function), 1, reals)
    return device.to_host(reals.values)


def test_log_is_accurate_and_the_same_everywhere(device):
    values = np.concatenate([np.geomspace(1e-300, 1e300, 500), np.linspace(0.5, 2, 500)])
    logs = apply(take_logs, device, values)
    np.testing.assert_allclose(logs, np.log(values), rtol=1e-15)
    assert np.array_equal(logs, apply(take_logs, "cpu", values))


def take_exps(task: Int32, reals: Reals) -> None:
    for i in range(team.lane(), reals.n, team.size()):
        reals.values[i] = exp(reals.values[i])


def test_exp_is_accurate_and_the_same_everywhere(device):
    values = np.concatenate([np.linspace(-600, 600, 501), np.linspace(-1, 1, 500)])
    exps = apply(take_exps, device, values)
    np.testing.assert_allclose(exps, np.exp(values), rtol=1e-15)
    assert np.array_equal(exps, apply(take_exps, "cpu", values))


class Ring(NamedTuple):
    source: Int64s
    target: Int64s
    n: Int32


def pass_on(task: Int32, ring: Ring) -> None:
    if team.lane() == 0:
        ring.target[task] = ring.source[(task + 1) % ring.n] + task


@pytest.mark.parametrize("n_threads", [1, 2, 9])
def test_a_replayed_launch_sees_all_that_the_last_one_wrote(n_threads):
    device, kernel = get_device("cpu", n_threads), Kernel(pass_on)
    first, second, expected = np.zeros((3, 37), np.int64)
    rings = Ring(first, second, 37), Ring(second, first, 37)
    device.replay([device.prepare(kernel, 37, ring) for ring in rings], 2000)
    for _ in range(4000):
        expected = np.roll(expected, -1) + np.arange(37)
    assert np.array_equal(first, expected)
