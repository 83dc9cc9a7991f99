"""Policies that need no look ahead."""

from collections.abc import Sequence

import torch
from torch import Tensor

from coachable.asking.seeds import reseeded, uniform
from coachable.asking.state import State


def random(state: State) -> Tensor:
    concepts = state.asked.shape[1]
    return state.once(random, lambda: torch.from_numpy(uniform(reseeded(state.seeds, "order"), concepts)))


def uncertainty(state: State) -> Tensor:
    """UCP (Shin et al.): first the concept that has the slot nearest to a probability of ½."""
    return state.network.slots.max(-(state.predicted - 0.5).abs())


class FixedOrder:
    """One order for every case: CVA, CVI and the second paper's order of influence."""

    def __init__(self, order: Sequence[int]) -> None:
        self.scores = -torch.tensor(order).argsort().float()

    def __call__(self, state: State) -> Tensor:
        return self.scores
