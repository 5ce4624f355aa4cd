"""The emulated device must object to each kind of mistake that a CPU run would hide."""

from typing import NamedTuple

import numpy as np
import pytest

from gpuens.backend import Kernel, get_device, team
from gpuens.backend.dialect import Int32, Int32s, int32

from ..emulator import KernelFault

LANES = 64


class Data(NamedTuple):
    values: Int32s
    n: Int32


def reverse(task: Int32, data: Data) -> None:
    shared = team.scratch(int32, LANES)
    shared[team.lane()] = team.lane()
    team.sync()
    data.values[team.lane()] = shared[LANES - 1 - team.lane()]


def missing_barrier(task: Int32, data: Data) -> None:
    shared = team.scratch(int32, LANES)
    shared[team.lane()] = team.lane()
    data.values[team.lane()] = shared[LANES - 1 - team.lane()]


def missing_atomic(task: Int32, data: Data) -> None:
    data.values[0] += 1


def atomic_beside_a_read(task: Int32, data: Data) -> None:
    team.add(data.values, 0, data.values[0])


def tasks_collide(task: Int32, data: Data) -> None:
    data.values[team.lane()] = task


def past_the_array(task: Int32, data: Data) -> None:
    data.values[team.lane() + 1] = 0


def past_the_scratch(task: Int32, data: Data) -> None:
    shared = team.scratch(int32, LANES)
    data.values[team.lane()] = shared[team.lane() - 1]


def overflow(task: Int32, data: Data) -> None:
    data.values[team.lane()] = data.n * data.n


def divergent_barrier(task: Int32, data: Data) -> None:
    if team.lane() < 40:
        team.sync()


def run(function, n_tasks=1):
    device = get_device("cuda")
    values = device.xp.zeros(LANES, np.int32)
    device.launch(Kernel(function, LANES), n_tasks, Data(values, 50_000))
    return device.to_host(values)


@pytest.mark.parametrize(
    ("function", "n_tasks", "message"),
    [
        (missing_barrier, 1, "race: a write meets the read of another lane"),
        (missing_atomic, 1, "race: a read meets the write of another lane"),
        (atomic_beside_a_read, 1, "race: a read meets the atomic update"),
        (tasks_collide, 2, "race: a write meets the write of another task"),
        (past_the_array, 1, "write out of bounds"),
        (past_the_scratch, 1, "read out of bounds"),
        (overflow, 1, "integer overflow"),
        (divergent_barrier, 1, "divergence"),
    ],
)
def test_a_fault_is_caught_and_the_next_kernel_runs(emulate, function, n_tasks, message):
    with emulate():
        for _ in range(2):  # once in each order of lanes
            with pytest.raises(KernelFault, match=message):
                run(function, n_tasks)
        assert run(reverse).tolist() == list(range(LANES))[::-1]


def test_the_launcher_refuses_host_arrays_and_wrong_types(gpu):
    device, kernel = get_device(gpu), Kernel(reverse, LANES)
    with pytest.raises(TypeError, match="values is a ndarray not on cuda"):
        device.launch(kernel, 1, Data(np.zeros(LANES, np.int32), 0))
    for wrong in (device.xp.zeros(LANES, np.int64), device.xp.zeros(2 * LANES, np.int32)[::2]):
        with pytest.raises(TypeError, match="contiguous array of int32"):
            device.launch(kernel, 1, Data(wrong, 0))
    with pytest.raises(OverflowError):
        device.launch(kernel, 1, Data(device.xp.zeros(LANES, np.int32), np.int64(2**31)))


def test_arrays_refuse_what_cupy_refuses(emulate):
    with emulate() as costs:
        xp = get_device("cuda").xp
        array = xp.ones(3)
        with pytest.raises(TypeError):
            np.asarray(array)
        with pytest.raises(TypeError):
            array + np.ones(3)
        with pytest.raises(AttributeError):
            xp.busday_count  # noqa: B018
        assert costs["waits"] == 0
        assert float(array.sum()) != 3
        assert costs["waits"] == 1
        assert xp.empty(4, np.int32).get().all()
