"""Bare pointers under Numba: no reference counts, and no fix-up of negative indices."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model


class BarePointer(types.CPointer):
    """A pointer that can also hold records, and tells LLVM that unlike types never overlap."""

    def __init__(self, element: Any) -> None:
        super().__init__(element)
        self.name = f"bare({element})"


register_model(BarePointer)(models.PointerModel)


def _mark(access: Any, builder: Any, element: Any) -> None:
    describe = builder.module.add_metadata
    zero = ir.IntType(64)(0)
    kind = describe([str(element), describe(["gpuens"]), zero])
    access.set_metadata("tbaa", describe([kind, kind, zero]))


def load(context: Any, builder: Any, pointer: Any, start: Any, index: Any) -> Any:
    access = builder.load(builder.gep(start, [index], inbounds=True))
    _mark(access, builder, pointer.dtype)
    return context.data_model_manager[pointer.dtype].from_data(builder, access)


def store(context: Any, builder: Any, pointer: Any, start: Any, index: Any, value: Any) -> None:
    data = context.data_model_manager[pointer.dtype].as_data(builder, value)
    _mark(builder.store(data, builder.gep(start, [index], inbounds=True)), builder, pointer.dtype)


@lower_builtin(operator.getitem, BarePointer, types.Integer)
def _get(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    index = context.cast(builder, arguments[1], signature.args[1], types.int64)
    return load(context, builder, signature.args[0], arguments[0], index)


@lower_builtin(operator.setitem, BarePointer, types.Integer, types.Any)
def _set(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    index = context.cast(builder, arguments[1], signature.args[1], types.int64)
    store(context, builder, signature.args[0], arguments[0], index, arguments[2])
