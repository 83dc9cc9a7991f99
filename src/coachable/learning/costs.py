"""From the user's costs of mistakes, and a sensitivity to keep, to the rule that gives the label."""

import math
from dataclasses import replace

import numpy as np
import torch
from scipy.stats import t as student
from torch import Tensor

from coachable._utils.console import log
from coachable.asking import policies
from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.fitted import Fitted
from coachable.asking.rollout import rollout
from coachable.belief.decision import Costs
from coachable.errors import InputError
from coachable.schema import Schema
from coachable.settings import Settings

_FEWEST_POSITIVES = 5
_MOST_LOG_WEIGHT = 20.0


def stated_costs(schema: Schema, settings: Settings, val_target: np.ndarray) -> Costs | None:
    """Those that the settings state, before any weight is fitted. Checks them against the validation classes."""
    target = schema.target
    if settings.positive is None and not settings.error_costs and settings.min_sensitivity is None:
        return None
    if target.is_numeric:
        raise InputError(
            f"A positive class and costs of mistakes need a class target, but {target.name!r} is a number."
        )
    table, is_positive = 1 - torch.eye(schema.outputs), torch.zeros(schema.outputs)
    for true, row in settings.error_costs.items():
        for given, cost in row.items():
            if (cell := (target.position(true), target.position(given)))[0] == cell[1] and cost:
                raise InputError(f"error_costs: giving {true!r} its own label is no mistake, so it costs nothing.")
            table[cell] = cost
    if not table.any():
        raise InputError("error_costs: at least one mistake must cost something.")
    if settings.positive is not None:
        is_positive[target.position(settings.positive)] = 1
    if settings.min_sensitivity is not None:
        if settings.positive is None:
            raise InputError(f"A sensitivity is that of one class of {target.name!r}. Name it with --positive.")
        if (positives := int((val_target == target.position(settings.positive)).sum())) < _FEWEST_POSITIVES:
            raise InputError(
                f"The validation split has {positives} cases of {settings.positive!r}, and setting a sensitivity "
                f"takes at least {_FEWEST_POSITIVES}. Give more with --val, or state error_costs in a config."
            )
    return Costs(table, is_positive, torch.zeros(len(schema.concepts) + 1))


def with_costs(fitted: Fitted, settings: Settings, val: EncodedCases) -> Fitted:
    """With the settings' costs in place of any earlier ones, and with the policy that heeds them."""
    costs, device = stated_costs(fitted.network.schema, settings, val.target), fitted.network.device
    fitted = replace(fitted, costs=costs and costs.to(device))
    if costs is None or not (settings.error_costs or settings.min_sensitivity):
        return fitted
    if fitted.joint and fitted.network.predicts_concepts:
        fitted = fitted.with_choices(default_policy="information")
    if settings.min_sensitivity is None:
        return fitted
    positives = val.take(np.flatnonzero(val.target == costs.positive))
    if len(positives) < (fewest := math.ceil(1 / (1 - settings.min_sensitivity) - 1 - 1e-9)):
        log.warning(
            "With %d validation cases of %r, a sensitivity of %.4g%% is extrapolated. Checking it takes at least %d.",
            *(len(positives), settings.positive, 100 * settings.min_sensitivity, fewest),
        )
    for _ in range(2):  # The weights steer the questions, which in turn change the weights that are needed.
        needed = _needed_weights(fitted, costs, positives).numpy()
        weights = [sensitive_threshold(column, settings.min_sensitivity) for column in needed.T]
        fitted = replace(
            fitted,
            costs=replace(costs, log_weights=torch.tensor(weights).float().clamp(0, _MOST_LOG_WEIGHT)).to(device),
        )
    return fitted


@torch.no_grad()
def _needed_weights(fitted: Fitted, costs: Costs, positives: EncodedCases) -> Tensor:
    """The least log-weight at which each case gets the positive label, after 0, 1, … questions, [N, G + 1]."""
    policy, parts = policies.by_name(fitted.choices.default_policy, fitted.network, fitted), []
    for start, answers, target in positives.batches(fitted.belief(), policy):
        states = [start, *(state for _, state in rollout(start, policy, answers, target, start.asked.shape[1]))]
        parts.append(torch.stack([state.outputs for state in states], 1).cpu())
    probabilities, positive = torch.cat(parts).double().softmax(2), int(costs.is_positive.argmax())
    table = costs.table.double()
    # The positive label beats another once weight · p · (the cost of that miss) exceeds what the others' cases add.
    others = (probabilities * (1 - costs.is_positive)) @ table
    excess = (others[..., positive, None] - others).clamp_min(1e-30)
    needed = (excess / (probabilities[..., positive, None] * table[positive]).clamp_min(1e-30)).log()
    return needed[..., costs.is_positive == 0].amax(2).clamp(-_MOST_LOG_WEIGHT, _MOST_LOG_WEIGHT)


def sensitive_threshold(values: np.ndarray, sensitivity: float) -> float:
    """A value that this share of new values stays below.

    The order statistic at (n + 1)·share is right on average, but rests on one or two cases when they are few. It
    is then averaged with the bound for normally distributed values.
    """
    count, expected_misses = len(values), (len(values) + 1) * (1 - sensitivity)
    ranked = float(np.quantile(values, sensitivity, method="weibull"))
    normal = values.mean() + values.std(ddof=1) * math.sqrt(1 + 1 / count) * student.ppf(sensitivity, count - 1)
    if expected_misses < 1:
        return max(ranked, float(normal))
    return ranked if expected_misses >= 5 else (ranked + float(normal)) / 2
