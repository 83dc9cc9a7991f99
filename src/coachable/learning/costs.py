"""From the user's costs of mistakes, and a sensitivity to keep, to the rule that gives the label."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from scipy.stats import binom
from torch import Tensor

from coachable.asking import policies
from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.fitted import Fitted
from coachable.asking.questions import questions_of
from coachable.asking.rollout import rollout
from coachable.asking.stopping import Guarantee
from coachable.belief import Belief
from coachable.belief.decision import Costs
from coachable.errors import InputError
from coachable.learning.belief import CrossFit
from coachable.schema import Schema
from coachable.scoring.guarantee import expected_belief, one_per_group
from coachable.settings import Settings

CONFIDENCE = 0.9
"""With which a sensitivity is kept."""
_MOST_LOG_WEIGHT = 20.0


def stated_costs(
    schema: Schema,
    settings: Settings,
) -> Costs | None:
    """Those that the settings state, before any weight is fitted."""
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
    if settings.min_sensitivity is not None and settings.positive is None:
        raise InputError(f"A sensitivity is that of one class of {target.name!r}. Name it with --positive.")
    return Costs(table, is_positive, torch.zeros(len(questions_of(schema)) + 1))


def require_one_way_to_stop(settings: Settings, guarantee: Guarantee | None) -> None:
    if guarantee and settings.mistake_cost:
        raise InputError("A model stops by a guarantee or by price. Leave out --max-error or --mistake-cost.")


def require_positives(wanted: float, name: str, positives: int) -> None:
    """Refuse so few held-out positives that even finding them all would not prove the sensitivity."""
    if positives < (fewest := math.ceil(math.log(1 - CONFIDENCE, wanted))):
        supported = math.floor(1000 * (1 - CONFIDENCE) ** (1 / positives)) / 1000 if positives else 0
        raise InputError(
            f"A sensitivity of {wanted:.4g} with {CONFIDENCE:.0%} confidence takes {fewest:,} held-out cases "
            f"of {name!r}. There are {positives:,}, which support {supported:.3g}. "
            "Ask for that, give more cases, or state error_costs in a config."
        )


def with_costs(fitted: Fitted, settings: Settings) -> Fitted:
    """With the settings' costs in place of any earlier ones, and with the policy that heeds them."""
    costs = stated_costs(fitted.network.schema, settings)
    fitted = replace(fitted, costs=costs and costs.to(fitted.network.device))
    is_unequal = (
        (settings.error_costs or settings.min_sensitivity) and fitted.joint and fitted.network.predicts_concepts
    )
    return fitted.with_choices(default_policy="information") if is_unequal else fitted


def with_sensitivity(
    fitted: Fitted, sensitivity: float, val: EncodedCases, fit: CrossFit | None, guarantee: Guarantee | None
) -> Fitted:
    """It is set on the held-out positives of all folds, for the expected experts and for perfect ones."""
    assert fitted.costs
    schema, device, costs = fitted.network.schema, fitted.network.device, fitted.costs.to(torch.device("cpu"))
    folds = [(fitted, val)]
    for own, rows in [*fit.beliefs()][:-1] if fit else ():
        assert fit
        cases = fit.folds.cases.take(rows[fit.folds.target_weights[rows] == 1].numpy())
        folds.append((replace(fitted, joint=own.joint, reads_network=False), cases))
    require_positives(
        sensitivity, schema.target.values[costs.positive or 0], sum(len(_positives(cases, costs)) for _, cases in folds)
    )

    def weighed(costs: Costs, questions: int) -> Costs:
        thresholds = []
        for belief_of in (partial(expected_belief, guarantee=guarantee), Fitted.belief):
            each = [
                (replace(own, costs=costs.to(device)), cases) for own, cases in folds if len(_positives(cases, costs))
            ]
            needed = torch.cat([_needed_weights(own, belief_of(own), costs, cases, questions) for own, cases in each])
            thresholds.append(sensitive_threshold(needed, sensitivity))
        weights = torch.maximum(*thresholds).float().clamp(0, _MOST_LOG_WEIGHT)
        return replace(costs, log_weights=weights.expand_as(costs.log_weights).clone())

    # The weight before any answer steers the questions, so it is set first.
    return replace(fitted, costs=weighed(weighed(costs, 0), len(questions_of(schema))).to(device))


def _positives(cases: EncodedCases, costs: Costs) -> EncodedCases:
    return one_per_group(cases.take(np.flatnonzero(cases.target == costs.positive)))


@torch.no_grad()
def _needed_weights(fitted: Fitted, belief: Belief, costs: Costs, cases: EncodedCases, questions: int) -> Tensor:
    """The least log-weight at which each positive case gets the positive label, after 0, 1, … questions."""
    policy, parts = policies.by_name(fitted.choices.default_policy, fitted.network, fitted), []
    drawn = _positives(cases.drawn("sensitivity", belief.error.cpu().numpy(), fitted.network.schema), costs)
    for start, answers, target in drawn.batches(belief, policy):
        states = [start, *(state for _, state in rollout(start, policy, answers, target, questions))]
        parts.append(torch.stack([state.outputs for state in states], 1).cpu())
    probabilities, positive = torch.cat(parts).double().softmax(2), int(costs.is_positive.argmax())
    table = costs.table.double()
    # The positive label beats another once weight · p · (the cost of that miss) exceeds what the others' cases add.
    others = (probabilities * (1 - costs.is_positive)) @ table
    excess = (others[..., positive, None] - others).clamp_min(1e-30)
    needed = (excess / (probabilities[..., positive, None] * table[positive]).clamp_min(1e-30)).log()
    return needed[..., costs.is_positive == 0].amax(2).clamp(-_MOST_LOG_WEIGHT, _MOST_LOG_WEIGHT)


def sensitive_threshold(values: Tensor, sensitivity: float) -> Tensor:
    """For each column, a value that this share of new values stays below, with the probability `CONFIDENCE`.

    It is the Neyman–Pearson umbrella's order statistic (Tong et al., 2018).
    """
    rank = min(int(binom.ppf(CONFIDENCE, len(values), sensitivity)) + 1, len(values))
    return values.kthvalue(rank, 0).values + 1e-4
