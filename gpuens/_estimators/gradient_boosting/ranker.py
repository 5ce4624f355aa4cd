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
    """Rank the rows of each query with gradient-boosted trees that raise NDCG (LambdaMART).

    Within a query, rows of higher relevance should get higher scores. X may be sparse, and may hold
    missing values and categories.

    Parameters
    ----------
    ndcg_at : int, default=10
        The number of top positions that `score` and early stopping count. Training counts three
        times as many.
    learning_rate : float, default=0.1
        The factor on each tree's values.
    n_estimators : int, default=100
        The number of boosting rounds, unless early stopping keeps fewer.
    subsample : float, default=1.0
        The probability that a row takes part in a round.
    min_samples_split : int or float, default=2
        The fewest rows to split a node. A float is a fraction of the rows, rounded up.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf. A float is a fraction of the rows, rounded up.
    min_weight_fraction_leaf : float, default=0.0
        The smallest fraction of the total weight in a leaf, from 0 to 0.5.
    max_depth : int or None, default=6
        The greatest depth of a tree, where the root has depth 0. None sets no limit.
    min_impurity_decrease : float, default=0.0
        The least Newton gain of a split, per unit of the total weight.
    random_state : int, RandomState instance or None, default=None
        Seeds all random choices. An int gives the same model on every device.
    max_features : {"sqrt", "log2"}, int, float or None, default=None
        How many features each node draws as candidates: the square root or base-2 logarithm of
        their number, a count, a fraction, or all for None. Constant columns are left out, and the
        same share of the rest drawn.
    verbose : int, default=0
        If positive, show a progress bar.
    max_leaf_nodes : int or None, default=None
        The most leaves in a tree; the best splits are made first. None sets no limit.
    warm_start : bool, default=False
        Whether `fit` keeps the fitted rounds and adds more, up to `n_estimators`.
    validation_fraction : float, default=0.1
        The fraction of the queries held out for early stopping, if `fit` gets no `X_val`.
    n_iter_no_change : int or None, default=None
        Stop once the validation loss is not `tol` below one of the last this many, and end the
        model at its best round. None turns early stopping off.
    tol : float, default=1e-4
        The least fall of the validation loss that counts for early stopping.
    ccp_alpha : float, default=0.0
        The cost of a leaf in minimal cost-complexity pruning, as Newton gain per unit of the total
        weight. 0 prunes nothing.
    l2_regularization : float, default=0.0
        The L2 penalty on leaf values: it is added to a leaf's sum of hessians, in units of
        `sample_weight`.
    max_bins : int, default=255
        The most bins for a numeric feature, from 2 to 255. Splits fall between bins.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The columns that are split by subsets of their categories, as indices, names or a mask.
        "from_dtype" takes a dataframe's categorical, enum and string columns.
    monotonic_cst : array-like of shape (n_features,), dict or None, default=None
        Whether the score may only rise (1), only fall (-1) or do either (0) with each numeric
        feature. A dict goes by column name.
    n_jobs : int or None, default=None
        The number of CPU threads. None uses every allowed core.
    device : str, default="auto"
        Where to compute: "auto", "cpu", "cuda" or "cuda:N". "auto" takes a usable GPU if the job is
        large or X lies there. The choice does not change the model.

    Attributes
    ----------
    estimators_ : ndarray of shape (n_estimators_, n_trees_per_iteration_)
        The fitted trees, each a `DecisionTreeRegressor` with its values before the learning rate.
        The array is read-only.
    n_estimators_ : int
        The number of rounds kept.
    n_trees_per_iteration_ : int
        The number of trees in a round: always 1.
    train_score_ : ndarray of shape (n_estimators_,)
        The loss, 1 - NDCG, after each round, on the rows that took part in it.
    validation_score_ : ndarray of shape (n_rounds_fitted,)
        The same on the validation data, also for rounds that early stopping dropped. Only with
        `n_iter_no_change` or `X_val`.
    best_iteration_ : int
        The round of lowest validation loss, counted from 1. Only with `n_iter_no_change` or
        `X_val`.
    oob_scores_ : ndarray of shape (n_estimators_,)
        The loss after each round on the rows left out of it. Only with `subsample < 1`.
    oob_score_ : float
        The last of `oob_scores_`. Only with `subsample < 1`.
    oob_improvement_ : ndarray of shape (n_estimators_,)
        How far the out-of-bag loss fell in each round. Only with `subsample < 1`.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each feature's share of the gain of all splits.
    max_features_ : int
        `max_features` as a count.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names. Only if X was a dataframe whose column names are all strings.
    is_categorical_ : ndarray of bool of shape (n_features_in_,) or None
        Which features are categorical, or None if none is.

    Examples
    --------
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
        """Add trees round by round, each fitted to the LambdaMART gradients.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The training rows, which may hold missing values and categories.
        y : array-like of shape (n_samples,)
            The relevance grades, from 0 up. A row's gain is `2 ** y - 1`.
        qid : array-like of shape (n_samples,) or None, default=None
            Each row's query; rows may come in any order. None takes a dataframe's column "qid",
            which is then no feature.
        sample_weight : array-like of shape (n_samples,) or None, default=None
            The weight of each row's query, so its rows must share it. A row of zero weight is left
            out.
        X_val : {array-like, sparse matrix, dataframe} or None, default=None
            Validation rows, whose loss goes to `validation_score_`. Early stopping uses them in
            place of a `validation_fraction`.
        y_val : array-like or None, default=None
            The targets of `X_val`.
        qid_val : array-like or None, default=None
            The queries of `X_val`, given like `qid`.

        Returns
        -------
        self
            The fitted estimator. If `fit` fails, the estimator stays as it was.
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
        """Compute each row's ranking score.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.

        Returns
        -------
        ndarray of shape (n_samples,)
            Higher is more relevant. Scores are comparable only within a query.
        """
        return raw_scores(self, X)[:, 0]

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Predict after each round.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.

        Yields
        ------
        ndarray of shape (n_samples,)
            What `predict` gives with the rounds so far.
        """
        return (raw[:, 0] for raw in self._staged_raw_scores(X))

    def score(self, X: Any, y: Any, qid: Any = None, sample_weight: Any = None) -> float:
        """Compute the mean NDCG of the queries at `ndcg_at` positions.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.
        y : array-like of shape (n_samples,)
            The relevance grades, from 0 up. A row's gain is `2 ** y - 1`.
        qid : array-like of shape (n_samples,) or None, default=None
            Each row's query; rows may come in any order. None takes a dataframe's column "qid",
            which is then no feature.
        sample_weight : array-like of shape (n_samples,) or None, default=None
            The weight of each row's query, so its rows must share it. A row of zero weight is left
            out.

        Returns
        -------
        float
            The weighted mean, from 0 to 1. A query whose grades are all 0 scores 1.
        """
        scores, y = self.predict(X), read_single_target(self, y, numeric=True)
        queries = _group(scores, y, read_queries(X, qid)[1], read_weights(sample_weight, y))
        reached = queries.dcg(scores[queries.sample.rows], self.ndcg_at)
        ndcg = _ratio(reached, queries.dcg(queries.sample.y, self.ndcg_at), 1.0)
        return float(np.average(ndcg, weights=queries.weights()))
