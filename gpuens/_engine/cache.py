"""What is worked out from a model and kept, but never saved or pickled with it."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

_derived: WeakKeyDictionary[Any, dict[Any, Any]] = WeakKeyDictionary()


def derived(source: Any, name: Any, make: Callable[[], Any]) -> Any:
    """`make()`, remembered for as long as `source` lives."""
    made = _derived.setdefault(source, {})
    if name not in made:
        made[name] = make()
    return made[name]
