"""Figures. Each function draws on the matplotlib axes that it is given, and returns them."""

from typing import Any

import numpy as np

from ._extras import import_extra
from .theory import ensemble_error

__all__ = ["ensemble_error_curve"]


def _axes(ax: Any) -> Any:
    return import_extra("matplotlib.pyplot", "plot").subplots()[1] if ax is None else ax


def ensemble_error_curve(n_classifiers: Any = 11, *, ax: Any = None) -> Any:
    """`ensemble_error` against the members' error, for one or several sizes, with the diagonal.

    >>> from gpuens.plot import ensemble_error_curve
    >>> [line.get_label() for line in ensemble_error_curve([3, 11]).lines]
    ['3 voters', '11 voters', 'one member']
    """
    errors, sizes = np.linspace(0, 1, 401), np.ravel(n_classifiers)
    curves = ensemble_error(sizes[:, None], errors)
    ax = _axes(ax)
    for size, curve in zip(sizes, curves, strict=True):
        ax.plot(errors, curve, label=f"{int(size):,} voter{'s' * int(size > 1)}")
    ax.plot([0, 1], [0, 1], "--", color="grey", label="one member")
    ax.set(xlabel="Error of each member", ylabel="Error of the majority vote")
    ax.legend(loc="upper left")
    return ax
