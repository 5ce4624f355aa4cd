"""`estimators_`: an ensemble's flat trees as estimators, each made when it is first asked for."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import _num_samples

from .._engine.cache import derived
from .._engine.data.columns import rows_of
from .._engine.tree.flat import Trees
from ..backend.foreign import is_on_gpu
from .base import Estimator

_OWN_PARAMETERS = {"splitter", "class_weight", "random_state"}


def describe_member(tree: Any, ensemble: Any, shares_parameters: bool = True) -> Any:
    """Make `tree` a template: a member that lacks only its seed, its nodes and any classes."""
    names = {"n_features_in_", "is_categorical_", "_codes"}
    if shares_parameters:
        names |= (tree.get_params().keys() & ensemble.get_params(False).keys()) - _OWN_PARAMETERS
    # As in scikit-learn, members take bare arrays; but categories come in named frames.
    if ensemble._codes and hasattr(ensemble, "feature_names_in_"):
        names.add("feature_names_in_")
    vars(tree).update((name, getattr(ensemble, name)) for name in names)
    tree.n_outputs_ = getattr(ensemble, "n_outputs_", 1)
    if getattr(tree, "criterion", None) == "deprecated":
        tree.criterion = "squared_error"
    return tree


def template_of(member: Any) -> Any:
    template = object.__new__(type(member))
    vars(template).update((k, x) for k, x in vars(member).items() if k not in ("_trees", "tree_"))
    return template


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
    if np.array_equal(rows, np.arange(_num_samples(X))):
        return X
    return rows_of(X, rows) if is_on_gpu(X) else _safe_indexing(X, rows)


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


def tree_members(templates: list[Any], trees: Trees, seeds: np.ndarray) -> LazyMembers:
    """Each template is a tree estimator that lacks only its seed and its nodes."""

    def make(index: int) -> Any:
        template = templates[index]
        member, seed = object.__new__(type(template)), int(seeds[index])
        vars(member).update(vars(template), random_state=seed)
        member._adopt(trees.tree(index), seed)
        return member

    return LazyMembers(trees, len(trees), make)
