"""The greedy oracle."""

from torch import Tensor

from coachable.asking.rollout import Oracle
from coachable.asking.state import Impact, State


def _best_for_the_truth(state: State, impact: Impact, target: Tensor) -> Tensor:
    """Skyline (Chauhan et al.; IntCEM §3.2), with each candidate concept answered as a whole."""
    return state.posterior.merit(state.sums, impact.effects, target)


skyline = Oracle(_best_for_the_truth)
