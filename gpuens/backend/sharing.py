"""Lets the members of an ensemble share the work of converting and uploading one X."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

_made: ContextVar[dict[Hashable, Any] | None] = ContextVar("made", default=None)


class _Upload(NamedTuple):
    key: Hashable
    source: Any
    copy: Any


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


def shared_upload(key: Hashable, source: Any, make: Callable[[], Any]) -> Any:
    """Like `shared`, but only the latest is kept: a whole X is reused, and chunks never pile up."""
    made = _made.get()
    if made is None:
        return make()
    if _Upload not in made or made[_Upload].key != key:
        forget_upload()
        made[_Upload] = _Upload(key, source, make())
    return made[_Upload].copy


def uploaded_bytes() -> int:
    upload = (_made.get() or {}).get(_Upload)
    return 0 if upload is None else upload.copy.nbytes


def forget_upload() -> None:
    """Free the memory. What is asked for later is uploaded again."""
    (_made.get() or {}).pop(_Upload, None)
