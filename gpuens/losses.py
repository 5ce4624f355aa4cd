"""Losses for gradient boosting: the built-in ones, and the base class of your own."""

import copy
import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy.optimize import minimize_scalar

from ._engine.boosting import formulas
from ._engine.boosting.objective import Objective, by_array_code, by_formula, by_softmax
from ._engine.collective import LOCAL, Communicator
from ._engine.numeric import links

__all__ = [
    "AbsoluteError",
    "Exponential",
    "Gamma",
    "Huber",
    "LogLoss",
    "Loss",
    "Poisson",
    "Quantile",
    "SquaredError",
    "Tweedie",
]

#: No class starts with a lower chance than this.
_RAREST = 1e-15
#: On a logarithmic scale. Where the curvature vanishes, a Newton step would have no bound.
_MAX_LOG_STEP = 5.0


class Loss(ABC):
    """Define a loss of your own for gradient boosting by subclassing this.

    Only `evaluate` is required. Override `to_output` for a link function, and `baseline` to skip
    the numerical search for the best constant. Keep each argument of `__init__` as an attribute of
    the same name, so that a search can set it.

    Attributes
    ----------
    max_step : float
        The largest magnitude of a leaf's value, before the learning rate: infinite, unless a
        subclass sets it. Set it if the hessian can vanish.

    Examples
    --------
    >>> import numpy as np
    >>> from gpuens import GradientBoostingRegressor
    >>> from gpuens.losses import Loss
    >>> class PseudoHuber(Loss):
    ...     def evaluate(self, y, raw, xp):
    ...         root = xp.sqrt(1 + (raw - y) ** 2)
    ...         return root - 1, (raw - y) / root, 1 / root
    >>> X = np.linspace(0, 1, 100)[:, None]
    >>> GradientBoostingRegressor(loss=PseudoHuber()).fit(X, X[:, 0]).score(X, X[:, 0]) > 0.99
    True
    """

    #: The largest value of a leaf, before the learning rate.
    max_step: ClassVar[float] = math.inf

    @abstractmethod
    def evaluate(self, y: Any, raw: Any, xp: Any) -> tuple[Any, Any, Any]:
        """Compute each row's loss, gradient and hessian.

        Parameters
        ----------
        y : ndarray of shape (n_samples,)
            The targets; for a classifier, indices into `classes_`.
        raw : ndarray of shape (n_samples,) or (n_samples, n_classes)
            The raw scores. A classifier's are log-odds, or a column for each class if there are
            over two.
        xp : module
            NumPy or CuPy, whichever the arrays belong to.

        Returns
        -------
        loss : ndarray of shape (n_samples,)
            Each row's loss, before any weights.
        gradient : ndarray
            Its first derivative by `raw`, in the shape of `raw`.
        hessian : ndarray or float
            Its second derivative in that shape, or any positive stand-in, or one number for all.
            Its sign is dropped.
        """

    def to_output(self, raw: np.ndarray) -> np.ndarray:
        """Convert raw scores to outputs: the inverse link function, by default the identity.

        Parameters
        ----------
        raw : ndarray
            The raw scores.

        Returns
        -------
        ndarray
            A regressor's predictions, or a classifier's log-odds.
        """
        return raw

    def from_output(self, output: np.ndarray) -> np.ndarray:
        """Convert outputs to raw scores: the link function, which undoes `to_output`.

        Only an `init` estimator needs it. A subclass that overrides `to_output` must then override
        this too.

        Parameters
        ----------
        output : ndarray
            A regressor's predictions, or a classifier's log-odds.

        Returns
        -------
        ndarray
            The raw scores.
        """
        if type(self).to_output is not Loss.to_output:
            raise ValueError(f"With init, the loss {self!r} needs a from_output method.")
        return output

    def baseline(self, y: np.ndarray, weights: np.ndarray | None) -> float:
        """Find the constant raw score of lowest mean loss, by a numerical search.

        With more than two classes it is not called: boosting starts from the class priors.

        Parameters
        ----------
        y : ndarray of shape (n_samples,)
            The targets; for a classifier, indices into `classes_`.
        weights : ndarray of shape (n_samples,) or None
            The rows' weights. None weights them equally.

        Returns
        -------
        float
            The raw score from which boosting starts.
        """

        def mean_loss(raw: float) -> float:
            return np.average(self._checked(y.copy(), np.full(len(y), raw), np)[0], weights=weights)

        with np.errstate(all="ignore"):
            found = minimize_scalar(mean_loss)
        if not np.isfinite(found.fun) or not np.isfinite(found.x):
            raise ValueError(f"The loss {self!r} is not finite, or has no best constant score.")
        return float(found.x)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the arguments of `__init__` that the loss keeps as attributes of the same name.

        Parameters
        ----------
        deep : bool, default=True
            Whether to add the parameters of those that have their own, as `outer__inner`.

        Returns
        -------
        dict
            Their values by name.
        """
        params = {name: getattr(self, name) for name in self._arguments() if hasattr(self, name)}
        for name, value in list(params.items()) if deep else ():
            if hasattr(value, "get_params") and not isinstance(value, type):
                params |= {f"{name}__{key}": each for key, each in value.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Change parameters by running `__init__` again, so that its checks and results hold.

        Parameters
        ----------
        **params : dict
            New values, by the names that `get_params` gives.

        Returns
        -------
        self
            The changed loss.

        Raises
        ------
        ValueError
            If a name is unknown, or the loss does not keep all its arguments under their names.
        """
        arguments = self.get_params(deep=False)
        if lost := [name for name in self._arguments() if name not in arguments]:
            raise ValueError(f"To be changed, {self!r} must keep {lost} as attributes so named.")
        if unknown := [name for name in params if name.partition("__")[0] not in arguments]:
            raise ValueError(
                f"Invalid parameters {unknown} for {self!r}. Valid ones are {list(arguments)}."
            )
        arguments |= {name: value for name, value in params.items() if "__" not in name}
        for name, value in params.items():
            outer, _, inner = name.partition("__")
            if inner:
                arguments[outer] = copy.deepcopy(arguments[outer]).set_params(**{inner: value})
        type(self)(**arguments)  # a refusal must leave the loss as it was
        type(self).__init__(self, **arguments)
        return self

    def _arguments(self) -> list[str]:
        return list(inspect.signature(type(self)).parameters)

    def __sklearn_clone__(self) -> Self:
        """A copy, so a loss need not follow scikit-learn's rules for `__init__`."""
        return copy.deepcopy(self)

    def _check_targets(self, y: np.ndarray) -> None:
        """Any finite targets will do, unless a subclass says otherwise."""
        return

    def _checked(self, y: Any, raw: Any, xp: Any) -> list[Any]:
        terms = self.evaluate(y, raw, xp)
        if not isinstance(terms, tuple | list) or len(terms) != 3:
            raise ValueError(f"The loss {self!r} must return a value, a gradient and a hessian.")
        arrays = [xp.asarray(each) for each in terms]
        if arrays[2].ndim == 0:
            arrays[2] = xp.broadcast_to(arrays[2], raw.shape)
        shapes = y.shape, raw.shape, raw.shape
        for name, array, shape in zip(
            ("value", "gradient", "hessian"), arrays, shapes, strict=True
        ):
            if array.shape != shape:
                raise ValueError(
                    f"The loss {self!r} gave a {name} of shape {array.shape}, not {shape}."
                )
        return arrays

    def _objective(self, n_outputs: int) -> Objective:
        return Objective(repr(self), partial(by_array_code, self._checked), max_step=self.max_step)

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={x!r}" for name, x in self.get_params(deep=False).items())
        return f"{type(self).__name__}({arguments})"


