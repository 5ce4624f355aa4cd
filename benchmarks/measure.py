"""Times the contenders of one case in turn, in one process."""

import multiprocessing
import re
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from .cases import Case
from .contenders import Contender, contenders

#: Runs are repeated until a contender has had this long.
_ENOUGH_SECONDS = 10
_PREDICTIONS, _SINGLE_ROWS = 10, 15


@dataclass
class Result:
    contender: str
    fit_seconds: float = np.inf
    predict_seconds: float = np.inf
    one_row_seconds: float = np.inf
    score: float = np.nan
    peak_megabytes: float | None = None


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def _warm_up(case: Case, contender: Contender) -> None:
    """Peers load their libraries on a sample. gpuens picks kernels by size, so it runs in full."""
    data = case.data
    _, of_each_class = np.unique(data.y, return_index=True)
    sample = np.union1d(np.arange(min(len(data.y), 200)), of_each_class[:200])
    rows = None if contender.is_ours else sample
    contender.fit(*data.training(rows)).predict(data.X_test[:10])


def _warmed_up(case: Case, entered: list[Contender]) -> list[Contender]:
    """Those that take this case's data."""
    able = []
    for contender in entered:
        try:
            _warm_up(case, contender)
            able.append(contender)
        except Exception as error:
            if contender.is_ours:
                raise
            print(f"{contender.name} sits out {case.name}: {error!r:.100}", file=sys.stderr)
    return able


def _measure(case: Case, entered: list[Contender], repeats: int) -> list[Result]:
    """The best time of up to `repeats` runs each."""
    data, results = case.data, [Result(each.name) for each in entered]
    for repeat in range(repeats):
        for contender, result in zip(entered, results, strict=True):
            if repeat and repeat * result.fit_seconds > _ENOUGH_SECONDS:
                continue
            seconds, model = timed(contender.fit, *data.training())
            result.fit_seconds = min(result.fit_seconds, seconds)
            spent = 0.0
            for _ in range(_PREDICTIONS):
                seconds, predicted = timed(model.predict, data.X_test)
                result.predict_seconds = min(result.predict_seconds, seconds)
                if (spent := spent + seconds) > _ENOUGH_SECONDS / 10:
                    break
            rows = [data.X_test[index : index + 1] for index in range(_SINGLE_ROWS)]
            singles = [timed(model.predict, row)[0] for row in rows]
            result.one_row_seconds = min(result.one_row_seconds, float(np.median(singles)))
            result.score = data.score(predicted)
            del model
    return results


def compare(
    case: Case, device: str, repeats: int = 3, without: Sequence[str] = (), memory: bool = False
) -> list[Result]:
    """gpuens first, then the installed peers that take this case's data."""
    entered = contenders(case.family, case.data.kind, case.settings, device)
    entered = _warmed_up(case, [each for each in entered if each.name not in without])
    results = _measure(case, entered, repeats)
    for contender, result in zip(entered, results, strict=True):
        result.peak_megabytes = _peak_megabytes(case, contender) if memory else None
    return results


def _fit_and_read_peak(contender: Contender, path: Path) -> float:
    contender.fit(*joblib.load(path))
    # Unlike getrusage's, this peak does not start from the parent's.
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def _peak_megabytes(case: Case, contender: Contender) -> float:
    """Of a fresh Linux process that imports the library, loads the data and fits."""
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, context) as process:
        path = Path(folder, "data")
        joblib.dump(case.data.training(), path)
        return process.submit(_fit_and_read_peak, contender, path).result()
