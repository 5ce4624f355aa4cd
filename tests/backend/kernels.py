"""Every kernel of the package, in variants that between them take every value of every option."""

import importlib
import pkgutil

import numpy as np

import gpuens
from gpuens._engine.boosting import formulas
from gpuens.backend import Kernel

FORMULAS = [
    each
    for each in vars(formulas).values()
    if getattr(each, "__annotations__", {}).keys() >= {"y", "raw", "return"}
    and each is not formulas.on_host
]
_CHOICES = {
    "by_class": [True, False, False, True],
    "logarithmic": [False, True, False, True],
    "random_cuts": [False, False, True, True],
    "categorical": [False, True, True, False],
    "summand": [np.int32, np.int64, np.int64, np.int64],
    "packed": [False, True, False, False],
    "formula": FORMULAS,
    "regularizes_zeros": [False, True],
    "metric": list(range(5)),
    "value": [np.float32, np.float64],
    "sums_too": [False],
    "has_subsets": [False, True],
}


def all_kernels():
    found = {}
    for module in pkgutil.walk_packages(gpuens.__path__, "gpuens."):
        if "._engine." in module.name:
            members = vars(importlib.import_module(module.name)).values()
            found |= {each.name: each for each in members if isinstance(each, Kernel)}
    assert len(found) > 50
    return found


def variants(kernel, solo):
    choices = {name: _CHOICES[name] for name in kernel.option_names if name != "solo"}
    for index in range(max(map(len, choices.values()), default=1)):
        options = {name: values[index % len(values)] for name, values in choices.items()}
        yield kernel.variant({**options, "solo": solo})
