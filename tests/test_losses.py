import numpy as np
import pytest
from sklearn import metrics
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from gpuens import GradientBoostingClassifier, GradientBoostingRegressor, losses
from gpuens._model.prediction import raw_scores

from .helpers import make_data

RNG = np.random.default_rng(0)
AMOUNTS, FLAGS = RNG.gamma(2.0, size=50), RNG.integers(2, size=50)
CURVED = [
    (losses.SquaredError(), AMOUNTS),
    (losses.Poisson(), AMOUNTS.round()),
    (losses.Gamma(), AMOUNTS),
    (losses.Tweedie(1.3), AMOUNTS * FLAGS),
    (losses.LogLoss(), FLAGS),
    (losses.Exponential(), FLAGS),
]
ROBUST = [
    (losses.AbsoluteError(), AMOUNTS),
    (losses.Quantile(0.2), AMOUNTS),
    (losses.Huber(), AMOUNTS),
]


def slopes(loss, y, raw, direction=1.0, step=1e-6):
    """Of the value and of the gradient."""
    above, below = (loss.evaluate(y, raw + sign * step * direction) for sign in (1, -1))
    return [(above[term] - below[term]) / (2 * step) for term in (0, 1)]


@pytest.mark.parametrize(("loss", "y"), CURVED, ids=lambda each: type(each).__name__)
def test_derivatives_match_numerical_ones(loss, y):
    raw = 2 * np.random.default_rng(1).normal(size=len(y))
    np.testing.assert_allclose(loss.evaluate(y, raw)[1:], slopes(loss, y, raw), 1e-6, 1e-7)


@pytest.mark.parametrize(("loss", "y"), ROBUST, ids=lambda each: type(each).__name__)
def test_robust_gradients_match_numerical_ones(loss, y):
    raw = 2 * np.random.default_rng(1).normal(size=len(y))
    moves = np.abs(y - raw) != np.quantile(np.abs(y - raw), 0.9, method="inverted_cdf")
    numerical = slopes(loss, y, raw, moves)[0]  # the row on Huber's boundary must hold it still
    np.testing.assert_allclose(loss.evaluate(y, raw)[1][moves], numerical[moves], 1e-6, 1e-7)


def test_multiclass_derivatives_match_numerical_ones():
    y, raw = np.arange(40) % 4, 3 * np.random.default_rng(1).normal(size=(40, 4))
    _, gradient, hessian = losses.LogLoss().evaluate(y, raw)
    for column, direction in enumerate(np.eye(4)):
        first, second = slopes(losses.LogLoss(), y, raw, direction)
        np.testing.assert_allclose(gradient[:, column], first, atol=1e-7)
        np.testing.assert_allclose(hessian[:, column], second[:, column], atol=1e-7)


@pytest.mark.parametrize(("loss", "y"), CURVED + ROBUST[:2], ids=lambda each: type(each).__name__)
def test_the_baseline_is_the_best_constant(loss, y):
    weights = np.random.default_rng(2).random(len(y))
    searched = losses.Loss.baseline(loss, y.astype(float), weights)
    assert loss.baseline(y, weights) == pytest.approx(searched, abs=1e-5)


@pytest.mark.parametrize(("name", "power"), [("poisson", 1), ("tweedie", 1.5), ("gamma", 2)])
def test_the_training_score_follows_the_deviance(name, power):
    X, y = make_data()
    model = GradientBoostingRegressor(loss=name, n_estimators=20).fit(X, y)
    deviances = [metrics.mean_tweedie_deviance(y, p, power=power) for p in model.staged_predict(X)]
    np.testing.assert_allclose(2 * np.diff(model.train_score_), np.diff(deviances), 1e-8)
    assert deviances[-1] < deviances[0] / 2


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_robust_losses_shrug_off_wild_targets(loss):
    X, y = make_data(n_rows=6000)
    wild = np.where(np.arange(len(y)) % 100 == 0, 1e6, y)[::2]  # 2% of the training rows
    on_clean, on_wild = (
        GradientBoostingRegressor(loss=loss, random_state=0).fit(X[::2], each).predict(X[1::2])
        for each in (y[::2], wild)
    )
    errors = [np.quantile(np.abs(each - y[1::2]), 0.9) for each in (on_clean, on_wild)]
    assert errors[1] < 1.4 * errors[0]  # under squared error it is 40,000 times


@pytest.mark.parametrize("alpha", [0.05, 0.5, 0.9])
def test_quantiles_cover_what_they_claim(alpha):
    rng = np.random.default_rng(0)
    X = rng.random((40_000, 2))
    y = 3 * X[:, 0] + (0.2 + X[:, 1]) * rng.exponential(size=len(X))
    model = GradientBoostingRegressor(loss="quantile", alpha=alpha).fit(X[::2], y[::2])
    is_covered = y[1::2] <= model.predict(X[1::2])
    for half in (X[1::2, 1] < 0.5, X[1::2, 1] >= 0.5):
        assert is_covered[half].mean() == pytest.approx(alpha, abs=0.02)


@pytest.mark.parametrize("ccp_alpha", [0, 0.003])
def test_leaves_are_weighted_quantiles(device, ccp_alpha):
    X, _ = make_data(n_rows=900)
    rng = np.random.default_rng(0)
    y, repeats = rng.lognormal(X[:, 0], 2), rng.integers(1, 21, len(X))
    model = GradientBoostingRegressor(
        loss="quantile",
        alpha=0.7,
        n_estimators=1,
        learning_rate=1,
        ccp_alpha=ccp_alpha,
        device=device,
    ).fit(X, y, repeats)
    leaves, predicted = model.apply(X)[:, 0], model.predict(X)
    assert 1 < len(set(leaves)) <= (6 if ccp_alpha else 8)
    for own in (leaves == leaf for leaf in set(leaves)):
        expected = np.quantile(y[own].repeat(repeats[own]), 0.7, method="inverted_cdf")
        np.testing.assert_allclose(predicted[own], expected)


