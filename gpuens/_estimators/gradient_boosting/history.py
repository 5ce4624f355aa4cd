"""Where a fit of gradient boosting starts, and the model that it is after some rounds."""

from typing import Any, NamedTuple

import numpy as np

from ..._engine.boosting.gradient import GradientTask
from ..._engine.hist_grower.records import IN_BAG, OUT_OF_BAG, VALIDATION
from ..._engine.tree.flat import Trees
from ..._inputs.features import FeatureSchema
from ..._inputs.targets import TargetSchema
from ..._model.draws import Draws
from ..._model.fitted import FittedModel, Template, TrainingHistory
from ..._model.predictors import TreeEnsemble
from ...losses import Loss


def n_trees_per_round(targets: TargetSchema) -> int:
    return targets.n_outputs if targets.n_outputs > 2 else 1


class Start(NamedTuple):
    """All that is settled before the first new round."""

    features: FeatureSchema
    targets: TargetSchema
    #: These three are as in `TreeEnsemble`.
    baseline: np.ndarray | None
    init: Any
    loss: Loss | None
    validation_seed: int | None
    #: The model that a warm start goes on from.
    earlier: FittedModel[TreeEnsemble] | None

    @property
    def n_outputs(self) -> int:
        return n_trees_per_round(self.targets)

    @property
    def n_rounds(self) -> int:
        return 0 if self.earlier is None else len(self.earlier.draws.seeds)

    def validation_scores(self) -> np.ndarray:
        """Of the earlier rounds; NaN if they were not validated."""
        known = {} if self.earlier is None else self.earlier.history.attributes
        return known.get("validation_score_", np.full(self.n_rounds, np.nan))[: self.n_rounds]


def with_rounds(
    start: Start,
    task: GradientTask,
    trees: Trees,
    new_seeds: np.ndarray,
    losses: np.ndarray,
    n_rounds: int,
    template: Template,
) -> FittedModel[TreeEnsemble]:
    """The model of the first `n_rounds`. `trees` and `losses` include those of earlier fits."""
    n_new, n_trees = n_rounds - start.n_rounds, n_rounds * task.n_outputs
    seeds, rates = new_seeds[:n_new], np.full(n_new, task.learning_rate or 1.0)
    templates, validation_seed = (template,) * (n_new * task.n_outputs), start.validation_seed
    if start.earlier is not None:
        past: Any = start.earlier.history
        seeds = np.concatenate([start.earlier.draws.seeds, seeds])
        rates, templates = np.concatenate([past.learning_rates, rates]), past.templates + templates
        validation_seed = past.validation_seed if validation_seed is None else validation_seed

    kept = losses[: n_rounds + 1]
    attributes: dict[str, Any] = {
        "max_features_": task.limits.n_drawn_features,
        "train_score_": kept[1:, IN_BAG].copy(),
    }
    if task.subsample < 1:
        scores, gains = kept[1:, OUT_OF_BAG].copy(), -np.diff(kept[:, OUT_OF_BAG])
        attributes |= {"oob_scores_": scores, "oob_score_": scores[-1]}
        # Rounds that had no rows out of bag add nothing to a running sum.
        attributes["oob_improvement_"] = np.where(np.isnan(gains), 0.0, gains)
    if len(task.parts) > 1:
        new_scores = losses[start.n_rounds + 1 :, VALIDATION]
        attributes["validation_score_"] = np.concatenate([start.validation_scores(), new_scores])

    trees = trees.part(0, n_trees) if n_trees < len(trees) else trees
    return FittedModel(
        start.features,
        start.targets,
        TreeEnsemble(trees, "sum", baseline=start.baseline, init=start.init, loss=start.loss),
        Draws(seeds),
        TrainingHistory(templates, rates, losses, validation_seed, attributes),
    )
