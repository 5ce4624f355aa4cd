import subprocess
import sys
import threading
import time

import pytest

from gpuens.backend.cpu import threads


def test_a_failure_on_one_thread_stops_all():
    done = []

    def work(queue):
        for item in queue:
            if item == 5:
                raise KeyError(item)
            done.append(item)

    with pytest.raises(KeyError):
        threads.share(range(10**9), work, 3)
    assert len(done) < 10**8


def test_each_item_is_handed_out_once_without_the_help_of_the_gil():
    class Careless:
        """Lets other threads in between reading its place and moving on."""

        place = 0

        def __iter__(self):
            return self

        def __next__(self):
            place = self.place
            time.sleep(1e-5)
            self.place = place + 1
            if place >= 200:
                raise StopIteration
            return place

    taken = []
    threads.share(Careless(), taken.extend, 4)
    assert sorted(taken) == list(range(200))


def test_threads_that_are_slow_to_wake_do_not_pile_up(monkeypatch):
    monkeypatch.setattr(threads, "_pool", threads._Pool())
    before = set(threading.enumerate())
    for _ in range(3000):  # each job is over before its helpers can start
        threads.share(range(2), list, 3)
    started = set(threading.enumerate()) - before
    assert sum(each.name.startswith("gpuens") for each in started) == 2


@pytest.mark.parametrize(
    "start",
    [
        "threading.Thread(target=lambda: (threading.main_thread().join(), serve())).start()",
        "atexit.register(serve)",
    ],
)
def test_predicting_after_the_main_thread_ends(start):
    code = f"""
import atexit, threading, gpuens, numpy as np
X = np.random.default_rng(0).normal(size=(20_000, 5))
forest = gpuens.RandomForestRegressor(4, n_jobs=2, device="cpu").fit(X, X[:, 0])
expected = forest.predict(X)
def serve():
    print(np.array_equal(forest.set_params(n_jobs=8).predict(X), expected))
{start}
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "True\n", done.stderr
