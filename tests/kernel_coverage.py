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
        missed = sorted(branches - self.taken)
        self.report = [*missed, f"{len(branches) - len(missed)} of {len(branches)} were taken"]
        if missed:
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter):
        terminalreporter.section("branches of kernels on the emulated device")
        for line in self.report:
            terminalreporter.line(line)
