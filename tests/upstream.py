"""Runs scikit-learn's own tests of `ensemble` and `tree`, with gpuens's classes in place of theirs.

`python -m tests.upstream` takes pytest's options. The tests come from the installed scikit-learn.
"""

import os
import sys
from importlib import import_module
from pathlib import Path

import pytest
import sklearn

import gpuens

_PACKAGES = ("ensemble", "tree")


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """Our classes stand in only while a test file is imported, so scikit-learn keeps its own."""
    with pytest.MonkeyPatch.context() as patch:
        for package in (import_module(f"sklearn.{name}") for name in _PACKAGES):
            for name in set(package.__all__) & set(gpuens.__all__):
                patch.setattr(package, name, getattr(gpuens, name))
        return (yield)


if __name__ == "__main__":
    root = Path(sklearn.__file__).parent
    # Without the project's settings, under which every warning is an error.
    options = ["-c", os.devnull, f"--rootdir={root}", "-p", "no:cacheprovider", "-q", "--tb=line"]
    folders = [str(root / name / "tests") for name in _PACKAGES]
    sys.exit(pytest.main([*options, "-p", "tests.upstream", *folders, *sys.argv[1:]]))
