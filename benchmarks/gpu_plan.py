"""What can be known of a fit on an H100 without one. It gives no GPU time.

A stand-in follows the GPU's plan at full size, but runs each team as one lane on the CPU.
"""

import argparse
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np

import gpuens
from gpuens._engine.boosting import chunks
from gpuens.backend import Device, Launch
from gpuens.backend.cpu.device import Cpu
from gpuens.backend.cuda import device as cuda
from gpuens.backend.cuda import nvrtc, probe
from gpuens.backend.cuda.source import cuda_source
from gpuens.backend.kernel import Variant

from . import datasets

#: What a multiprocessor of an H100 holds.
_REGISTERS, _LANES, _TEAMS, _SCRATCH = 65536, 2048, 32, 228 << 10
_SCRATCH_RESERVED = 1024
_ARRAY_METHODS = "astype", "copy", "fill", "sort", "__add__", "__getitem__", "__setitem__"

WORKLOADS = {
    "Forest, depth 16": gpuens.RandomForestClassifier(max_depth=16),
    "Extra trees, depth 16": gpuens.ExtraTreesClassifier(max_depth=16),
    "Forest, fully grown": gpuens.RandomForestClassifier(),
    "Boosting, depth 6": gpuens.GradientBoostingClassifier(max_depth=6),
    "AdaBoost": gpuens.AdaBoostClassifier(n_estimators=100),
}


class StandIn(Device):
    name, solo = "cuda:0", False

    def __init__(self, batch_bytes: int) -> None:
        self.tuning, self._batch_bytes, self._cpu = cuda.Cuda.tuning, batch_bytes, Cpu(None)
        self.costs: defaultdict[str, float] = defaultdict(float)
        self.teams: defaultdict[Variant, list[int]] = defaultdict(list)
        self._arrays: list[Any] = []
        arrays = {name: self._on_device(x) for name, x in vars(np).items() if callable(x)}
        self.xp = SimpleNamespace(**arrays)
        methods = {name: self._on_device(getattr(np.ndarray, name)) for name in _ARRAY_METHODS}
        self._array_class = type("DeviceArray", (np.ndarray,), methods)
        self._is_timing = False

    def _on_device(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any, **more: Any) -> Any:
            if self._is_timing:
                return function(*arguments, **more)
            start, self._is_timing = time.perf_counter(), True
            result = function(*arguments, **more)
            self._arrays.append(result)  # giving memory back would count as the host's time
            if type(result) is np.ndarray:
                result = result.view(self._array_class)
            self.costs["device seconds"] += time.perf_counter() - start
            self._is_timing = False
            return result

        return timed

    def describe(self) -> str:
        return "a stand-in"

    def batch_bytes(self) -> int:
        return self._batch_bytes

    def to_device(self, array: np.ndarray, dtype: Any = None) -> Any:
        copy = self.xp.array(array, dtype, order="C")
        self.costs["bytes up"] += copy.nbytes
        return copy

    def downloader(self) -> Callable[[np.ndarray, Any], None]:
        def download(target: np.ndarray, source: Any) -> None:
            self.costs["bytes down"] += source.nbytes
            self.xp.copyto(target, source)

        self.costs["waits"] += 1
        return download

    def to_host(self, array: Any) -> np.ndarray:
        self.costs["waits"] += 1
        self.costs["bytes down"] += array.nbytes
        return np.asarray(self.xp.array(array))

    def _holds(self, array: Any) -> bool:
        return self._cpu._holds(array)

    def _address(self, array: Any) -> int:
        return self._cpu._address(array)

    def _run(self, launch: Launch) -> None:
        self.teams[launch.variant].append(launch.n_tasks)
        self._on_device(self._cpu._run)(launch)


def rehearse(model: Any, X: Any, y: Any, batch_bytes: int) -> StandIn:
    """Rounds come in the batches of a device that outruns the host."""
    device = StandIn(batch_bytes)
    with (
        mock.patch.object(probe, "open_gpu", lambda index: device),
        mock.patch.object(chunks, "_BATCH_SECONDS", np.inf),
    ):
        start = time.perf_counter()
        model.set_params(device="cuda", random_state=0).fit(X, y)
        device.costs["host seconds"] = time.perf_counter() - start - device.costs["device seconds"]
    device._arrays.clear()
    return device


def resources(variant: Variant) -> tuple[int, int, int, int]:
    """Registers, bytes spilt, bytes of scratch, and the teams that a multiprocessor then holds."""
    lanes = variant.kernel.lanes
    log = nvrtc.compile_source(cuda_source(variant, lanes), 90).log
    registers, spilt, scratch = (
        max(map(int, re.findall(pattern, log)), default=0)
        for pattern in (r"Used (\d+) reg", r"(\d+) bytes spill stores", r"(\d+) bytes smem")
    )
    by_registers = _REGISTERS // (-(-registers // 8) * 8 * lanes)
    by_scratch = _SCRATCH // (scratch + _SCRATCH_RESERVED)
    return registers, spilt, scratch, min(_TEAMS, _LANES // lanes, by_registers, by_scratch)


def _table(header: str, rows: Iterator[Sequence[Any]]) -> None:
    print(f"| {header} |\n|---{'|--:' * header.count('|')}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_plan", description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--gigabytes", type=float, default=32, help="of working memory")
    parser.add_argument("--only", default="", help="a pattern for the names of workloads")
    options = parser.parse_args(arguments)
    data, small = datasets.classes(options.rows), datasets.classes(min(options.rows, 30_000))
    batch_bytes = int(options.gigabytes * 2**30)
    teams: defaultdict[Variant, list[int]] = defaultdict(list)

    def workloads() -> Iterator[list[Any]]:
        for name, model in WORKLOADS.items():
            if re.search(options.only, name):
                rehearse(model, small.X, small.y, batch_bytes)
                device = rehearse(model, data.X, data.y, batch_bytes)
                launches = Counter({key: len(each) for key, each in device.teams.items()})
                for variant, counts in device.teams.items():
                    teams[variant] += counts
                costs = device.costs
                megabytes = (f"{costs[each] / 1e6:.0f}" for each in ("bytes up", "bytes down"))
                host = f"{1e3 * costs['host seconds']:.0f}"
                yield [name, launches.total(), int(costs["waits"]), *megabytes, host]

    def kernels() -> Iterator[list[Any]]:
        for name in dict.fromkeys(variant.kernel.name for variant in teams):
            own = [variant for variant in teams if variant.kernel.name == name]
            *used, n_resident = max(map(resources, own))
            lanes, counts = own[0].kernel.lanes, [n for each in own for n in teams[each]]
            fewest, most = min(counts), max(counts)
            spread = f"{fewest:,}" + f" to {most:,}" * (most > fewest)
            yield [f"`{name}`", lanes, *used, f"{n_resident * lanes / _LANES:.0%}", spread]

    _table("Fit | Launches | Waits | MB up | MB down | Host, ms", workloads())
    _table("Kernel | Lanes | Registers | Spilt | Scratch | Occupancy | Teams", kernels())


if __name__ == "__main__":
    main()
