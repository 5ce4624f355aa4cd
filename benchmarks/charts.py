"""Draws results. As a command, it makes the README's chart from a run's JSON files."""

import argparse
import json
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

from .measure import Result

_OURS, _THEIRS = "#1f77b4", "#b0b0b0"


def fit_times(results: dict[str, list[Result]]) -> Any:
    """A panel per case, with a bar per library. Each bar gives its time and its score."""
    heights = [len(each) + 1 for each in results.values()]
    figure, axes = plt.subplots(
        len(results),
        height_ratios=heights,
        figsize=(8, 0.5 + 0.27 * sum(heights)),
        layout="constrained",
        squeeze=False,
    )
    for ax, (case, own) in zip(axes[:, 0], results.items(), strict=True):
        own = sorted(own, key=lambda result: -result.fit_seconds)
        bars = ax.barh(
            [each.contender for each in own],
            [each.fit_seconds for each in own],
            color=[_OURS if each.contender == "gpuens" else _THEIRS for each in own],
        )
        ax.bar_label(bars, [f"{x.fit_seconds:.3g} s, score {x.score:.3f}" for x in own], padding=4)
        ax.set_title(case, loc="left", fontsize=10, fontweight="bold", parse_math=False)
        ax.set(xticks=[], xlim=(0, 1.35 * own[0].fit_seconds))
        ax.spines[["top", "right", "bottom"]].set_visible(False)
    return figure


def growth(results: dict[int, list[Result]], unit: str, ax: Any) -> Any:
    """Time to fit against a size, with a line per library."""
    lines: dict[str, dict[int, float]] = {}
    for size, own in results.items():
        for result in own:
            lines.setdefault(result.contender, {})[size] = result.fit_seconds
    for name, seconds in lines.items():
        ax.loglog(list(seconds), list(seconds.values()), "o-", label=name)
    ax.set(xlabel=unit, ylabel="Seconds to fit")
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize="small")
    return ax


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.charts", description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("--cases", nargs="+", required=True, help="their whole names")
    parser.add_argument("--output", type=Path, default=Path("docs/speed.png"))
    options = parser.parse_args(arguments)
    measured: dict[str, Any] = {}
    for run in options.runs:
        measured |= json.loads(run.read_text())["results"]
    chosen = {case: [Result(**each) for each in measured[case]] for case in options.cases}
    fit_times(chosen).savefig(options.output, dpi=100)


if __name__ == "__main__":
    main()
