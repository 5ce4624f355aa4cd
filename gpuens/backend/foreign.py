"""Arrays of other libraries, which are read where they are: through DLPack or CUDA's interface."""

from typing import Any

import numpy as np

from .cuda.probe import cuda_backend

#: DLPack's codes for a GPU's own memory, and for managed memory.
_CUDA_KINDS = (2, 13)


def is_on_gpu(array: Any) -> bool:
    """Whether an array of any library is in a GPU's memory."""
    if type(array) is np.ndarray:
        return False
    if hasattr(array, "__dlpack_device__"):
        return array.__dlpack_device__()[0] in _CUDA_KINDS
    return hasattr(array, "__cuda_array_interface__")


def adopt(array: Any) -> Any:
    """An array of any library as a view by NumPy or CuPy. Anything else stays as it is."""
    if is_on_gpu(array):
        return cuda_backend().adopt(array)
    if hasattr(array, "__dlpack__") and not hasattr(array, "__array__"):
        return np.from_dlpack(array)
    return np.asarray(array) if hasattr(array, "__array_namespace__") else array


def on_host(array: Any) -> Any:
    """`adopt(array)`, copied to the host if it is on a GPU."""
    array = adopt(array)
    return array.get() if is_on_gpu(array) else array
