"""`--kernel-coverage` fails the run unless the emulated device has taken every kernel branch."""

import pytest

from . import emulator
from .backend.kernels import all_kernels, variants
from .emulator.branches import probed_source

#: No GPU launches these.
CPU_ONLY = {
    "apply_formula",
    "apply_softmax",
    "check_candidates",
    "choose_best_first",
    "choose_by_cost",
    "predict_tiles",
    "take_exp",
    "take_log",
    "take_softmax",
}

#: Branches that no GPU can take, by their function and condition.
UNREACHABLE = {
    # Only a CPU screens features. On a GPU every bound is UNBOUNDED, which beats any split.
    "_search_child: if upper_bound > highest and upper_bound != UNBOUNDED",
    "_search_child: else of if beats(upper_bounds[i], draw, best)",
    # Without that option no feature is categorical.
    "apply_split: else of if CATEGORICAL",
}


def all_branches():
    kernels = [each for name, each in all_kernels().items() if name not in CPU_ONLY]
    return {
        branch
        for kernel in kernels
        for variant in variants(kernel, solo=False)
        for branch in probed_source(variant, kernel.lanes)[1]
    }


class KernelCoverage:
    def __init__(self):
        self.taken, self.report = set(), []

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node):
        self.taken.update(getattr(node, "workeroutput", {}).get("branches", ()))

    def pytest_sessionfinish(self, session):
        self.taken |= emulator.taken_branches()
        if hasattr(session.config, "workeroutput"):
            session.config.workeroutput["branches"] = sorted(self.taken)
            return
        branches = all_branches()
        untaken = {each: each.split(": ", 1)[1] for each in branches - self.taken}
        faults = sorted(each for each, name in untaken.items() if name not in UNREACHABLE)
        faults += [
            f"remove from UNREACHABLE: {name}" for name in sorted(UNREACHABLE - {*untaken.values()})
        ]
        self.report = [*faults, f"{len(branches) - len(untaken)} of {len(branches)} were taken"]
        if faults:
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter):
        terminalreporter.section("branches of kernels on the emulated device")
        for line in self.report:
            terminalreporter.line(line)
