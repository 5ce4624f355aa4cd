"""An ensemble's members: their devices, and its flat trees as estimators for `estimators_`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from .._engine.cache import derived
from .._engine.data.columns import rows_of
from .._engine.tree.flat import Trees
from .._inputs.features import FeatureSchema
from .._inputs.targets import TargetSchema
from .._model.fitted import Template
from .._sklearn_compat import num_samples, safe_indexing
from ..backend.foreign import is_on_gpu
from .base import Estimator, set_model
from .tree import single_tree_model

_OWN_PARAMETERS = {"splitter", "class_weight", "random_state"}


def inherit_parameters(tree: Any, ensemble: Any) -> Any:
    """Give `tree` the ensemble's values of the parameters that both have."""
    names = (tree.get_params().keys() & ensemble.get_params(False).keys()) - _OWN_PARAMETERS
    tree.set_params(**{name: getattr(ensemble, name) for name in names})
    return tree.set_params(criterion="squared_error") if tree.criterion == "deprecated" else tree


def member_template(tree: Any, features: FeatureSchema, targets: TargetSchema) -> Template:
    """As in scikit-learn, members take bare arrays; but categories come in named frames."""
    names = features.names if features.categories else None
    return Template(tree, replace(features, names=names, allows_queries=False), targets)


def on_device(member: Any, device: str) -> Any:
    """A copy in which every model of ours that is left on "auto" uses `device`."""
    if device == "auto" or not hasattr(member, "get_params"):
        return member
    member = clone(member)
    for owner in (member, *member.get_params().values()):
        if isinstance(owner, Estimator) and owner.device == "auto":
            if not owner.__sklearn_is_fitted__():  # else it is frozen, and the user's own object
                owner.device = device
    return member


def joins(member: Any, device: str) -> bool:
    """Whether a member of ours may be fitted in its ensemble's batch. It may insist on a device."""
    return member is not None and member.device in ("auto", device)


def take_rows(X: Any, rows: np.ndarray) -> Any:
    """From X of any kind that scikit-learn can index."""
    if np.array_equal(rows, np.arange(num_samples(X))):
        return X
    return rows_of(X, rows) if is_on_gpu(X) else safe_indexing(X, rows)


class LazyMembers(Sequence[Any]):
    """Read-only. Each member is made when it is first asked for, and kept while `source` lives."""

    def __init__(self, source: Any, n: int, make: Callable[[int], Any]) -> None:
        self._source, self._n, self._make = source, n, make

    def __len__(self) -> int:
        return self._n

    def __getitem__(self, index: Any) -> Any:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[each] for each in chosen]
        return derived(self._source, chosen, lambda: self._make(chosen))

    def __add__(self, other: Iterable[Any]) -> list[Any]:
        return [*self, *other]

    def __radd__(self, other: Iterable[Any]) -> list[Any]:
        return [*other, *self]

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)

    def __repr__(self) -> str:
        return f"<{len(self)} x {type(self[0]).__name__}>"


def tree_member(template: Any, tree: Trees, seed: int) -> Any:
    """A fitted estimator from a `Template` that has its schemas."""
    member = object.__new__(type(template.estimator))  # `clone` would take ten times as long
    vars(member).update(vars(template.estimator), random_state=seed)
    set_model(member, single_tree_model(member, template.features, template.targets, tree, seed))
    return member


def tree_members(templates: Sequence[Template], trees: Trees, seeds: np.ndarray) -> LazyMembers:
    def make(index: int) -> Any:
        return tree_member(templates[index], trees.tree(index), int(seeds[index]))

    return LazyMembers(trees, len(trees), make)
