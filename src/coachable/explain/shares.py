"""Each concept's share in a prediction, as its Shapley value.

A concept in a coalition gets this case's answer or guess, and any other gets the value of a random training case. The
prediction for the empty coalition is the part that the concepts do not explain.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from coachable.asking.dialogue import Dialogue
from coachable.belief import Sums
from coachable.belief.answers import Answers
from coachable.belief.outcomes import Outcomes

_ROWS = 3000
"""The sets of answers that are tried in all. Each permutation of G concepts takes G + 1 of them."""


def frequencies(outcomes: Outcomes, counts: Tensor) -> tuple[Tensor, Tensor]:
    """Of each class in training, [K], and of each outcome within it, [K, O]."""
    overall = outcomes.normalised(counts.sum(0, keepdim=True) + 1e-3)
    cases = counts.sum(1) + 1e-3
    return cases / cases.sum(), outcomes.normalised(counts + overall / 2)


def effects_of(dialogue: Dialogue, values: Tensor) -> Sums:
    """What each row of slots would add as certain answers, [rows, G, ·], for every sum of the dialogue.

    A concept has few distinct values, and each is worked out once.
    """
    state, spans = dialogue.state, dialogue.state.schema.spans
    distinct, positions = zip(*(values[:, span].unique(dim=0, return_inverse=True) for span in spans), strict=True)
    rows = torch.arange(max(map(len, distinct)), device=values.device)
    slots, features = torch.cat([part[rows % len(part)] for part in distinct], 1), state.posterior.features
    posterior = dialogue.procedure.certain.open(features.expand(len(rows), -1), features.new_ones(len(rows)))
    found = posterior.effects(Answers(slots, torch.ones_like(slots)))
    places = torch.stack(positions, 1), torch.arange(len(spans), device=values.device)
    nothing = values.new_zeros(len(values), len(spans), 1)
    return {
        name: found[name][places] if name in found else nothing.expand(-1, -1, total.shape[1])
        for name, total in state.sums.items()
    }


def shares(dialogue: Dialogue, counts: Tensor, score: Callable[[Tensor], Tensor]) -> Tensor:
    """[G]. `score` reads the prediction off outputs, [B, K] → [B]. The same dialogue gives the same shares."""
    state, outcomes, rng = dialogue.state, dialogue.state.belief.outcomes, np.random.default_rng(0)
    concepts, device = outcomes.concepts, counts.device
    paths = 2 * int(np.clip(_ROWS // (2 * concepts + 2), 4, 128))

    weights, patterns = state.belief.patterns(*frequencies(outcomes, counts))
    levels = _stratified(rng, paths, 1).to(device)[:, 0]
    drawn = torch.searchsorted(weights.cumsum(0), levels).clamp(max=len(weights) - 1)
    typical = _sampled(outcomes, patterns[drawn], rng)
    present = _sampled(outcomes, state.guesses.outcomes.expand(paths, -1), rng)
    present = torch.where(outcomes.is_continuous[outcomes.factor_of_slot], state.predicted, present)
    effects = effects_of(dialogue, torch.cat([typical, present]))

    # Each path replaces typical values by this case's, in a random order. Half of the orders reverse the other half.
    order = rng.permuted(np.tile(np.arange(concepts), (paths // 2, 1)), axis=1)
    step_of = torch.tensor(np.concatenate([order, concepts - 1 - order]), device=device)  # [paths, G]
    is_present = (step_of.unsqueeze(1) < torch.arange(concepts + 1, device=device).unsqueeze(1)).float()
    sums = {}
    for name, start in dialogue.path[0].state.sums.items():
        before, after = effects[name][:paths], effects[name][paths:].clone()
        for reply in (reply for reply in dialogue.replies if reply.value is not None):
            after[:, reply.concept] = reply.impact.effects[name][0, 0] if name in reply.impact.effects else 0
        sums[name] = (start + before.sum(1, keepdim=True) + is_present @ (after - before)).flatten(0, 1)
    gains = score(state.posterior.target(sums)).view(paths, -1).diff(dim=1)
    return gains.gather(1, step_of.to(gains.device)).mean(0)


def _stratified(rng: np.random.Generator, rows: int, columns: int) -> Tensor:
    """Each column covers 0 to 1 evenly, in its own order, so that few draws give a steady mean."""
    even = np.tile((np.arange(rows, dtype=np.float32)[:, None] + 0.5) / rows, columns)
    return torch.from_numpy(rng.permuted(even, axis=0))


def _sampled(outcomes: Outcomes, probabilities: Tensor, rng: np.random.Generator) -> Tensor:
    """Slots, [rows, S], from each row's probabilities of the outcomes, [rows, O]."""
    levels = _stratified(rng, len(probabilities), len(outcomes.sizes)).to(probabilities)
    below = outcomes.padded(probabilities).cumsum(2) < levels.unsqueeze(2)
    chosen = below.sum(2).minimum(outcomes.sizes - 1)
    return outcomes.slot_means(outcomes.unpadded(torch.nn.functional.one_hot(chosen, outcomes.widest).float()))
