"""Ensemble learning with scikit-learn's API, on NVIDIA GPUs and CPUs."""

# From Python 3.15 on, each of these is loaded when one of its names is first used.
__lazy_modules__ = [
    "gpuens",
    "gpuens._estimators.adaboost.classifier",
    "gpuens._estimators.adaboost.regressor",
    "gpuens._estimators.bagging.classifier",
    "gpuens._estimators.bagging.regressor",
    "gpuens._estimators.forest.extra_trees",
    "gpuens._estimators.forest.random_forest",
    "gpuens._estimators.gradient_boosting.classifier",
    "gpuens._estimators.gradient_boosting.ranker",
    "gpuens._estimators.gradient_boosting.regressor",
    "gpuens._estimators.neighbors.k_neighbors",
    "gpuens._estimators.tree",
    "gpuens._estimators.voting",
    "gpuens._storage",
    "gpuens._theory",
]

from . import dask, explain, export, losses, plot
from ._estimators.adaboost.classifier import AdaBoostClassifier
from ._estimators.adaboost.regressor import AdaBoostRegressor
from ._estimators.bagging.classifier import BaggingClassifier
from ._estimators.bagging.regressor import BaggingRegressor
from ._estimators.forest.extra_trees import ExtraTreesClassifier, ExtraTreesRegressor
from ._estimators.forest.random_forest import RandomForestClassifier, RandomForestRegressor
from ._estimators.gradient_boosting.classifier import GradientBoostingClassifier
from ._estimators.gradient_boosting.ranker import GradientBoostingRanker
from ._estimators.gradient_boosting.regressor import GradientBoostingRegressor
from ._estimators.neighbors.k_neighbors import KNeighborsClassifier, KNeighborsRegressor
from ._estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor
from ._estimators.voting import VotingClassifier, VotingRegressor
from ._storage import load, save
from ._theory import ensemble_error
from ._version import __version__ as __version__

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRanker",
    "GradientBoostingRegressor",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "VotingClassifier",
    "VotingRegressor",
    "dask",
    "ensemble_error",
    "explain",
    "export",
    "load",
    "losses",
    "plot",
    "save",
]
