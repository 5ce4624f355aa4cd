"""Gradient boosting for search ranking."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils.validation import check_consistent_length

from ..._engine.boosting.objective import Objective
from ..._engine.boosting.ranking import by_ranking, dcg
from ..._engine.numeric import links
from ..._engine.numeric.runs import run_starts
from ..._inputs.features import read_features, read_training_features
from ..._inputs.queries import read_queries
from ..._inputs.results import follows_input
from ..._inputs.targets import TargetSchema, read_single_target, read_weights
from ..._model.prediction import raw_scores
from ..._sklearn_compat import Interval
from ..fitting import all_or_nothing, store_parameters
from .early_stopping import held_out
from .history import Start
from .rounds import BOOSTING_CONSTRAINTS, BoostedModel
from .samples import Sample, live_sample

#: Training looks this many times as far down a list as the score does.
_DEPTH_FACTOR = 3
_MAX_STEP = 5.0


class _Queries(NamedTuple):
    """A sample whose y holds gains, with each query's rows together."""

    sample: Sample
    sizes: np.ndarray

    def take(self, chosen: np.ndarray) -> "_Queries":
        return _Queries(
            self.sample.take(np.flatnonzero(chosen.repeat(self.sizes))), self.sizes[chosen]
        )

    def dcg(self, scores: np.ndarray, n_places: int) -> np.ndarray:
        return dcg(self.sample.y, scores, run_starts(self.sizes), n_places)

    def weights(self) -> np.ndarray:
        first_rows, weights = run_starts(self.sizes)[:-1], self.sample.weights
        return np.ones(len(self.sizes)) if weights is None else weights[first_rows] / weights.max()


def _group(X: Any, grades: np.ndarray, qid: np.ndarray, weights: np.ndarray | None) -> _Queries:
    check_consistent_length(X, grades, qid)
    sample = live_sample(X, grades, weights)
    _, query, sizes = np.unique(qid[sample.rows], return_inverse=True, return_counts=True)
    sample, starts = sample.take(np.argsort(query, kind="stable")), run_starts(sizes)[:-1]
    if sample.y.min() < 0:
        raise ValueError("y holds negative grades, for which NDCG is not defined.")
    weights = sample.weights
    if weights is not None and (weights != weights[starts].repeat(sizes)).any():
        raise ValueError("sample_weight must be the same, or zero, for all rows of a query.")
    # 2 ** grade - 1, scaled within each query so that it cannot overflow.
    best = np.maximum.reduceat(sample.y, starts).repeat(sizes)
    return _Queries(sample._replace(y=links.exp2(sample.y - best) - links.exp2(-best)), sizes)


def _ratio(above: np.ndarray, below: np.ndarray, otherwise: float) -> np.ndarray:
    return np.divide(above, below, out=np.full(len(above), otherwise), where=below > 0)


