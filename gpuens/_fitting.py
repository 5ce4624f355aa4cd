"""What every estimator's `fit` has in common."""

from collections.abc import Callable
from functools import wraps
from numbers import Integral
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval

Method = TypeVar("Method", bound=Callable[..., Any])

DEVICE_CONSTRAINTS: dict[str, list[Any]] = {
    "device": [str],
    "n_jobs": [
        None,
        Interval(Integral, 1, None, closed="left"),
        Interval(Integral, None, -1, closed="right"),
    ],
}


def all_or_nothing(fit: Method) -> Method:
    """Validate the parameters, and fit a copy, so that a failure leaves the estimator as it was."""

    @wraps(fit)
    def guarded(estimator: Any, *args: Any, **kwargs: Any) -> Any:
        estimator._validate_params()
        draft = object.__new__(type(estimator))
        vars(draft).update(vars(estimator))
        fit(draft, *args, **kwargs)
        estimator.__dict__ = vars(draft)
        return estimator

    return cast(Method, guarded)


def draw_seeds(random_state: Any, n: int) -> np.ndarray:
    return check_random_state(random_state).randint(np.iinfo(np.int32).max, size=n)


def store_parameters(estimator: Any, arguments: dict[str, Any]) -> None:
    """Keep the arguments of `__init__`, its `locals()`, as attributes."""
    vars(estimator).update((name, value) for name, value in arguments.items() if name != "self")
