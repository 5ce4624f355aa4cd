"""What marks an estimator as ours, and its place among scikit-learn's tools."""

from typing import Any, Self

from sklearn.base import ClassifierMixin
from sklearn.utils.metadata_routing import AutoRequestMixin

from .._inputs.targets import for_metrics


class Estimator(AutoRequestMixin):
    """Under metadata routing it asks for `sample_weight`, as scikit-learn's own estimators do."""

    device: Any

    def _feature_columns(self, X: Any) -> Any:
        """X without any columns that the fitted model accepts but takes for no feature."""
        return X

    def __sklearn_is_fitted__(self) -> bool:
        raise NotImplementedError

    def __sklearn_clone__(self) -> Self:
        made = super().__sklearn_clone__()  # type: ignore[misc]
        # A subclass may leave it out of its parameters, and must still follow its ensemble's.
        made.device = self.device
        return made


class Classifier(ClassifierMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`."""
        return super().score(X, for_metrics(y), sample_weight)
