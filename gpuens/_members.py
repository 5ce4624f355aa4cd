"""`estimators_`: an ensemble's flat trees as estimators, each made when it is first asked for."""

from collections.abc import Iterable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from .engine.trees import Trees

#: Outside the estimator, so that looking at a member changes neither it nor its pickle.
_made: WeakKeyDictionary[Trees, dict[int, Any]] = WeakKeyDictionary()


class Members(Sequence[Any]):
    """Read-only. To choose or merge trees, assign a list of them to `estimators_`."""

    def __init__(self, template: Any, trees: Trees, seeds: np.ndarray) -> None:
        """`template` is a tree estimator that lacks only its seed and its tree."""
        self._template, self._trees, self._seeds = template, trees, seeds

    def __len__(self) -> int:
        return len(self._trees)

    def __getitem__(self, index: Any) -> Any:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[each] for each in chosen]
        made = _made.setdefault(self._trees, {})
        if chosen not in made:
            member = object.__new__(type(self._template))
            seed = int(self._seeds[chosen])
            vars(member).update(vars(self._template), random_state=seed)
            member._adopt(self._trees.tree(chosen), seed)
            made[chosen] = member
        return made[chosen]

    def __add__(self, other: Iterable[Any]) -> list[Any]:
        return [*self, *other]

    def __radd__(self, other: Iterable[Any]) -> list[Any]:
        return [*other, *self]

    def __repr__(self) -> str:
        return f"<{len(self)} x {type(self._template).__name__}>"
