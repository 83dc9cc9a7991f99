"""The belief of models in folders of version 1, which keep their results. New models never have it.

logits = inverse_temperature · head(bottleneck + Σ change_g · trust_g · move_g) + Σ evidence_g · log P(answer_g | y)
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from coachable.belief.answers import Answers
from coachable.belief.interface import Sums
from coachable.belief.lookahead import Lookahead
from coachable.belief.overwriting import Overwriting, OverwritingPosterior
from coachable.schema import Record


class AnswerWeights(Record):
    """The stored weights for an expert with one error rate."""

    error: float
    change: tuple[float, ...]
    evidence: tuple[float, ...]
    scepticism: float = 0.0


@dataclass(frozen=True)
class Weighted(Overwriting):
    frequencies: Tensor  # [K, O] how often each outcome is true in each class
    likelihood: Tensor  # [K, O] how often this expert names it
    inverse_temperature: float
    class_share: float
    """How much a guess at the next answer rests on the likely classes, and not on the concept's predictor."""
    change: Tensor  # [G]
    evidence: Tensor  # [G]
    scepticism: Tensor  # [G] how far the network's prediction of a concept is held against an answer

    def open(self, features: Tensor, error_scale: Tensor) -> "WeightedPosterior":
        return WeightedPosterior(self, features)

    @property
    def uses_evidence(self) -> bool:
        return bool(self.evidence.any())


def interpolated(stored: Sequence[AnswerWeights], error: Tensor) -> list[Tensor]:
    """The change, evidence and scepticism of each concept at its own error rate."""
    grid, rates = [weights.error for weights in stored], error.tolist()
    by_rate = np.array([np.broadcast_arrays(w.change, w.evidence, w.scepticism) for w in stored])
    return [
        error.new_tensor([np.interp(rate, grid, table[:, concept]) for concept, rate in enumerate(rates)])
        for table in by_rate.swapaxes(0, 1)
    ]


class WeightedPosterior(OverwritingPosterior):
    def __init__(self, belief: Weighted, features: Tensor) -> None:
        super().__init__(belief, features)
        self.belief = belief

    def start(self) -> Sums:
        evidence = self.hidden.new_zeros(len(self.hidden), self.network.schema.outputs)
        return {"hidden": self.hidden, "weighted": self.hidden, "evidence": evidence}

    def effects(self, answers: Answers) -> Sums:
        outcomes, belief, possible = self.outcomes, self.belief, self.outcomes.possible(answers)
        trust = outcomes.per_factor(possible * self._trust) / outcomes.per_factor(possible).clamp(1)
        shift = self.encoding.shift(answers.values, answers.known)
        hidden = self.hidden_effects(shift * trust[:, outcomes.factor_of_slot] if belief.scepticism.any() else shift)
        factors = outcomes.per_factor(possible.unsqueeze(-1) * belief.likelihood.T)
        logs = outcomes.per_concept(factors.clamp_min_(1e-12).log_())
        evidence = belief.evidence.unsqueeze(1) * (logs - logs.mean(-1, keepdim=True))
        return {"hidden": hidden, "weighted": belief.change.unsqueeze(1) * hidden, "evidence": evidence}

    def target(self, sums: Sums) -> Tensor:
        outputs = self.network.head.tail(sums["weighted"])
        return torch.add(sums["evidence"], outputs, alpha=self.belief.inverse_temperature)

    def expected(self, sums: Sums) -> Tensor:
        by_class = self.target(sums).softmax(1) @ self.belief.frequencies
        return torch.lerp(self._guesses.outcomes, by_class, self.belief.class_share)

    def _read(self, sums: Sums) -> tuple[Tensor, Tensor]:
        return sums["weighted"], sums["evidence"]

    def _lookahead(self, effects: Sums) -> Lookahead:
        return Lookahead(self.network.head, effects["weighted"], effects["evidence"], self.belief.inverse_temperature)

    def _chances(self, sums: Sums) -> Tensor:
        by_class = self.target(sums).softmax(1) @ self.outcomes.candidates.chances(self.belief.likelihood)
        return torch.lerp(self._predicted_chances, by_class, self.belief.class_share)

    @cached_property
    def _candidates(self) -> Lookahead:
        candidates, belief = self.outcomes.candidates, self.belief
        shifts = belief.change[candidates.concept_of].unsqueeze(1) * self._candidate_shifts()
        if belief.scepticism.any():
            shifts *= self._trust[:, candidates.outcome_at]
        logs = belief.likelihood.clamp_min(1e-12).log() @ candidates.members
        evidence = (belief.evidence[candidates.concept_of] * logs).T.contiguous()
        return self._lookahead({"weighted": torch.bmm(shifts, self.slopes), "evidence": evidence})

    @cached_property
    def _trust(self) -> Tensor:
        """How much more an answer of each outcome counts than if the network had no opinion, [B, O]."""
        outcomes = self.outcomes
        concept, sizes = outcomes.concept_of[outcomes.factor_of], outcomes.sizes[outcomes.factor_of]
        by_mistake = self.error[concept] / (sizes - 1)
        by_truth = (1 - self.error[concept] - by_mistake).clamp_min(1e-3)
        opinion = torch.lerp(1 / sizes, self._guesses.outcomes, self.belief.scepticism[concept])
        return opinion * (by_truth + sizes * by_mistake) / (by_truth * opinion + by_mistake)
