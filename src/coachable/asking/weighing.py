"""How answers count towards the label: as a change of the bottleneck, and as evidence.

    logits = sharpness · head(bottleneck + Σ change_g · move_g) + Σ evidence_g · log P(answer_g | class)

The papers' rule is the case of sharpness 1, change 1 and no evidence.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from coachable.asking.answers import Answers
from coachable.asking.outcomes import Outcomes


@dataclass(frozen=True)
class Weighing:
    """Holds for one expert, or for experts of one reliability."""

    outcomes: Outcomes
    likelihood: Tensor  # [K, O] how often this expert names each outcome in each class
    error: Tensor  # [G]
    spread: Tensor  # [S] the error of predicted numbers
    change: Tensor  # [G]
    evidence: Tensor | None = None  # [G]
    sharpness: float = 1.0
    class_share: float = 0.0
    """How much a guess at the next answer rests on the likely classes, and not on the concept's predictor."""

    def log_likelihood(self, answers: Answers) -> Tensor:
        """log P(answer | class) up to a constant, [B, G, K]. It is 0 for a concept without an answer."""
        possible = self.outcomes.possible(answers)
        factors = self.outcomes.per_factor(possible.unsqueeze(-1) * self.likelihood.T)
        logs = self.outcomes.per_concept(factors.clamp_min_(1e-12).log_())
        return logs - logs.mean(-1, keepdim=True)

    def predicted_outcomes(self, predicted: Tensor) -> Tensor:
        """What the concept predictor expects this expert to say, [B, O]."""
        return self.outcomes.blurred(self.outcomes.probabilities(predicted, self.spread), self.error)

    def expected_outcomes(self, predicted: Tensor, outputs: Tensor) -> Tensor:
        """The same, also going by the present belief about the class."""
        guess = self.predicted_outcomes(predicted)
        return torch.lerp(guess, outputs.softmax(-1) @ self.likelihood, self.class_share)
