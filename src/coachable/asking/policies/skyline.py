"""The greedy oracle."""

from torch import Tensor

from coachable.asking.lookahead import Lookahead
from coachable.asking.rollout import Oracle
from coachable.asking.state import Impact, State


def _best_for_the_truth(state: State, impact: Impact, target: Tensor) -> Tensor:
    """Skyline (Chauhan et al.; IntCEM §3.2), with each candidate concept answered as a whole."""

    def prepare() -> Lookahead:
        effects = impact.change.unsqueeze(1) * impact.effects
        return Lookahead(state.network.head, effects, impact.evidence, state.belief.sharpness)

    return state.once(_best_for_the_truth, prepare).merit(target, state.hidden, state.evidence)


skyline = Oracle(_best_for_the_truth)
