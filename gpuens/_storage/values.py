"""Between a model's attributes and JSON. Only the types that are listed here can come back.

A value is null, a boolean, a number, a string, or `[tag, content]`.
"""

import datetime as dt
import math
from collections.abc import Callable
from decimal import Decimal
from enum import Enum
from functools import cache
from inspect import Parameter, signature
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import LabelEncoder
from sklearn.utils import Bunch

from .. import losses
from .._engine.data.sampling import Bootstrap
from .._engine.neighbors import Points
from .._engine.tree.flat import Trees
from .._estimators import native_members as _adoption
from .._estimators.bagging import AnyBag, Draws, NeighborBag, TreeBag
from .checks import check_object

#: Values that categories and labels may have: how each is written, and read.
_SCALARS: dict[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    dt.datetime: (dt.datetime.isoformat, dt.datetime.fromisoformat),
    dt.date: (dt.date.isoformat, dt.date.fromisoformat),
    dt.time: (dt.time.isoformat, dt.time.fromisoformat),
    dt.timedelta: (lambda x: [x.days, x.seconds, x.microseconds], lambda x: dt.timedelta(*x)),
    Decimal: (str, Decimal),
    bytes: (bytes.hex, bytes.fromhex),
}
_CONTAINERS = {"list": list, "tuple": tuple}
#: Made again from the trees, on loading.
_DERIVED = {"tree_"}


@cache
def _classes() -> dict[str, type]:
    """Objects that are saved as their attributes."""
    import gpuens

    public = [getattr(gpuens, name) for name in gpuens.__all__]
    ours = [each for each in public if isinstance(each, type)]
    built_in = [getattr(losses, name) for name in losses.__all__ if name != "Loss"]
    parts = [Trees, Points, Bootstrap, Draws, TreeBag, NeighborBag, AnyBag, LabelEncoder]
    return {each.__name__: each for each in (*ours, *built_in, *parts)}


@cache
def _recipes() -> dict[str, type]:
    """scikit-learn's objects that are saved as the arguments that make them."""
    theirs = [each for each in _adoption.ADOPTED if each.__module__.startswith("sklearn.")]
    return {each.__name__: each for each in (*theirs, FrozenEstimator)}


def _defaults(kind: type) -> dict[str, Any]:
    parameters = signature(kind).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not Parameter.empty}


class Encoder:
    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self._objects: dict[int, tuple[int, Any]] = {}

    def encode(self, value: Any) -> Any:
        kind = type(value)
        if kind is float and not math.isfinite(value):
            return ["float", repr(value)]
        if value is None or kind in (bool, int, float, str):
            return value
        if kind in (list, tuple):
            return [kind.__name__, [self.encode(each) for each in value]]
        if isinstance(value, dict):
            pairs = [[self.encode(key), self.encode(each)] for key, each in value.items()]
            return ["bunch" if kind is Bunch else "dict", pairs]
        if isinstance(value, np.generic):
            return ["scalar", self._array(np.asarray(value))]
        if isinstance(value, Enum) and value == value.value:
            return self.encode(value.value)
        for scalar, (write, _) in _SCALARS.items():
            if isinstance(value, scalar) and not getattr(value, "nanosecond", 0):
                return [scalar.__name__, write(value)]
        if isinstance(value, range) or hasattr(kind, "__array__"):
            return self._array(np.asarray(value))
        if sparse.issparse(value):
            return ["csr", self.encode([value.data, value.indices, value.indptr, value.shape])]
        if kind is np.random.RandomState and value.get_state(False)["bit_generator"] == "MT19937":
            return ["random_state", self.encode(value.get_state())]
        return self._object(value)

    def _array(self, array: np.ndarray) -> Any:
        if array.dtype.kind == "T":
            return ["strings", self._array(array.astype(object))]
        if array.dtype.kind == "O":
            return ["objects", [list(array.shape), [self.encode(each) for each in array.flat]]]
        self.arrays.append(array)
        return ["array", len(self.arrays) - 1]

    def _object(self, value: Any) -> Any:
        if id(value) in self._objects:
            return ["same", self._objects[id(value)][0]]
        kind = type(value)
        is_bare = kind is FrozenEstimator or not hasattr(value, "n_features_in_")
        if _classes().get(kind.__name__) is kind:
            fields = {name: each for name, each in vars(value).items() if name not in _DERIVED}
            tag = "object"
        elif _recipes().get(kind.__name__) is kind and is_bare:
            defaults, tag = _defaults(kind), "recipe"
            given = {name: getattr(value, name) for name in signature(kind).parameters}
            fields = {
                k: x for k, x in given.items() if k not in defaults or repr(x) != repr(defaults[k])
            }
        else:
            raise TypeError(
                f"gpuens.save writes only data, but this model holds a {kind.__module__}."
                f"{kind.__qualname__}. Use pickle or joblib for it."
            )
        # Routing requests belong to a program's pipeline, not to the fitted model.
        fields.pop("_metadata_request", None)
        content = {name: self.encode(each) for name, each in fields.items()}
        self._objects[id(value)] = len(self._objects), value
        return [tag, [kind.__name__, content]]


