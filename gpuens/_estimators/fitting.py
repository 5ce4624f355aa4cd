"""What every estimator's `fit` has in common."""

from collections.abc import Callable
from functools import wraps
from numbers import Integral
from typing import Any, cast

import numpy as np
from sklearn.ensemble._bootstrap import _get_n_samples_bootstrap
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_is_fitted

from .._engine.data.sampling import Bootstrap
from ..backend.cuda.probe import release_memory
from .base import Estimator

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
        estimator._validate_params()
        draft = object.__new__(type(estimator))
        given = {
            name: vars(estimator)[name]
            for name in estimator._parameter_constraints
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


def check_fitted_model(model: Any) -> None:
    kind = type(model)
    if not isinstance(model, Estimator):
        raise ValueError(
            f"A {kind.__name__} from {kind.__module__} is not a gpuens model. Of a search pass "
            "best_estimator_, and of a pipeline its last step."
        )
    check_is_fitted(model)


def require_unchanged(model: Any, name: str, fitted: int) -> None:
    """Anyone may edit a public attribute, and kernels check no index."""
    if (now := getattr(model, name)) != fitted:
        raise ValueError(f"{name} is {now!r}, but the model was fitted with {fitted}.")


def draw_seeds(random_state: Any, n: int) -> np.ndarray:
    return check_random_state(random_state).randint(np.iinfo(np.int32).max, size=n)


def _are_counts(weights: np.ndarray | None) -> bool:
    return weights is not None and bool((weights == 1).any() and (weights == weights.round()).all())


def plan_bootstrap(n_rows: int, max_samples: Any, weights: Any, replace: bool = True) -> Bootstrap:
    n_live = n_rows if weights is None else int(np.count_nonzero(weights))
    # A fraction is one of the rows, which only counts repeat. Other weights may have any scale.
    counts = weights if replace and _are_counts(weights) else None
    n_draws = int(_get_n_samples_bootstrap(n_live, max_samples, counts))
    limit = _MAX_DRAWS if replace else n_live
    if n_draws > limit:
        how = "" if replace else " without replacement"
        raise ValueError(f"max_samples asks for {n_draws:,} draws{how}; the limit is {limit:,}.")
    return Bootstrap(n_rows, n_draws, None if weights is None else weights.copy(), replace)


def store_parameters(estimator: Any, arguments: dict[str, Any]) -> None:
    """Keep the arguments of `__init__`, its `locals()`, as attributes."""
    vars(estimator).update((name, value) for name, value in arguments.items() if name != "self")
