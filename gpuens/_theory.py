"""Why a majority vote beats its members."""

from typing import Any

import numpy as np
from scipy import stats


def ensemble_error(n_classifiers: Any, error: Any) -> Any:
    """Compute the probability that at least half of n independent classifiers are wrong.

    Parameters
    ----------
    n_classifiers : int or array-like of int
        The number of classifiers, at least 1. Half of an odd number is rounded up.
    error : float or array-like of float
        The probability that each one is wrong, from 0 to 1.

    Returns
    -------
    float or ndarray
        The upper tail of the binomial distribution. Arrays broadcast against each other.

    Examples
    --------
    >>> from gpuens import ensemble_error
    >>> ensemble_error(11, 0.25)
    0.03432750701904297
    >>> ensemble_error([1, 3, 5], 0.1).round(5)
    array([0.1    , 0.028  , 0.00856])
    """
    n, chance = np.asarray(n_classifiers), np.asarray(error)
    if n.dtype.kind not in "iuf" or not (np.isfinite(n) & (n >= 1) & (n == np.floor(n))).all():
        raise ValueError(f"n_classifiers must be a positive integer, not {n_classifiers!r}.")
    if chance.dtype.kind not in "iuf" or not ((chance >= 0) & (chance <= 1)).all():
        raise ValueError(f"error must be a number from 0 to 1, not {error!r}.")
    n = n.astype(np.float64)
    result = stats.binom.sf(np.ceil(n / 2) - 1, n, chance.astype(np.float64))
    return result if result.ndim else float(result)
