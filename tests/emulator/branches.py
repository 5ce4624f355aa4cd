"""Which branches of the kernels the emulated device has run.

A branch is the body of a function or a loop, or either side of an `if`, even a missing `else`.
"""

import ast
import threading
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).parents[2]

_probing = threading.Lock()


def probed_source(variant, lanes):
    """The kernel's CUDA with `cover(number)` in each branch, and the branches by number."""
    from gpuens.backend.cuda import source as cuda_source

    translator, numbers = cuda_source._compile, {}
    #: The functions and statements that are being translated, outermost first.
    functions, statements = [], []

    def tracking(stack, original, subject=lambda first: first):
        def tracked(first, *more):
            stack.append(subject(first))
            try:
                return original(first, *more)
            finally:
                stack.pop()

        return tracked

    def probed(body, *more, original=translator._transpile_stmts):
        code = functions[-1].__code__
        path = Path(code.co_filename)
        if not path.is_relative_to(ROOT / "gpuens"):
            return original(body, *more)
        owner = statements[-1] if statements else None
        is_else = body is getattr(owner, "orelse", None)
        line, what = code.co_firstlineno, code.co_name
        if is_else or body is getattr(owner, "body", None):
            line += owner.lineno - 1
            what += f": {'else of ' * is_else}{ast.unparse(owner).splitlines()[0][:-1]}"
        number = numbers.setdefault(f"{path.relative_to(ROOT)}:{line}: {what}", len(numbers))
        return [f"cover({number});", *original(body, *more)]

    helpers = tracking(functions, cuda_source._Helper.translate, lambda helper: helper.function)
    with (
        _probing,
        mock.patch.object(cuda_source._Helper, "translate", helpers),
        mock.patch.multiple(
            translator,
            _transpile_stmt=tracking(statements, translator._transpile_stmt),
            _transpile_stmts=probed,
        ),
    ):
        return cuda_source.cuda_source(variant, lanes), list(numbers)