class _Compiled(Loss):
    """Its formula runs inside the kernels. `evaluate` runs the same one, on NumPy arrays."""

    _formula: ClassVar[Callable[..., Any]]
    #: What scikit-learn's `train_score_` is, as a multiple of the loss.
    _score_factor = 1.0

    @property
    def _parameter(self) -> float:
        return 0.0

    def _parameter_for(self, y: np.ndarray, raw: np.ndarray) -> float:
        return self._parameter

    def evaluate(self, y: Any, raw: Any, xp: Any = np) -> tuple[Any, Any, Any]:
        """Compute each row's loss, gradient and hessian.

        Parameters
        ----------
        y : ndarray of shape (n_samples,)
            The targets; for a classifier, indices into `classes_`.
        raw : ndarray of shape (n_samples,) or (n_samples, n_classes)
            The raw scores. Only `LogLoss` takes a column for each class.
        xp : module, default=np
            NumPy or CuPy, whichever the arrays belong to.

        Returns
        -------
        loss : ndarray of shape (n_samples,)
            Each row's loss, before any weights.
        gradient : ndarray
            Its first derivative by `raw`, in the shape of `raw`.
        hessian : ndarray
            Its second derivative in that shape; 1 for the absolute, Huber and quantile losses.
        """
        if xp is np:
            return formulas.on_host(type(self)._formula, self._parameter_for(y, raw), y, raw)
        return tuple(map(xp.asarray, _Compiled.evaluate(self, xp.asnumpy(y), xp.asnumpy(raw))))

    def baseline(
        self, y: np.ndarray, weights: np.ndarray | None, comm: Communicator = LOCAL
    ) -> float:
        """Compute the weighted mean of y.

        Parameters
        ----------
        y : ndarray of shape (n_samples,)
            The targets; for a classifier, indices into `classes_`.
        weights : ndarray of shape (n_samples,) or None
            The rows' weights. None weights them equally.
        comm : object, default=LOCAL
            For `gpuens.dask` only: the workers that share the rows. By default there is one.

        Returns
        -------
        float
            The raw score from which boosting starts.
        """
        lowest = comm.allreduce_min(np.min(y, initial=np.inf))
        if weights is None:
            return float(lowest + comm.total(y - lowest) / comm.allreduce_sum(len(y)))
        return float(lowest + comm.total((y - lowest) * weights) / comm.total(np.asarray(weights)))

    def _objective(self, n_outputs: int) -> Objective:
        objective = super()._objective(n_outputs)
        if type(self).evaluate is _Compiled.evaluate:
            formula = partial(by_formula, type(self)._formula)
            objective = replace(objective, evaluation=by_softmax if n_outputs > 1 else formula)
        # Each class's step assumes that the others stand still.
        damping = (n_outputs - 1) / n_outputs if n_outputs > 1 else 1.0
        return replace(
            objective, parameter=self._parameter, damping=damping, score_factor=self._score_factor
        )


