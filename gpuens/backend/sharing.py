"""Lets the members of an ensemble share the work of converting and uploading one X."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_made: ContextVar[dict[Hashable, Any] | None] = ContextVar("made", default=None)


@contextmanager
def sharing() -> Iterator[None]:
    """Inside, on this thread, `shared` makes each thing once."""
    outer = _made.get()
    token = _made.set({} if outer is None else outer)
    try:
        yield
    finally:
        _made.reset(token)


def is_sharing() -> bool:
    return _made.get() is not None


def shared(key: Hashable, source: Any, make: Callable[[], Any]) -> Any:
    """`make()`, computed once per `key` inside `sharing`.

    `source` is kept alive, so `key` may hold its identity or address.
    """
    made = _made.get()
    if made is None:
        return make()
    if key not in made:
        made[key] = source, make()
    return made[key][1]


def forget_shared() -> None:
    """Free the memory. What is asked for later is made again."""
    (_made.get() or {}).clear()
