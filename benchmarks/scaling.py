"""How a fit's time and memory grow with ten times the rows, features, classes and trees."""

import argparse
import ctypes
import re
from pathlib import Path
from typing import Any

from . import datasets
from .contenders import Contender
from .measure import timed

_FAMILIES = {
    "RandomForest": {},
    "GradientBoosting": {"max_depth": 6},
    "AdaBoost": {},
    "Bagging": {},
}


def _megabytes(name: str) -> float:
    return int(re.findall(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def _cost(contender: Contender, data: datasets.Dataset, n_trees: int) -> tuple[float, float]:
    """Seconds, and the megabytes by which the peak exceeds what was held before. Linux only."""
    contender.fit(data.X, data.y, n_estimators=2)
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _megabytes("VmRSS")
    seconds, _ = timed(lambda: contender.fit(data.X, data.y, n_estimators=n_trees))
    return seconds, _megabytes("VmHWM") - before


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--device", default="auto")
    options = parser.parse_args(arguments)
    base: dict[str, Any] = {"rows": options.rows, "features": 20, "classes": 3, "trees": 20}
    shapes = [base, *({**base, name: 10 * size} for name, size in base.items())]
    tables = [datasets.classes(*list(shape.values())[:3]) for shape in shapes]
    print(f"| Family | Seconds, MB | {' | '.join(f'10x {name}' for name in base)} |")
    print("|---" + "|--:" * len(shapes) + "|")
    for family, settings in _FAMILIES.items():
        ours = Contender(
            "gpuens", "gpuens", f"{family}Classifier", {**settings, "device": options.device}
        )
        costs = [
            _cost(ours, data, shape["trees"]) for data, shape in zip(tables, shapes, strict=True)
        ]
        (seconds, megabytes), *larger = costs
        cells = [f"{more / seconds:.1f}x, {peak / max(megabytes, 1):.1f}x" for more, peak in larger]
        print(f"| {family} | {seconds:.3f}, {megabytes:.0f} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
