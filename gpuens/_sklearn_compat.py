"""Every private name that gpuens takes from scikit-learn. No public one does these jobs."""

from typing import Any

from sklearn.ensemble._bagging import _consumes_sample_weight as consumes_sample_weight
from sklearn.ensemble._base import _set_random_states as set_random_states
from sklearn.ensemble._bootstrap import _get_n_samples_bootstrap as get_n_samples_bootstrap
from sklearn.ensemble._voting import _BaseVoting as BaseVoting
from sklearn.neighbors._base import KNeighborsMixin
from sklearn.utils import _safe_indexing as safe_indexing
from sklearn.utils._array_api import get_namespace_and_device
from sklearn.utils._openmp_helpers import _openmp_effective_n_threads as effective_n_threads
from sklearn.utils._param_validation import HasMethods, Interval, RealNotInt, StrOptions
from sklearn.utils.metadata_routing import _raise_for_params as raise_for_params
from sklearn.utils.validation import _check_method_params as check_method_params
from sklearn.utils.validation import _check_sample_weight as check_sample_weight
from sklearn.utils.validation import _num_samples as num_samples

__all__ = [
    "BaseVoting",
    "HasMethods",
    "Interval",
    "KNeighborsMixin",
    "RealNotInt",
    "StrOptions",
    "check_method_params",
    "check_sample_weight",
    "consumes_sample_weight",
    "effective_n_threads",
    "get_n_samples_bootstrap",
    "get_namespace_and_device",
    "num_samples",
    "parameter_constraints",
    "raise_for_params",
    "safe_indexing",
    "set_random_states",
    "validate_params",
]


def parameter_constraints(estimator: Any) -> dict[str, Any]:
    return estimator._parameter_constraints


def validate_params(estimator: Any) -> None:
    estimator._validate_params()
