"""What is searched, in host terms: the points, the metric, and each member's view of them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ...backend import Device
from ..columns import dense_floats, float_type
from ..trees import run_starts
from .distances import CHEBYSHEV, COSINE, EUCLIDEAN, MANHATTAN, MINKOWSKI
from .heaps import NO_ROW, Heaps
from .kernels import Space

#: Beyond this, the powers of small differences would vanish.
MAX_POWER = 32
#: Values within this many powers of two of 1 can be squared, and cosine's norms multiplied.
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
        return distances ** (1 / self.power) if self.code in (EUCLIDEAN, MINKOWSKI) else distances


def largest_magnitude(X: Any) -> float:
    """NaN if any value is."""
    values = X.data if sparse.issparse(X) else X
    return float(np.abs([float(values.min(initial=0)), float(values.max(initial=0))]).max())


@dataclass(frozen=True, eq=False)
class Points:
    """A private copy of the training rows, dense or CSR, times a power of two."""

    values: Any
    scale: float

    @classmethod
    def copy_of(cls, X: Any, metric: Metric) -> "Points":
        exponent = int(np.frexp(largest_magnitude(X))[1])
        is_safe = abs(exponent) < _SAFE_EXPONENT and metric.code != MINKOWSKI
        dtype = float_type(X.dtype) if is_safe else np.float64
        values = (
            sparse.csr_array(X, dtype=dtype, copy=True)
            if sparse.issparse(X)
            else np.array(X, dtype, order="C")
        )
        scale = 1.0 if is_safe else 2.0 ** min(max(-exponent, -1020), 1020)
        values *= scale
        return cls(values, scale)

    def queries(self, X: Any) -> np.ndarray:
        """In the points' scale."""
        with np.errstate(over="ignore"):
            return np.multiply(dense_floats(X), self.scale, dtype=np.float64)


class Views(NamedTuple):
    """How often each member has each row and each feature; shapes (n_members, ...)."""

    rows: np.ndarray
    features: np.ndarray

    def member(self, index: int) -> "Views":
        return Views(self.rows[index : index + 1], self.features[index : index + 1])


def space_on(device: Device, values: Any, first: int, views: Views, metric: Metric) -> Space:
    """`values` are the points from `first` on, already on the device."""
    rows, features = views.rows[:, first : first + len(values)], views.features
    arrays = (
        np.nonzero(features)[1].repeat(features[features > 0]).astype(np.int32),
        run_starts(features.sum(axis=1, dtype=np.int64)),
        np.concatenate([np.flatnonzero(own) for own in rows], dtype=np.int32),
        run_starts(np.count_nonzero(rows, axis=1)),
    )
    return Space(values, values.shape[1], first, metric.power, *map(device.to_device, arrays))


def empty_heaps(device: Device, *shape: int) -> Heaps:
    """The last length is k."""
    xp = device.xp
    return Heaps(xp.full(shape, np.inf), xp.full(shape, NO_ROW, np.int32), shape[-1])
