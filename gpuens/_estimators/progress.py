"""The progress bar that `verbose` turns on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

#: On a worker of a cluster it is told instead, so that the bar can be where the user is.
LISTENER: ContextVar[Callable[..., None] | None] = ContextVar("listener", default=None)


@contextmanager
def progress(estimator: Any, total: int, unit: str) -> Iterator[Callable[..., None]]:
    """Gives a function of the number of units just finished, and of figures to show by name."""
    if (listener := LISTENER.get()) is not None:
        yield listener
        return
    if not estimator.verbose:
        yield lambda n_more, **figures: None
        return
    from tqdm.auto import tqdm

    with tqdm(total=total, unit=unit, desc=type(estimator).__name__) as bar:

        def advance(n_more: int, **figures: float) -> None:
            bar.set_postfix(figures, refresh=False)
            bar.update(n_more)

        yield advance
