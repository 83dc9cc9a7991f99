"""Ask what is expected to tell most about the target, per unit of cost."""

import torch
from torch import Tensor

from coachable.asking.state import State
from coachable.belief.outcomes import Outcomes


class Information:
    """The mutual information of an answer and the class; for a number, the variance that the answer removes."""

    def __init__(self, outcomes: Outcomes) -> None:
        self.candidates = len(outcomes.candidates)

    def __call__(self, state: State) -> Tensor:
        questions = state.questions
        return (question_information(state) / questions.prices) @ questions.members


def question_information(state: State) -> Tensor:
    """[B, Q]. Each concept of a panel is taken to remove its own share of the uncertainty that the others leave."""
    information = state.posterior.information(state.sums)
    if not state.schema.panels:
        return information
    information, logs = information.masked_fill(state.asked, 0), state.outputs.log_softmax(1)
    whole = torch.ones_like(logs) if state.schema.target.is_numeric else -(logs.exp() * logs).sum(1, keepdim=True)
    whole = whole.maximum(1.001 * information.amax(1, keepdim=True)).clamp_min(1e-30)
    return whole * (1 - ((1 - information / whole).log() @ state.questions.members.T).exp())
