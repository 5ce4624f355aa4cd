"""Between Python's and NumPy's values and JSON, alike in every format. Objects are `Record`s.

A value is null, a boolean, a number, a string, or `[tag, content]`.
"""

import datetime as dt
import math
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import Bunch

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


@dataclass(frozen=True, eq=False)
class Record:
    """An object as plain data. Its fields may hold other records."""

    kind: str
    fields: dict[str, Any]


def map_records(value: Any, function: Callable[[Record], Any]) -> Any:
    """A copy in which `function` has replaced each outermost record."""
    if isinstance(value, Record):
        return function(value)
    if isinstance(value, list | tuple):
        return type(value)(map_records(each, function) for each in value)
    if isinstance(value, dict):
        pairs = {key: map_records(each, function) for key, each in value.items()}
        return Bunch(**pairs) if isinstance(value, Bunch) else pairs
    if isinstance(value, np.ndarray) and value.dtype == object:
        items = (map_records(each, function) for each in value.flat)
        return np.fromiter(items, object, value.size).reshape(value.shape)
    return value


class Encoder:
    def __init__(self, describe: Callable[[Any], Record]) -> None:
        self.arrays: list[np.ndarray] = []
        self._describe = describe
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
        record = self._describe(value)
        content = {name: self.encode(each) for name, each in record.fields.items()}
        self._objects[id(value)] = len(self._objects), value
        return ["object", [record.kind, content]]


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

    def _read_object_value(self, content: Any) -> Record:
        self._objects.append(record := Record(content[0], self._fields(content[1])))
        return record

    def _read_recipe_value(self, content: Any) -> Record:
        """A tag of format 1."""
        fields = {"class": content[0], "params": self._fields(content[1])}
        self._objects.append(record := Record("recipe", fields))
        return record
