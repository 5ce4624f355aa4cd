"""Reads a ranker's queries, from an argument or from a column of X."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils.validation import check_array

from ..backend.foreign import on_host
from .tables import is_frame
from .targets import as_labels

_COLUMN = "qid"


def _split(X: Any) -> tuple[Any, Any]:
    """X without its column of queries, and that column or None."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not is_frame(frame) or _COLUMN not in frame.columns:
        return X, None
    return frame.drop(_COLUMN).to_native(), frame.get_column(_COLUMN).to_native()


def read_queries(X: Any, qid: Any, name: str = "qid") -> tuple[Any, np.ndarray]:
    """X without any column that stands in for a missing `qid`, and each row's query."""
    if qid is None:
        X, qid = _split(X)
    if qid is None:
        raise ValueError(
            f"A ranker needs {name}, the query of each row. Pass {name}=..., which reaches score "
            "in a search only with sklearn.set_config(enable_metadata_routing=True); or give it a "
            f"frame with a column named {_COLUMN!r}."
        )
    qid = check_array(as_labels(on_host(qid), name), ensure_2d=False, dtype=None, input_name=name)
    if qid.ndim != 1:
        raise ValueError(f"{name} must have one value per row, but has shape {qid.shape}.")
    return X, qid


def without_queries(X: Any, n_features: int) -> Any:
    """A column of queries is no feature, unless the model was fitted with it as one."""
    return _split(X)[0] if getattr(X, "shape", ())[1:] == (n_features + 1,) else X
