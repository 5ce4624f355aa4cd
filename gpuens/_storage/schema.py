"""The current format: every kind of record, with its keys. Only these types can come back.

A new key needs a default that means the old behaviour. Any other change needs a new format.
"""

from inspect import Parameter, signature
from typing import Any

from sklearn import neighbors as sklearn_neighbors
from sklearn import tree as sklearn_tree
from sklearn.frozen import FrozenEstimator

from .. import losses
from .._engine.data.sampling import Bootstrap
from .._engine.neighbors import Points
from .._engine.tree.flat import Trees
from .._estimators.adaboost.classifier import AdaBoostClassifier
from .._estimators.adaboost.regressor import AdaBoostRegressor
from .._estimators.bagging.classifier import BaggingClassifier
from .._estimators.bagging.regressor import BaggingRegressor
from .._estimators.base import fitted_attributes, set_model
from .._estimators.forest.extra_trees import ExtraTreesClassifier, ExtraTreesRegressor
from .._estimators.forest.random_forest import RandomForestClassifier, RandomForestRegressor
from .._estimators.gradient_boosting.classifier import GradientBoostingClassifier
from .._estimators.gradient_boosting.ranker import GradientBoostingRanker
from .._estimators.gradient_boosting.regressor import GradientBoostingRegressor
from .._estimators.neighbors.k_neighbors import KNeighborsClassifier, KNeighborsRegressor
from .._estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor
from .._estimators.voting import VotingClassifier, VotingRegressor
from .._inputs.features import FeatureSchema
from .._inputs.targets import TargetSchema
from .._model.draws import Draws
from .._model.fitted import FittedModel, Template, TrainingHistory
from .._model.predictors import MemberList, NeighborTable, TreeEnsemble
from .checks import check_part
from .values import Record, map_records

_PARTS: dict[str, tuple[type, str]] = {
    "model": (FittedModel, "features targets predictor draws history"),
    "features": (FeatureSchema, "n_features names categories allows_queries"),
    "targets": (TargetSchema, "n_targets classes is_2d"),
    "trees": (TreeEnsemble, "trees aggregation weights baseline init loss"),
    "neighbors": (NeighborTable, "points y search"),
    "members": (MemberList, "members aggregation weights"),
    "draws": (Draws, "seeds row_draws features n_rows"),
    "history": (TrainingHistory, "templates learning_rates losses validation_seed attributes"),
    "template": (Template, "estimator features targets"),
    "nodes": (
        Trees,
        "nodes impurity weight n_rows starts extras extra_starts n_features n_outputs has_subsets",
    ),
    "points": (Points, "values scale power is_cosine"),
    "bootstrap": (Bootstrap, "n_rows n_draws weights replace purpose"),
}
_ESTIMATORS: dict[str, type] = {
    "AdaBoostClassifier": AdaBoostClassifier,
    "AdaBoostRegressor": AdaBoostRegressor,
    "BaggingClassifier": BaggingClassifier,
    "BaggingRegressor": BaggingRegressor,
    "DecisionTreeClassifier": DecisionTreeClassifier,
    "DecisionTreeRegressor": DecisionTreeRegressor,
    "ExtraTreesClassifier": ExtraTreesClassifier,
    "ExtraTreesRegressor": ExtraTreesRegressor,
    "GradientBoostingClassifier": GradientBoostingClassifier,
    "GradientBoostingRanker": GradientBoostingRanker,
    "GradientBoostingRegressor": GradientBoostingRegressor,
    "KNeighborsClassifier": KNeighborsClassifier,
    "KNeighborsRegressor": KNeighborsRegressor,
    "RandomForestClassifier": RandomForestClassifier,
    "RandomForestRegressor": RandomForestRegressor,
    "VotingClassifier": VotingClassifier,
    "VotingRegressor": VotingRegressor,
}
#: Objects that are saved as the arguments that make them.
_RECIPES: dict[str, type] = {
    "AbsoluteError": losses.AbsoluteError,
    "Exponential": losses.Exponential,
    "Gamma": losses.Gamma,
    "Huber": losses.Huber,
    "LogLoss": losses.LogLoss,
    "Poisson": losses.Poisson,
    "Quantile": losses.Quantile,
    "SquaredError": losses.SquaredError,
    "Tweedie": losses.Tweedie,
    "DecisionTreeClassifier": sklearn_tree.DecisionTreeClassifier,
    "DecisionTreeRegressor": sklearn_tree.DecisionTreeRegressor,
    "ExtraTreeClassifier": sklearn_tree.ExtraTreeClassifier,
    "ExtraTreeRegressor": sklearn_tree.ExtraTreeRegressor,
    "KNeighborsClassifier": sklearn_neighbors.KNeighborsClassifier,
    "KNeighborsRegressor": sklearn_neighbors.KNeighborsRegressor,
    "FrozenEstimator": FrozenEstimator,
}
_NAMES = {kind: name for name, kind in (*_ESTIMATORS.items(), *_RECIPES.items())}
_NAMES |= {kind: name for name, (kind, _) in _PARTS.items()}


