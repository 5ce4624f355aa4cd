"""Tells LLVM how to treat the loops of kernels, most of which run only a few dozen times."""

from collections.abc import Iterator
from typing import Any

from llvmlite import ir


def _back_edges(function: Any) -> Iterator[tuple[Any, Any]]:
    """Pairs of a block and the head of the loop that it jumps back to."""
    path, seen = [], set()

    def visit(block: Any) -> Iterator[tuple[Any, Any]]:
        seen.add(block)
        path.append(block)
        for target in block.terminator.operands:
            if target in path:
                yield block, target
            elif isinstance(target, ir.Block) and target not in seen:
                yield from visit(target)
        path.pop()

    return visit(function.entry_basic_block)


def mark_loops(module: Any, vector_width: int | None) -> None:
    """Keep loops rolled: each unrolled copy ends in leftovers, and so in unpredictable branches.

    Left to itself, LLVM also unrolls a loop of fixed length before it tries to vectorise it.
    """
    count = ir.IntType(32)
    hints = [["llvm.loop.unroll.disable"], ["llvm.loop.interleave.count", count(1)]]
    if vector_width:
        hints.append(["llvm.loop.vectorize.width", count(vector_width)])
    nodes = [module.add_metadata(hint) for hint in hints]
    marks: dict[Any, Any] = {}
    for function in module.functions:
        for block, head in _back_edges(function) if function.blocks else ():
            if head not in marks:
                marks[head] = mark = ir.MDValue(module, [], name=str(len(module.metadata)))
                mark.operands = (mark, *nodes)
            block.terminator.set_metadata("llvm.loop", marks[head])
