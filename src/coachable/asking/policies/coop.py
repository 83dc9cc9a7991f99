"""Cooperative prediction."""

import torch
from torch import Tensor

from coachable.asking.fitted import CoopWeights
from coachable.asking.questions import question_of
from coachable.asking.state import State
from coachable.belief.lookahead import Lookahead
from coachable.schema import Schema


class Coop:
    """CooP (Chauhan et al.; IntCEM §6.7.1): α·uncertainty + β·expected change − γ·cost.

    Each slot is tried alone at 0 and at 1 under the papers' rule, and a concept gets the mean of its slots.
    """

    def __init__(self, schema: Schema, weights: CoopWeights) -> None:
        self.weights = weights
        # There are two per slot. Their table is made once for all steps, so chunks four times as large pay.
        self.candidates = schema.slots // 2
        costs = torch.tensor([question_of(schema, concept).cost for concept in range(len(schema.concepts))])
        self.costs = costs / costs.mean()

    def __call__(self, state: State) -> Tensor:
        lookahead = state.once(Coop, lambda: _each_slot(state))
        encoding, predicted = state.encoding, state.predicted
        if state.belief.uses_evidence:
            answered = encoding.vectors(encoding.shift(state.answers.values, state.answers.known))
            hidden = state.network.head.first(answered, encoding.latent)
        else:  # The papers' rule keeps it up to date.
            hidden = state.sums["hidden"]
        confidence, label = state.network.head.tail(hidden).softmax(1).max(1)
        if_no, if_yes = lookahead.log_odds(label, hidden).sigmoid().chunk(2, 1)
        change = (torch.lerp(if_no, if_yes, predicted) - confidence.unsqueeze(1)).abs()
        entropy = _bits(predicted) + _bits(1 - predicted.clamp(max=1))
        slots, weights = state.network.slots, self.weights
        gain = slots.sum(weights.uncertainty * entropy + weights.change * change) / slots.widths
        return gain - weights.cost * self.costs.to(gain)


def _each_slot(state: State) -> Lookahead:
    """Every slot at 0, and then every slot at 1."""
    head, position, direction = state.network.head, state.encoding.position.unsqueeze(2), state.encoding.direction
    moves = torch.cat([-position * direction, (1 - position) * direction], 1)
    effects = torch.bmm(moves.transpose(0, 1), head.first.weight.repeat(2, 1, 1)).transpose(0, 1)
    return Lookahead(head, effects, in_place=True)


def _bits(probability: Tensor) -> Tensor:
    return -probability * probability.clamp_min(1e-30).log2()