class OwnSquares(losses.Loss):
    def evaluate(self, y, raw, xp):
        return (raw - y) ** 2, 2 * (raw - y), 2


class OwnLogistic(losses.Loss):
    max_step = losses.LogLoss.max_step

    def evaluate(self, y, raw, xp):
        chance = 1 / (1 + xp.exp(-raw))
        return xp.log1p(xp.exp(raw)) - y * raw, chance - y, chance * (1 - chance)


class OwnSoftmax(losses.Loss):
    def evaluate(self, y, raw, xp):
        chance = xp.exp(raw) / xp.exp(raw).sum(axis=1, keepdims=True)
        truth = y[:, None] == xp.arange(raw.shape[1])
        return -xp.log((chance * truth).sum(axis=1)), chance - truth, 1.5 * chance * (1 - chance)


@pytest.mark.parametrize(
    ("kind", "loss", "n_classes"),
    [
        (GradientBoostingRegressor, OwnSquares(), 0),
        (GradientBoostingClassifier, OwnLogistic(), 2),
        (GradientBoostingClassifier, OwnSoftmax(), 3),
    ],
)
def test_a_loss_of_ones_own_does_what_the_built_in_one_does(device, kind, loss, n_classes):
    X, y = make_data(kind(), n_classes=n_classes)
    shared = {"n_estimators": 3, "max_depth": 2, "random_state": 0}
    own, built_in = kind(loss=loss, device=device, **shared), kind(**shared)
    raw = [raw_scores(each.fit(X, y), X) for each in (own, built_in)]
    np.testing.assert_allclose(*raw, atol=1e-5)


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda value, gradient: (value, gradient[:, None], 1), "gradient of shape"),
        (lambda value, gradient: (value.sum(), gradient, 1), "value of shape"),
        (lambda value, gradient: (gradient, 1), "must return"),
        (lambda value, gradient: (value, gradient * np.nan, 1), "not finite"),
        (lambda value, gradient: (value, gradient, np.inf), "not finite"),
    ],
)
def test_a_faulty_loss_is_named(device, spoil, complaint):
    class Faulty(losses.Loss):
        def evaluate(self, y, raw, xp):
            return spoil((raw - y) ** 2, raw - y)

    with pytest.raises(ValueError, match=f"Faulty.*{complaint}"):
        GradientBoostingRegressor(loss=Faulty(), device=device).fit(*make_data())


@pytest.mark.parametrize(
    ("loss", "y", "complaint"),
    [
        ("poisson", [1, -1], "no negative"),
        ("tweedie", [0, 0], "positive sum"),
        ("gamma", [1, 0], "only positive"),
        (losses.LogLoss(), [1, 0], "another task"),
    ],
)
def test_targets_outside_a_loss_are_refused(loss, y, complaint):
    with pytest.raises(ValueError, match=complaint):
        GradientBoostingRegressor(loss=loss).fit([[0], [1]], y)


@pytest.mark.parametrize("shape", [0.3, 1])
def test_amounts_near_zero_do_not_mislead_the_gamma_loss(shape):
    rng = np.random.default_rng(0)
    X = rng.random((4000, 5))
    mean = np.exp(3 * X[:, 0])
    y = rng.gamma(shape, mean / shape)
    predicted = GradientBoostingRegressor(loss="gamma").fit(X[::2], y[::2]).predict(X[1::2])
    ours, best = (metrics.mean_gamma_deviance(y[1::2], each) for each in (predicted, mean[1::2]))
    assert ours < 1.12 * best


class Tilted(losses.Loss):
    def __init__(self, tilt=1.0, inner=None):
        self.tilt, self.inner, self.costs = tilt, inner, (tilt, 1.0)

    def evaluate(self, y, raw, xp):
        cost = xp.where(raw < y, *self.costs)
        return cost * (raw - y) ** 2 / 2, cost * (raw - y), cost


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (losses.Tweedie, "power", 1.2),
        (losses.Quantile, "alpha", 0.2),
        (losses.Huber, "alpha", 0.2),
        (Tilted, "tilt", 9.0),
    ],
)
def test_a_search_reaches_a_losss_parameters(kind, name, value):
    X, y = make_data()
    model = GradientBoostingRegressor(loss=kind(), n_estimators=3, random_state=0)
    search = GridSearchCV(model, {f"loss__{name}": [value]}, cv=2).fit(X, y)
    assert search.best_estimator_.get_params()[f"loss__{name}"] == value
    assert repr(model.loss) == repr(kind())
    assert np.array_equal(
        search.predict(X), model.set_params(loss=kind(value)).fit(X, y).predict(X)
    )


def test_a_losss_parameters_are_checked_and_may_nest():
    loss = Tilted(inner=losses.Tweedie()).set_params(inner__power=1.1)
    for wrong in {"inner__power": 3}, {"other": 1}:
        with pytest.raises(ValueError, match=r"power|other"):
            loss.set_params(**wrong)
    assert loss.get_params() == {"tilt": 1.0, "inner": losses.Tweedie(1.1), "inner__power": 1.1}


def test_a_loss_that_hides_its_arguments_can_still_be_cloned():
    class Hiding(Tilted):
        def __init__(self, steepness):
            super().__init__(steepness)

    model = clone(GradientBoostingRegressor(loss=Hiding(4.0)))
    assert model.loss.tilt == 4
    with pytest.raises(ValueError, match="steepness"):
        model.set_params(loss__steepness=2)