class SquaredError(_Compiled):
    """Half the squared error, for the mean: `loss="squared_error"`.

    Attributes
    ----------
    max_step : float
        The largest magnitude of a leaf's value, before the learning rate: infinite.

    Examples
    --------
    >>> from gpuens.losses import SquaredError
    >>> SquaredError().evaluate([1.0], [4.0])
    (array([4.5]), array([3.]), array([1.]))
    """

    _formula = formulas.squared_error
    _score_factor = 2.0


class _Robust(_Compiled):
    _leaf_quantile = 0.5

    def baseline(self, y: np.ndarray, weights: np.ndarray | None) -> float:  # type: ignore[override]
        """Compute the weighted median of y, or for `Quantile` its quantile `alpha`.

        The result is a value of y, never an interpolation.

        Parameters
        ----------
        y : ndarray of shape (n_samples,)
            The targets; for a classifier, indices into `classes_`.
        weights : ndarray of shape (n_samples,) or None
            The rows' weights. None weights them equally.

        Returns
        -------
        float
            The raw score from which boosting starts.
        """
        return float(np.quantile(y, self._leaf_quantile, method="inverted_cdf", weights=weights))

    def _objective(self, n_outputs: int) -> Objective:
        return replace(super()._objective(n_outputs), leaf_quantile=self._leaf_quantile)


def _check_share(name: str, value: float) -> None:
    if not 0 < value < 1:
        raise ValueError(f"{name} must be above 0 and below 1, not {value!r}.")


class AbsoluteError(_Robust):
    """The absolute error, for the median: `loss="absolute_error"`.

    Attributes
    ----------
    max_step : float
        The largest magnitude of a leaf's value, before the learning rate: infinite.

    Examples
    --------
    >>> from gpuens.losses import AbsoluteError
    >>> AbsoluteError().baseline([1.0, 2.0, 90.0], None)
    2.0
    """

    _formula = formulas.absolute_error


@dataclass(frozen=True)
class Quantile(_Robust):
    """The pinball loss, for a quantile: `loss="quantile"`.

    Parameters
    ----------
    alpha : float, default=0.9
        The quantile to predict, above 0 and below 1.

    Attributes
    ----------
    max_step : float
        The largest magnitude of a leaf's value, before the learning rate: infinite.

    Examples
    --------
    >>> from gpuens.losses import Quantile
    >>> Quantile(0.75).evaluate([1.0, 1.0], [0.0, 2.0])[0]
    array([0.75, 0.25])
    """

    alpha: float = 0.9
    _formula = formulas.pinball

    def __post_init__(self) -> None:
        _check_share("alpha", self.alpha)

    @property
    def _parameter(self) -> float:
        return self.alpha

    _leaf_quantile = _parameter  # type: ignore[assignment]


