"""Results as a Markdown table, and as JSON with the versions and hardware behind them."""

import json
import platform
import re
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

import gpuens
from gpuens.backend import get_device

from .measure import Result

_LIBRARIES = re.compile(r"num(py|ba)$|scikit-learn|xgboost|lightgbm|hessboost|bonsai|cuml|cupy")
HEADER = (
    "| Case | Library | Fit, s | Predict, ms | One row, us | Score | Peak, MB |\n"
    "|---|---|--:|--:|--:|--:|--:|"
)


def environment(device: str) -> dict[str, Any]:
    cpuinfo = Path("/proc/cpuinfo")
    models = re.findall(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else []
    installed = {each.name: each.version for each in metadata.distributions()}
    return {
        "device": get_device(device).describe(),
        "processor": f"{models[0] if models else platform.processor()}, "
        + get_device("cpu").describe(),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "gpuens": gpuens.__version__,
        **{name: installed[name] for name in sorted(installed) if _LIBRARIES.match(name)},
    }


def table_rows(case: str, results: list[Result]) -> str:
    """The first result is gpuens's. It shows how many times as fast as the fastest peer it is."""
    lines = []
    for result in results:
        cells = [case if result is results[0] else "", result.contender]
        for name, unit in (("fit_seconds", 1), ("predict_seconds", 1e3), ("one_row_seconds", 1e6)):
            seconds = getattr(result, name)
            cells.append(f"{float(f'{seconds * unit:.3g}'):g}")
            if result is results[0] and len(results) > 1:
                fastest = min(getattr(peer, name) for peer in results[1:])
                cells[-1] += f" (**{fastest / seconds:.1f}x**)"
        cells.append(f"{result.score:.4f}")
        cells.append("" if result.peak_megabytes is None else f"{result.peak_megabytes:.0f}")
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def write(stem: Path, device: str, results: dict[str, list[Result]]) -> None:
    facts = environment(device)
    stem.parent.mkdir(parents=True, exist_ok=True)
    listed = {case: list(map(asdict, each)) for case, each in results.items()}
    record = {"environment": facts, "results": listed}
    stem.with_suffix(".json").write_text(json.dumps(record, indent=1))
    lines = [f"- {name}: {value}" for name, value in facts.items()]
    rows = [table_rows(case, each) for case, each in results.items()]
    stem.with_suffix(".md").write_text("\n".join([*lines, "", HEADER, *rows, ""]))
