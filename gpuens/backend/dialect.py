"""The types that kernels are written in.

Annotations are binding here. Both compilers cast each scalar argument, result and record field to
its annotated type, and the launcher checks each array against its `Pointer`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Annotated, Any, get_args, get_origin

import numpy as np


@dataclass(frozen=True)
class Option:
    """A module-level constant, type or helper that is chosen per launch and compiled in."""

    name: str


def option(name: str) -> Any:
    """Declare a constant whose value is the keyword `name` of each launch."""
    return Option(name)


@dataclass(frozen=True)
class Pointer:
    """A contiguous array as a kernel sees it: an address, with no length and no shape."""

    element: Any

    @cached_property
    def array_dtype(self) -> np.dtype:
        """Records travel as rows of int64."""
        return np.dtype(np.int64) if isinstance(self.element, Record) else self.element


@dataclass(frozen=True)
class Record:
    """A named tuple with its field types resolved. It is laid out as a C struct."""

    python_class: Any
    fields: tuple[tuple[str, "KernelType"], ...]

    @cached_property
    def dtype(self) -> np.dtype:
        return np.dtype([(name, storage(kind)) for name, kind in self.fields], align=True)


type KernelType = np.dtype | Pointer | Record
type Options = Mapping[str, Any]

Bool = Annotated[bool, np.bool_]
UInt8 = Annotated[int, np.uint8]
Int32 = Annotated[int, np.int32]
Int64 = Annotated[int, np.int64]
UInt64 = Annotated[int, np.uint64]
Float32 = Annotated[float, np.float32]
Float64 = Annotated[float, np.float64]

Int8s = Annotated[Any, Pointer(np.int8)]
UInt8s = Annotated[Any, Pointer(np.uint8)]
UInt16s = Annotated[Any, Pointer(np.uint16)]
Int32s = Annotated[Any, Pointer(np.int32)]
Int64s = Annotated[Any, Pointer(np.int64)]
UInt64s = Annotated[Any, Pointer(np.uint64)]
Float64s = Annotated[Any, Pointer(np.float64)]

# Casts. They are typed as Python numbers, which is how kernel code treats their results.
uint8: Callable[[Any], Any] = np.uint8
uint16: Callable[[Any], Any] = np.uint16
int32: Callable[[Any], Any] = np.int32
int64: Callable[[Any], Any] = np.int64
uint64: Callable[[Any], Any] = np.uint64
float32: Callable[[Any], Any] = np.float32
float64: Callable[[Any], Any] = np.float64

#: True where a team is a single lane. It selects between twin loops, never between results.
SOLO: bool = option("solo")


def vectorized[Function: Callable[..., Any]](width: int) -> Callable[[Function], Function]:
    """Make a CPU run this helper's loops `width` iterations at a time. Results do not change.

    CuPy warns of any decorator that lacks "vectorize" in its name.
    """

    def mark(function: Function) -> Function:
        vars(function)["vector_width"] = width
        return function

    return mark


def is_record_class(candidate: Any) -> bool:
    return isinstance(candidate, type) and hasattr(candidate, "_fields")


def resolve(annotation: Any, options: Options) -> KernelType | None:
    """The kernel type that an annotation stands for, or None if it leaves the type open."""
    if get_origin(annotation) is Annotated:
        return resolve(get_args(annotation)[1], options)
    if isinstance(annotation, Option):
        return resolve(options[annotation.name], options)
    if isinstance(annotation, Pointer):
        return Pointer(resolve(annotation.element, options))
    if is_record_class(annotation):
        return record_of(annotation, annotation.__annotations__, options)
    if isinstance(annotation, type) and issubclass(annotation, np.generic):
        return np.dtype(annotation)
    return None


def record_of(python_class: Any, annotations: Mapping[str, Any], options: Options) -> Record:
    """The `Record` of a class with these annotated fields."""
    fields = []
    for name, annotation in annotations.items():
        kind = resolve(annotation, options)
        if kind is None:
            raise TypeError(f"{python_class.__name__}.{name} needs a kernel type")
        fields.append((name, kind))
    return Record(python_class, tuple(fields))


def storage(kind: KernelType) -> np.dtype:
    """The NumPy dtype that holds a value of this kernel type."""
    if isinstance(kind, Pointer):
        return np.dtype(np.uintp)
    return kind.dtype if isinstance(kind, Record) else kind


@cache
def record_dtype(record_class: Any) -> np.dtype:
    """The NumPy dtype through which the host reads and writes an array of these records."""
    return record_of(record_class, record_class.__annotations__, {}).dtype
