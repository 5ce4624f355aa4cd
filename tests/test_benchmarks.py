"""The logic of the benchmarks, on inputs too small to time."""

import json
import sys

import pytest

from benchmarks import __main__ as benchmarks
from benchmarks import gpu_check, gpu_probes, scaling
from benchmarks.contenders import contenders
from benchmarks.gpu_check import Stage
from benchmarks.grid import sampled_cases
from gpuens.backend.cpu import device as cpu

from .extras import require


@pytest.mark.filterwarnings("ignore")
def test_a_benchmark_reports_both_scores(tmp_path):
    stem = tmp_path / "out"
    options = ["--rows=400", "--repeats=1", "--only=DecisionTree", "--memory", "--device=cpu"]
    benchmarks.main([*options, f"--output={stem}"])
    record = json.loads(stem.with_suffix(".json").read_text())
    assert {"processor", "python", "scikit-learn"} <= set(record["environment"])
    ((ours, theirs),) = record["results"].values()
    assert (ours["contender"], theirs["contender"]) == ("gpuens", "scikit-learn")
    assert ours["score"] == pytest.approx(theirs["score"], abs=0.15)
    assert ours["peak_megabytes"] > 0
    assert f"{ours['score']:.4f}" in stem.with_suffix(".md").read_text()


@pytest.mark.filterwarnings("ignore")
def test_drawn_cases_are_varied_and_can_be_fitted():
    drawn = list(sampled_cases(25, 500, seed=0))
    assert len({case.family for case in drawn}) >= 5 and len({case.name for case in drawn}) > 20
    for case in drawn:
        ours = contenders(case.family, case.data.kind, case.settings, "cpu")[0]
        predicted = ours.fit(*case.data.training()).predict(case.data.X_test)
        assert case.data.score(predicted) > -0.2, case.name


def test_scaling_has_a_row_per_family(capsys):
    scaling.main(["--rows=300", "--device=cpu"])
    assert capsys.readouterr().out.count("x, ") == 4 * 4


def test_the_sweep_tries_every_constant(emulate, capsys):
    with emulate():
        assert gpu_probes.main(["tuning", "--rows=100", "--trees=1"]) == 0
    printed = capsys.readouterr().out
    assert all(name in printed for name in [*gpu_probes._SWEEP, "100 rows on cpu"])


def test_the_gpu_check_goes_on_after_a_failure(tmp_path):
    def stage(name, code, share=1.0):
        return Stage(name, [sys.executable, "-c", code], share)

    planned = [
        stage("crash", "import os; print('last words'); os.abort()"),
        stage("hang", "import time; time.sleep(600)", share=0.02),
        Stage("absent", ["nothing"], 1.0, "it is not installed"),
        stage("sound", "print('all is well')"),
    ]
    assert not gpu_check.run_stages(planned, 50, tmp_path / "report.md")
    report = (tmp_path / "report.md").read_text()
    for row in ("crash | FAILED", "hang | OUT OF TIME", "absent | skipped", "sound | passed"):
        assert row in report
    assert "last words" in report and "all is well" in report


def test_the_gpu_check_on_the_emulated_device(emulate, tmp_path):
    options = [
        "--rows=150",
        "--trees=2",
        "--jobs=1",
        f"--output={tmp_path}",
        "--only",
        "environment",
        "equality",
    ]
    assert gpu_check.main(options, [sys.executable, "-m", "tests.emulator"]) == 0
    report = (tmp_path / "gpu_check.md").read_text()
    assert "cuda:0 (emulated)" in report and "equal: RandomForestClassifier" in report


def test_the_probes_time_kernels_and_notice_a_difference(emulate, monkeypatch, capsys):
    with emulate():
        assert gpu_probes.main(["kernels", "--rows=120", "--trees=2"]) == 0
        assert "grow_subtrees" in capsys.readouterr().out
        monkeypatch.setattr(gpu_probes, "_models", lambda n, all=gpu_probes._models: all(n)[:1])
        monkeypatch.setattr(
            cpu.Cpu, "to_host", lambda self, array: array * 2 if array.dtype == float else array
        )
        assert gpu_probes.main(["equality", "--rows=120", "--trees=1"]) == 1
        assert "DIFFERENT" in capsys.readouterr().out


def test_the_cpu_is_timed_on_one_core_and_on_all(capsys):
    assert gpu_probes.main(["cores", "--rows=200", "--trees=2"]) == 0
    printed = capsys.readouterr().out
    for n_cores in (1, cpu.Cpu(None).n_workers):
        assert printed.count(f"on {n_cores} cores") == 3


def test_the_plan_of_a_gpu_fit(emulate, capsys):
    from benchmarks import gpu_plan

    gpu_plan.main(["--rows=500", "--only=Boosting", "--gigabytes=0.1"])
    rows = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()]
    cells = {name: rest for name, *rest in rows}
    n_launches, n_waits, *_ = map(int, cells["Boosting, depth 6"])
    assert 100 * 4 * 6 < n_launches < 100 * 33 and n_waits < 30
    lanes, registers, _, scratch, *_ = cells["`build_histograms`"]
    assert int(lanes) * int(registers) <= 65536 and int(scratch) > 16 * 256 * 8


def test_explanations_are_timed_beside_shaps(capsys):
    require("benchmarks.explain").main(["--rows=100", "--device=cpu"])
    differences = [line.split(" | ")[5] for line in capsys.readouterr().out.splitlines()[2:]]
    assert len(differences) == 7 and max(map(float, differences)) < 1e-9
