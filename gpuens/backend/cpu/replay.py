"""Runs a sequence of launches on several threads, with no return to Python between them.

Each thread owns a share of every launch's tasks, so that it finds its data still in its cache. It
then helps with the other shares. So a thread that starts late, or never, holds nobody up.
"""

from typing import Any, NamedTuple

import numpy as np

from .. import team
from ..dialect import Int32, Int64, Int64s, int64
from ..kernel import Kernel

#: State is laid out in cache lines: the count of finished tasks, then two lines per thread.
_LINE = 16
_CLAIMED, _STEP, _TASKS_BEFORE = 0, _LINE, _LINE + 1
_CLAIMS_PER_SHARE = 16
#: Some hundreds of microseconds.
_PATIENCE = 200_000

cpu: Any = team


class Replay(NamedTuple):
    """A list of launches, the threads' progress through it, and one thread's number."""

    steps: Int64s  # (n_steps, 3): a compiled kernel, its number of tasks, its arguments
    state: Int64s
    n_steps: Int64
    times: Int64
    n_threads: Int32
    thread: Int32


def _place_of(thread: Int64) -> Int64:
    return (1 + 2 * thread) * _LINE


def fresh_state(n_threads: int) -> np.ndarray:
    return np.zeros(_place_of(n_threads), np.int64)


def has_finished(replay: Replay) -> bool:
    return replay.state[_place_of(replay.thread) + _STEP] == replay.n_steps * replay.times


def _run_share(replay: Replay, step: Int64, owner: Int64) -> Int64:
    """Run the unclaimed tasks of one thread's share, and return how many there were.

    A share's counter is `step << 32 | n_claimed`.
    """
    row = team.tail(replay.steps, 3 * (step % replay.n_steps))
    first = row[1] * owner // replay.n_threads
    size = row[1] * (owner + 1) // replay.n_threads - first
    counter = _place_of(owner) + _CLAIMED
    n_run = int64(0)
    while True:
        seen = cpu.load_shared(replay.state, counter)
        start = max(seen - (step << 32), 0)
        if start >= size:
            return n_run
        stop = min(start + size // _CLAIMS_PER_SHARE + 1, size)
        if cpu.exchange_if(replay.state, counter, seen, (step << 32) + stop):
            cpu.call_kernel(row[0], first + start, first + stop, row[2])
            n_run += stop - start


def take_part(task: Int32, replay: Replay) -> None:
    """Run one thread's part of every launch.

    It returns early, to be called again, if it has waited long for the other threads.
    """
    own = team.tail(replay.state, _place_of(replay.thread))
    while own[_STEP] < replay.n_steps * replay.times:
        n_looks = 0
        while cpu.load_shared(replay.state, 0) < own[_TASKS_BEFORE]:
            n_looks += 1
            if n_looks > _PATIENCE:
                return
        n_run = int64(0)
        for turn in range(replay.n_threads):
            n_run += _run_share(replay, own[_STEP], (replay.thread + turn) % replay.n_threads)
        team.global_add(replay.state, 0, n_run)
        own[_TASKS_BEFORE] += replay.steps[3 * (own[_STEP] % replay.n_steps) + 1]
        own[_STEP] += 1


TAKE_PART = Kernel(take_part)
