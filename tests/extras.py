"""Libraries that only some tests need."""

import importlib
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

_PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
_EXCLUDED = {
    each.name
    for extra in _PROJECT["optional-dependencies"].values()
    for each in map(Requirement, extra)
    if each.marker and not each.marker.evaluate()
}


def require(module):
    """Import it. Its absence is a failure, unless pyproject.toml leaves it out on this Python."""
    __tracebackhide__ = True
    if module in _EXCLUDED:
        version = "{}.{}".format(*sys.version_info)
        return pytest.importorskip(module, reason=f"{module} has no build for Python {version}")
    return importlib.import_module(module)


class Required:
    """Stands for a module until a test uses it, so that collecting the tests does not need it."""

    def __init__(self, module):
        self._module = module

    def __getattr__(self, name):
        if name.startswith(("_", "pytest")):  # pytest looks at each of a file's names
            raise AttributeError(name)
        return getattr(require(self._module), name)
