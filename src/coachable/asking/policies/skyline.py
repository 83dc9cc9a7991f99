"""The greedy oracle."""

from torch import Tensor

from coachable.asking.rollout import Oracle
from coachable.asking.state import Impact, State


def _best_for_the_truth(state: State, impact: Impact, target: Tensor) -> Tensor:
    """Skyline (Chauhan et al.; IntCEM §3.2), with each candidate concept or panel answered as a whole."""
    effects, members = impact.effects, state.questions.members
    if state.schema.panels:
        effects = {name: members.T @ members @ own for name, own in effects.items()}
    return state.posterior.merit(state.sums, effects, target)


skyline = Oracle(_best_for_the_truth)
