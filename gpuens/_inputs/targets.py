"""Reads y and the weights."""

from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from .._engine.collective import LOCAL, Communicator
from .._engine.numeric.runs import run_starts
from .._sklearn_compat import check_sample_weight
from ..backend.foreign import on_host
from .categories import all_canonical

#: Squared errors must stay finite.
MAX_TARGET = 1e150


@dataclass(frozen=True, eq=False)
class TargetSchema:
    """The y that a model was fitted on.

    A model's *outputs* are a value for each target, or the classes of all targets end to end.
    """

    n_targets: int = 1
    #: The sorted classes of each target; None in regression.
    classes: list[np.ndarray] | None = None
    #: Whether results have an axis, or a list, for the targets.
    is_2d: bool = False

    @classmethod
    def of(cls, y: np.ndarray, classes: list[np.ndarray] | None = None) -> "TargetSchema":
        """For y of shape (n_rows, n_targets)."""
        return cls(y.shape[1], classes, y.shape[1] > 1)

    @property
    def labels(self) -> np.ndarray:
        """The classes of the only target."""
        (labels,) = self.classes or []
        return labels

    @property
    def n_classes(self) -> int:
        return len(self.labels)

    @property
    def n_outputs(self) -> int:
        return self.n_targets if self.classes is None else sum(map(len, self.classes))

    def class_starts(self) -> np.ndarray:
        return run_starts([len(each) for each in self.classes or ()])

    def by_target(self, outputs: np.ndarray) -> list[np.ndarray]:
        return np.split(outputs, self.class_starts()[1:-1], axis=1)

    def likeliest(self, outputs: np.ndarray) -> np.ndarray:
        """Indices into the classes; shape (n_rows, n_targets)."""
        return np.column_stack([each.argmax(axis=1) for each in self.by_target(outputs)])

    def to_prediction(self, outputs: np.ndarray) -> np.ndarray:
        if self.classes is None:
            return outputs if self.is_2d else outputs[:, 0]
        if not self.is_2d:
            return self.classes[0][outputs.argmax(axis=1)]
        pairs = zip(self.classes, self.likeliest(outputs).T, strict=True)
        return np.column_stack([classes[indices] for classes, indices in pairs])

    def to_probabilities(self, outputs: np.ndarray) -> Any:
        return self.by_target(outputs) if self.is_2d else outputs

    def attributes(self) -> dict[str, Any]:
        """A classifier's, as scikit-learn's estimators report them."""
        if self.is_2d:
            return {"classes_": self.classes, "n_classes_": [len(x) for x in self.classes or ()]}
        return {"classes_": self.labels, "n_classes_": self.n_classes}


def _whole_numbers(values: np.ndarray) -> np.ndarray:
    """From objects to the first type that holds them all exactly."""
    for dtype in (np.int64, np.uint64):
        if np.iinfo(dtype).min <= int(values.min()) and int(values.max()) <= np.iinfo(dtype).max:
            return values.astype(dtype)
    return values


