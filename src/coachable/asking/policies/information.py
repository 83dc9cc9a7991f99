"""Ask what is expected to tell most about the target, per unit of cost."""

import torch
from torch import Tensor

from coachable.asking.state import State
from coachable.belief.outcomes import Outcomes
from coachable.schema import Schema


class Information:
    """The mutual information of an answer and the class; for a number, the variance that the answer removes."""

    def __init__(self, schema: Schema, outcomes: Outcomes) -> None:
        self.candidates = len(outcomes.candidates)
        self.costs = torch.tensor([concept.cost for concept in schema.concepts])

    def __call__(self, state: State) -> Tensor:
        information = state.posterior.information(state.sums)
        return information / self.costs.to(information)
