"""How answers count towards the label: as a change of the bottleneck, and as evidence.

    logits = sharpness · head(bottleneck + Σ change_g · trust_g · move_g) + Σ evidence_g · log P(answer_g | class)

The papers' rule is the case of sharpness, change and trust 1, and no evidence.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from coachable.asking.answers import Answers
from coachable.asking.outcomes import Outcomes
from coachable.nn import Encoding


@dataclass(frozen=True)
class Belief:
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
    scepticism: Tensor | None = None
    """[G] How far the model holds its own prediction of a concept against an expert who may be wrong."""

    def trust(self, predicted: Tensor) -> Tensor:
        """For each outcome, how much more such an answer counts than if the model had no opinion, [B, O].

        By Bayes' rule, a slot moves towards the answer by the chance that the answer is no random mistake.
        """
        outcomes = self.outcomes
        if self.scepticism is None:
            return predicted.new_ones(len(predicted), len(outcomes))
        concept, sizes = outcomes.concept_of[outcomes.factor_of], outcomes.sizes[outcomes.factor_of]
        by_mistake = self.error[concept] / (sizes - 1)
        by_truth = (1 - self.error[concept] - by_mistake).clamp_min(1e-3)
        opinion = torch.lerp(1 / sizes, outcomes.probabilities(predicted, self.spread), self.scepticism[concept])
        return opinion * (by_truth + sizes * by_mistake) / (by_truth * opinion + by_mistake)

    def shift(self, encoding: Encoding, answers: Answers) -> Tensor:
        """How far the answers move each slot, as far as they are trusted, [B, S]."""
        shift, outcomes = encoding.shift(answers.values, answers.known), self.outcomes
        if self.scepticism is None:
            return shift
        possible = outcomes.possible(answers)
        trust = outcomes.per_factor(possible * self.trust(encoding.predicted)) / outcomes.per_factor(possible).clamp(1)
        return shift * trust[:, outcomes.factor_of_slot]

    def log_likelihood(self, answers: Answers) -> Tensor:
        """log P(answer | class) up to a constant, [B, G, K]. It is 0 for a concept without an answer."""
        possible = self.outcomes.possible(answers)
        factors = self.outcomes.per_factor(possible.unsqueeze(-1) * self.likelihood.T)
        logs = self.outcomes.per_concept(factors.clamp_min_(1e-12).log_())
        return logs - logs.mean(-1, keepdim=True)

    def as_evidence(self, answers: Answers) -> Tensor | None:
        """What each concept's answer adds to the logits, [B, G, K]."""
        return None if self.evidence is None else self.evidence.unsqueeze(-1) * self.log_likelihood(answers)

    def predicted_outcomes(self, predicted: Tensor) -> Tensor:
        """What the concept predictor expects this expert to say, [B, O]."""
        return self.outcomes.blurred(self.outcomes.probabilities(predicted, self.spread), self.error)

    def expected_outcomes(self, predicted: Tensor, outputs: Tensor) -> Tensor:
        """The same, also going by the present belief about the class."""
        guess = self.predicted_outcomes(predicted)
        return torch.lerp(guess, outputs.softmax(-1) @ self.likelihood, self.class_share)
