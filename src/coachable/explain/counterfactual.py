"""The fewest plausible answers that give another label, found by a beam search."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from coachable.asking.dialogue import Dialogue
from coachable.asking.prediction import Shown
from coachable.belief.answers import Answers
from coachable.belief.decision import decide
from coachable.belief.outcomes import representatives
from coachable.explain.shares import frequencies
from coachable.schema import Concept

PLAUSIBLE = 0.1
"""An answer is plausible for a class if this share of its training cases has it, or if it is their commonest."""
MOST_ANSWERS = 6
_ROWS = 1500
"""Sets of answers that are tried at each length."""
_RIVALS = 6
"""A multilabel concept is tried with the usual ticks of so many classes."""


@dataclass(frozen=True)
class Counterfactual:
    """Answers that would give another label. `Case.answer` takes each of them as it is."""

    answers: dict[str, Shown]
    label: str
    probability: float
    to_be_safe: bool = False
    """Whether that label would be given for the cost of missing it, although another is likelier."""


def counterfactual(dialogue: Dialogue, counts: Tensor, override: bool = False) -> Counterfactual | None:
    """A shortest set of answers, and among those the likeliest. It may replace an earlier answer."""
    state, outcomes = dialogue.state, dialogue.state.belief.outcomes
    by_class = frequencies(outcomes, counts)[1]
    options = _options(dialogue, by_class)
    concept_of = torch.tensor([index for index, values in enumerate(options) for _ in values], device=counts.device)
    rank_of = torch.tensor([rank for values in options for rank in range(len(values))], device=counts.device)
    changes, possible = _changes(dialogue, options, concept_of, rank_of, override)

    commonest = outcomes.padded(by_class).amax(2)[:, outcomes.factor_of]
    is_rare = (by_class < commonest.clamp(max=PLAUSIBLE)).float()
    is_plausible = possible @ is_rare.T == 0  # [A, K], for each answer and class
    label = int(state.decision[0])
    is_plausible[:, label] = False
    surprise = -(possible @ state.guesses.outcomes[0].clamp_min(1e-9).log())
    is_new = (~state.answered[0, concept_of]).long()

    beam = concept_of.new_zeros(1, 0)
    for _ in range(MOST_ANSWERS):
        is_free = (concept_of[beam].unsqueeze(2) != concept_of).all(1)
        shares_a_class = is_plausible[beam].all(1).float() @ is_plausible.float().T > 0
        sets, added = (is_free & shares_a_class).nonzero(as_tuple=True)
        if not len(sets):
            return None
        sets = torch.cat([beam[sets], added.unsqueeze(1)], 1).sort(1).values.unique(dim=0)
        sums = {name: total + changes[name][sets].sum(1) for name, total in state.sums.items()}
        logits = state.posterior.target(sums)
        labels = decide(logits, state.answered.sum() + is_new[sets].sum(1), state.belief.costs)[0]
        destinations = is_plausible[sets].all(1)
        flipping = sets[destinations.gather(1, labels.unsqueeze(1))[:, 0]]
        for chosen in flipping[surprise[flipping].sum(1).argsort()][:3].tolist():
            answers = {int(concept_of[option]): options[concept_of[option]][rank_of[option]] for option in chosen}
            if found := _verified(dialogue, answers, override):
                return found
        gaps = logits.masked_fill(~destinations, -torch.inf).amax(1) - logits[:, label]
        beam = sets[gaps.argsort(descending=True)[: max(_ROWS // len(concept_of), 2)]]
    return None


def _verified(dialogue: Dialogue, answers: dict[int, Shown], override: bool) -> Counterfactual | None:
    """Check a result of the search by giving its answers in a real dialogue. None if the label does not change."""
    named, after = {dialogue.state.schema.names[concept]: value for concept, value in answers.items()}, dialogue
    for name, value in named.items():
        after = after.told(name, value, False, override)
    if (label := str(after.prediction.label)) == dialogue.prediction.label:
        return None
    probabilities = after.prediction.probabilities
    return Counterfactual(named, label, after.prediction.probability or 0.0, label != next(iter(probabilities)))


def _options(dialogue: Dialogue, by_class: Tensor) -> list[list[Shown]]:
    """The answers to try, for each concept."""
    state, options = dialogue.state, []
    rivals = by_class[state.outputs[0].argsort(descending=True)[: _RIVALS + 1]].cpu().numpy()
    for concept, span in zip(state.schema.concepts, state.belief.outcomes.spans, strict=True):
        values: list[Shown] = [*concept.values] or [_amount(concept, z) for z in representatives(concept)]
        if concept.kind == "multilabel":
            values = [
                tuple(v for v, p in zip(concept.values, row[span][1::2], strict=True) if p > 0.5) for row in rivals
            ]
        options.append(list(dict.fromkeys(values)))
    return options


def _amount(concept: Concept, standardised: float) -> float:
    """A standardised value as a person would give it: on the concept's scale, and with few digits."""
    amount = concept.mean + standardised * concept.std
    if scale := concept.scale:
        amount = scale.lowest + round((amount - scale.lowest) / scale.step) * scale.step if scale.step else amount
        amount = min(max(amount, scale.lowest), scale.highest)
    return round(amount, 9 if scale and scale.step else 1 - int(np.floor(np.log10(concept.std))))


def _changes(
    dialogue: Dialogue, options: list[list[Shown]], concept_of: Tensor, rank_of: Tensor, override: bool
) -> tuple[dict[str, Tensor], Tensor]:
    """What each option does to the sums, [A, ·], in place of any earlier answer; and the outcomes it names, [A, O]."""
    state, schema, outcomes = dialogue.state, dialogue.state.schema, dialogue.state.belief.outcomes
    slots = np.full((max(map(len, options)), schema.slots), np.nan)
    for concept, span, values in zip(schema.concepts, schema.spans, options, strict=True):
        slots[: len(values), span] = [concept.encode(value) for value in values]
    answers, posterior = Answers.of(slots).to(concept_of.device), state.posterior
    features, ones = posterior.features.expand(len(slots), -1), posterior.features.new_ones(len(slots))
    if override:
        effects = dialogue.procedure.certain.open(features, ones).effects(answers)
    else:
        effects = state.belief.open(features, ones * getattr(posterior, "error_scale", ones).flatten()).effects(answers)
    changes = {name: total.new_zeros(len(concept_of), total.shape[1]) for name, total in state.sums.items()}
    for name in effects:
        changes[name] += effects[name][rank_of, concept_of]
    for reply in dialogue.replies:
        for name, effect in reply.impact.effects.items():
            changes[name][concept_of == reply.concept] -= effect[0, 0]
    is_of_concept = outcomes.concept_of[outcomes.factor_of] == concept_of.unsqueeze(1)
    return changes, outcomes.certain(answers)[rank_of] * is_of_concept
