"""Policies' settings, and the default policy, from validation cases."""

import math
from dataclasses import replace

import numpy as np
import torch

from coachable.asking import policies
from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.fitted import CoopWeights, Fitted
from coachable.asking.policies.cloning import PAPERS_EPOCHS, clone_skyline
from coachable.asking.policies.coop import Coop
from coachable.asking.questions import question_of
from coachable.belief.lookahead import Lookahead
from coachable.belief.stacking import clearly_lower
from coachable.schema import Schema
from coachable.scoring.concepts import concept_scores
from coachable.scoring.metrics import area, as_gain, task_metric
from coachable.scoring.trace import Trace, decision_function, trace
from coachable.settings import Settings

_MOST_QUESTIONS = 16
"""CooP's weights are compared on at most this many questions. Later ones matter little, and cost the most."""
_FIRST_QUESTIONS, _COMPARED_CASES = 3, 500
"""The default policy is chosen on these."""


def affordable(val: EncodedCases, fitted: Fitted) -> EncodedCases:
    """Look-ahead costs slots × first-layer units per case, so very wide models use fewer validation cases."""
    slots, _, width = fitted.network.head.first.weight.shape
    return val.with_textbook(fitted.network.schema).sample(int(np.clip(2**26 // max(slots * width, 1), 100, 2000)))


def with_baseline_policy(
    fitted: Fitted, name: str, train: EncodedCases, val: EncodedCases, settings: Settings
) -> Fitted:
    """Fit "coop" or "cloned-skyline" if that is not done yet. Both are slow, so they are fitted on first use."""
    if policies.obstacle(name, fitted.network) or not policies.is_unfitted(name, fitted):
        return fitted
    if name == "coop":
        return fitted.with_choices(coop=search_coop(fitted, affordable(val, fitted)))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        train, epochs = train.with_textbook(fitted.network.schema), settings.cloning_epochs or PAPERS_EPOCHS
        return replace(fitted, clone=clone_skyline(fitted.plain(), train, epochs))


@torch.no_grad()
def static_orders(fitted: Fitted, val: EncodedCases) -> dict[str, tuple[int, ...]]:
    """CVA by each concept's error, CVI by the metric after its answer alone, influence by the cases' votes."""
    network, schema, val = fitted.network, fitted.network.schema, affordable(val, fitted)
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
    questions = min(math.ceil(len(schema.concepts) / 2), _MOST_QUESTIONS)

    def gain(weights: CoopWeights) -> float:
        return _gain(schema, trace(network, fitted.plain(), Coop(schema, weights), val, questions))

    ratios = (10.0, 100.0, 1.0, 1000.0, 0.1, 0.01, 0.001)
    best = max((CoopWeights(uncertainty=1 / (1 + r), change=r / (1 + r)) for r in ratios), key=gain)
    if len({concept.cost for concept in schema.concepts}) == 1:
        return best
    return max((best.model_copy(update={"cost": cost}) for cost in (0.01, 0.001, 0.1, 1.0, 0.0)), key=gain)


def best_policy(fitted: Fitted, val: EncodedCases) -> str:
    """`information`, unless another clearly makes fewer mistakes on validation cases. No other allows for prices."""
    network, schema, val = fitted.network, fitted.network.schema, val.rated().sample(_COMPARED_CASES)
    if not len(val) or schema.panels or len({concept.cost for concept in schema.concepts}) > 1:
        return "information"

    def mistakes(name: str) -> torch.Tensor:
        asked = trace(network, fitted.belief(), policies.by_name(name, network, fitted), val, _FIRST_QUESTIONS)
        truth = asked.truth[:, None]
        losses = (asked.decision_values - truth) ** 2 if schema.target.is_numeric else asked.labels != truth
        return torch.tensor(losses).float().mean(1)

    names = [name for name in ("learned", "cvi", "coop", "cloned-skyline") if not policies.obstacle(name, network)]
    found = {name: mistakes(name) for name in ("information", *names) if not policies.is_unfitted(name, fitted)}
    best = min(found, key=lambda name: float(found[name].mean()))
    return best if clearly_lower(found[best], found["information"], val.group_numbers, errors=3) else "information"


def _gain(schema: Schema, asked: Trace) -> float:
    """The area under the curve of the metric by cost spent, which with equal costs counts questions."""
    costs = np.array([question_of(schema, index).cost for index in range(len(schema.concepts))])
    spent = costs[asked.order].cumsum(1)
    budgets = np.linspace(0, np.sort(costs)[: spent.shape[1]].sum(), spent.shape[1] + 1) * (1 + 1e-9)
    steps = (spent[:, :, None] <= budgets).sum(1)
    curve = task_metric(schema.target, np.take_along_axis(asked.decision_values, steps, 1), asked.truth)
    return as_gain(schema.target, area(curve))
