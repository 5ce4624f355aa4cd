"""Everything that should be run when a GPU is at hand. It needs no network, and writes one report.

Each stage has a process and a time limit of its own, since a CUDA fault spoils its whole process.
"""

import argparse
import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from joblib import cpu_count

_SANITIZER = "compute-sanitizer"
_SANITIZED_ROWS = 6000
_KEPT_LINES = 150


@dataclass(frozen=True)
class Stage:
    name: str
    command: list[str]
    #: Of the whole time. What a stage leaves unused goes to the later ones.
    share: float
    #: A reason why it cannot run here.
    obstacle: str | None = None


@dataclass(frozen=True)
class Outcome:
    stage: str
    verdict: str  # "passed", "FAILED", "OUT OF TIME" or "skipped"
    seconds: float
    output: str


def stages(
    run_module: Sequence[str], n_rows: int, n_trees: int | None, n_jobs: int, folder: Path
) -> list[Stage]:
    trees = [f"--trees={n_trees}"] if n_trees else []

    def probe(name: str, rows: int, *flags: str) -> list[str]:
        return [*run_module, "benchmarks.gpu_probes", name, f"--rows={rows}", *trees, *flags]

    def sanitize(tool: str) -> Stage:
        checked = probe("equality", min(n_rows, _SANITIZED_ROWS), "--trees=2", "--no-pool")
        command = [_SANITIZER, f"--tool={tool}", "--error-exitcode=1", *checked]
        obstacle = None if shutil.which(_SANITIZER) else f"{_SANITIZER} is not on the PATH"
        return Stage(tool, command, 0.1, obstacle)

    # scikit-learn needs minutes for a million rows, so it runs beside a tenth of them.
    def benchmark(name: str, rows: int, *flags: str) -> Stage:
        output = f"--output={folder / name}"
        command = [*run_module, "benchmarks", "--device=cuda", "--repeats=2", f"--rows={rows}"]
        return Stage(name, [*command, *trees, output, *flags], 0.15)

    no_pytest = None if importlib.util.find_spec("pytest") else "pytest is not installed"
    tests = [*run_module, "pytest", "-q", "--device=cuda", "--tb=short", "tests/backend/cuda"]
    if n_jobs > 1 and importlib.util.find_spec("xdist"):
        tests.append(f"--numprocesses={n_jobs}")
    return [
        Stage("environment", probe("environment", n_rows), 0.15),
        # It compiles nearly every kernel for both devices, so it may take over half of the time.
        Stage("equality", probe("equality", n_rows, f"--jobs={n_jobs}"), 1.5),
        Stage("kernels", probe("kernels", n_rows), 0.15),
        Stage("tests", tests, 0.2, no_pytest),
        Stage("tuning", probe("tuning", n_rows), 0.12),
        Stage("cores", probe("cores", n_rows), 0.12),
        benchmark("large", n_rows, "--without", "scikit-learn", "intelex"),
        sanitize("memcheck"),
        sanitize("racecheck"),
        benchmark("small", max(n_rows // 10, 100)),
    ]


def run_stage(stage: Stage, limit: float) -> Outcome:
    if stage.obstacle:
        return Outcome(stage.name, "skipped", 0, stage.obstacle)
    start = time.monotonic()
    with subprocess.Popen(
        stage.command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env={**os.environ, "PYTHONUNBUFFERED": "1"},
        start_new_session=True,
    ) as process:
        try:
            output, _ = process.communicate(timeout=limit)
            verdict = "FAILED" if process.returncode else "passed"
        except subprocess.TimeoutExpired:
            verdict = "OUT OF TIME"
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)  # the sanitizer's child must go too
                output, _ = process.communicate()
    return Outcome(stage.name, verdict, time.monotonic() - start, output)


def as_markdown(outcomes: list[Outcome]) -> str:
    lines = ["| Stage | Verdict | Seconds |", "|---|---|--:|"]
    lines += [f"| {each.stage} | {each.verdict} | {each.seconds:.0f} |" for each in outcomes]
    for each in outcomes:
        lines += ["", f"## {each.stage}", "```", *each.output.splitlines()[-_KEPT_LINES:], "```"]
    return "\n".join([*lines, ""])


def run_stages(planned: list[Stage], seconds: float, report: Path) -> bool:
    """Whether all that could run passed. The report is rewritten after each stage."""
    deadline, outcomes = time.monotonic() + seconds, []
    report.parent.mkdir(parents=True, exist_ok=True)
    for index, stage in enumerate(planned):
        shares = sum(each.share for each in planned[index:] if each is stage or not each.obstacle)
        outcomes.append(run_stage(stage, (deadline - time.monotonic()) * stage.share / shares))
        print(f"{stage.name}: {outcomes[-1].verdict} ({outcomes[-1].seconds:.0f} s)", flush=True)
        report.write_text(as_markdown(outcomes))
    print(f"The report is in {report}")
    return all(each.verdict in ("passed", "skipped") for each in outcomes)


def main(
    arguments: list[str] | None = None, run_module: Sequence[str] = (sys.executable, "-m")
) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_check", description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--trees", type=int, help="default: 8 for equality, else 100")
    parser.add_argument(
        "--jobs",
        type=int,
        default=min(max(cpu_count() // 2, 1), 8),
        help="processes that compile and test",
    )
    parser.add_argument("--minutes", type=float, default=9.5, help="for all stages together")
    parser.add_argument("--only", nargs="+", metavar="STAGE")
    parser.add_argument("--output", type=Path, default=Path("results"), help="a folder")
    options = parser.parse_args(arguments)
    sizes = options.rows, options.trees, options.jobs
    planned = {each.name: each for each in stages(run_module, *sizes, options.output)}
    if not set(options.only or ()) <= set(planned):
        parser.error(f"the stages are {', '.join(planned)}")
    chosen = [planned[name] for name in options.only or planned]
    return 0 if run_stages(chosen, 60 * options.minutes, options.output / "gpu_check.md") else 1


if __name__ == "__main__":
    sys.exit(main())
