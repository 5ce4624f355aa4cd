"""How gradient boosting is fitted and evaluated, whatever it predicts."""

import warnings
from collections.abc import Callable, Iterator
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, is_regressor

from ..._engine import workload
from ..._engine.boosting.gradient import GradientRounds, GradientTask
from ..._engine.boosting.objective import Objective
from ..._engine.cache import derived
from ..._engine.data.columns import by_columns, by_rows
from ..._engine.hist_grower.records import IN_BAG, VALIDATION
from ..._engine.predict.prediction import predict_sums
from ..._engine.tree.flat import concatenate, is_leaf
from ..._inputs.targets import TargetSchema
from ..._model.fitted import FittedModel, model_of
from ..._model.prediction import leaves_of, prepare, start_scores
from ..._sklearn_compat import Interval, StrOptions
from ...backend import Device, get_device
from ..base import Estimator, set_model
from ..fitting import draw_seeds, n_members_kept
from ..members import inherit_parameters, member_template, tree_members
from ..progress import progress
from ..tree import DecisionTreeRegressor
from ..tree_params import GROWTH_CONSTRAINTS, check_row_count, growth_limits
from .early_stopping import Patience, best_round
from .history import Start, with_rounds
from .samples import Sample, joined_weights

BOOSTING_CONSTRAINTS: dict[str, list[Any]] = {
    **GROWTH_CONSTRAINTS,
    "learning_rate": [Interval(Real, 0.0, None, closed="left")],
    "n_estimators": [Interval(Integral, 1, None, closed="left")],
    "subsample": [Interval(Real, 0.0, 1.0, closed="right")],
    "verbose": ["verbose"],
    "warm_start": ["boolean"],
    "validation_fraction": [Interval(Real, 0.0, 1.0, closed="neither")],
    "n_iter_no_change": [Interval(Integral, 1, None, closed="left"), None],
    "tol": [Interval(Real, 0.0, None, closed="left")],
    "l2_regularization": [Interval(Real, 0.0, None, closed="left")],
    "max_bins": [Interval(Integral, 2, 255, closed="both")],
}
RETIRED_CRITERIA = [StrOptions({"deprecated", "friedman_mse", "squared_error"})]


