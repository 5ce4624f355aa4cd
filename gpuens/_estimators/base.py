"""What every estimator is: its parameters, a fitted model, and attributes that report on it."""

from typing import Any, Self

from sklearn.base import ClassifierMixin
from sklearn.utils.metadata_routing import AutoRequestMixin

from .._inputs.targets import for_metrics
from .._model.fitted import FittedModel, ModelOwner
from .._model.predictors import MemberList
from .edits import with_attribute, without_attribute


class Estimator(ModelOwner, AutoRequestMixin):
    """Under metadata routing it asks for `sample_weight`, as scikit-learn's own estimators do."""

    def _attributes_of(self, model: FittedModel[Any]) -> dict[str, Any]:
        """The fitted attributes that go with a model. They are only reports: see `edits`."""
        attributes = {"model_": model, **model.features.attributes(), **model.history.attributes}
        if not isinstance(model.predictor, MemberList):
            has_categories = bool(model.features.categories)
            attributes["is_categorical_"] = (
                model.features.is_categorical() if has_categories else None
            )
        if model.targets.classes is not None:
            attributes |= model.targets.attributes()
        return attributes

    def _earlier_model(self) -> FittedModel[Any] | None:
        """The model that a warm start goes on from."""
        return vars(self).get("model_") if getattr(self, "warm_start", False) else None

    def __setattr__(self, name: str, value: Any) -> None:
        model = vars(self).get("model_")
        if isinstance(model, FittedModel) and (edited := with_attribute(model, name, value)):
            set_model(self, edited)
        else:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        model = vars(self).get("model_")
        if isinstance(model, FittedModel) and (edited := without_attribute(model, name)):
            set_model(self, edited)
        else:
            super().__delattr__(name)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_clone__(self) -> Self:
        made = super().__sklearn_clone__()  # type: ignore[misc]
        # A subclass may leave it out of its parameters, and must still follow its ensemble's.
        made.device = self.device
        return made


class Classifier(ClassifierMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the accuracy of `predict`.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The true labels.
        sample_weight : array-like of shape (n_samples,) or None, default=None
            The rows' weights. None weights them equally.

        Returns
        -------
        float
            The weighted fraction of the rows whose labels are all predicted correctly.
        """
        return super().score(X, for_metrics(y), sample_weight)


def fitted_attributes(estimator: Estimator, model: FittedModel[Any]) -> dict[str, Any]:
    return estimator._attributes_of(model)


def set_model(estimator: Estimator, model: FittedModel[Any]) -> None:
    """Give the estimator this model and its attributes, in place of any earlier one's."""
    attributes = fitted_attributes(estimator, model)
    if isinstance(earlier := vars(estimator).get("model_"), FittedModel):
        for name in {"feature_names_in_", *fitted_attributes(estimator, earlier)} - {*attributes}:
            estimator.__dict__.pop(name, None)
    estimator.__dict__.update(attributes)
