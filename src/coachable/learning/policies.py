"""Policies' settings, and the default policy, from validation cases."""

import math

import numpy as np
import torch

from coachable.asking import policies
from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.fitted import CoopWeights, Fitted
from coachable.asking.policies.coop import Coop
from coachable.belief import Belief
from coachable.belief.lookahead import Lookahead
from coachable.schema import Schema
from coachable.scoring.concepts import concept_scores
from coachable.scoring.metrics import area, as_gain, task_metric
from coachable.scoring.trace import Trace, decision_function, trace

MOST_QUESTIONS = 16
"""Policies are compared on at most this many questions. Later ones matter little, and cost the most."""
_FIRST_QUESTIONS = 6
"""The same where answers count as evidence, since the curve then rises sooner."""


@torch.no_grad()
def static_orders(fitted: Fitted, val: EncodedCases) -> dict[str, tuple[int, ...]]:
    """CVA by each concept's error, CVI by the metric after its answer alone, influence by the cases' votes."""
    network, schema = fitted.network, fitted.network.schema
    decision_values, votes = [], np.zeros(len(schema.concepts))
    for state, answers, target in val.batches(fitted.plain()):
        lookahead, hidden = Lookahead(network.head, state.impact(answers).effects["hidden"]), state.sums["hidden"]
        decision_values.append(decision_function(lookahead.outputs(hidden)).cpu().numpy())
        np.add.at(votes, lookahead.merit(target, hidden).argmax(1).cpu().numpy(), 1)
    gains = [as_gain(schema.target, m) for m in task_metric(schema.target, np.concatenate(decision_values), val.target)]

    # Both kinds of error are scaled so that 0 is perfect and 1 is no better than a constant.
    scores = concept_scores(fitted, val.guesses(fitted.plain()), val.answers)
    errors = [s.rmse or 0.0 if s.balanced_accuracy is None else 2 * (1 - s.balanced_accuracy) for s in scores]
    merits = {"cva": np.array(errors), "cvi": np.array(gains), "influence": votes}
    return {name: tuple(np.argsort(-merit, kind="stable").tolist()) for name, merit in merits.items()}


def search_coop(fitted: Fitted, val: EncodedCases) -> CoopWeights:
    """IntCEM §6.7.1's grid, in which only β/α matters. Where costs differ, their weight is searched too."""
    network, schema = fitted.network, fitted.network.schema
    questions = min(math.ceil(len(schema.concepts) / 2), MOST_QUESTIONS)

    def gain(weights: CoopWeights) -> float:
        return _gain(schema, trace(network, fitted.plain(), Coop(schema, weights), val, questions))

    ratios = (10.0, 100.0, 1.0, 1000.0, 0.1, 0.01, 0.001)
    best = max((CoopWeights(uncertainty=1 / (1 + r), change=r / (1 + r)) for r in ratios), key=gain)
    if len({concept.cost for concept in schema.concepts}) == 1:
        return best
    return max((best.model_copy(update={"cost": cost}) for cost in (0.01, 0.001, 0.1, 1.0, 0.0)), key=gain)


def best_policy(fitted: Fitted, belief: Belief, val: EncodedCases) -> str:
    """By the validation curve. Where answers count as evidence, `information` stays unless it is clearly beaten."""
    network, schema = fitted.network, fitted.network.schema
    names = [name for name in policies.available(network, fitted) if name not in ("skyline", "random")]
    if not len(val := val.rated()):
        return "information"

    def gain(name: str) -> float:
        policy = policies.by_name(name, network, fitted)
        return _gain(
            schema, trace(network, belief, policy, val, _FIRST_QUESTIONS if belief.uses_evidence else MOST_QUESTIONS)
        )

    gains = {name: gain(name) for name in names}
    if belief.uses_evidence:
        gains["information"] += (
            abs(gains["information"]) / len(val) ** 0.5 / 10 if schema.target.is_numeric else 1 / len(val)
        )
    return max(names, key=gains.__getitem__)


def _gain(schema: Schema, asked: Trace) -> float:
    """The area under the curve of the metric by cost spent, which with equal costs counts questions."""
    costs = np.array([concept.cost for concept in schema.concepts])
    spent = costs[asked.order].cumsum(1)
    budgets = np.linspace(0, np.sort(costs)[: spent.shape[1]].sum(), spent.shape[1] + 1) * (1 + 1e-9)
    steps = (spent[:, :, None] <= budgets).sum(1)
    curve = task_metric(schema.target, np.take_along_axis(asked.decision_values, steps, 1), asked.truth)
    return as_gain(schema.target, area(curve))
