"""AdaBoost: SAMME for classes, R2 for numbers."""

from collections import deque
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import gen_batches
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from ..._engine.boosting.adaptive import AdaptiveTask
from ..._engine.cache import derived
from ..._engine.numeric import links
from ..._engine.predict import prediction
from ..._engine.tree.flat import Trees, is_leaf
from ..._inputs.results import follows_input
from ..._inputs.targets import check_target_range, encode_labels, for_metrics, known_labels
from ...backend.foreign import on_host
from ..base import Classifier
from ..fitting import store_parameters
from ..members import take_rows
from ..tree import DecisionTreeClassifier, DecisionTreeRegressor
from ..tree_base import evaluation_of
from .base import ADABOOST_CONSTRAINTS, AdaBoost

_VALUES_AT_ONCE = 1 << 20


class AdaBoostClassifier(Classifier, AdaBoost):
    """AdaBoost (SAMME) with the parameters and attributes of scikit-learn's.

    It adds `device` and `n_jobs`. Trees, ours or scikit-learn's, grow on the device.

    >>> from sklearn.datasets import load_iris
    >>> from gpuens import AdaBoostClassifier
    >>> AdaBoostClassifier().fit(*load_iris(return_X_y=True)).estimator_errors_[:2].round(3)
    array([0.333, 0.18 ])
    """

    _parameter_constraints = ADABOOST_CONSTRAINTS

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        random_state: Any = None,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        store_parameters(self, locals())

    def _learner(self) -> Any:
        return DecisionTreeClassifier(max_depth=1) if self.estimator is None else self.estimator

    def _read_task(self, y: np.ndarray, weights: Any, rows: np.ndarray) -> AdaptiveTask:
        if not has_fit_parameter(self._learner(), "sample_weight"):
            raise ValueError(f"{type(self.estimator).__name__} doesn't support sample_weight.")
        (self.classes_,), labels = encode_labels(y[:, None])
        self.n_classes_ = len(self.classes_)
        labels, live = (labels, None) if weights is None else (labels[rows], weights[rows])
        return AdaptiveTask(labels[:, 0], 0, live, self.n_classes_, None, self.learning_rate)

    def _fit_learner(self, member: Any, X: Any, y: np.ndarray, offered: np.ndarray) -> np.ndarray:
        member.fit(X, y, sample_weight=offered / offered.sum())
        return known_labels(member.predict(X), self.classes_)

    def _voting_trees(self) -> Trees:
        """Remembered until `estimator_weights_` is edited."""
        latest, key = derived(self._trees, "votes", dict), self._says.tobytes()
        if (trees := latest.get(key)) is None:
            latest.clear()
            trees = latest[key] = self._as_votes(self._trees, self.classes_)
        return trees

    def _as_votes(self, trees: Trees, classes: np.ndarray) -> Trees:
        """Each leaf gives its tree's weight to the heaviest of `classes`, which the trees know."""
        heaviest = trees.leaf_values()[is_leaf(trees.links)].toarray().argmax(axis=1)
        winners = known_labels(classes, self.classes_)[heaviest]
        return trees.with_leaves(self._says.repeat(trees.n_leaves()), winners, len(self.classes_))

    def _staged_votes(self, X: Any) -> Iterator[np.ndarray]:
        check_is_fitted(self)
        if hasattr(self, "_trees"):
            device, X = evaluation_of(self, X)
            trees = map(self._voting_trees().tree, range(len(self)))
            return accumulate(device.run(prediction.predict_sums, tree, X) for tree in trees)
        X = self._for_learners(X)
        ballots = zip(self._learners, self._says, strict=True)
        return accumulate(
            say * (each.predict(X)[:, None] == self.classes_) for each, say in ballots
        )

    def _votes(self, X: Any) -> np.ndarray:
        if hasattr(self, "_trees"):
            device, X = evaluation_of(self, X)
            return device.run(prediction.predict_sums, self._voting_trees(), X)
        return deque(self._staged_votes(X), maxlen=1)[0]

    def _to_margins(self, votes: np.ndarray) -> np.ndarray:
        """A vote counts 1 for its class, and -1 shared among the others."""
        shares = votes / np.maximum(votes.sum(axis=1, keepdims=True), np.finfo(float).tiny)
        return (self.n_classes_ * shares - 1) / max(self.n_classes_ - 1, 1)

    def _to_decision(self, votes: np.ndarray) -> np.ndarray:
        margins = self._to_margins(votes)
        return margins[:, 1] - margins[:, 0] if self.n_classes_ == 2 else margins

    def _to_probabilities(self, votes: np.ndarray) -> np.ndarray:
        return links.softmax(self._to_margins(votes) / max(self.n_classes_ - 1, 1))

    def _to_classes(self, votes: np.ndarray) -> np.ndarray:
        return self.classes_[votes.argmax(axis=1)]

    @follows_input
    def decision_function(self, X: Any) -> np.ndarray:
        """Each class's weighted votes; for two classes, the second's lead."""
        return self._to_decision(self._votes(X))

    @follows_input
    def predict(self, X: Any) -> np.ndarray:
        """The class with the heaviest vote."""
        return self._to_classes(self._votes(X))

    @follows_input
    def predict_proba(self, X: Any) -> np.ndarray:
        """The softmax of the votes, as in scikit-learn. It is not calibrated."""
        return self._to_probabilities(self._votes(X))

    @follows_input
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        return links.log(on_host(self.predict_proba(X)))

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """`decision_function` after each learner."""
        return map(self._to_decision, self._staged_votes(X))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """`predict` after each learner."""
        return map(self._to_classes, self._staged_votes(X))

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """`predict_proba` after each learner."""
        return map(self._to_probabilities, self._staged_votes(X))

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """The accuracy after each learner."""
        y = for_metrics(y)
        return (accuracy_score(y, p, sample_weight=sample_weight) for p in self.staged_predict(X))


