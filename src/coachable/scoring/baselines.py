"""The baselines that a model is compared with, and warnings when it loses to them."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from coachable._utils.text import counted
from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.fitted import Fitted
from coachable.schema import Concept
from coachable.scoring.intervals import Estimate
from coachable.scoring.metrics import METRIC_NAMES
from coachable.scoring.numbers import format_metric
from coachable.scoring.trace import Trace, decision_function


@dataclass(frozen=True)
class Baselines:
    constant: Estimate
    """Always giving the most frequent class, or the mean, of the training cases."""
    linear: Estimate | None
    """A linear model on the same features, if there is one."""

    @classmethod
    def of(
        cls, target: Concept, traced: Trace, groups: NDArray[np.intp], constant: ArrayLike, linear: Tensor | None
    ) -> "Baselines":
        """On the cases of a trace, from one constant or each row's, and the linear model's outputs [N, K]."""
        always = Estimate.of(target, np.full(len(groups), constant)[:, None], traced.truth, groups)
        if linear is None:
            return cls(always, None)
        decision_values = decision_function(linear).cpu().numpy()[:, None]
        return cls(always, Estimate.of(target, decision_values, traced.truth, groups))


def linear_outputs(fitted: Fitted, cases: EncodedCases) -> Tensor | None:
    """The linear baseline's logits or standardised target, [N, K], if the model has one."""
    return fitted.linear.to(torch.device("cpu"))(torch.tensor(cases.features)) if fitted.linear else None


def baseline_warnings(curve: Estimate, baselines: Baselines) -> list[str]:
    """For a model that, before any question, is not clearly better than a constant or is worse than a linear model."""
    alone, warnings = curve.at(0), []
    if np.isnan(alone.values.item()):
        return []
    if not alone.clearly_beats(baselines.constant):
        constant = "the mean" if curve.metric == "rmse" else "the majority class"
        warnings.append(
            f"Without answers, the model is not clearly better than always giving {constant} "
            f"({_against(alone, baselines.constant)})."
        )
    if baselines.linear and baselines.linear.clearly_beats(alone):
        warnings.append(
            "Without answers, the model is worse than a linear model on the same features "
            f"({_against(alone, baselines.linear)})."
        )
    return warnings


def answer_warnings(curve: Estimate) -> list[str]:
    """For a curve with true answers that ends clearly worse than it starts."""
    before, after = curve.at(0), curve.at(-1)
    if not before.clearly_beats(after):
        return []
    return [f"True answers make the model worse ({_against(after, before)} without any)."]


def validation_warnings(
    target: Concept, traced: Trace, groups: NDArray[np.intp], constant: float, linear: Tensor | None
) -> list[str]:
    """Both kinds of warning for `train`, from a trace of the validation cases with true answers."""
    curve = Estimate.of(target, traced.decision_values, traced.truth, groups)
    found = baseline_warnings(curve, Baselines.of(target, traced, groups, constant, linear)) + answer_warnings(curve)
    return [f"{warning} This is measured on {counted(len(groups), 'validation case')}." for warning in found]


def _against(one: Estimate, other: Estimate) -> str:
    first, second = (format_metric(one.metric, estimate.values.item()) for estimate in (one, other))
    return f"{METRIC_NAMES[one.metric]}: {first} against {second}"
