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
from .adaboost import AdaBoostClassifier, AdaBoostRegressor
from .bagging import BaggingClassifier, BaggingRegressor
from .forest import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from .gradient_boosting import GradientBoostingClassifier, GradientBoostingRegressor
from .neighbors import KNeighborsClassifier, KNeighborsRegressor
from .ranker import GradientBoostingRanker
from .storage import load, save
from .theory import ensemble_error
from .tree import DecisionTreeClassifier, DecisionTreeRegressor
from .voting import VotingClassifier, VotingRegressor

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
