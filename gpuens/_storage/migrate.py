"""From each earlier format to the next, as records. No estimator is needed, or imported."""

from collections.abc import Callable, Collection
from functools import cache
from typing import Any

import numpy as np

from .values import Record, map_records

#: Gives the parameters of one of our estimators' classes, by its name.
type ParameterNames = Callable[[str], Collection[str]]

_RENAMED = {"Trees": "nodes", "Points": "points", "Bootstrap": "bootstrap"}
_LOSSES = "AbsoluteError Exponential Gamma Huber LogLoss Poisson Quantile SquaredError Tweedie"
#: Fitted attributes that go to a model's history.
_REPORTS = """
    effective_metric_ effective_metric_params_ estimator_ estimator_errors_ max_features_
    named_estimators_ oob_decision_function_ oob_improvement_ oob_prediction_ oob_score_ oob_scores_
    train_score_ validation_score_
"""
#: The other attributes that a fit set.
_STATE = """
    _bag _baseline _bootstrap _codes _draws _init _learners _loss _losses _n_rows _n_targets _points
    _rates _seed _seeds _split_seed _template _templates _trees _y classes_ estimator_weights_
    estimators_ feature_names_in_ is_categorical_ le_ n_classes_ n_estimators_ n_features_in_
    n_outputs_ n_samples_fit_ n_trees_per_iteration_ outputs_2d_
"""
_PREDICTS_FROM = {"_trees", "_points", "_learners", "estimators_"}


def from_format_1(document: Any, parameter_names: ParameterNames) -> Any:
    """Format 1 has an object's class as its kind, and its `__dict__` as its fields."""

    def converted(value: Any) -> Any:
        return map_records(value, convert)

    @cache
    def convert(record: Record) -> Record:
        kind, old = record.kind, record.fields
        if kind == "recipe" or kind in _RENAMED:
            return Record(_RENAMED.get(kind, kind), converted(old))
        if kind in _LOSSES.split():
            return Record("recipe", {"class": kind, "params": old})
        names, fitted = parameter_names(kind), {*_REPORTS.split(), *_STATE.split()}
        if not kind.endswith("Classifier"):
            fitted -= {"classes_", "n_classes_"}
        params = {key: each for key, each in old.items() if key in names}
        own = {key: each for key, each in old.items() if key not in names and key not in fitted}
        model = None
        if old.keys() & _PREDICTS_FROM:
            model = _model(kind, old, converted, template)
        fields = {"class": kind, "params": converted(params), "attributes": converted(own)}
        return Record("estimator", fields | {"model": model})

    @cache
    def template(tree: Record, n_targets: int) -> Record:
        """In bagging it is bare. Others have a fitted tree's attributes, but no nodes."""
        fields = {"estimator": convert(tree)}
        if "n_features_in_" in tree.fields:
            fields |= {
                "features": _features(tree.kind, tree.fields),
                "targets": _targets(tree.kind, tree.fields, n_targets),
            }
        return Record("template", fields)

    return converted(document)


def _model(
    kind: str,
    old: dict[str, Any],
    converted: Callable[[Any], Any],
    template: Callable[[Record, int], Record],
) -> Record:
    trees = (
        [old["_template"]] * len(old["_seeds"]) if "_template" in old else old.get("_templates", ())
    )
    n_targets = _n_targets(kind, old)
    history = {
        "templates": tuple(template(each, n_targets) for each in trees),
        "learning_rates": old.get("_rates"),
        "losses": old.get("_losses"),
        "validation_seed": old.get("_split_seed"),
        "attributes": converted({key: old[key] for key in _REPORTS.split() if key in old}),
    }
    predictor_kind, predictor = _predictor(kind, old)
    parts = {
        "features": _features(kind, old),
        "targets": _targets(kind, old, n_targets),
        "predictor": Record(predictor_kind, converted(predictor)),
        "draws": Record("draws", converted(_draws(old))),
        "history": Record("history", history),
    }
    return Record("model", parts)


def _features(kind: str, old: dict[str, Any]) -> Record:
    n_features = (
        old["_trees"].fields["n_features"] if "_trees" in old else old.get("n_features_in_", 0)
    )
    names = old.get("feature_names_in_")
    fields = {
        "n_features": n_features,
        "names": None if names is None else np.array(names, object),
        "categories": old.get("_codes", {}),
        "allows_queries": kind == "GradientBoostingRanker",
    }
    return Record("features", fields)


def _n_targets(kind: str, old: dict[str, Any]) -> int:
    if "_y" in old:
        return old["_y"][:1].size
    if "_trees" in old and kind.endswith("Regressor"):  # bagged members misreport `n_outputs_`
        return old["_trees"].fields["n_outputs"]
    return old.get("n_outputs_", old.get("_n_targets", 1))


def _targets(kind: str, old: dict[str, Any], n_targets: int) -> Record:
    is_2d, classes = old.get("outputs_2d_", n_targets > 1), None
    if kind.endswith("Classifier"):
        classes = [np.asarray(each) for each in (old["classes_"] if is_2d else [old["classes_"]])]
        if "_trees" in old and not is_2d:  # `classes_` may have been given spare labels
            least = 2 if kind.startswith("GradientBoosting") else 1
            classes = [classes[0][: max(old["_trees"].fields["n_outputs"], least)]]
    return Record("targets", {"n_targets": n_targets, "classes": classes, "is_2d": is_2d})


def _predictor(kind: str, old: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    if "_points" in old:
        search = old["_bag"].fields["template"] if "_bag" in old else None
        y = old["_y"].reshape(len(old["_y"]), -1)
        return "neighbors", {"points": old["_points"], "y": y, "search": search}
    if kind.startswith("Voting"):  # whose parameters say how it votes
        return "members", {"members": tuple(old["estimators_"]), "aggregation": "weighted_mean"}
    fields: dict[str, Any] = {"aggregation": "mean"}
    if kind.startswith("AdaBoost"):
        fields["aggregation"] = (
            "weighted_vote" if kind.endswith("Classifier") else "weighted_median"
        )
        fields["weights"] = np.array(old["estimator_weights_"][: len(old["_seeds"])], np.float64)
    elif kind.startswith("GradientBoosting"):
        fields = {"aggregation": "sum", "baseline": old.get("_baseline", np.zeros(1))}
        fields |= {"init": old.get("_init"), "loss": old.get("_loss")}
    if "_learners" in old:
        return "members", fields | {"members": tuple(old["_learners"])}
    return "trees", fields | {"trees": old["_trees"]}


def _draws(old: dict[str, Any]) -> dict[str, Any]:
    if "_draws" in old:
        bagged = old["_draws"].fields
        return bagged | {key: tuple(bagged[key]) for key in ("row_draws", "features")}
    seeds = np.array([old["_seed"]] if "_seed" in old else old.get("_seeds", ()), np.int64)
    row_draws = () if old.get("_bootstrap") is None else ((old["_bootstrap"], len(seeds)),)
    return {"seeds": seeds, "row_draws": row_draws, "n_rows": old.get("_n_rows", 0)}


#: By the format that each starts from.
MIGRATIONS: dict[int, Callable[[Any, ParameterNames], Any]] = {1: from_format_1}
