"""How bagging draws for its members, and which bag it puts them in."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, is_classifier
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from ..._engine.data.sampling import FEATURES, Bootstrap, draw_counts
from ..._inputs.targets import TargetSchema, read_weights
from ..._model.draws import Draws
from ..._model.fitted import FittedModel, TrainingHistory, model_of
from ..._model.predictors import MemberList, NeighborTable, TreeEnsemble
from ..._sklearn_compat import HasMethods, Interval, RealNotInt, raise_for_params
from ...backend import Device, get_device
from ..base import Classifier, Estimator, set_model
from ..fitting import (
    DEVICE_CONSTRAINTS,
    all_or_nothing,
    draw_seeds,
    n_members_kept,
    plan_bootstrap,
    store_parameters,
    warn_of_no_new_members,
)
from ..members import LazyMembers, joins, on_device
from ..native_members import as_our_neighbors, as_our_tree
from ..out_of_bag import out_of_bag_attributes
from ..progress import progress
from ..tree import DecisionTreeClassifier, DecisionTreeRegressor
from ..tree_params import check_row_count, n_drawn_features
from .generic import AnyBag
from .neighbors import NeighborBag
from .trees import TreeBag

_BAGS: dict[type, Any] = {TreeEnsemble: TreeBag, NeighborTable: NeighborBag, MemberList: AnyBag}


def choose_bag(
    bagging: Any, routed: dict[str, Any] | None = None
) -> TreeBag | NeighborBag | AnyBag:
    """Members that are to get `routed` metadata are fitted one by one."""
    member = unfitted_member(bagging)
    tree, neighbors = as_our_tree(member), as_our_neighbors(member)
    ours = neighbors if tree is None else tree
    if joins(ours, bagging.device) and is_classifier(ours) == is_classifier(bagging) and not routed:
        if neighbors is not None:
            return NeighborBag(neighbors)
        draws_all = not isinstance(bagging.max_features, Integral) and bagging.max_features == 1
        if TreeBag.suits(tree, draws_all and not bagging.bootstrap_features):
            return TreeBag(tree)
        member = tree
    return AnyBag(on_device(member, bagging.device), routed or {})


def unfitted_member(bagging: Any) -> Any:
    if bagging.estimator is not None:
        return bagging.estimator
    # The tags depend on the member, so they cannot be asked.
    return DecisionTreeClassifier() if isinstance(bagging, Classifier) else DecisionTreeRegressor()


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
    estimator: Any
    n_estimators: int
    max_samples: Any
    max_features: Any
    bootstrap: bool
    bootstrap_features: bool
    oob_score: bool
    warm_start: bool
    random_state: Any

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
        """Fit each member to its own draw of rows and features.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The training rows, in any form that the members take.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets: one column of class labels for a classifier, numbers for a regressor.
        sample_weight : array-like of shape (n_samples,) or None, default=None
            The rows' relative probabilities in the draw, finite and not negative. None makes them
            equal.
        **fit_params : dict
            Metadata for the members' `fit`, passed on by scikit-learn's metadata routing.

        Returns
        -------
        self
            The fitted estimator. If `fit` fails, the estimator stays as it was.
        """
        raise_for_params(fit_params, self, "fit")
        if self.oob_score and (self.warm_start or not self.bootstrap):
            needed = "warm_start=False" if self.bootstrap else "bootstrap=True"
            raise ValueError(f"Out of bag estimation only available if {needed}")
        earlier = self._earlier_model()
        n_kept = n_members_kept(self, earlier, "len(estimators_)")
        targets, y = self._read_targets(y, earlier.targets if earlier else None)
        check_row_count(len(y))
        weights = read_weights(sample_weight, y)
        if weights is not None and not self.bootstrap:
            warnings.warn(
                f"When fitting {type(self).__name__} with sample_weight it is recommended to use "
                "bootstrap=True, got False. Weights only choose the rows that are drawn.",
                stacklevel=3,
            )
        bag = choose_bag(self, self._route("fit", fit_params))
        if earlier is not None and not bag.can_extend(earlier.predictor):
            raise ValueError("With warm_start, the new members must be of the first fit's kind.")
        data = bag.read(type(self).__name__, X, y, targets, weights, earlier)
        seeds = draw_seeds(self.random_state, self.n_estimators)[n_kept:]
        attributes = {"estimator_": unfitted_member(self)}
        if earlier is not None and not len(seeds):
            warn_of_no_new_members()
            set_model(
                self, replace(earlier, history=replace(earlier.history, attributes=attributes))
            )
            return self

        device = get_device(self.device, self.n_jobs, bag.work(data, len(seeds)), X)
        rows = plan_bootstrap(len(y), self.max_samples, weights, replace=self.bootstrap)
        features = device.run(self._draw_features, data.features.n_features, seeds)
        draws = Draws(seeds, ((rows, len(seeds)),), features)
        with progress(self, len(seeds), "member") as advance:
            predictor = bag.fit(self, device, data, draws, earlier and earlier.predictor, advance)
        templates = bag.templates(len(seeds))
        if earlier is not None:
            draws, templates = earlier.draws + draws, earlier.history.templates + templates
        model = FittedModel(data.features, targets, predictor, draws)
        if self.oob_score:
            outputs = bag.out_of_bag(self, device, model, data.X)
            attributes |= out_of_bag_attributes(targets, y, outputs, weights)
        set_model(self, replace(model, history=TrainingHistory(templates, attributes=attributes)))
        return self

    def _draw_features(
        self, device: Device, n_features: int, seeds: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        if isinstance(self.max_features, Integral) and int(self.max_features) > n_features:
            raise ValueError(f"max_features must be <= n_features, which is {n_features}.")
        n_draws = n_drawn_features(self.max_features, n_features)
        draw = Bootstrap(n_features, n_draws, replace=self.bootstrap_features, purpose=FEATURES)
        counts = device.to_host(draw_counts(device, draw.urn(device), seeds))
        return tuple(np.arange(n_features).repeat(own) for own in counts)

    def _read_targets(
        self, y: Any, earlier: TargetSchema | None
    ) -> tuple[TargetSchema, np.ndarray]:
        """With class indices or values, of shape (n_rows, n_targets)."""
        raise NotImplementedError

    def _callees(self) -> dict[str, str]:
        """The members' method that serves each of the bagging's own."""
        if not is_classifier(self):
            return {"fit": "fit", "predict": "predict"}
        member = unfitted_member(self)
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
        raise_for_params(params, self, method)
        return dict(process_routing(self, method, **params).estimator[self._callees()[method]])

    def _mean_output(self, X: Any, method: str, params: dict[str, Any]) -> np.ndarray:
        bag, routed = _BAGS[type(model_of(self).predictor)], params and self._route(method, params)
        if routed and bag is AnyBag:  # members in a batch take no metadata
            return AnyBag.mean_output(self, X, self._callees()[method], routed)
        return bag.mean_output(self, X)

    @property
    def estimators_(self) -> Sequence[Any]:
        """The fitted members. Each takes `X[:, features]`, and predicts indices into `classes_`."""
        model = model_of(self)
        member = partial(_BAGS[type(model.predictor)].member, model, self.device)
        return LazyMembers(model.draws, len(self), member)

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each member drew, sorted, with repeats."""
        return list(model_of(self).draws.samples())

    @property
    def estimators_features_(self) -> list[np.ndarray]:
        """The features that each member drew, sorted, with repeats."""
        return [features.copy() for features in model_of(self).draws.features]

    def __len__(self) -> int:
        return len(model_of(self).draws.seeds)

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def get_metadata_routing(self) -> Any:
        """Describe how metadata is routed to the members.

        Returns
        -------
        sklearn.utils.metadata_routing.MetadataRouter
            The estimator's own requests, and the members' method that serves each of its methods.
        """
        mapping = MethodMapping()
        for caller, callee in self._callees().items():
            mapping.add(caller=caller, callee=callee)
        router = MetadataRouter(owner=self).add_self_request(self)
        return router.add(estimator=unfitted_member(self), method_mapping=mapping)

    def __sklearn_tags__(self) -> Any:
        tags, accepted = super().__sklearn_tags__(), get_tags(unfitted_member(self)).input_tags
        tags.input_tags.allow_nan, tags.input_tags.sparse = accepted.allow_nan, accepted.sparse
        return tags
