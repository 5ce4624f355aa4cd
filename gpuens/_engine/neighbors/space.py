"""What is searched, in host terms: the points, the metric, and each member's view of them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ...backend import Device, get_device
from ...backend.foreign import is_on_gpu
from ..data.columns import float_type, upload
from ..numeric.runs import run_starts
from .distances import CHEBYSHEV, COSINE, EUCLIDEAN, MANHATTAN, MINKOWSKI
from .heaps import NO_ROW, Heaps
from .kernels import WIDEN_QUERIES, WIDENED_PER_TASK, Given, Space, Widened

#: Values within this many powers of two of 1 can safely be squared.
_SAFE_EXPONENT = 100


class Metric(NamedTuple):
    """Minkowski's, with this power; or cosine."""

    power: float
    is_cosine: bool = False

    @property
    def code(self) -> int:
        by_power = {2: EUCLIDEAN, 1: MANHATTAN, np.inf: CHEBYSHEV}
        return COSINE if self.is_cosine else by_power.get(self.power, MINKOWSKI)

    def unreduced(self, distances: np.ndarray) -> np.ndarray:
        return np.sqrt(distances) if self.code == EUCLIDEAN else distances


def largest_magnitude(X: Any) -> float:
    """The largest absolute value in X, or NaN if any value is."""
    if is_on_gpu(X):
        return get_device(X=X).run(lambda _: _largest_magnitude(X))
    return _largest_magnitude(X.data if sparse.issparse(X) else X)


def _largest_magnitude(values: Any) -> float:
    return float(np.abs([float(values.min()), float(values.max())]).max()) if values.size else 0.0


def _scale_for(X: Any) -> float:
    """A power of two that makes X safe to square.

    It goes by a typical value, so that a few outliers do not cost the others their distances.
    """
    values = X.data if sparse.issparse(X) else X
    sample = np.abs(values[:: len(values) // 256 + 1], dtype=np.float64)
    sample = sample if sample.any() else np.array([largest_magnitude(X) or 1.0])
    exponent = int(np.frexp(np.quantile(sample[sample > 0], 0.5, method="lower"))[1])
    return 1.0 if abs(exponent) < _SAFE_EXPONENT else 2.0 ** min(max(-exponent, -1020), 1020)


def rows_near_one(xp: Any, values: Any) -> Any:
    """Scale each row by a power of two. Cosines stay, and norms can then be multiplied."""
    exponents = xp.frexp(xp.maximum(values.max(axis=1), -values.min(axis=1)))[1]
    return xp.ldexp(values, -exponents[:, None])


@dataclass(frozen=True, eq=False)
class Points:
    """A private copy of the training rows, dense or CSR, times a power of two."""

    values: Any
    scale: float
    power: float
    is_cosine: bool

    @property
    def metric(self) -> Metric:
        return Metric(self.power, self.is_cosine)

    @classmethod
    def copy_of(cls, X: Any, metric: Metric) -> "Points":
        scale = 1.0 if metric.is_cosine else _scale_for(X)
        dtype = float_type(X.dtype) if scale == 1 else np.float64
        if sparse.issparse(X):
            values = sparse.csr_array(X, dtype=dtype, copy=True)
        else:
            values = np.array(X, dtype, order="C")
            values = rows_near_one(np, values) if metric.is_cosine else values
        if scale != 1:
            if largest_magnitude(X) > np.finfo(np.float64).max / max(scale, 1):
                raise ValueError("X holds values too unlike in size for distances between them.")
            values *= scale
        return cls(values, scale, *metric)

    def queries(self, device: Device, X: Any) -> Any:
        """X as float64 on the device, in the points' scale."""
        given = upload(device, X)
        values, n_tasks = device.xp.empty(X.shape, np.float64), -(-given.size // WIDENED_PER_TASK)
        arguments = Given(given, given.size, self.scale), Widened(values)
        device.launch(WIDEN_QUERIES, n_tasks, *arguments, value=given.dtype.type)
        return rows_near_one(device.xp, values) if self.is_cosine else values


class Views(NamedTuple):
    """How often each member has each row and each feature; shapes (n_members, ...)."""

    rows: np.ndarray
    features: np.ndarray

    def member(self, index: int) -> "Views":
        return Views(self.rows[index : index + 1], self.features[index : index + 1])


def space_on(device: Device, values: Any, first: int, views: Views, metric: Metric) -> Space:
    """The `Space` of `values`, which are the points from `first` on, already on the device."""
    rows, features = views.rows[:, first : first + len(values)], views.features
    arrays = (
        np.nonzero(features)[1].repeat(features[features > 0]).astype(np.int32),
        run_starts(features.sum(axis=1, dtype=np.int64)),
        np.concatenate([np.flatnonzero(own) for own in rows], dtype=np.int32),
        run_starts(np.count_nonzero(rows, axis=1)),
    )
    return Space(values, values.shape[1], first, metric.power, *map(device.to_device, arrays))


def empty_heaps(device: Device, *shape: int) -> Heaps:
    """Heaps of this shape, whose last length is k."""
    xp = device.xp
    return Heaps(xp.full(shape, np.inf), xp.full(shape, NO_ROW, np.int32), shape[-1])
