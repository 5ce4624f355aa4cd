"""Each kernel compiles for real GPUs, and means the same to both compilers."""

import ast
import re
from collections import defaultdict

import numpy as np
import pytest
from numba import types

from gpuens.backend.cpu import compiler as cpu_compiler
from gpuens.backend.dialect import Int32, Int32s, Int64, UInt16s, uint64

from .kernels import all_kernels, variants

KERNELS = all_kernels()


@pytest.fixture
def cuda_source(emulate):
    from gpuens.backend.cuda import source as cuda_source

    return cuda_source


@pytest.mark.parametrize("name", KERNELS)
def test_nvrtc_compiles_it(cuda_source, name):
    from gpuens.backend.cuda import nvrtc

    for variant in variants(KERNELS[name], solo=False):
        source = cuda_source.cuda_source(variant, variant.kernel.lanes)
        for capability in (75, 90):
            image, log = nvrtc.compile_source(source, capability)
            assert image.startswith(b"\x7fELF")
            assert int(re.search(r"Used (\d+) registers", log)[1]) * variant.kernel.lanes <= 65536
            assert max(map(int, re.findall(r"(\d+) bytes spill stores", log))) <= 256
            if scratch := re.search(r"(\d+) bytes smem", log):
                assert int(scratch[1]) <= 48 << 10
            assert scratch or name != "build_histograms"


def test_histograms_need_no_generic_access(cuda_source):
    from gpuens.backend.cuda import nvrtc

    for variant in variants(KERNELS["build_histograms"], solo=False):
        source = cuda_source.cuda_source(variant, variant.kernel.lanes)
        ptx = nvrtc.compile_source(source, 91).image.decode()  # a card that NVRTC does not know
        accesses = re.findall(r"\b(?:ld|st|atom|red)\.\S+", ptx)
        assert accesses and all(re.search(r"global|shared|param|local", x) for x in accesses)


def family(dtype):
    """Numba widens every small integer to int64. That alone changes no value."""
    return "integer" if dtype.kind in "iu" and dtype != np.uint64 else dtype.name


class Audit:
    """Watches both compilers at work, and lists what they would compute differently."""

    def __init__(self, monkeypatch, cuda_source):
        self.problems, self.stack = set(), []
        self.cuda_types, self.numba_types = defaultdict(set), defaultdict(set)
        self.cuda_source, translator = cuda_source, cuda_source._compile
        for owner, name, watcher in (
            (cuda_source._Helper, "translate", self.enter_helper),
            (translator, "_transpile_stmt", self.enter_statement),
            (translator, "_eval_operand", self.check_operation),
            (translator, "_emit_assign_stmt", self.check_assignment),
            (cpu_compiler, "lower", self.note_numba_types),
        ):
            original = getattr(owner, name)
            monkeypatch.setattr(owner, name, lambda *a, w=watcher, o=original: w(o, *a))

    def enter_helper(self, original, helper, *arguments):
        self.stack.append([helper.function.__code__, None])
        result = original(helper, *arguments)
        self.stack.pop()
        return result

    def enter_statement(self, original, statement, *arguments):
        self.stack[-1][1] = statement
        return original(statement, *arguments)

    def report(self, what):
        code, statement = self.stack[-1]
        self.problems.add(f"{what} in {code.co_name}: {ast.unparse(statement).splitlines()[0]}")

    def check_operation(self, original, operator, operands, env):
        result = original(operator, operands, env)
        variables = [dtype_of(each) for each in operands if dtype_of(each) is not None]
        dtype, statement = dtype_of(result), self.stack[-1][1]
        constants = [each.obj for each in operands if type(each).__name__ == "Constant"]
        has_literal = variables and float in map(type, constants)
        if has_literal or (dtype == np.float32 and np.float32 not in variables):
            self.report("float32 arithmetic")
        if isinstance(operator, ast.Mult) and variables == [np.int32, np.int32]:
            self.report("int32 product")
        if isinstance(operator, ast.Sub) and dtype == np.uint16:
            self.report("unsigned difference")
        is_update = isinstance(statement, ast.AugAssign) and operator is statement.op
        if is_update and not np.can_cast(dtype, variables[0]):
            self.report("truncation")
        return result

    def check_assignment(self, original, target, value, env):
        if dtype_of(target) is not None:
            self.cuda_types[self.stack[-1][0], target.code].add(family(dtype_of(target)))
            is_literal = re.fullmatch(r"-?\d+", value.code)
            if not is_literal and not np.can_cast(dtype_of(value), dtype_of(target)):
                self.report("truncation")
        return original(target, value, env)

    def note_numba_types(self, original, function, *arguments):
        lowered = original(function, *arguments)
        for name, kind in lowered.fndesc.typemap.items():
            if isinstance(kind, types.Number | types.Boolean):
                dtype = np.dtype(str(types.unliteral(kind)))
                self.numba_types[function.__code__, name.split(".")[0]].add(family(dtype))
        return lowered

    def check(self, variant):
        self.cuda_source.cuda_source(variant, 64)
        helper = cpu_compiler.NumbaBinder().helper(variant.kernel.function, variant.options)
        arguments = cpu_compiler._numba_type(variant.arguments).types
        helper._defn(None, types.int32, *arguments)
        for key in self.cuda_types.keys() & self.numba_types.keys():
            if self.cuda_types[key] != self.numba_types[key]:
                self.problems.add(f"unlike types of {key[1]} in {key[0].co_name}")
        return sorted(self.problems)


def dtype_of(value):
    return getattr(getattr(value, "ctype", None), "dtype", None)


@pytest.mark.parametrize("name", KERNELS)
def test_both_compilers_infer_the_same_arithmetic(monkeypatch, cuda_source, name):
    audit = Audit(monkeypatch, cuda_source)
    for variant in variants(KERNELS[name], solo=False):
        assert audit.check(variant) == []


def traps(task: Int32, values: Int32s, small: UInt16s, n: Int32, large: Int64) -> None:
    total = 0
    total += large
    values[0] = n * n
    values[1] = int(small[0] - small[1] > 0)
    values[2] = int(large * 0.1 > 0)
    mixed = uint64(large) + 1
    values[3] = int(mixed > 0)


def test_the_audit_sees_the_traps_of_the_dialect(monkeypatch, cuda_source):
    from gpuens.backend import Kernel

    found = " ".join(Audit(monkeypatch, cuda_source).check(Kernel(traps).variant({})))
    for problem in ("truncation", "int32 product", "unsigned difference", "float32 arithmetic"):
        assert problem in found
