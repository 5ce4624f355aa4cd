"""Loads a kernel's machine code. Numba, which is large and slow to import, only compiles it."""

import ctypes
import os
import threading
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import llvmlite
from llvmlite import binding as llvm

from ..code_cache import cached_code
from ..kernel import Variant

#: Numba's convention: places for a result and an exception come first. ctypes releases the GIL.
_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 2, *[ctypes.c_int64] * 3)
#: These change no code, and differ between a process and the workers that it starts.
_IRRELEVANT_SETTINGS = {"NUMBA_NUM_THREADS", "NUMBA_THREADING_LAYER", "NUMBA_CACHE_DIR"}

_loading = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release
    )


class Loaded:
    """A kernel's machine code in this process, which `run` calls for a range of tasks."""

    def __init__(self, named_code: bytes) -> None:
        name, code = named_code.split(b"\0", 1)
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        self.address = self._engine.get_function_address(name.decode())
        self._function, self._spare = _SIGNATURE(self.address), (ctypes.c_int64 * 2)()

    def run(self, first_task: int, last_task: int, arguments: int) -> None:
        self._function(self._spare, self._spare, first_task, last_task, arguments)


@cache
def _toolchain() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    host = (
        llvm.get_process_triple(),
        llvm.get_host_cpu_name(),
        llvm.get_host_cpu_features().flatten(),
    )
    return version("numba"), llvmlite.__version__, host


def _numba_settings() -> Any:
    """Numba's settings, read from where it reads them so that it need not be imported."""
    variables = [
        (name, value)
        for name, value in sorted(os.environ.items())
        if name.startswith("NUMBA_") and name not in _IRRELEVANT_SETTINGS
    ]
    file = Path(".numba_config.yaml")
    return variables, file.read_bytes() if file.is_file() else None


@cache
def _load(variant: Variant) -> Loaded:
    def compile_() -> bytes:
        from .compiler import compile_variant

        return compile_variant(variant)

    return Loaded(cached_code(variant, (_toolchain(), _numba_settings()), compile_))


def load(variant: Variant) -> Loaded:
    """A variant's machine code, which is compiled if no cache holds it."""
    with _loading:
        return _load(variant)
