"""How a loss takes part in the rounds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..hist_grower import HistGrower
from ..hist_grower.grower import Step
from . import derivatives
from .chunks import n_chunks
from .derivatives import Fit, Given
from .zero_targets import NO_REGULARIZATION


@dataclass(frozen=True)
class Objective:
    """A loss as the rounds see it: how to evaluate it, and how leaves get their values."""

    name: str
    #: Lists the steps that write each row's derivatives, and each chunk's totals.
    evaluation: Callable[[HistGrower, Fit], list[Step]]
    parameter: float = 0.0
    #: The largest Newton step, and a factor on all steps.
    max_step: float = np.inf
    damping: float = 1.0
    #: Keeps rows on which the loss is nearly straight from winning splits with huge steps.
    min_hessian: float = 0.0
    #: Whether zero targets could drag scores down without end, and so need `ZeroRegularization`;
    #: and its `extra_hessian` if all targets were zero.
    regularizes_zeros: bool = False
    extra_hessian: float = 0.0
    #: What is reported, as a multiple of the loss.
    score_factor: float = 1.0
    #: If not 0, leaves are this quantile of their residuals.
    leaf_quantile: float = 0.0
    #: For Huber's loss: the quantile of the distances that becomes `parameter`, round by round.
    inlier_share: float = 0.0


def _n_tasks(grower: HistGrower) -> int:
    return n_chunks(grower.job.table.n_rows)


def by_formula(formula: Callable[..., Any], grower: HistGrower, fit: Fit) -> list[Step]:
    """The evaluation of a loss that is compiled in from `formulas`."""
    options = {"formula": formula, "regularizes_zeros": fit.regularization != NO_REGULARIZATION}
    return [grower.prepare(derivatives.EVALUATE_FORMULA, _n_tasks(grower), fit, **options)]


def by_softmax(grower: HistGrower, fit: Fit) -> list[Step]:
    """The evaluation of multiclass log loss."""
    return [grower.prepare(derivatives.EVALUATE_SOFTMAX, _n_tasks(grower), fit)]


def from_given(grower: HistGrower, fit: Fit) -> tuple[Given, Step]:
    """Room for terms that are worked out elsewhere, and the step that reads them."""
    xp, shape = grower.device.xp, fit.scores.shape
    given = Given(*(xp.empty(each, np.float64) for each in (shape[1], shape, shape)))
    return given, grower.prepare(derivatives.EVALUATE_GIVEN, _n_tasks(grower), fit, given)


def by_array_code(evaluate: Callable[..., Any], grower: HistGrower, fit: Fit) -> list[Step]:
    """The evaluation of a loss that is written in array code.

    `evaluate(y, raw, xp)` gets copies, with one column per output if there are several.
    """
    xp, (given, read) = grower.device.xp, from_given(grower, fit)

    def call() -> None:
        raw = fit.scores[0] if len(fit.scores) == 1 else fit.scores.T
        for room, array in zip(given, evaluate(fit.y.copy(), raw.copy(), xp), strict=True):
            room[...] = array.T

    return [call, read]