class GradientBoostingRanker(BoostedModel):
    """LambdaMART: scores rows so that, within a query, those of higher grade come first.

    `ndcg_at` is the number of places that `score` and early stopping count. The other parameters
    are `GradientBoostingRegressor`'s. `train_score_` and `validation_score_` hold 1 - NDCG.

    >>> from gpuens import GradientBoostingRanker
    >>> X, grades, qid = [[1], [9], [5], [2], [7]], [0, 2, 1, 0, 1], ["a", "a", "a", "b", "b"]
    >>> GradientBoostingRanker().fit(X, grades, qid=qid).score(X, grades, qid=qid)
    1.0
    """

    _parameter_constraints = {
        **BOOSTING_CONSTRAINTS,
        "ndcg_at": [Interval(Integral, 1, None, closed="left")],
    }
    __metadata_request__fit = {"qid": True}
    __metadata_request__score = {"qid": True}
    ndcg_at: int
    categorical_features: Any

    def __init__(
        self,
        *,
        ndcg_at: int = 10,
        learning_rate: float = 0.1,
        n_estimators: int = 100,
        subsample: float = 1.0,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_depth: int | None = 6,
        min_impurity_decrease: float = 0.0,
        random_state: Any = None,
        max_features: float | str | None = None,
        verbose: int = 0,
        max_leaf_nodes: int | None = None,
        warm_start: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int | None = None,
        tol: float = 1e-4,
        ccp_alpha: float = 0.0,
        l2_regularization: float = 0.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        store_parameters(self, locals())

    @all_or_nothing
    def fit(
        self,
        X: Any,
        y: Any,
        qid: Any = None,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        qid_val: Any = None,
    ) -> Self:
        """y holds grades from 0 up, and `qid` each row's query. Rows may come in any order.

        Without `qid` or `qid_val`, a frame's column "qid" serves, and is no feature. A weight is a
        query's, so its rows must share it. Early stopping holds out whole queries.
        """
        if (X_val is None) != (y_val is None) or (X_val is None and qid_val is not None):
            raise ValueError("X_val, y_val and qid_val go together.")
        earlier, name, seed = self._earlier_model(), type(self).__name__, None
        y = read_single_target(self, y, numeric=True)
        weights = read_weights(sample_weight, y)
        columns, qid = read_queries(X, qid)
        if earlier is None:
            features, X = read_training_features(columns, weights, self.categorical_features, name)
            features = replace(features, allows_queries=True)
        else:
            features, X = earlier.features, read_features(earlier.features, X, name)
        parts = [_group(X, y, qid, weights)]
        if X_val is not None:
            y_val = read_single_target(self, y_val, numeric=True)
            qid_val = read_queries(X_val, qid_val, "qid_val")[1]
            parts.append(_group(read_features(features, X_val, name), y_val, qid_val, None))
        elif self.n_iter_no_change is not None:
            seed = self._validation_seed(earlier)
            is_held = held_out(len(parts[0].sizes), self.validation_fraction, seed)
            parts = [parts[0].take(~is_held), parts[0].take(is_held)]

        sizes = np.concatenate([part.sizes for part in parts])
        n_places = min(_DEPTH_FACTOR * self.ndcg_at, int(sizes.max()))
        samples, rescales, shares = [], [], []
        for part in parts:
            gains, weights = part.sample.y, part.weights()
            ideal = part.dcg(gains, n_places)
            samples.append(part.sample._replace(y=_ratio(gains, ideal.repeat(part.sizes), 0.0)))
            rescales.append(_ratio(ideal, part.dcg(gains, self.ndcg_at), 0.0))
            shares.append(np.average(part.sizes, weights=weights) / part.sizes)
        evaluation = partial(
            by_ranking,
            sizes,
            n_places,
            self.ndcg_at,
            np.concatenate(rescales),
            np.concatenate(shares),
        )
        objective = Objective("LambdaMART", evaluation, max_step=_MAX_STEP)
        start = Start(features, TargetSchema(), np.zeros(1), None, None, seed, earlier)
        self._boost(start, samples, [start.baseline] * len(samples), objective)
        return self

    @follows_input
    def predict(self, X: Any) -> np.ndarray:
        """Scores, which mean something only beside those of the same query. Higher is better."""
        return raw_scores(self, X)[:, 0]

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """`predict` after each round."""
        return (raw[:, 0] for raw in self._staged_raw_scores(X))

    def score(self, X: Any, y: Any, qid: Any = None, sample_weight: Any = None) -> float:
        """The mean NDCG of the queries, with gains `2 ** y - 1`. One with no gain scores 1.

        Without `qid`, a frame's column of that name serves.
        """
        scores, y = self.predict(X), read_single_target(self, y, numeric=True)
        queries = _group(scores, y, read_queries(X, qid)[1], read_weights(sample_weight, y))
        reached = queries.dcg(scores[queries.sample.rows], self.ndcg_at)
        ndcg = _ratio(reached, queries.dcg(queries.sample.y, self.ndcg_at), 1.0)
        return float(np.average(ndcg, weights=queries.weights()))
