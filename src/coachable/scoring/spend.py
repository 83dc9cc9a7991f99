"""Stopping by price on many cases, at several costs of a mistake at once."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from coachable.asking.copula import Copula
from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.pricing import net_values, risk
from coachable.asking.questions import Questions, questions_of
from coachable.asking.state import State
from coachable.belief import Belief
from coachable.scoring.trace import decision_function

_CHUNK, _FEW = 256, 12
"""Up to `_FEW` cases are quicker one at a time, because a single case evaluates all its samples in one batch."""
_HIGHEST_MISTAKE_COST = 200
"""As a multiple of the highest price."""


@dataclass(frozen=True)
class Stopped:
    """Where each case ends at each cost of a mistake. All are [N, C]."""

    spend: NDArray[np.float64]
    questions: NDArray[np.int64]
    first: NDArray[np.int64]
    """The first question's position in `questions_of`, or -1 where none is asked."""
    decision_values: NDArray[np.float32]
    labels: NDArray[np.int64]


def mistake_costs(belief: Belief) -> list[float]:
    """Round costs of a mistake, from one so low that no question pays to one at which nearly every useful one does."""
    schema = belief.network.schema
    prices = [question.cost for question in questions_of(schema)]
    worst = schema.target.std**2 if schema.target.is_numeric else float(belief.costs.table.max()) if belief.costs else 1
    lowest, highest = min(prices) / worst, _HIGHEST_MISTAKE_COST * max(prices) / worst
    powers = range(math.floor(math.log10(lowest)), math.ceil(math.log10(highest)) + 1)
    grid = [float(f"{digit}e{power}") for power in powers for digit in (1, 2, 3, 5)]
    return [cost for cost in grid if lowest / 2 < cost <= highest]


@torch.no_grad()
def stop_by_price(
    belief: Belief, copula: Copula | None, cases: EncodedCases, costs: list[float], most: int | None = None
) -> Stopped:
    """Run each case's dialogue at each cost, for up to `most` questions. Equal states are computed only once."""
    device, shape = belief.network.device, (len(cases), len(costs))
    questions, cost_array = Questions.of(belief.network.schema, device), np.array(costs)
    prices = questions.prices.cpu().numpy().astype(np.float64)
    asked, first = np.zeros((*shape, len(prices)), dtype=bool), np.full(shape, -1)
    values, labels = np.zeros(shape, dtype=np.float32), np.zeros(shape, dtype=np.int64)

    def opened(states: NDArray[np.intp]) -> State:
        """Each row is a case's position, and then a flag per question."""
        start, answers, _ = cases.take(states[:, 0]).opened(belief)
        concepts = torch.tensor(states[:, 1:]).to(questions.members) @ questions.members > 0
        return start.after_many(concepts, start.impact(answers))

    def chunks(states: NDArray[np.intp], size: int = _CHUNK) -> list[NDArray[np.intp]]:
        return np.array_split(states, math.ceil(len(states) / size))

    case, cost = (index.ravel() for index in np.indices(shape))
    for step in range(len(prices) + 1):
        states, state_of = np.unique(np.c_[case, asked[case, cost]], axis=0, return_inverse=True)
        found = [(state.outputs, state.decision[0], risk(state)) for state in map(opened, chunks(states))]
        outputs, label, risks = (torch.cat(column).cpu()[state_of] for column in zip(*found, strict=True))
        labels[case, cost] = label.numpy()
        values[case, cost] = (label if outputs.shape[1] > 2 else decision_function(outputs)).numpy()

        # Looking ahead is slow, and is of no use where even a sure label would not repay the cheapest question.
        may_pay = risks.numpy() * cost_array[cost] > np.where(asked[case, cost], np.inf, prices).min(1)
        if step == most or not may_pay.any():
            break
        case, cost, (needed, state_of) = case[may_pay], cost[may_pay], np.unique(state_of[may_pay], return_inverse=True)
        parts = chunks(states[needed], _CHUNK if len(needed) > _FEW else 1)
        each = [net_values(opened(part), questions.prices.new_tensor(costs), copula) for part in parts]
        net_value = torch.cat(each).cpu().numpy()[state_of, cost]
        pays = net_value.max(1) > 0
        if not pays.any():
            break
        case, cost, best = case[pays], cost[pays], net_value.argmax(1)[pays]
        asked[case, cost, best] = True
        first[case, cost] = first[case, cost] if step else best
    return Stopped(asked @ prices, asked.sum(2), first, values, labels)
