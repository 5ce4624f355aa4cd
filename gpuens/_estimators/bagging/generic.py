"""Bagging of any estimator: members are fitted and consulted one by one, through joblib."""

from collections.abc import Callable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import clone
from sklearn.ensemble._bagging import _consumes_sample_weight
from sklearn.ensemble._base import _set_random_states
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import (
    _check_method_params,
    check_consistent_length,
    has_fit_parameter,
    validate_data,
)

from ..._engine.numeric import links
from ..._inputs.targets import known_labels
from ..._model.draws import Draws
from ...backend import NO_WORK, Device, Work
from ...backend.foreign import on_host
from ..members import take_rows


def _as_table(owner: Any, X: Any, reset: bool) -> Any:
    """A frame stays a frame, so that a pipeline can find its columns."""
    X = on_host(X)
    is_frame = isinstance(nw.from_native(X, eager_only=True, pass_through=True), nw.DataFrame)
    checks = {"accept_sparse": ["csr", "csc"], "dtype": None, "ensure_all_finite": False}
    return validate_data(owner, X, reset=reset, skip_check_array=is_frame, **checks)


def _columns(X: Any, features: np.ndarray) -> Any:
    """Always a copy, since a member may work in place."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        return X[:, features]
    chosen = [frame[:, int(feature)] for feature in features]
    if len(set(features)) < len(features):  # a frame cannot hold one name twice
        taken = set(map(str, frame.columns))
        for place, column in enumerate(chosen):
            name = str(column.name)
            while place and features[place] == features[place - 1] and name in taken:
                name += "_"
            taken.add(name)
            chosen[place] = column.alias(name)
    return frame.select(chosen).clone().to_native()


def _fit(
    template: Any,
    X: Any,
    y: Any,
    seed: int,
    counts: np.ndarray,
    features: np.ndarray,
    parameters: Any,
) -> Any:
    member, X = clone(template), _columns(X, features)
    _set_random_states(member, seed)
    rows = np.arange(len(y)).repeat(counts)
    # A pipeline may consume weights in only some of its steps, so it gets the rows themselves.
    if has_fit_parameter(member, "sample_weight") and _consumes_sample_weight(member):
        routed = parameters.get("sample_weight")
        weights = counts if routed is None else counts * np.asarray(routed)
        rows, parameters = np.arange(len(y)), {**parameters, "sample_weight": weights}
    member.fit(take_rows(X, rows), y[rows], **_check_method_params(X, parameters, rows))
    return member


def _outputs(
    member: Any, X: Any, n_classes: int | None, callee: str = "", params: Any = None
) -> np.ndarray:
    """`params` are the metadata for the member's method `callee`."""
    params = params or {}
    if n_classes is None:
        return np.asarray(member.predict(X, **params), np.float64).reshape(X.shape[0], -1)
    if not hasattr(member, "predict_proba"):
        numbers = np.arange(n_classes)
        votes = known_labels(member.predict(X, **params), numbers)
        return (votes[:, None] == numbers).astype(np.float64)
    if callee == "predict_log_proba":
        own = links.exp(member.predict_log_proba(X, **params))
    else:
        own = member.predict_proba(X, **params)
    shares = np.zeros((X.shape[0], n_classes))
    shares[:, np.asarray(member.classes_, np.intp)] = own
    return shares


class AnyBag:
    """The members are the bagging's own `_learners`."""

    def __init__(self, estimator: Any, fit_parameters: dict[str, Any]) -> None:
        self.template, self.fit_parameters = estimator, fit_parameters

    def read(self, owner: Any, X: Any, y: np.ndarray, weights: Any, resumes: bool) -> Any:
        X = _as_table(owner, X, reset=not resumes)
        check_consistent_length(X, y)
        return X, y[:, 0] if y.shape[1:] == (1,) else y

    def work(self, data: Any, n_members: int) -> Work:
        return NO_WORK

    def fit(
        self, owner: Any, device: Device, data: Any, draws: Draws, advance: Callable[..., None]
    ) -> None:
        parameters = vars(self).pop("fit_parameters")
        each = zip(draws.seeds.tolist(), draws.row_counts(), draws.features, strict=True)
        jobs = (delayed(_fit)(self.template, *data, *own, parameters) for own in each)
        owner._learners = list(getattr(owner, "_learners", []))
        for member in Parallel(owner.n_jobs, return_as="generator")(jobs):
            owner._learners.append(member)
            advance(1)

    def mean_of(self, owner: Any, X: Any, function: Callable[..., np.ndarray], *more: Any) -> Any:
        """Of `function(member, its columns of X, *more)`."""
        X = _as_table(owner, X, reset=False)
        pairs = zip(owner._learners, owner._draws.features, strict=True)
        jobs = (
            delayed(function)(member, _columns(X, features), *more) for member, features in pairs
        )
        return sum(Parallel(owner.n_jobs, prefer="threads", return_as="generator")(jobs)) / len(
            owner._learners
        )

    def mean_output(self, owner: Any, X: Any, *routed: Any) -> np.ndarray:
        return self.mean_of(owner, X, _outputs, getattr(owner, "n_classes_", None), *routed)

    def out_of_bag(self, owner: Any, device: Device, data: Any) -> np.ndarray:
        (X, y), n_classes, draws = data, getattr(owner, "n_classes_", None), owner._draws
        sums, n_votes = np.zeros((len(y), n_classes or y[:1].size)), np.zeros((len(y), 1))
        for member, counts, features in zip(
            owner._learners, draws.row_counts(), draws.features, strict=True
        ):
            if len(rows := np.flatnonzero(counts == 0)):
                sums[rows] += _outputs(member, _columns(take_rows(X, rows), features), n_classes)
                n_votes[rows] += 1
        with np.errstate(invalid="ignore"):
            return sums / n_votes

    def member(self, owner: Any, index: int) -> Any:
        return owner._learners[index]
