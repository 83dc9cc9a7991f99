"""Which label to give when some mistakes cost more than others, and how sure of it to be."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from coachable.belief.tensors import Tensors

NONE_OF_THESE = 0.5
"""From this probability on, a case is taken to be of a class that training lacked."""
CONFIDENT = 0.95
"""A label this certain needs no more questions, unless a stopping rule says otherwise."""


@dataclass(frozen=True)
class Costs(Tensors):
    table: Tensor  # [K, K] of giving the column's label to a case of the row's class
    is_positive: Tensor  # [K] 1 for the class that must not be missed, if there is one
    log_weights: Tensor  # [G + 1] by the number of answers, of missing that class. They keep its sensitivity

    @property
    def positive(self) -> int | None:
        return int(self.is_positive.argmax()) if self.is_positive.any() else None

    def class_weights(self, answers: Tensor) -> Tensor:
        """What each row of the table is multiplied by after these numbers of answers: [B] → [B, K]."""
        return (self.log_weights[answers].unsqueeze(1) * self.is_positive).exp()

    def stakes(self, answers: Tensor) -> Tensor:
        """The cost of the worst mistake about each class, [B, K]."""
        return self.class_weights(answers) * self.table.amax(1)

    def risks(self, probabilities: Tensor, answers: Tensor) -> Tensor:
        """The expected cost of each label, as a share of that of the worst mistakes, [B, K]."""
        worst = (probabilities * self.stakes(answers)).sum(1, keepdim=True).clamp_min(1e-30)
        return (probabilities * self.class_weights(answers)) @ self.table / worst

    def similarity(self, classes: Tensor) -> Tensor:
        """Among these classes and "none of these", [B, k] → [B, k + 1, k + 1].

        It is 1 for two classes that it costs nothing to confuse, and 0 where that is their worst mistake.
        """
        relative = self.table / self.table.amax(1, keepdim=True).clamp_min(1e-30)
        similarity: Tensor = torch.block_diag(1 - torch.maximum(relative, relative.T), relative.new_ones(1, 1))
        classes = F.pad(classes, (0, 1), value=len(relative))
        return similarity[classes.unsqueeze(2), classes.unsqueeze(1)]


def decide(logits: Tensor, answers: Tensor, costs: Costs | None) -> tuple[Tensor, Tensor]:
    """The label of least expected cost, and its certainty, both [B]. With equal costs, that is its probability."""
    if costs is None:
        certainty, labels = logits.softmax(1).max(1)
        return labels, certainty
    risk, labels = costs.risks(logits.softmax(1), answers).min(1)
    return labels, 1 - risk
