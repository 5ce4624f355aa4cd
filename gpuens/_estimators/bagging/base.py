"""How bagging draws for its members, and which bag it puts them in."""

import copy
import warnings
from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, is_classifier
from sklearn.utils import get_tags
from sklearn.utils._param_validation import HasMethods, Interval, RealNotInt
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    _raise_for_params,
    process_routing,
)
from sklearn.utils.validation import check_is_fitted

from ..._engine.data.sampling import FEATURES, Bootstrap, draw_counts
from ..._inputs.features import DESCRIPTION
from ..._inputs.targets import read_weights
from ...backend import Device, get_device
from ..base import Estimator
from ..fitting import (
    DEVICE_CONSTRAINTS,
    all_or_nothing,
    draw_seeds,
    plan_bootstrap,
    store_parameters,
)
from ..members import LazyMembers, joins, on_device
from ..native_members import as_our_neighbors, as_our_tree
from ..out_of_bag import drop_oob_attributes
from ..progress import progress
from ..tree_params import check_row_count, n_drawn_features
from . import AnyBag, Draws, NeighborBag, TreeBag

_FITTED_BY_BAGS = ("_trees", "_templates", "_points", "_y", "_learners", *DESCRIPTION)


class Bagging(Estimator, MetaEstimatorMixin, BaseEstimator):
    _parameter_constraints: dict[str, list[Any]] = {
        "estimator": [HasMethods(["fit", "predict"]), None],
        "n_estimators": [Interval(Integral, 1, None, closed="left")],
        "max_samples": [
            None,
            Interval(Integral, 1, None, closed="left"),
            Interval(RealNotInt, 0, 1, closed="right"),
        ],
        "max_features": [
            Interval(Integral, 1, None, closed="left"),
            Interval(RealNotInt, 0, 1, closed="right"),
        ],
        "bootstrap": ["boolean"],
        "bootstrap_features": ["boolean"],
        "oob_score": ["boolean"],
        "warm_start": ["boolean"],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
        **DEVICE_CONSTRAINTS,
    }
    _default_member: Any
    _bag: Any
    _draws: Draws
    estimator: Any
    n_estimators: int
    max_samples: Any
    max_features: Any
    bootstrap: bool
    bootstrap_features: bool
    oob_score: bool
    warm_start: bool
    random_state: Any
    n_jobs: int | None
    device: str
    n_features_in_: int

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: bool = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        device: str = "auto",
    ) -> None:
        store_parameters(self, locals())

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Self:
        """Fit each member to its own draw of rows and features. Weights are chances of the draw.

        `fit_params` reach the members by scikit-learn's metadata routing.
        """
        _raise_for_params(fit_params, self, "fit")
        if self.oob_score and (self.warm_start or not self.bootstrap):
            needed = "warm_start=False" if self.bootstrap else "bootstrap=True"
            raise ValueError(f"Out of bag estimation only available if {needed}")
        n_kept = len(self) if self.warm_start and hasattr(self, "_draws") else 0
        if self.n_estimators < n_kept:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to "
                f"len(estimators_)={n_kept} when warm_start==True"
            )
        drop_oob_attributes(self)
        for name in () if n_kept else _FITTED_BY_BAGS:
            self.__dict__.pop(name, None)

        y = self._read_targets(y, learns=not n_kept)
        check_row_count(len(y))
        weights = read_weights(sample_weight, y)
        if weights is not None and not self.bootstrap:
            warnings.warn(
                f"When fitting {type(self).__name__} with sample_weight it is recommended to use "
                "bootstrap=True, got False. Weights only choose the rows that are drawn.",
                stacklevel=3,
            )
        bag = self._choose_bag(X, fit_params)
        if n_kept and not _are_alike(bag, self._bag):
            raise ValueError("With warm_start, the new members must be of the first fit's kind.")
        data = bag.read(self, X, y, weights, resumes=bool(n_kept))
        seeds = draw_seeds(self.random_state, self.n_estimators)[n_kept:]
        if not len(seeds):
            warnings.warn(
                "Warm-start fitting without increasing n_estimators does not fit new trees.",
                stacklevel=3,
            )
            return self

        device = get_device(self.device, self.n_jobs, bag.work(data, len(seeds)), X)
        rows = plan_bootstrap(len(y), self.max_samples, weights, replace=self.bootstrap)
        draws = Draws(seeds, [(rows, len(seeds))], device.run(self._draw_features, seeds))
        with progress(self, len(seeds), "member") as advance:
            bag.fit(self, device, data, draws, advance)
        self._bag, self._draws = bag, self._draws + draws if n_kept else draws
        self.estimator_ = self._member()
        if self.oob_score:
            self._score_out_of_bag(y, bag.out_of_bag(self, device, data), weights)
        return self

    def _member(self) -> Any:
        return self._default_member() if self.estimator is None else self.estimator

    def _choose_bag(self, X: Any, fit_params: dict[str, Any]) -> Any:
        member = self._member()
        tree, neighbors = as_our_tree(member), as_our_neighbors(member)
        ours = neighbors if tree is None else tree
        if (
            joins(ours, self.device)
            and is_classifier(ours) == is_classifier(self)
            and not fit_params
        ):
            if neighbors is not None:
                return NeighborBag(neighbors)
            is_fraction = not isinstance(self.max_features, Integral)
            if TreeBag.suits(
                tree, is_fraction and self.max_features == 1 and not self.bootstrap_features
            ):
                return TreeBag(tree)
            member = tree
        member = on_device(member, self.device)
        return AnyBag(member, self._route("fit", fit_params))

    def _draw_features(self, device: Device, seeds: np.ndarray) -> list[np.ndarray]:
        n_features = self.n_features_in_
        if isinstance(self.max_features, Integral) and int(self.max_features) > n_features:
            raise ValueError(f"max_features must be <= n_features, which is {n_features}.")
        n_draws = n_drawn_features(self.max_features, n_features)
        draw = Bootstrap(n_features, n_draws, replace=self.bootstrap_features, purpose=FEATURES)
        counts = device.to_host(draw_counts(device, draw.urn(device), seeds))
        return [np.arange(n_features).repeat(own) for own in counts]

    def _read_targets(self, y: Any, learns: bool) -> np.ndarray:
        """Class numbers, or floats of shape (n_rows, n_targets)."""
        raise NotImplementedError

    def _score_out_of_bag(self, y: np.ndarray, outputs: np.ndarray, weights: Any) -> None:
        raise NotImplementedError

    def _callees(self) -> dict[str, str]:
        """The members' method that serves each of the bagging's own."""
        if not is_classifier(self):
            return {"fit": "fit", "predict": "predict"}
        member = self._member()
        shares = "predict_proba" if hasattr(member, "predict_proba") else "predict"
        logs = "predict_log_proba" if hasattr(member, "predict_log_proba") else shares
        return {
            "fit": "fit",
            "predict": shares,
            "predict_proba": shares,
            "predict_log_proba": logs,
            "decision_function": "decision_function",
        }

    def _route(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        """The metadata that the members ask for."""
        _raise_for_params(params, self, method)
        return dict(process_routing(self, method, **params).estimator[self._callees()[method]])

    def _mean_output(self, X: Any, method: str, params: dict[str, Any]) -> np.ndarray:
        if not hasattr(self, "_bag"):
            check_is_fitted(self)
        routed = params and self._route(method, params)
        if routed and isinstance(self._bag, AnyBag):  # members in a batch take no metadata
            return self._bag.mean_output(self, X, self._callees()[method], routed)
        return self._bag.mean_output(self, X)

    @property
    def estimators_(self) -> Sequence[Any]:
        """The fitted members. Each takes `X[:, features]`, and predicts indices into `classes_`."""
        check_is_fitted(self)
        fitted = copy.copy(self)
        return LazyMembers(self._draws, len(self), lambda index: fitted._bag.member(fitted, index))

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each member drew, sorted, with repeats."""
        check_is_fitted(self)
        return list(self._draws.samples())

    @property
    def estimators_features_(self) -> list[np.ndarray]:
        """The features that each member drew, sorted, with repeats."""
        check_is_fitted(self)
        return [features.copy() for features in self._draws.features]

    def __len__(self) -> int:
        check_is_fitted(self)
        return len(self._draws.seeds)

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def get_metadata_routing(self) -> Any:
        mapping = MethodMapping()
        for caller, callee in self._callees().items():
            mapping.add(caller=caller, callee=callee)
        router = MetadataRouter(owner=self).add_self_request(self)
        return router.add(estimator=self._member(), method_mapping=mapping)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_bag")

    def __sklearn_tags__(self) -> Any:
        tags, accepted = super().__sklearn_tags__(), get_tags(self._member()).input_tags
        tags.input_tags.allow_nan, tags.input_tags.sparse = accepted.allow_nan, accepted.sparse
        return tags


def _are_alike(bag: Any, other: Any) -> bool:
    """Neighbours are searched together, so they must share their parameters too."""
    if isinstance(bag, NeighborBag) and isinstance(other, NeighborBag):
        return bag.template.get_params() == other.template.get_params()
    return type(bag) is type(other)