class Decoder:
    def __init__(self, read_array: Callable[[int], np.ndarray]) -> None:
        self._read_array = read_array
        self._objects: list[Any] = []

    def decode(self, value: Any) -> Any:
        if not isinstance(value, list):
            return value
        tag, content = value
        if tag in _CONTAINERS:
            return _CONTAINERS[tag](map(self.decode, content))
        for scalar, (_, read) in _SCALARS.items():
            if tag == scalar.__name__:
                return read(content)
        return getattr(self, f"_read_{tag}_value")(content)

    def _read_dict_value(self, pairs: Any) -> dict[Any, Any]:
        return {self.decode(key): self.decode(each) for key, each in pairs}

    def _read_bunch_value(self, pairs: Any) -> Bunch:
        return Bunch(**self._read_dict_value(pairs))

    def _read_array_value(self, number: int) -> np.ndarray:
        array = self._read_array(number)
        return np.asarray(array, array.dtype.newbyteorder("="), order="C")

    def _read_objects_value(self, content: Any) -> np.ndarray:
        shape, items = content
        return np.fromiter(map(self.decode, items), object, len(items)).reshape(shape)

    def _read_scalar_value(self, array: Any) -> Any:
        return self.decode(array)[()]

    def _read_float_value(self, text: str) -> float:
        return float(text)

    def _read_strings_value(self, objects: Any) -> np.ndarray:
        return self.decode(objects).astype(np.dtypes.StringDType())

    def _read_csr_value(self, content: Any) -> Any:
        *arrays, shape = self.decode(content)
        matrix = sparse.csr_array(tuple(arrays), shape)
        matrix.check_format()
        return matrix

    def _read_random_state_value(self, state: Any) -> np.random.RandomState:
        name, key, position, *gaussian = self.decode(state)
        if not 0 <= position <= len(key):
            raise ValueError("a random state is out of range")
        generator = np.random.RandomState()
        generator.set_state((name, key, position, *gaussian))
        return generator

    def _read_same_value(self, number: int) -> Any:
        return self._objects[number]

    def _fields(self, content: dict[str, Any]) -> dict[str, Any]:
        return {name: self.decode(each) for name, each in content.items()}

    def _read_recipe_value(self, content: Any) -> Any:
        made = _recipes()[content[0]](**self._fields(content[1]))
        self._objects.append(made)
        return made

    def _read_object_value(self, content: Any) -> Any:
        """Parameters that are newer than the file get their defaults."""
        kind, fields = _classes()[content[0]], self._fields(content[1])
        if any(callable(getattr(kind, name, None)) for name in fields):
            raise ValueError(f"an attribute of a {kind.__name__} hides one of its methods")
        made: Any = object.__new__(kind)
        vars(made).update(_defaults(kind), **fields)
        check_object(made)
        if hasattr(made, "_adopt") and "_trees" in fields:
            made._adopt(made._trees, made._seed)
        self._objects.append(made)
        return made
