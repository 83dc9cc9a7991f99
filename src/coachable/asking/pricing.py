"""Asking while a question is worth its price: the expected value of sample information, a few questions ahead.

Shapes: C costs of a mistake, Q questions, T of them on the shortlist, U sets of those, M drawn answers.
"""

import math
from dataclasses import dataclass
from itertools import combinations

import torch
from torch import Tensor

from coachable.asking.copula import Copula
from coachable.asking.drawn_answers import after_drawn_answers
from coachable.asking.policies.information import question_information
from coachable.asking.state import State
from coachable.errors import InputError

_SHORTLIST, _DEEP = 6, 5
"""Every question and pair of the first is tried, and every set of the second. Both go by information per price."""


@dataclass(frozen=True)
class ByPrice:
    """A policy whose score is what asking is expected to save, net of prices. Where none is positive, asking ends."""

    mistake_cost: float
    """In the prices' unit: of a wrong label, times any table of error costs; or of one unit of squared error."""
    copula: Copula | None

    def __post_init__(self) -> None:
        if not 0 < self.mistake_cost < math.inf:
            raise InputError(f"mistake_cost is a number above 0, in the unit of the prices, not {self.mistake_cost}.")

    def __call__(self, state: State) -> Tensor:
        values = net_values(state, state.outputs.new_tensor([self.mistake_cost]), self.copula)
        return values[:, 0] @ state.questions.members


def risk(state: State) -> Tensor:
    """The expected loss of stopping now, in mistakes, [B]. No answers can save more.

    A number's is its squared error, which is taken to be at most the target's variance.
    """
    if state.schema.target.is_numeric:
        return torch.full_like(state.outputs[:, 0], state.schema.target.std**2)
    return _risks(state, state.outputs[:, None, None]).amin(3).flatten()


def net_values(state: State, mistake_costs: Tensor, copula: Copula | None) -> Tensor:
    """What each question saves, less its price, if later ones are asked only where they pay: [C] → [B, C, Q].

    It is minus the price for a question that is off the shortlist, or was asked.
    """
    questions, sets = state.questions, _sets(min(_SHORTLIST, _most_open(state)))
    is_open = questions.count(~state.asked) > 0
    prices = questions.prices * ~(is_open & (questions.count(state.asked) > 0))  # A panel is paid for once.
    ranks = (question_information(state).nan_to_num(0) / questions.prices).masked_fill(~is_open, -1)
    shortlist = ranks.argsort(dim=1, descending=True, stable=True)[:, : sum(len(own) == 1 for own in sets)]
    is_in_set = prices.new_tensor([[position in own for position in range(shortlist.shape[1])] for own in sets])
    concepts = is_in_set @ (questions.members[shortlist] * ~state.asked.unsqueeze(1))
    outputs, weights = after_drawn_answers(state, concepts[:, 1:], copula)
    outputs = torch.cat([state.outputs[:, None, None].expand_as(outputs[:, :1]), outputs], 1)
    weights = torch.cat([torch.full_like(weights[:, :1], 1 / weights.shape[2]), weights], 1)

    saved = _backward_induction(state, sets, outputs, weights, prices.gather(1, shortlist), mistake_costs)
    values = (-prices).unsqueeze(1).repeat(1, len(mistake_costs), 1)
    most = risk(state)[:, None, None] * mistake_costs.unsqueeze(1) + values
    return values.scatter(2, shortlist.unsqueeze(1).expand_as(saved), saved).minimum(most)


def _most_open(state: State) -> int:
    return max(int((state.questions.count(~state.asked) > 0).sum(1).max()), 1)


def _sets(shortlisted: int) -> list[frozenset[int]]:
    """Of positions on the shortlist, the smallest first. The first is empty."""
    among = [shortlisted] * 3 + [min(shortlisted, _DEEP)] * (_DEEP - 2)
    return [frozenset(own) for size, count in enumerate(among) for own in combinations(range(count), size)]


def _risks(state: State, outputs: Tensor) -> Tensor:
    """The expected loss of each label: [B, U, M, K] → [B, U, M, K]."""
    probabilities, costs = outputs.softmax(3), state.belief.costs
    if costs is None:
        return 1 - probabilities
    return (probabilities * costs.class_weights(state.questions_answered)[:, None, None]) @ costs.table


def _backward_induction(
    state: State, sets: list[frozenset[int]], outputs: Tensor, weights: Tensor, prices: Tensor, mistake_costs: Tensor
) -> Tensor:
    """The net value of each first question, [B, C, T], from the outputs and the draws' weights after each set.

    An answer saves what the earlier prediction would lose by the later belief, so one that changes no label saves
    nothing. After a set, the best next question is asked in the draws whose risk reaches the best threshold.
    """
    target = state.schema.target
    risks = torch.zeros_like(outputs) if target.is_numeric else _risks(state, outputs)
    least, labels = risks.min(3)

    def saving(before: int, after: int) -> Tensor:
        """Each draw's share of it, [B, M]."""
        if target.is_numeric:
            return weights[:, after] * ((outputs[:, after] - outputs[:, before]).squeeze(2) * target.std).square()
        return weights[:, after] * (risks[:, after].gather(2, labels[:, before, :, None]).squeeze(2) - least[:, after])

    direct = torch.stack([saving(0, index).sum(1, keepdim=True) for index in range(len(sets))])
    whole = [direct[[part <= own for part in sets]].amax(0) for own in sets]  # Further answers never save less.
    later: dict[int, Tensor] = {}  # By set, each draw's share of what going on from there is worth, [B, M, C].

    def going_on(before: int, after: int) -> Tensor:
        (added,) = sets[after] - sets[before]
        paid = weights[:, before] * prices[:, added, None]
        # The steps to a set must add up to its saving. Else a detour would seem to gain by the belief's wavering.
        saved = saving(before, after)
        saved = saved * ((whole[after] - whole[before]) / saved.sum(1, keepdim=True).clamp_min(1e-30)).clamp(0, 2)
        return saved.unsqueeze(2) * mistake_costs - paid.unsqueeze(2) + later.get(after, 0)

    def options(before: int) -> list[Tensor]:
        larger = (after for after, own in enumerate(sets) if own > sets[before] and len(own - sets[before]) == 1)
        return [going_on(before, after) for after in larger]

    for index in range(len(sets) - 1, 0, -1):
        if found := options(index):
            values = torch.stack(found, 3)  # [B, M, C, options]
            asks = (least[:, index, None] >= 0.999 * least[:, index, :, None]).float()  # [B, thresholds, M]
            totals, thresholds = (asks @ values.flatten(2)).view_as(values).max(1)
            best, option = totals.max(2, keepdim=True)
            chosen = asks.take_along_dim(thresholds.gather(2, option), 1).mT
            later[index] = values.take_along_dim(option.unsqueeze(1), 3).squeeze(3) * chosen * (best.mT > 0)
    return torch.stack(options(0), 3).sum(1)
