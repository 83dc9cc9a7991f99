"""Cooperative prediction."""

import math

import torch
from torch import Tensor

from coachable.asking.fitted import CoopWeights
from coachable.asking.lookahead import Lookahead
from coachable.asking.state import State
from coachable.schema import Schema


class Coop:
    """CooP (Chauhan et al.; IntCEM §6.7.1): α·uncertainty + β·expected change − γ·cost.

    Each slot is tried alone at 0 and at 1 under the papers' rule, and a concept gets the mean of its slots.
    """

    def __init__(self, schema: Schema, weights: CoopWeights) -> None:
        self.weights = weights
        self.candidates = 2 * schema.slots
        costs = torch.tensor([concept.cost for concept in schema.concepts])
        self.costs = costs / costs.mean()

    def __call__(self, state: State) -> Tensor:
        lookahead, hidden, predicted = (
            state.once(Coop, lambda: _each_slot(state)),
            state.sums["hidden"],
            state.predicted,
        )
        confidence, label = state.network.head.tail(hidden).softmax(1).max(1)
        if_no, if_yes = lookahead.log_odds(label, hidden).sigmoid().unflatten(1, (-1, 2)).unbind(2)
        change = (torch.lerp(if_no, if_yes, predicted) - confidence.unsqueeze(1)).abs()
        entropy = (torch.special.entr(predicted) + torch.special.entr(1 - predicted.clamp(max=1))) / math.log(2)
        slots, weights = state.network.slots, self.weights
        gain = slots.sum(weights.uncertainty * entropy + weights.change * change) / slots.widths
        return gain - weights.cost * self.costs.to(gain)


def _each_slot(state: State) -> Lookahead:
    position = state.encoding.position
    shifts = torch.stack([-position, 1 - position], 2)
    effects = shifts.unsqueeze(3) * state.posterior.slopes.contiguous().unsqueeze(2)
    return Lookahead(state.network.head, effects.flatten(1, 2))
