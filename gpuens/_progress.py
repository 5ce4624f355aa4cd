"""The progress bar that `verbose` turns on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def progress(estimator: Any, total: int, unit: str) -> Iterator[Callable[..., None]]:
    """Gives a function of the number of units just finished, and of figures to show by name."""
    if not estimator.verbose:
        yield lambda n_more, **figures: None
        return
    from tqdm.auto import tqdm

    with tqdm(total=total, unit=unit, desc=type(estimator).__name__) as bar:

        def advance(n_more: int, **figures: float) -> None:
            bar.set_postfix(figures, refresh=False)
            bar.update(n_more)

        yield advance
