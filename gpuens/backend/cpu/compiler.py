"""Compiles kernels with Numba. Only this folder uses its private interfaces.

Helpers are typed and lowered one by one, but optimised and turned into machine code only once they
are inlined in a kernel, which takes a fraction of the time that nested `njit` functions take.
"""

from functools import cache
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils, compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from ..dialect import KernelType, Pointer, Record
from ..kernel import Binder, Variant
from .loops import mark_loops
from .pointers import BarePointer
from .team import record_types, team


@cache
def _numba_type(kind: KernelType) -> Any:
    if isinstance(kind, Pointer):
        return BarePointer(_numba_type(kind.element))
    if isinstance(kind, Record):
        return types.NamedTuple([_numba_type(each) for _, each in kind.fields], kind.python_class)
    return numba.from_dtype(kind)


class _Unfinished(JITCodeLibrary):
    """A helper's code, which is only ever linked into kernels."""

    vector_width: int | None

    def add_ir_module(self, module: Any) -> None:
        mark_loops(module, self.vector_width)
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _compile(function: FunctionType, parameters: Any, result: Any, library: Any) -> Any:
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.no_rewrites = flags.forceinline = True
    flags.nrt = False
    flags.error_model = "numpy"
    typing, target = cpu_target.typing_context, cpu_target.target_context
    return compiler.compile_extra(typing, target, function, parameters, result, flags, {}, library)


def lower(function: FunctionType, parameters: tuple[Any, ...], result: Any) -> Any:
    """Type a helper and translate it to LLVM's code, which is not yet optimised."""
    library = _Unfinished(cpu_target.target_context.codegen(), function.__name__)
    library.vector_width = vars(function).get("vector_width")
    return _compile(function, parameters, result, library)


class NumbaBinder(Binder):
    """Turns helpers and record classes into Numba intrinsics."""

    team = team

    def callable(self, function: FunctionType, parameters: list[Any], result: Any) -> Any:
        returned = None if result is None else _numba_type(result)
        lowered_for = cache(lambda kinds: lower(function, kinds, returned))

        def call(typer: Any, *given: Any) -> Any:
            kinds = tuple(
                _numba_type(kind) if isinstance(kind, np.dtype) else types.unliteral(actual)
                for kind, actual in zip(parameters, given, strict=True)
            )
            lowered = lowered_for(kinds)

            def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
                context.add_linking_libs([lowered.library])
                values = cgutils.unpack_tuple(builder, arguments[0])
                # Kernels raise nothing, so there is no status to pass on.
                return context.call_internal_no_propagate(
                    builder, lowered.fndesc, lowered.signature, values
                )[1]

            return lowered.signature.return_type(types.StarArgTuple.from_types(kinds)), emit

        call.__name__ = function.__name__
        return intrinsic(call)

    def constructor(self, record: Record) -> Any:
        return _constructor(_numba_type(record))


@cache
def _constructor(record_type: Any) -> Any:
    def construct(typer: Any, *given: Any) -> Any:
        if len(given) != len(record_type):
            raise TypeError(f"{record_type.instance_class.__name__} has {len(record_type)} fields")

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = cgutils.unpack_tuple(builder, arguments[0])
            return context.make_tuple(builder, record_type, values)

        return record_type(types.StarArgTuple.from_types(record_type.types)), emit

    made = intrinsic(construct)
    record_types[made] = record_type
    return made


def _loader(arguments: Record) -> Any:
    groups = types.Tuple(_numba_type(arguments).types)

    def load(typer: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pointer = context.get_data_type(groups).as_pointer()
            return context.unpack_value(builder, groups, builder.inttoptr(*arguments, pointer))

        return groups(types.int64), emit

    return intrinsic(load)


_KERNEL: Any = None
_LOAD: Any = None


def _run_tasks(first: int, last: int, address: int) -> None:
    arguments = _LOAD(address)
    for task in range(first, last):
        _KERNEL(task, *arguments)


_binder = NumbaBinder()


def compile_variant(variant: Variant) -> bytes:
    """The name of a function like `_run_tasks`, a zero byte, and the object file that holds it."""
    with global_compiler_lock:
        scope = {
            "__name__": __name__,
            "_KERNEL": _binder.helper(variant.kernel.function, variant.options),
            "_LOAD": _loader(variant.arguments),
        }
        entry = FunctionType(_run_tasks.__code__, scope)
        entry.__qualname__ = variant.kernel.name  # for profilers
        library = cpu_target.target_context.codegen().create_library(entry.__qualname__)
        library.enable_object_caching()
        compiled = _compile(entry, (types.int64,) * 3, types.none, library)
        name = compiled.fndesc.mangled_name
        library.get_pointer_to_function(name)
        return name.encode() + b"\0" + library._get_compiled_object()
