"""Ensemble learning with scikit-learn's API, on NVIDIA GPUs and CPUs."""

# From Python 3.15 on, each of these is loaded when one of its names is first used.
__lazy_modules__ = [
    "gpuens",
    "gpuens.adaboost",
    "gpuens.bagging",
    "gpuens.forest",
    "gpuens.gradient_boosting",
    "gpuens.neighbors",
    "gpuens.ranker",
    "gpuens.storage",
    "gpuens.theory",
    "gpuens.tree",
    "gpuens.voting",
]

from . import dask, explain, export, losses, plot
from ._estimators.adaboost.classifier import AdaBoostClassifier, AdaBoostRegressor
from ._estimators.bagging.classifier import BaggingClassifier, BaggingRegressor
from ._estimators.forest.random_forest import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from ._estimators.gradient_boosting.classifier import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)
from ._estimators.gradient_boosting.ranker import GradientBoostingRanker
from ._estimators.neighbors.k_neighbors import KNeighborsClassifier, KNeighborsRegressor
from ._estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor
from ._estimators.voting import VotingClassifier, VotingRegressor
from ._storage import load, save
from ._theory import ensemble_error

__version__ = "0.1.0"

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
