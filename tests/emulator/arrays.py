"""Device arrays in host memory, which refuse what CuPy's refuse and count what a GPU would pay."""

import operator
from collections import Counter
from types import SimpleNamespace

import numpy as np

#: "launches", "array_operations", "waits", "bytes_to_device", "bytes_to_host", and
#: "matrices_to_device", which counts tables of floats.
costs = Counter()

# A GPU sums in another order, and has its own elementary functions.
_INEXACT = {"sum", "cumsum", "mean", "dot", "matmul", "exp", "log", "log1p", "tanh", "power"}
# The shape of the result depends on the data.
_WAITING = {"nonzero", "flatnonzero", "unique", "bincount", "repeat"}
_METHODS = {"astype", "copy", "fill", "sum", "min", "max", "any", "all", "mean", "clip", "argmax"}
_VIEWS = {"reshape", "view", "ravel", "transpose"}


def memory_of(arguments):
    """The host arrays behind the device arrays in nested tuples."""
    if isinstance(arguments, tuple):
        return [array for each in arguments for array in memory_of(each)]
    return [arguments._host] if isinstance(arguments, ndarray) else []


def _unwrap(value):
    if isinstance(value, ndarray):
        return value._host
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    return type(value)(map(_unwrap, value)) if type(value) in (tuple, list) else value


def _wrap(value):
    if isinstance(value, tuple | list):
        return type(value)(map(_wrap, value))
    return ndarray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def operation(name, function):
    def on_device(*arguments, **options):
        costs["array_operations"] += name not in _VIEWS
        costs["waits"] += name in _WAITING
        with np.errstate(all="ignore"):
            result = function(*_unwrap(arguments), **{k: _unwrap(v) for k, v in options.items()})
        if name in _INEXACT and result.dtype.kind == "f":
            result = np.nextafter(result, np.inf)
        return _wrap(result)

    return on_device


class ndarray:
    __array_ufunc__ = None
    device = SimpleNamespace(id=0)

    def __init__(self, host):
        if host.dtype.kind not in "biuf" or not host.dtype.isnative:
            raise ValueError(f"Unsupported dtype {host.dtype}")
        self._host = host

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, **_):
        return self

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __getattr__(self, name):
        if name in ("dtype", "shape", "size", "ndim", "nbytes", "itemsize", "flags", "strides"):
            return getattr(self._host, name)
        if name in _METHODS | _VIEWS:
            return operation(name, getattr(self._host, name))
        raise AttributeError(name)

    @property
    def T(self):
        return ndarray(self._host.T)

    @property
    def data(self):
        return SimpleNamespace(ptr=self._host.ctypes.data)

    def __len__(self):
        return len(self._host)

    def __getitem__(self, index):
        costs["waits"] += isinstance(index, ndarray) and index.dtype == bool
        return _wrap(self._host[_unwrap(index)])

    def __setitem__(self, index, value):
        operation("setitem", operator.setitem)(self, index, value)

    def get(self, stream=None, out=None, blocking=True):
        costs["waits"] += blocking
        costs["bytes_to_host"] += self._host.nbytes
        if out is None:
            return self._host.copy()
        _copy_plainly(out, self._host)
        return out

    def set(self, array, stream=None):
        _count_upload(array)
        _copy_plainly(self._host, array)

    def sort(self):
        """One row, by radix: a NaN with a sign comes first."""
        assert self.ndim == 1 and self.flags.c_contiguous
        costs["array_operations"] += 1
        is_first = np.isnan(self._host) & np.signbit(self._host)
        self._host[:] = np.r_[self._host[is_first], np.sort(self._host[~is_first])]

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())


for _name in [
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "and",
    "or",
    "xor",
    "lshift",
    "rshift",
]:
    for _special in (f"__{_name}__", f"__r{_name}__", f"__i{_name}__"):
        setattr(ndarray, _special, operation(_name, getattr(np.ndarray, _special)))
for _name in ["lt", "le", "gt", "ge", "eq", "ne", "neg", "abs", "invert"]:
    setattr(ndarray, f"__{_name}__", operation(_name, getattr(np.ndarray, f"__{_name}__")))


def empty(shape, dtype=float):
    host = np.empty(shape, dtype)
    host.reshape(-1).view(np.uint8)[:] = 0xA5
    return ndarray(host)


def asarray(array, dtype=None):
    if hasattr(array, "__cuda_array_interface__"):
        array = array.owner
    if isinstance(array, ndarray):
        return array if dtype in (None, array.dtype) else array.astype(dtype)
    host = np.array(array, dtype)
    _count_upload(host)
    return ndarray(host)


def _count_upload(host):
    costs["bytes_to_device"] += host.nbytes
    costs["matrices_to_device"] += host.squeeze().ndim == 2 and host.dtype.kind == "f"


def _copy_plainly(target, source):
    assert (target.shape, target.dtype) == (source.shape, source.dtype)
    assert target.flags.c_contiguous and source.flags.c_contiguous
    target[...] = source
