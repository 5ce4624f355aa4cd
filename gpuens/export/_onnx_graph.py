"""Writes an ONNX graph as nested calls."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np

from .._extras import import_extra


class Graph:
    def __init__(self, numbers: Iterator[int] | None = None) -> None:
        self.onnx = import_extra("onnx", "onnx")
        self.nodes: list[Any] = []
        self._numbers = numbers or count()

    def __call__(
        self, operator: str, *inputs: Any, name: str = "", n_outputs: int = 1, **attributes: Any
    ) -> str:
        """Add a node, and name its first output. Inputs that are not names become constants."""
        names = [x if isinstance(x, str) else self("Constant", value=np.array(x)) for x in inputs]
        for key, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[key] = self.onnx.numpy_helper.from_array(value)
        outputs = [f"{operator}_{next(self._numbers)}" for _ in range(n_outputs)]
        outputs[0] = name or outputs[0]
        self.nodes.append(self.onnx.helper.make_node(operator, names, outputs, **attributes))
        return outputs[0]

    def inner(self) -> "Graph":
        """An empty graph whose names differ from this one's."""
        return Graph(self._numbers)

    def tensor(self, name: str, dtype: Any, *shape: int | str | None) -> Any:
        kind = self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.onnx.helper.make_tensor_value_info(name, kind, shape)

    def as_body(self, *inputs: str) -> Any:
        """For `If` or `Scan`: from these tables of floats to the last node's."""
        (output,) = self.nodes[-1].output
        tables = [self.tensor(name, float, None, None) for name in (*inputs, output)]
        return self.onnx.helper.make_graph(self.nodes, output, tables[:-1], tables[-1:])