@dataclass(frozen=True)
class Huber(_Robust):
    """The Huber loss, quadratic for small errors and linear for large ones: `loss="huber"`.

    The boundary is found anew in each round, and in `evaluate` from the given arrays.

    Parameters
    ----------
    alpha : float, default=0.9
        The quantile of the absolute errors at which the loss turns linear, above 0 and below 1.

    Attributes
    ----------
    max_step : float
        The largest magnitude of a leaf's value, before the learning rate: infinite.

    Examples
    --------
    >>> from gpuens.losses import Huber
    >>> Huber(0.5).evaluate([0.0, 0.0, 0.0], [1.0, 2.0, 50.0])[1]
    array([1., 2., 2.])
    """

    alpha: float = 0.9
    _formula = formulas.huber

    def __post_init__(self) -> None:
        _check_share("alpha", self.alpha)

    def _parameter_for(self, y: np.ndarray, raw: np.ndarray) -> float:
        return float(np.quantile(np.abs(np.subtract(y, raw)), self.alpha, method="inverted_cdf"))

    def _objective(self, n_outputs: int) -> Objective:
        return replace(super()._objective(n_outputs), inlier_share=self.alpha)


class _LogLink(_Compiled):
    """The raw score is the logarithm of the prediction. Terms in y alone are left out."""

    max_step = _MAX_LOG_STEP

    def to_output(self, raw: np.ndarray) -> np.ndarray:
        """Convert raw scores to predictions, by the exponential function.

        Parameters
        ----------
        raw : ndarray
            The raw scores.

        Returns
        -------
        ndarray
            The predictions, which are positive.
        """
        return links.exp(raw)

    def from_output(self, output: np.ndarray) -> np.ndarray:
        """Convert predictions to raw scores, by the logarithm.

        Parameters
        ----------
        output : ndarray
            The predictions, which are positive.

        Returns
        -------
        ndarray
            The raw scores.
        """
        if output.min() <= 0:
            raise ValueError(f"With the loss {self!r}, init must predict positive values.")
        return links.log(output)

    def baseline(
        self, y: np.ndarray, weights: np.ndarray | None, comm: Communicator = LOCAL
    ) -> float:
        """Compute the logarithm of the weighted mean of y.

        Parameters
        ----------
        y : ndarray of shape (n_samples,)
            The targets; for a classifier, indices into `classes_`.
        weights : ndarray of shape (n_samples,) or None
            The rows' weights. None weights them equally.
        comm : object, default=LOCAL
            For `gpuens.dask` only: the workers that share the rows. By default there is one.

        Returns
        -------
        float
            The raw score from which boosting starts.
        """
        mean = super().baseline(y, weights, comm)
        if mean <= 0:
            raise ValueError(f"The loss {self!r} needs a y with a positive sum.")
        return float(links.log(mean))

    def _check_targets(self, y: np.ndarray) -> None:
        if y.min() < 0:
            raise ValueError(f"The loss {self!r} needs a y with no negative value.")


class Poisson(_LogLink):
    """Half the Poisson deviance, for counts and rates: `loss="poisson"`.

    The raw score is the logarithm of the prediction, and terms in y alone are left out. y must not
    be negative.

    Attributes
    ----------
    max_step : float
        The largest magnitude of a leaf's value, before the learning rate: 5.

    Examples
    --------
    >>> from gpuens.losses import Poisson
    >>> Poisson().evaluate([3.0], [0.0])[1]
    array([-2.])
    """

    _formula = formulas.poisson


class Gamma(_LogLink):
    """Half the gamma deviance, for positive amounts: `loss="gamma"`.

    The raw score is the logarithm of the prediction, and terms in y alone are left out. y must be
    positive.

    Attributes
    ----------
    max_step : float
        The largest magnitude of a leaf's value, before the learning rate: 5.

    Examples
    --------
    >>> from gpuens.losses import Gamma
    >>> Gamma().evaluate([3.0], [0.0])[2]
    array([3.])
    """

    _formula = formulas.gamma

    def _objective(self, n_outputs: int) -> Objective:
        # The hessian is 1 on average, but vanishes for a small y.
        return replace(super()._objective(n_outputs), min_hessian=1.0, regularizes_zeros=True)

    def _check_targets(self, y: np.ndarray) -> None:
        if y.min() <= 0:
            raise ValueError(f"The loss {self!r} needs a y with only positive values.")


