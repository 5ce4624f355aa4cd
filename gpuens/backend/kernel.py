"""A kernel, its variants, and the binding of its Python source to one compiler."""

import dis
import hashlib
import inspect
from abc import ABC, abstractmethod
from collections import namedtuple
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, get_args

from . import team
from .dialect import Option, Options, Pointer, Record, is_record_class, record_of, resolve

WARP = 32


class Kernel:
    """Wrap a Python function so that any device can compile it and run it once for each task.

    One team runs each task: a thread block on a GPU, and a single thread on a CPU.

    Parameters
    ----------
    function : callable
        `function(task, *records)`, with type annotations. `task` is the task's number, and each
        record is a named tuple of arrays, scalars and other records.
    lanes : int, default=32
        The number of threads in a team on a GPU, a multiple of 32.

    Attributes
    ----------
    function : callable
        The Python function.
    name : str
        Its name.
    lanes : int
        The number of threads in a team on a GPU.
    option_names : tuple of str
        The compile-time options that the function and its helpers read, sorted.

    Examples
    --------
    >>> from typing import NamedTuple
    >>> import numpy as np
    >>> from gpuens.backend import Kernel, get_device, team
    >>> from gpuens.backend.dialect import Int32, Int32s
    >>> class Job(NamedTuple):
    ...     squares: Int32s
    >>> def square(task: Int32, job: Job) -> None:
    ...     if team.lane() == 0:
    ...         job.squares[task] = task * task
    >>> def first_squares(device, n):
    ...     squares = device.xp.empty(n, np.int32)
    ...     device.launch(Kernel(square), n, Job(squares))
    ...     return device.to_host(squares).tolist()
    >>> get_device("cpu").run(first_squares, 4)
    [0, 1, 4, 9]
    """

    def __init__(self, function: Callable[..., None], lanes: int = WARP) -> None:
        self.function = function
        self.name = function.__name__
        self.lanes = lanes
        self._variants: dict[tuple[Any, ...], Variant] = {}

    @cached_property
    def option_names(self) -> tuple[str, ...]:
        return option_names(self.function)

    def variant(self, options: Options) -> "Variant":
        """Get the kernel's specialization for some compile-time options.

        Parameters
        ----------
        options : mapping of str to object
            A value for each of `option_names`. Other entries are ignored.

        Returns
        -------
        Variant
            The same object whenever those values are the same.
        """
        values = tuple([options[name] for name in self.option_names])
        if values not in self._variants:
            chosen = dict(zip(self.option_names, values, strict=True))
            self._variants.setdefault(values, Variant(self, chosen))
        return self._variants[values]


@dataclass(frozen=True, eq=False)
class Variant:
    """A kernel with a value for each of its options: the unit that is compiled."""

    kernel: Kernel
    options: Options

    @cached_property
    def arguments(self) -> Record:
        """Everything after `task`, as the one struct that a launch passes."""
        _, *parameters = inspect.signature(self.kernel.function).parameters.values()
        annotations = {parameter.name: parameter.annotation for parameter in parameters}
        return record_of(_arguments_class(tuple(annotations)), annotations, self.options)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that the compiled code depends on, which keys the disk cache."""
        digest = hashlib.sha256(_backend_source())
        for name, used in _dependencies(
            (self.kernel.name, self.kernel.function), *self.options.items()
        ):
            if isinstance(used, FunctionType):
                code = used.__code__
                used = code.co_code, code.co_consts, code.co_names, used.__annotations__, vars(used)
            elif is_record_class(used):
                used = used.__annotations__
            digest.update(repr((name, used)).encode())
        return digest.hexdigest()[:24]


@cache
def _arguments_class(names: tuple[str, ...]) -> Any:
    return namedtuple("Arguments", names)


@cache
def _backend_source() -> bytes:
    return b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))


def _globals_of(function: Callable[..., Any]) -> dict[str, Any]:
    """The globals that a function reads. They are evaluated, to resolve any lazy import."""
    scope = function.__globals__
    return {name: eval(name, scope) for name in _global_names(function.__code__) if name in scope}


@cache
def _global_names(code: CodeType) -> list[str]:
    return [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]


def _dependencies(*roots: tuple[str, Any]) -> Iterator[tuple[str, Any]]:
    """Every helper, record class, option and constant that the named roots reach."""
    waiting, seen = list(roots), set()
    while waiting:
        name, used = waiting.pop()
        if isinstance(used, ModuleType) or (name, id(used)) in seen:
            continue
        seen.add((name, id(used)))
        yield name, used
        if isinstance(used, FunctionType):
            waiting += _globals_of(used).items()
        if isinstance(used, FunctionType) or is_record_class(used):
            waiting += [("", _core(kind)) for kind in used.__annotations__.values()]


def _core(annotation: Any) -> Any:
    """The scalar type, option or record class inside an annotation."""
    inner = get_args(annotation)[1] if hasattr(annotation, "__metadata__") else annotation
    return inner.element if isinstance(inner, Pointer) else inner


@cache
def option_names(function: Callable[..., Any]) -> tuple[str, ...]:
    """The options that a function, or anything that it calls, reads."""
    used = {used.name for _, used in _dependencies(("", function)) if isinstance(used, Option)}
    return tuple(sorted(used))


class Binder(ABC):
    """Copies kernel functions so that their globals belong to one compiler and one variant."""

    team: ModuleType

    def __init__(self) -> None:
        self._helpers: dict[tuple[Any, ...], Any] = {}

    @abstractmethod
    def callable(self, function: FunctionType, parameters: list[Any], result: Any) -> Any:
        """A helper that the compiler can call. An open type is None."""

    @abstractmethod
    def constructor(self, record: Record) -> Any:
        """What stands for a record class, in a call and as an argument of `team.scratch`."""

    def helper(self, function: Callable[..., Any], options: Options) -> Any:
        """`function` and all that it calls, bound to this compiler and these options."""
        key = function, *(options[name] for name in option_names(function))
        if key not in self._helpers:
            scope = {
                name: self._bound(used, options) for name, used in _globals_of(function).items()
            }
            scope["__name__"] = function.__module__
            signature = inspect.signature(function)
            copy = FunctionType(function.__code__, scope)
            vars(copy).update(vars(function))
            self._helpers[key] = self.callable(
                copy,
                [resolve(each.annotation, options) for each in signature.parameters.values()],
                resolve(signature.return_annotation, options),
            )
        return self._helpers[key]

    def _bound(self, used: Any, options: Options) -> Any:
        if used is team:
            return self.team
        if isinstance(used, Option):
            return self._bound(options[used.name], options)
        if isinstance(used, FunctionType):
            return self.helper(used, options)
        if is_record_class(used):
            return self.constructor(record_of(used, used.__annotations__, options))
        return used
