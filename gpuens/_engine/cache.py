"""Caches values computed from a model, which are never saved or pickled with it."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

_derived: WeakKeyDictionary[Any, dict[Any, Any]] = WeakKeyDictionary()


def derived(source: Any, name: Any, make: Callable[[], Any]) -> Any:
    """Return `make()`, computed once for `source` and `name`, and kept while `source` lives."""
    made = _derived.setdefault(source, {})
    if name not in made:
        made[name] = make()
    return made[name]