def _weighted_median(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    # Otherwise the order of ties, and so the rounding of the sums, depends on the processor.
    order = np.argsort(values, axis=1, kind="stable")
    reached = np.cumsum(weights[order], axis=1)
    rows, middle = np.arange(len(values)), (reached >= 0.5 * reached[:, -1:]).argmax(axis=1)
    return values[rows, order[rows, middle]]


class AdaBoostRegressor(RegressorMixin, AdaBoost):
    """AdaBoost.R2 with the parameters and attributes of scikit-learn's.

    It adds `device` and `n_jobs`. Trees, ours or scikit-learn's, grow on the device.

    >>> from sklearn.datasets import load_diabetes
    >>> from gpuens import AdaBoostRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> AdaBoostRegressor(random_state=0).fit(X, y).score(X, y) > 0.5
    True
    """

    _parameter_constraints = {
        **ADABOOST_CONSTRAINTS,
        "loss": [StrOptions({"linear", "square", "exponential"})],
    }
    loss: str

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        loss: str = "linear",
        random_state: Any = None,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        store_parameters(self, locals())

    def _learner(self) -> Any:
        return DecisionTreeRegressor(max_depth=3) if self.estimator is None else self.estimator

    def _read_task(self, y: np.ndarray, weights: Any, rows: np.ndarray) -> AdaptiveTask:
        check_target_range(y, weights, counts=False)
        origin, live = float(np.median(y[rows])), None if weights is None else weights[rows]
        return AdaptiveTask(y[rows] - origin, origin, live, 0, self.loss, self.learning_rate)

    def _fit_learner(self, member: Any, X: Any, y: np.ndarray, offered: np.ndarray) -> np.ndarray:
        drawn = np.arange(len(y)).repeat(offered)
        member.fit(take_rows(X, drawn), y[drawn])
        predicted = np.asarray(member.predict(X), np.float64).reshape(len(y))
        if not np.isfinite(predicted).all():
            raise ValueError(f"The learner, a {type(member).__name__}, predicts NaN or infinity.")
        return predicted

    def _opinions(self, X: Any) -> Iterator[np.ndarray]:
        """Every learner's prediction, for some rows at a time."""
        check_is_fitted(self)
        if hasattr(self, "_learners"):
            X = self._for_learners(X)
            yield np.column_stack([each.predict(X) for each in self._learners])
            return
        device, X = evaluation_of(self, X)
        trees = self._trees
        for rows in gen_batches(X.shape[0], _VALUES_AT_ONCE // len(trees) + 1):
            leaves = device.run(prediction.find_leaves, trees, X[rows]) + trees.starts[:-1]
            yield trees.nodes[leaves, 0].view(np.float64)

    @follows_input
    def predict(self, X: Any) -> np.ndarray:
        """The weighted median of the learners' predictions."""
        return np.concatenate([_weighted_median(each, self._says) for each in self._opinions(X)])

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """`predict` after each learner."""
        opinions = np.concatenate(list(self._opinions(X)))
        return (_weighted_median(opinions[:, :n], self._says) for n in range(1, len(self) + 1))

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """R2 after each learner."""
        return (r2_score(y, p, sample_weight=sample_weight) for p in self.staged_predict(X))
