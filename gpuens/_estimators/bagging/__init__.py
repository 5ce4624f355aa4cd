"""The three ways to fit and consult a bagging's members: as trees, as neighbours, or one by one.

A bag gives *outputs*, of shape (n_rows, n_outputs): class shares, or a regressor's values. It is
never changed once it is made.
"""

from ..._model.draws import Draws
from .generic import AnyBag
from .neighbors import NeighborBag
from .trees import TreeBag

__all__ = ["AnyBag", "Draws", "NeighborBag", "TreeBag"]
