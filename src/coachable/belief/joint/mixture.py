"""P(concepts | class, input) as a mixture of the patterns of ratings that training saw in each class.

Shapes: C components per class, R factors, W outcomes in the widest factor. A numeric target has one class.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from coachable.belief.candidates import Candidates
from coachable.belief.tensors import Tensors


@dataclass(frozen=True)
class Mixture(Tensors):
    """Within a component the factors are independent, so each answer multiplies the component's weight."""

    log_weights: Tensor  # [K, C] within each class
    tables: Tensor  # [R, W, K·C] each component's probability of each outcome

    def likelihoods(self, evidence: Tensor) -> Tensor:
        """Of each factor's evidence under each component: [B, R, W] → [B, R, K·C]."""
        return torch.bmm(evidence.transpose(0, 1), self.tables).transpose(0, 1).clamp_min(1e-30)

    def by_class(self, log_likelihoods: Tensor) -> Tensor:
        """The components' joint log-probabilities within their classes: [..., K·C] → [..., K, C]."""
        return torch.unflatten(log_likelihoods, -1, self.log_weights.shape) + self.log_weights

    def class_likelihoods(self, log_likelihoods: Tensor) -> Tensor:
        """The components' log-likelihoods summed within each class: [..., K·C] → [..., K]."""
        return log_likelihoods if self.log_weights.shape[1] == 1 else self.by_class(log_likelihoods).logsumexp(-1)

    def marginals(self, weights: Tensor, evidence: Tensor, likelihoods: Tensor) -> Tensor:
        """Each outcome's probability, [B, R, W], when the components have these weights, [B, K·C]."""
        shares = (weights.unsqueeze(1) / likelihoods).transpose(0, 1)
        return evidence * torch.bmm(shares, self.tables.mT).transpose(0, 1)

    def conditionals(self, weights: Tensor, evidence: Tensor, likelihoods: Tensor, classes: Tensor) -> Tensor:
        """The same within each of some classes, [B, k], from weights within classes, [B, K, C] → [B, k, R, W]."""
        cases = torch.arange(len(classes), device=classes.device).unsqueeze(1)
        likelihoods = likelihoods.unflatten(2, self.log_weights.shape).transpose(1, 2)  # [B, K, R, C]
        tables = self.tables.unflatten(2, self.log_weights.shape).movedim(2, 0)  # [K, R, W, C]
        if classes.shape[1] == len(tables):
            within = torch.einsum("bkrc,krwc->bkrw", weights.unsqueeze(2) / likelihoods, tables)[cases, classes]
        else:
            shares = weights[cases, classes].unsqueeze(2) / likelihoods[cases, classes]
            within = (shares.unsqueeze(3) * tables[classes]).sum(4)
        return evidence.unsqueeze(1) * within


def mutual_information(candidates: Candidates, classes: Tensor, said: Tensor, similarity: Tensor | None) -> Tensor:
    """Of the class and each concept's answer, [B, G], from P(class), [B, k], and P(outcome | class), [B, k, O].

    Telling two classes apart is worth less the more similar they are, [B, k, k] (Leinster and Cobbold, 2012).
    """
    chances = (said.clamp_min(1e-9).log() @ candidates.members).clamp_min(-60).exp()  # [B, k, A]
    classes = classes.unsqueeze(2)
    overall = (classes * chances).sum(1, keepdim=True)
    ratios = seen = chances / overall
    if similarity is not None:
        seen = ((similarity @ (classes * ratios)) / (similarity @ classes).clamp_min(1e-35)).clamp_min(1e-35)
    # `ratios - 1` sums to 0 over the classes. It cancels the rounding, which would else rank a sure case's questions.
    return candidates.per_concept((classes * overall * (ratios * seen.log() - (ratios - 1))).sum(1))
