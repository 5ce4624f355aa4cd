"""Bagging of any estimator: members are fitted and consulted one by one, through joblib."""

from collections.abc import Callable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_array, check_consistent_length, has_fit_parameter

from ..._engine.numeric import links
from ..._inputs.features import check_columns, describe_columns
from ..._inputs.targets import TargetSchema, known_labels
from ..._model.draws import Draws
from ..._model.fitted import FittedModel, ModelOwner, Template
from ..._model.predictors import MemberList, Predictor
from ..._sklearn_compat import check_method_params, consumes_sample_weight, set_random_states
from ...backend import NO_WORK, Device, Work
from ...backend.foreign import on_host
from ..members import take_rows
from ..tree_base import TrainingData


def _as_table(X: Any, name: str) -> Any:
    """A frame stays a frame, so that a pipeline can find its columns."""
    X = on_host(X)
    if isinstance(nw.from_native(X, eager_only=True, pass_through=True), nw.DataFrame):
        return X
    checks = {"accept_sparse": ["csr", "csc"], "dtype": None, "ensure_all_finite": False}
    return check_array(X, estimator=name, input_name="X", **checks)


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
    set_random_states(member, seed)
    rows = np.arange(len(y)).repeat(counts)
    # A pipeline may consume weights in only some of its steps, so it gets the rows themselves.
    if has_fit_parameter(member, "sample_weight") and consumes_sample_weight(member):
        routed = parameters.get("sample_weight")
        weights = counts if routed is None else counts * np.asarray(routed)
        rows, parameters = np.arange(len(y)), {**parameters, "sample_weight": weights}
    member.fit(take_rows(X, rows), y[rows], **check_method_params(X, parameters, rows))
    return member


def _outputs(
    member: Any, X: Any, targets: TargetSchema, callee: str = "", params: Any = None
) -> np.ndarray:
    """`params` are the metadata for the member's method `callee`."""
    params = params or {}
    if targets.classes is None:
        return np.asarray(member.predict(X, **params), np.float64).reshape(X.shape[0], -1)
    if not hasattr(member, "predict_proba"):
        numbers = np.arange(targets.n_classes)
        votes = known_labels(member.predict(X, **params), numbers)
        return (votes[:, None] == numbers).astype(np.float64)
    if callee == "predict_log_proba":
        own = links.exp(member.predict_log_proba(X, **params))
    else:
        own = member.predict_proba(X, **params)
    shares = np.zeros((X.shape[0], targets.n_classes))
    shares[:, np.asarray(member.classes_, np.intp)] = own
    return shares


def mean_over_members(
    owner: ModelOwner, X: Any, function: Callable[..., np.ndarray], *more: Any
) -> Any:
    """Of `function(member, its columns of X, *more)`."""
    model, name = owner.model_, type(owner).__name__
    X, members = _as_table(X, name), model.predictor.members
    check_columns(model.features, X, name)
    pairs = zip(members, model.draws.features, strict=True)
    jobs = (delayed(function)(member, _columns(X, features), *more) for member, features in pairs)
    return sum(Parallel(owner.n_jobs, prefer="threads", return_as="generator")(jobs)) / len(members)


class AnyBag:
    def __init__(self, estimator: Any, fit_parameters: dict[str, Any]) -> None:
        self.template, self.fit_parameters = estimator, fit_parameters

    def can_extend(self, earlier: Predictor) -> bool:
        return isinstance(earlier, MemberList)

    def read(
        self, name: str, X: Any, y: np.ndarray, targets: TargetSchema, weights: Any, earlier: Any
    ) -> TrainingData:
        X = _as_table(X, name)
        if earlier is not None:
            check_columns(earlier.features, X, name)
        features = describe_columns(X, name) if earlier is None else earlier.features
        check_consistent_length(X, y)
        return TrainingData(features, targets, X, y, weights)

    def work(self, data: TrainingData, n_members: int) -> Work:
        return NO_WORK

    def fit(
        self,
        owner: ModelOwner,
        device: Device,
        data: TrainingData,
        draws: Draws,
        earlier: Any,
        advance: Callable[..., None],
    ) -> MemberList:
        y = data.y if data.targets.is_2d else data.y[:, 0]
        each = zip(draws.seeds.tolist(), draws.row_counts(), draws.features, strict=True)
        jobs = (delayed(_fit)(self.template, data.X, y, *own, self.fit_parameters) for own in each)
        members = [] if earlier is None else list(earlier.members)
        for member in Parallel(owner.n_jobs, return_as="generator")(jobs):
            members.append(member)
            advance(1)
        return MemberList(tuple(members), "mean")

    def templates(self, n_members: int) -> tuple[Template, ...]:
        return ()

    @staticmethod
    def out_of_bag(
        owner: ModelOwner, device: Device, model: FittedModel[Any], X: Any
    ) -> np.ndarray:
        draws, targets = model.draws, model.targets
        sums, n_votes = np.zeros((X.shape[0], targets.n_outputs)), np.zeros((X.shape[0], 1))
        each = zip(model.predictor.members, draws.row_counts(), draws.features, strict=True)
        for member, counts, features in each:
            if len(rows := np.flatnonzero(counts == 0)):
                sums[rows] += _outputs(member, _columns(take_rows(X, rows), features), targets)
                n_votes[rows] += 1
        with np.errstate(invalid="ignore"):
            return sums / n_votes

    @staticmethod
    def mean_output(owner: ModelOwner, X: Any, *routed: Any) -> np.ndarray:
        return mean_over_members(owner, X, _outputs, owner.model_.targets, *routed)

    @staticmethod
    def member(model: FittedModel[MemberList], device: str, index: int) -> Any:
        return model.predictor.members[index]
