"""The reference docstrings are complete, and agree with the signatures and the fitted models."""

import importlib
import inspect
import re
import sys

import numpy as np
import pandas as pd
import pytest
from numpydoc.docscrape import NumpyDocString
from numpydoc.validate import validate
from sklearn.base import BaseEstimator

import gpuens

#: numpydoc's optional sections: an extended summary, "See Also", and examples for methods.
OPTIONAL = {"ES01", "SA01", "EX01"}
#: They turn on the optional fitted attributes, in the estimators that have them.
EVERYTHING_ON = {
    "n_estimators": 30,
    "bootstrap": True,
    "oob_score": True,
    "subsample": 0.5,
    "n_iter_no_change": 2,
    "device": "cpu",
}


def public_objects():
    backend = importlib.import_module("gpuens.backend")
    found = {f"gpuens.backend.{name}": getattr(backend, name) for name in ("Kernel", "get_device")}
    for name in gpuens.__all__:
        public = getattr(gpuens, name)
        if inspect.ismodule(public):
            found |= {f"gpuens.{name}.{each}": getattr(public, each) for each in public.__all__}
        else:
            found[f"gpuens.{name}"] = public
    return found


def own_methods(classes):
    """Those that gpuens defines, under each class that has them."""
    return {
        f"{owner}.{name}": method
        for owner, cls in classes.items()
        for name, method in inspect.getmembers(cls, inspect.isfunction)
        if not name.startswith("_") and method.__module__.startswith("gpuens.")
    }


OBJECTS = public_objects()
CLASSES = {name: each for name, each in OBJECTS.items() if inspect.isclass(each)}
ESTIMATORS = {name: each for name, each in CLASSES.items() if issubclass(each, BaseEstimator)}
METHODS = own_methods(CLASSES)
DOCUMENTED = OBJECTS | METHODS


def sections(name):
    """Of its own docstring, since an inherited one describes another class or signature."""
    assert DOCUMENTED[name].__doc__, f"{name} has no docstring"
    return NumpyDocString(inspect.cleandoc(DOCUMENTED[name].__doc__))


def test_every_public_name_is_checked():
    assert (len(OBJECTS), len(CLASSES), len(ESTIMATORS)) == (46, 28, 17)
    assert len(METHODS) == 156


@pytest.mark.parametrize("name", DOCUMENTED)
def test_numpydoc_finds_no_fault(name):
    # A staged method returns an iterator, whose items are documented under "Yields".
    allowed = OPTIONAL | {"RT01"} if ".staged_" in name else OPTIONAL
    assert [each for each in validate(name)["errors"] if each[0] not in allowed] == []


@pytest.mark.parametrize("name", DOCUMENTED)
def test_documented_defaults_are_the_signatures(name):
    public = DOCUMENTED[name]
    scope = vars(sys.modules[public.__module__]) | {"np": np}
    documented = {
        entry.name: repr(eval(match[1], scope))
        for entry in sections(name)["Parameters"]
        if (match := re.search(r", default=(.+)$", entry.type))
    }
    parameters = inspect.signature(public).parameters.values()
    assert documented == {x.name: repr(x.default) for x in parameters if x.default is not x.empty}


@pytest.mark.parametrize("name", [name for name in DOCUMENTED if name not in CLASSES])
def test_results_are_documented(name):
    """numpydoc looks for a `return` statement, which an abstract method lacks."""
    if name != "gpuens.save":
        assert sections(name)["Yields" if ".staged_" in name else "Returns"]


@pytest.mark.parametrize("name", OBJECTS)
def test_there_is_an_example(name):
    assert any(line.startswith(">>> ") for line in sections(name)["Examples"])


def documented_attributes(name):
    entries = sections(name)["Attributes"]
    assert entries
    assert all(entry.type and entry.desc for entry in entries)
    return {entry.name for entry in entries}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_attributes_are_those_of_a_fitted_model(name):
    X = pd.DataFrame(np.random.default_rng(0).random((60, 3)), columns=["a", "b", "c"])
    y, cls = (X["a"] > 0.5).astype(int), ESTIMATORS[name]
    if "Voting" in name:
        model = cls([("tree", getattr(gpuens, cls.__name__.replace("Voting", "DecisionTree"))())])
    else:
        model = cls(random_state=0) if "random_state" in cls().get_params() else cls()
    known = model.get_params(deep=False)
    model.set_params(**{key: value for key, value in EVERYTHING_ON.items() if key in known})
    model.fit(X, y, **({"qid": np.arange(60) % 10} if "Ranker" in name else {}))
    fitted = {x for x in dir(model) if re.fullmatch(r"[a-z]\w*_", x) and hasattr(model, x)}
    # `model_` holds the engine's values, and is no part of the reference.
    assert documented_attributes(name) == fitted - {"model_"}


@pytest.mark.parametrize("name", [name for name in CLASSES if name not in ESTIMATORS])
def test_the_attributes_of_other_classes_exist(name):
    cls = CLASSES[name]
    owner = cls(lambda task: None) if cls.__name__ == "Kernel" else cls
    assert [each for each in documented_attributes(name) if not hasattr(owner, each)] == []