class BoostedModel(Estimator, MetaEstimatorMixin, BaseEstimator):
    """Raw scores are a start plus the sum of the trees, whose leaves include the learning rate."""

    n_estimators: int
    n_iter_no_change: int | None
    learning_rate: float
    subsample: float
    l2_regularization: float
    max_bins: int
    max_depth: int | None
    tol: float
    validation_fraction: float
    warm_start: bool
    random_state: Any

    def _earlier_model(self) -> FittedModel[Any] | None:
        if getattr(self, "criterion", "deprecated") != "deprecated":
            warnings.warn(
                "The parameter `criterion` is deprecated. As in scikit-learn it has no effect.",
                FutureWarning,
                stacklevel=4,
            )
        earlier = super()._earlier_model()
        n_members_kept(self, earlier, "estimators_.shape[0]")
        return earlier

    def _validation_seed(self, earlier: FittedModel[Any] | None) -> int:
        """A warm start holds out the same rows."""
        seed = None if earlier is None else earlier.history.validation_seed
        return int(draw_seeds(self.random_state, 1)[0]) if seed is None else seed

    def _boost(
        self,
        start: Start,
        samples: list[Sample],
        first_scores: list[Any],
        objective: Objective,
        monitor: Callable[..., Any] | None = None,
    ) -> None:
        """Fit the first sample and validate on any second, each from its `first_scores`."""
        comm = samples[0].comm
        check_row_count(comm.allreduce_sum(sum(len(each.rows) for each in samples)))
        seeds = draw_seeds(self.random_state, self.n_estimators)[start.n_rounds :]
        if not len(seeds):
            return
        n_outputs, n_rows = start.n_outputs, comm.allreduce_sum(len(samples[0].rows))
        shape = n_rows, samples[0].X.shape[1]
        work = workload.of_boosting(shape, len(seeds), n_outputs, self.max_depth)
        device = get_device(self.device, self.n_jobs, work, samples[0].X)
        own_starts = []
        for sample, scores in zip(samples, first_scores, strict=True):
            if start.earlier is not None:
                scores = device.run(
                    predict_sums, start.earlier.predictor.trees, by_rows(sample.X), scores
                )
            own = scores[sample.rows] if np.ndim(scores) == 2 else np.full((1, n_outputs), scores)
            own_starts.append(own.T)
        weights, weight_scale = joined_weights(samples)
        task = GradientTask(
            parts=[(by_columns(each.X), each.rows) for each in samples],
            categorical=start.features.is_categorical(),
            y=samples[0].y if len(samples) == 1 else np.concatenate([each.y for each in samples]),
            regresses=is_regressor(self),
            weights=weights,
            starts=own_starts,
            weight_scale=weight_scale,
            objective=objective,
            limits=growth_limits(self, n_rows, start.features, start.targets),
            max_bins=self.max_bins,
            learning_rate=float(self.learning_rate),
            subsample=float(self.subsample),
            l2=float(self.l2_regularization),
            comm=comm,
        )
        device.run(self._run_rounds, start, task, seeds, monitor)

    def _run_rounds(
        self, device: Device, start: Start, task: GradientTask, seeds: np.ndarray, monitor: Any
    ) -> None:
        trees, losses, n_kept = [], [], start.n_rounds
        if start.earlier is not None:
            trees = [start.earlier.predictor.trees]
            losses = [start.earlier.history.losses[: n_kept + 1].copy()]  # type: ignore[index]
        validates, patience, most = len(task.parts) > 1, None, len(seeds)
        if validates and self.n_iter_no_change:
            patience = Patience(self.n_iter_no_change, self.tol)
            most = max(self.n_iter_no_change, 16)
        tree = inherit_parameters(DecisionTreeRegressor(), self)
        template = member_template(tree, start.features, TargetSchema())

        def keep(only_best: bool) -> None:
            trees[:], history = [concatenate(trees)], np.concatenate(losses)
            n_rounds = best_round(history[1:, VALIDATION]) if only_best else len(history) - 1
            set_model(self, with_rounds(start, task, trees[0], seeds, history, n_rounds, template))

        with progress(self, len(seeds), "round") as advance:
            for batch in GradientRounds(device, task, len(seeds)).run(
                seeds, 1 if monitor else most
            ):
                if validates and n_kept and len(losses) == 1:
                    opening, earlier = batch.losses[0, VALIDATION], start.validation_scores()
                    is_same_data = np.isclose(opening, earlier[-1], rtol=1e-12, atol=0)
                    if patience and is_same_data:
                        patience.recall(earlier)
                    if patience or not is_same_data:  # earlier rounds compete only as a whole
                        losses[0][:-1, VALIDATION], losses[0][-1, VALIDATION] = np.nan, opening
                verdicts = [
                    bool(patience and patience.is_over(x)) for x in batch.losses[1:, VALIDATION]
                ]
                n_rounds = verdicts.index(True) + 1 if any(verdicts) else len(verdicts)
                losses.append(batch.losses[bool(losses) : n_rounds + 1])
                trees.append(batch.trees.part(0, n_rounds * task.n_outputs))
                advance(n_rounds, loss=losses[-1][-1, VALIDATION if validates else IN_BAG])
                if monitor:
                    keep(only_best=False)
                    verdicts.append(monitor(len(self) - 1, self, {}))
                if any(verdicts):
                    break
        keep(only_best=patience is not None)

    def _attributes_of(self, model: FittedModel[Any]) -> dict[str, Any]:
        n_rounds, n_outputs = len(model.draws.seeds), model.predictor.trees.n_outputs
        counts = {"n_estimators_": n_rounds, "n_trees_per_iteration_": n_outputs}
        return super()._attributes_of(model) | counts

    def _staged_raw_scores(self, X: Any) -> Iterator[np.ndarray]:
        device, trees, numbers = prepare(self, X)
        raw, step = start_scores(self.model_.predictor, self.model_.targets, X), trees.n_outputs
        for first in range(0, len(trees), step):
            raw = device.run(predict_sums, trees.part(first, first + step), numbers, raw)
            yield raw.copy()

    def apply(self, X: Any) -> np.ndarray:
        """Find the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.

        Returns
        -------
        ndarray of shape (n_samples, n_estimators_)
            The leaves' node numbers, each within its own tree.
        """
        return leaves_of(self, X)

    @property
    def estimators_(self) -> np.ndarray:
        """The trees, before the learning rate; shape (n_estimators_, n_trees_per_iteration_)."""
        model = model_of(self)
        shrunk, history, seeds = model.predictor.trees, model.history, model.draws.seeds

        def make() -> np.ndarray:
            rates = np.repeat(history.learning_rates, shrunk.n_outputs).repeat(shrunk.n_leaves())  # type: ignore[arg-type]
            values = shrunk.nodes[is_leaf(shrunk.links), 0].view(np.float64)
            trees = shrunk.with_leaves(values / rates, 0, 1)
            members = tree_members(history.templates, trees, seeds.repeat(shrunk.n_outputs))
            array = np.fromiter(members, object, len(members)).reshape(len(seeds), -1)
            array.flags.writeable = False
            return array

        return derived(shrunk, "estimators_", make)

    @property
    def best_iteration_(self) -> int:
        """The round with the lowest validation loss, counted from 1.

        With `n_iter_no_change` the model ends at this round. Without validation there is none.

        Returns
        -------
        int
        """
        history = model_of(self).history
        if history.losses is None or "validation_score_" not in history.attributes:
            raise AttributeError("best_iteration_ needs a fit with n_iter_no_change or X_val.")
        return best_round(history.losses[1:, VALIDATION])

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the gain of all splits."""
        gains = model_of(self).predictor.trees.gains()
        return gains / gains.sum() if gains.any() else gains

    def __len__(self) -> int:
        return len(model_of(self).draws.seeds)

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def get_metadata_routing(self) -> Any:
        """Describe the metadata that each method requests.

        Returns
        -------
        sklearn.utils.metadata_routing.MetadataRequest
            The requests. By default `fit` asks for its validation data too.
        """
        requests = super().get_metadata_routing()
        requests.fit.add_auto_request(*(x for x in requests.fit.requests if x.endswith("_val")))
        return requests

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        return tags