def parameter_names(estimator_class: str) -> list[str]:
    return list(signature(_ESTIMATORS[estimator_class]).parameters)


def _defaults(kind: type) -> dict[str, Any]:
    parameters = signature(kind).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not Parameter.empty}


def describe(value: Any) -> Record:
    """Raises TypeError for an object that is not only data."""
    kind = type(value)
    name = _NAMES.get(kind, "")
    if name in _PARTS:
        return Record(name, {key: getattr(value, key) for key in _PARTS[name][1].split()})
    if _ESTIMATORS.get(name) is kind:
        return _describe_estimator(name, value)
    if name and (kind is FrozenEstimator or not hasattr(value, "n_features_in_")):
        given, defaults = (
            {x: getattr(value, x) for x in signature(kind).parameters},
            _defaults(kind),
        )
        if kind.__module__.startswith("sklearn."):  # whose next release may drop a parameter
            given = {
                k: x for k, x in given.items() if k not in defaults or repr(x) != repr(defaults[k])
            }
        return Record("recipe", {"class": name, "params": given})
    raise TypeError(
        f"gpuens.save writes only data, but this model holds a {kind.__module__}."
        f"{kind.__qualname__}. Use pickle or joblib for it."
    )


def _describe_estimator(name: str, estimator: Any) -> Record:
    model = getattr(estimator, "model_", None)
    params = {each: getattr(estimator, each) for each in parameter_names(name)}
    # Routing requests belong to a program's pipeline, not to the fitted model.
    known = {*params, "_metadata_request", *(fitted_attributes(estimator, model) if model else ())}
    own = {key: each for key, each in vars(estimator).items() if key not in known}
    return Record("estimator", {"class": name, "params": params, "model": model, "attributes": own})


def build(document: Any) -> Any:
    """The objects that a document's records describe, each made once and checked."""
    made: dict[Record, Any] = {}

    def build_record(record: Record) -> Any:
        if record not in made:
            made[record] = _make(record.kind, map_records(record.fields, build_record))
        return made[record]

    return map_records(document, build_record)


def _make(kind: str, fields: dict[str, Any]) -> Any:
    keys = {"estimator": "class params model attributes", "recipe": "class params"}.get(kind)
    if unknown := fields.keys() - set((keys or _PARTS[kind][1]).split()):
        raise ValueError(f"a record of kind {kind!r} has the unknown keys {sorted(unknown)}")
    if kind == "estimator":
        return _make_estimator(fields)
    if kind == "recipe":
        return _RECIPES[fields["class"]](**fields["params"])
    check_part(part := _PARTS[kind][0](**fields))
    return part


def _make_estimator(fields: dict[str, Any]) -> Any:
    """Parameters that are newer than the file get their defaults."""
    kind, params = _ESTIMATORS[fields["class"]], fields["params"]
    if unknown := params.keys() - set(parameter_names(fields["class"])):
        raise ValueError(f"a {kind.__name__} has no parameters {sorted(unknown)}")
    estimator: Any = object.__new__(kind)  # `__init__` would repeat its warnings
    vars(estimator).update(_defaults(kind), **params, **fields["attributes"])
    if fields["model"] is not None:
        set_model(estimator, fields["model"])
    if any(callable(getattr(kind, name, None)) for name in vars(estimator)):
        raise ValueError(f"an attribute of a {kind.__name__} hides one of its methods")
    return estimator
