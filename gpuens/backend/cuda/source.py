"""Translates a kernel to CUDA source. Every use of CuPy's private interfaces is in this file.

The result includes no header, so NVRTC alone can compile it. Translating needs no GPU.
"""

import threading
from functools import cache
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from cupyx.jit import _compile, _cuda_types
from cupyx.jit._internal_types import BuiltinFunc, Data

from ..dialect import KernelType, Pointer, Record
from ..kernel import Binder, Variant
from .team import EXPRESSIONS, FUNCTIONS

# What the translator's output, and the team primitives, take for granted.
_PRELUDE = """\
namespace STD {
template <class A, class B> struct pair { A first; B second; };
template <class A, class B> __device__ pair<A, B> make_pair(A a, B b) { return {a, b}; }
template <int I, class P> __device__ auto get(P p) {
  if constexpr (I == 0) return p.first; else return p.second;
}
}
template <class T> __device__ __forceinline__ T* _not_scratch(T* array) {
  __builtin_assume(__isGlobal(array));
  return array;
}
template <class T> __device__ T _floor_divide(T a, T b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}
"""


class _ByName:
    """Compares types by name. CuPy's go by identity, which makes every call a new overload."""

    def __eq__(self, other: object) -> bool:
        return str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))


class _Pointer(_ByName, _cuda_types.Ptr):
    """The C type of a `Pointer`."""


class _Struct(_ByName, _cuda_types.TypeBase):
    """The C struct of a `Record`."""

    def __init__(self, record: Record) -> None:
        self._name = f"{record.python_class.__name__}_t"
        self._members = {name: _ctype(kind) for name, kind in record.fields}
        for name, ctype in self._members.items():
            # The translator reads `value.name` by calling the bound method `name` of its type.
            def read(_: Any, value: Data, name: str = name, ctype: Any = ctype) -> Data:
                return Data(f"{value.code}.{name}", ctype)

            setattr(self, name, MethodType(read, self))

    def __str__(self) -> str:
        return self._name


@cache
def _ctype(kind: KernelType) -> Any:
    if isinstance(kind, Pointer):
        return _Pointer(_ctype(kind.element))
    return _Struct(kind) if isinstance(kind, Record) else _cuda_types.Scalar(kind)


def _declare(ctype: Any, generated: Any) -> None:
    if isinstance(ctype, _Pointer):
        _declare(ctype.child_type, generated)
    elif isinstance(ctype, _Struct):
        for member in ctype._members.values():
            _declare(member, generated)
        members = " ".join(f"{member} {name};" for name, member in ctype._members.items())
        generated.add_code(f"struct {ctype} {{ {members} }};")


def _cast(value: Any, ctype: Any, env: Any) -> Data:
    value = Data.init(value, env)
    if isinstance(ctype, _cuda_types.Scalar):
        return _compile._astype_scalar(value, ctype, "unsafe", env)
    return value


class _Expression(BuiltinFunc):
    """A team primitive that is one CUDA expression."""

    def __init__(self, template: str, result: Any) -> None:
        self.template, self.result = template, result

    def call(self, env: Any, *arguments: Any) -> Data:
        values = [Data.init(each, env) for each in arguments]
        if self.result is None:
            ctype = values[0].ctype
        else:
            ctype = _cuda_types.void if self.result == "void" else _cuda_types.Scalar(self.result)
        return Data(self.template.format(*(f"({each.code})" for each in values)), ctype)


class _Constructor(BuiltinFunc):
    """A call of a record class, which becomes a struct's initialiser."""

    def __init__(self, record: Record) -> None:
        self.ctype = _ctype(record)

    def call(self, env: Any, *arguments: Any) -> Data:
        _declare(self.ctype, env.generated)
        members = zip(arguments, self.ctype._members.values(), strict=True)
        values = ", ".join(_cast(value, ctype, env).code for value, ctype in members)
        return Data(f"{self.ctype}{{{values}}}", self.ctype)


class _Scratch(BuiltinFunc):
    """`team.scratch`, as shared memory. Its type is a scalar type, a record's or a value's."""

    def call(self, env: Any, kind: Any, n: Any) -> Data:
        element = kind.ctype if hasattr(kind, "ctype") else _cuda_types.Scalar(kind.obj)
        _declare(element, env.generated)
        name = env.get_fresh_variable_name(prefix="_scratch")
        env.decls[name] = env.locals[name] = Data(name, _cuda_types.SharedMem(element, n.obj))
        return Data(name, _Pointer(element))


class _Helper(BuiltinFunc):
    """A Python function, which becomes an inlined device function."""

    def __init__(self, function: FunctionType, parameters: list[Any], result: Any) -> None:
        self.function = function
        self.parameters = [None if kind is None else _ctype(kind) for kind in parameters]
        self.result = None if result is None else _ctype(result)

    def translate(self, ctypes: tuple[Any, ...], generated: Any) -> tuple[str, Any]:
        for ctype in ctypes:
            _declare(ctype, generated)
        attributes = ["__device__", "__forceinline__"]
        return _compile._transpile_func_obj(
            self.function, attributes, "cuda", ctypes, None, generated
        )

    def call(self, env: Any, *arguments: Any) -> Data:
        given = zip(arguments, self.parameters, strict=True)
        values = [_cast(value, ctype, env) for value, ctype in given]
        name, ctype = self.translate(tuple(each.ctype for each in values), env.generated)
        call = Data(f"{name}({', '.join(each.code for each in values)})", ctype)
        return _cast(call, self.result, env)


class CudaBinder(Binder):
    """Turns helpers, record classes and team primitives into what CuPy's translator calls."""

    def __init__(self, lanes: int) -> None:
        super().__init__()
        self.team = ModuleType("cuda_team")
        primitives = vars(self.team)
        primitives.update(scratch=_Scratch(), scratch_like=_Scratch())
        for name, (template, result) in EXPRESSIONS.items():
            primitives[name] = _Expression(template, result)
        for name, function in FUNCTIONS.items():
            primitives[name] = self.helper(function, {"lanes": lanes})

    def callable(self, function: FunctionType, parameters: list[Any], result: Any) -> Any:
        return _Helper(function, parameters, result)

    def constructor(self, record: Record) -> Any:
        return _Constructor(record)


class _Generated(_compile.Generated):
    """The translated code of one kernel."""

    def add_code(self, code: str) -> None:
        """Add code once. CuPy's own stops at 100 functions, as a guard against recursion."""
        if code not in self.codes:
            self.codes.append(code)


# Early releases of Python 3.12 cannot run `ast.parse`, which the translator calls, on two threads.
_translating = threading.Lock()


def cuda_source(variant: Variant, lanes: int) -> str:
    """One kernel named as the Python function is, to be launched with one block per task."""
    arguments = _ctype(variant.arguments)
    generated = _Generated()
    generated.device_function[None] = None  # makes CuPy number every name, the first included
    _declare(arguments, generated)
    with _translating:
        helper = CudaBinder(lanes).helper(variant.kernel.function, variant.options)
        ctypes = (_cuda_types.Scalar(np.int32), *arguments._members.values())
        name, _ = helper.translate(ctypes, generated)
    members = "".join(f", arguments.{member}" for member in arguments._members)
    entry = (
        f'extern "C" __global__ void __launch_bounds__({lanes}) '
        f"{variant.kernel.name}({arguments} arguments) {{ {name}(blockIdx.x{members}); }}\n"
    )
    return "\n".join([_PRELUDE, *generated.codes, entry])
