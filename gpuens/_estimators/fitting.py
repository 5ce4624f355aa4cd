"""What every estimator's `fit` has in common."""

import warnings
from collections.abc import Callable
from functools import wraps
from numbers import Integral
from typing import Any, cast

import numpy as np
from sklearn.utils import check_random_state

from .._engine.data.sampling import Bootstrap
from .._model.fitted import FittedModel
from .._sklearn_compat import (
    Interval,
    get_n_samples_bootstrap,
    parameter_constraints,
    validate_params,
)
from ..backend.cuda.probe import release_memory

_MAX_DRAWS = 2**31 - 1

DEVICE_CONSTRAINTS: dict[str, list[Any]] = {
    "device": [str],
    "n_jobs": [
        None,
        Interval(Integral, 1, None, closed="left"),
        Interval(Integral, None, -1, closed="right"),
    ],
}


def plain(parameters: dict[str, Any]) -> dict[str, Any]:
    """With Python's numbers for NumPy's, whose arithmetic wraps around."""
    return {name: x.item() if isinstance(x, np.generic) else x for name, x in parameters.items()}


def all_or_nothing[Method: Callable[..., Any]](fit: Method) -> Method:
    """Validate the parameters, and fit a copy, so that a failure leaves the estimator as it was."""

    @wraps(fit)
    def guarded(estimator: Any, *args: Any, **kwargs: Any) -> Any:
        validate_params(estimator)
        draft = object.__new__(type(estimator))
        given = {
            name: vars(estimator)[name]
            for name in parameter_constraints(estimator)
            if name in vars(estimator)
        }
        vars(draft).update(vars(estimator), **plain(given))
        try:
            fit(draft, *args, **kwargs)
        finally:
            release_memory()
        vars(draft).update(given)
        estimator.__dict__ = vars(draft)
        return estimator

    return cast(Method, guarded)


def n_members_kept(estimator: Any, earlier: FittedModel[Any] | None, counted: str) -> int:
    """How many members a warm start keeps. `counted` names them as scikit-learn's message does."""
    n_kept = 0 if earlier is None else len(earlier.draws.seeds)
    if estimator.n_estimators < n_kept:
        raise ValueError(
            f"n_estimators={estimator.n_estimators} must be larger or equal to "
            f"{counted}={n_kept} when warm_start==True"
        )
    return n_kept


def warn_of_no_new_members() -> None:
    warnings.warn(
        "Warm-start fitting without increasing n_estimators does not fit new trees.", stacklevel=4
    )


def draw_seeds(random_state: Any, n: int) -> np.ndarray:
    return check_random_state(random_state).randint(np.iinfo(np.int32).max, size=n)


def _are_counts(weights: np.ndarray | None) -> bool:
    return weights is not None and bool((weights == 1).any() and (weights == weights.round()).all())


def plan_bootstrap(n_rows: int, max_samples: Any, weights: Any, replace: bool = True) -> Bootstrap:
    n_live = n_rows if weights is None else int(np.count_nonzero(weights))
    # A fraction is one of the rows, which only counts repeat. Other weights may have any scale.
    counts = weights if replace and _are_counts(weights) else None
    n_draws = int(get_n_samples_bootstrap(n_live, max_samples, counts))
    limit = _MAX_DRAWS if replace else n_live
    if n_draws > limit:
        how = "" if replace else " without replacement"
        raise ValueError(f"max_samples asks for {n_draws:,} draws{how}; the limit is {limit:,}.")
    return Bootstrap(n_rows, n_draws, None if weights is None else weights.copy(), replace)


def store_parameters(estimator: Any, arguments: dict[str, Any]) -> None:
    """Keep the arguments of `__init__`, its `locals()`, as attributes."""
    vars(estimator).update((name, value) for name, value in arguments.items() if name != "self")