def as_labels(y: Any, name: str = "y") -> Any:
    """`check_array` would turn nullable integers into floats, and NaN among strings into "nan"."""
    table = nw.from_native(y, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(table, nw.DataFrame):
        columns = [as_labels(each.to_native(), name) for each in table.iter_columns()]
        if len({isinstance(each, str) for column in columns for each in column[:1]}) > 1:
            raise ValueError(f"{name} mixes columns of text with columns of numbers.")
        if {each.dtype.kind for each in columns} == {"i", "u"} and len(table):
            return _whole_numbers(np.column_stack([each.astype(object) for each in columns]))
        return np.column_stack(columns) if columns else y
    if isinstance(table, nw.Series):
        if table.dtype in (nw.Int128, nw.UInt128):  # which NumPy lacks
            return as_labels(table.to_list(), name)
        is_missing, is_whole = table.null_count() > 0, False
    else:
        may_mix = isinstance(y, list | tuple) or getattr(y, "dtype", None) == np.object_
        given = all_canonical(list(np.asarray(y, object).flat)) if may_mix else []
        is_missing = any(each is None or each != each for each in given)
        is_whole = bool(given) and all(type(each) is int for each in given)
    if is_missing:
        raise ValueError(f"Input {name} contains NaN or other missing values.")
    labels = np.asarray(y)
    if is_whole and labels.dtype.kind == "f":  # as for 1 beside 2 ** 63
        return _whole_numbers(np.array(given, object).reshape(labels.shape))
    return labels


def for_metrics(y: Any) -> Any:
    """scikit-learn's would compare pandas's nullable integers as floats, and merge long ones."""
    return as_labels(on_host(y)) if hasattr(y, "isna") else y


def read_targets(estimator: Any, y: Any, numeric: bool) -> np.ndarray:
    """Shape (n_rows, n_targets)."""
    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")
    if sparse.issparse(y):
        raise TypeError(
            "Sparse data was passed for y, but dense data is required. Use y.toarray()."
        )
    dtype = np.float64 if numeric else None
    y = on_host(y)
    if not numeric:
        y = as_labels(y)
    y = check_array(y, ensure_2d=False, dtype=dtype, input_name="y", estimator=estimator)
    return y.reshape(len(y), -1)


def read_single_target(estimator: Any, y: Any, numeric: bool) -> np.ndarray:
    columns = read_targets(estimator, y, numeric)
    return (
        column_or_1d(columns, warn=True) if np.ndim(np.asarray(on_host(y))) > 1 else columns[:, 0]
    )


def read_weights(
    sample_weight: Any, y: np.ndarray, comm: Communicator = LOCAL
) -> np.ndarray | None:
    if sample_weight is None:
        return None
    if comm.size > 1:  # a worker may have no weight, so long as another has
        has_weight = (np.asarray(on_host(sample_weight)) != 0).any()
        if comm.allreduce_max(has_weight) and not has_weight:
            return np.zeros(len(y))
    return check_sample_weight(
        on_host(sample_weight), y, dtype=np.float64, ensure_non_negative=True
    )


def check_target_range(y: np.ndarray, weights: np.ndarray | None, counts: bool) -> None:
    live = y if weights is None else y[weights > 0]
    if max(live.max(initial=0), -live.min(initial=0)) > MAX_TARGET:
        raise ValueError(f"y holds values beyond {MAX_TARGET:g}, whose squares would overflow.")
    if counts and live.min() < 0:
        raise ValueError(
            "Some value(s) of y are negative which is not allowed for Poisson regression."
        )
    if counts and live.max() <= 0:
        raise ValueError("Sum of y is not strictly positive, as Poisson regression needs.")


def _few_classes(y: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """For small whole numbers or few texts, without a sort, which can outlast a fit on a GPU."""
    if y.dtype.kind == "O" and isinstance(y[0], str):
        present = set(y)
        if len(present) > len(y) // 2 or not all(isinstance(each, str) for each in present):
            return None
        numbers = {label: number for number, label in enumerate(sorted(present))}
        return np.array(list(numbers), object), np.fromiter(map(numbers.get, y), np.intp, len(y))
    if y.dtype.kind not in "biuf":
        return None
    lowest, highest = y.min().item(), y.max().item()
    if not -(2**31) < lowest <= highest < min(lowest + len(y) // 2, 2**31):
        return None
    whole = y.astype(np.intp)
    if y.dtype.kind == "f" and (whole != y).any():
        return None
    if lowest:
        whole -= int(lowest)
    n_values = int(highest - lowest) + 1
    is_present = np.ones(n_values, bool)  # as the lowest and the highest are
    if n_values > 2:
        is_present = np.bincount(whole) > 0
    classes = (np.flatnonzero(is_present) + int(lowest)).astype(y.dtype)
    return classes, whole if is_present.all() else (np.cumsum(is_present) - 1)[whole]


def encode_labels(y: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """Each target's sorted classes, and y as indices into them."""
    if y.shape[1] == 1 and (found := _few_classes(y[:, 0])):
        return [found[0]], found[1][:, None]
    check_classification_targets(y)
    classes, labels = zip(*(np.unique(each, return_inverse=True) for each in y.T), strict=True)
    return list(classes), np.column_stack(labels)


def encode_shared_labels(y: np.ndarray, comm: Communicator) -> tuple[np.ndarray, np.ndarray]:
    """The classes that any worker has, and one column of y as indices into them."""
    (own,), labels = encode_labels(y[:, None])
    if comm.size == 1:
        return own, labels[:, 0]
    classes = np.unique(np.concatenate(comm.allgather(own)))
    return classes, np.searchsorted(classes, own)[labels[:, 0]]


def known_labels(y: Any, classes: np.ndarray) -> np.ndarray:
    """y as indices into classes that are already fixed."""
    present, inverse = np.unique(on_host(y), return_inverse=True)
    numbers = {label: number for number, label in enumerate(classes.tolist())}
    if unknown := [label for label in present.tolist() if label not in numbers]:
        raise ValueError(f"y has classes that the first fit did not have: {unknown[:5]}.")
    return np.array([numbers[label] for label in present.tolist()])[inverse]


def balancing_weights(
    labels: np.ndarray, weights: np.ndarray | None, comm: Communicator = LOCAL
) -> np.ndarray:
    """Row factors that give each class of each target the same total of `weights`."""
    factors = np.ones(len(labels))
    if weights is not None and weights.dtype.kind == "f":
        weights = weights / comm.allreduce_max(weights.max())
    for column in labels.T:
        totals = comm.totals(column, weights, comm.allreduce_max(column.max()) + 1)
        present = totals > 0
        share = totals.sum() / present.sum()
        factors *= np.divide(share, totals, out=np.zeros(len(totals)), where=present)[column]
    return factors


def apply_class_weight(
    class_weight: Any,
    classes: list[np.ndarray],
    labels: np.ndarray,
    weights: np.ndarray | None,
    balance: np.ndarray | None,
    comm: Communicator = LOCAL,
) -> np.ndarray | None:
    """`weights` times the classes' weights. A preset evens out the classes' totals of `balance`."""
    if class_weight is None:
        return weights
    if isinstance(class_weight, str):
        factors = balancing_weights(labels, balance, comm)
    else:
        # A dict is checked against all the model's classes, of which these rows may lack some.
        n_most = max(map(len, classes))
        every = np.column_stack([np.resize(each, n_most) for each in classes])
        y = np.column_stack([each[own] for each, own in zip(classes, labels.T, strict=True)])
        factors = compute_sample_weight(class_weight, np.concatenate([y, every]))[: len(y)]
    combined = factors if weights is None else factors * weights
    if not (
        np.isfinite(combined).all() and combined.min() >= 0 and comm.allreduce_max(combined.any())
    ):
        raise ValueError(
            "class_weight times sample_weight must be finite, not negative, and not all zero."
        )
    return combined