@dataclass(frozen=True)
class Tweedie(_LogLink):
    """Half the Tweedie deviance, for amounts that are often zero: `loss="tweedie"`.

    The raw score is the logarithm of the prediction, and terms in y alone are left out. y must not
    be negative.

    Parameters
    ----------
    power : float, default=1.5
        The variance's exponent in the mean, above 1 (Poisson) and below 2 (gamma).

    Attributes
    ----------
    max_step : float
        The largest magnitude of a leaf's value, before the learning rate: 5.

    Examples
    --------
    >>> from gpuens.losses import Tweedie
    >>> Tweedie(1.25).evaluate([0.0], [0.0])[2]
    array([0.75])
    """

    power: float = 1.5
    _formula = formulas.tweedie

    def __post_init__(self) -> None:
        _check_share("power - 1", self.power - 1)

    @property
    def _parameter(self) -> float:
        return self.power

    def _objective(self, n_outputs: int) -> Objective:
        return replace(
            super()._objective(n_outputs), regularizes_zeros=True, extra_hessian=self.power - 1
        )


class LogLoss(_Compiled):
    """The negative log-likelihood of two or more classes: `loss="log_loss"`.

    Attributes
    ----------
    max_step : float
        The largest magnitude of a leaf's value, before the learning rate: 5.

    Examples
    --------
    >>> from gpuens.losses import LogLoss
    >>> LogLoss().evaluate([1.0], [0.0])[1:]
    (array([-0.5]), array([0.25]))
    """

    _formula = formulas.logistic
    max_step = _MAX_LOG_STEP

    def baseline(
        self, y: np.ndarray, weights: np.ndarray | None, comm: Communicator = LOCAL
    ) -> float:
        """Compute the raw score that predicts the weighted frequencies of two classes.

        Parameters
        ----------
        y : ndarray of shape (n_samples,)
            The targets; for a classifier, indices into `classes_`.
        weights : ndarray of shape (n_samples,) or None
            The rows' weights. None weights them equally.
        comm : object, default=LOCAL
            For `gpuens.dask` only: the workers that share the rows. By default there is one.

        Returns
        -------
        float
            The raw score from which boosting starts.
        """
        negative, positive = log_priors(y, weights, 2, comm)
        return float(self.from_output(positive - negative))

    def _objective(self, n_outputs: int) -> Objective:
        return replace(super()._objective(n_outputs), score_factor=1.0 + (n_outputs == 1))


class Exponential(_Compiled):
    """The exponential loss of AdaBoost, for two classes: `loss="exponential"`.

    The raw score is half the log-odds.

    Attributes
    ----------
    max_step : float
        The largest magnitude of a leaf's value, before the learning rate: infinite.

    Examples
    --------
    >>> from gpuens.losses import Exponential
    >>> Exponential().evaluate([0.0], [0.0])
    (array([1.]), array([1.]), array([1.]))
    """

    _formula = formulas.exponential

    def to_output(self, raw: np.ndarray) -> np.ndarray:
        """Convert raw scores to log-odds, by doubling them.

        Parameters
        ----------
        raw : ndarray
            The raw scores.

        Returns
        -------
        ndarray
            The log-odds of the second class.
        """
        return 2 * raw

    def from_output(self, output: np.ndarray) -> np.ndarray:
        """Convert log-odds to raw scores, by halving them.

        Parameters
        ----------
        output : ndarray
            The log-odds of the second class.

        Returns
        -------
        ndarray
            The raw scores.
        """
        return output / 2

    baseline = LogLoss.baseline

    def _check_targets(self, y: np.ndarray) -> None:
        if y.max() > 1:
            raise ValueError("loss='exponential' is only suitable for a binary classification.")


def log_priors(
    y: np.ndarray, weights: np.ndarray | None, n_classes: int, comm: Communicator
) -> np.ndarray:
    if weights is None and n_classes == 2:  # several times sooner than a count by class
        n_positive = np.count_nonzero(np.equal(y, 1))
        totals = comm.allreduce_sum(np.array([len(y) - n_positive, n_positive]))
    else:
        weights = None if weights is None else np.asarray(weights)
        totals = comm.totals(np.asarray(y, np.intp), weights, n_classes)
    return links.log(np.maximum(totals / totals.sum(), _RAREST))


def check_targets(loss: Loss, y: np.ndarray) -> None:
    """Raises ValueError for a y outside the loss's domain."""
    loss._check_targets(y)


def objective_of(loss: Loss, n_outputs: int) -> Objective:
    """The loss as the engine takes it."""
    return loss._objective(n_outputs)
