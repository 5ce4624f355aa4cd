"""Results are NumPy arrays, unless `array_api_dispatch` asks for the input's kind."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

from sklearn import get_config

from .._sklearn_compat import get_namespace_and_device
from ..backend.cuda.probe import release_memory


def follows_input[Method: Callable[..., Any]](method: Method) -> Method:
    """Labels that are not numbers stay with NumPy, since no other library holds them."""

    @wraps(method)
    def following(estimator: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        result = method(estimator, X, *args, **kwargs)
        release_memory()
        if not get_config()["array_api_dispatch"] or not hasattr(X, "__dlpack__"):
            return result
        xp, _, device = get_namespace_and_device(X)

        def convert(array: Any) -> Any:
            return xp.asarray(array, device=device) if array.dtype.kind in "biuf" else array

        return list(map(convert, result)) if isinstance(result, list) else convert(result)

    return cast(Method, following)
