"""Fits and predicts on a Dask cluster. It needs the extra `dask`."""

from ._fitting import fit
from ._prediction import predict, predict_proba

__all__ = ["fit", "predict", "predict_proba"]
