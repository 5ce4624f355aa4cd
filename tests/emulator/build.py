"""Builds generated CUDA with g++, and runs it under the checks of `runtime.cpp`."""

import ctypes
import hashlib
import os
import re
import subprocess
import tempfile
import threading
from functools import cache
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
CACHE = HERE.parents[1] / "build" / "emulator"

_COMMON = ["g++", "-std=c++17", "-fPIC", "-U_FORTIFY_SOURCE", f"-I{HERE}"]
_CHECKED = [
    "-O1",
    "-ffp-contract=off",
    "-fno-strict-aliasing",
    "-fno-exceptions",
    "-fsanitize=thread,signed-integer-overflow,shift,float-cast-overflow,integer-divide-by-zero",
    "--param=tsan-instrument-func-entry-exit=0",
]
_launching = threading.Lock()


class KernelFault(AssertionError):
    """A race, an access out of bounds, an overflow or a divergent collective."""


def _build(name, source, flags, libraries=()):
    recipe = (source, flags, libraries, (HERE / "cuda.h").read_text())
    path = CACHE / f"{name}_{hashlib.sha256(repr(recipe).encode()).hexdigest()[:16]}.so"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            Path(folder, "source.cpp").write_text(source)
            # Linking apart keeps the sanitizers' own libraries out.
            for command in (
                [*_COMMON, *flags, "-c", "source.cpp"],
                ["g++", "-shared", "source.o", *libraries, "-o", "built.so"],
            ):
                done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
                assert done.returncode == 0, done.stderr
            os.replace(Path(folder, "source.cpp"), path.with_suffix(".cpp"))
            os.replace(Path(folder, "built.so"), path)
    return str(path)


@cache
def _runtime():
    path = _build("runtime", (HERE / "runtime.cpp").read_text(), ["-O2"])
    launch = ctypes.CDLL(path).emulator_launch
    launch.restype = ctypes.c_char_p
    pointer, count = ctypes.c_void_p, ctypes.c_int
    launch.argtypes = [pointer, pointer, ctypes.c_long, count, count, pointer, count]
    return path, launch


def build_kernel(name, source, argument_bytes, n_branches):
    """The path of a library that holds the kernel. Its source lies beside it."""
    source = re.sub(r"__shared__ (.+) (\w+)\[(\d+)\];", r"SCRATCH(\1, \2, \3);", source)
    entry = (
        f"static_assert(sizeof(Arguments_t) == {argument_bytes});\n"
        f'extern "C" void entry(const void* packed) {{ {name}(*(const Arguments_t*)packed); }}\n'
    )
    head = f'#define N_BRANCHES {n_branches}\n#include "cuda.h"\n'
    return _build(name, head + source + entry, _CHECKED, [_runtime()[0]])


def covered(path, n_branches):
    return list((ctypes.c_bool * n_branches).in_dll(ctypes.CDLL(path), "covered"))


@cache
def _entry(path):
    return ctypes.cast(ctypes.CDLL(path).entry, ctypes.c_void_p)


def _extents(arrays):
    """Rows of (address, bytes, element bytes), with overlapping arrays merged."""
    merged = []
    for first, size, element in sorted((a.ctypes.data, a.nbytes, a.itemsize) for a in arrays):
        if merged and first < merged[-1][0] + merged[-1][1]:
            start, known, smallest = merged.pop()
            first, size, element = start, max(known, first + size - start), min(element, smallest)
        merged.append((first, size, element))
    return np.array(merged, np.int64)


def run_kernel(path, n_tasks, n_lanes, packed, arrays):
    """The kernel may touch `arrays`, its own scratch, and nothing else."""
    extents = _extents(arrays)
    with _launching:
        fault = _runtime()[1](
            _entry(path),
            packed.ctypes.data,
            packed.nbytes,
            n_tasks,
            n_lanes,
            extents.ctypes.data,
            len(extents),
        )
    if fault:
        raise KernelFault(f"{fault.decode()} in {Path(path).with_suffix('.cpp')}")
