"""The papers' rule: an answer overwrites its slots, however reliable it is, and changes no other concept."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from coachable.belief.answers import Answers
from coachable.belief.interface import Belief, Guesses, Posterior, Sums
from coachable.belief.lookahead import Lookahead


@dataclass(frozen=True)
class Overwriting(Belief):
    residual_std: Tensor  # [S] of the numbers that the network predicts

    def open(self, features: Tensor, error_scale: Tensor) -> Posterior:
        return OverwritingPosterior(self, features)


class OverwritingPosterior(Posterior):
    def __init__(self, belief: Overwriting, features: Tensor) -> None:
        super().__init__(belief, features)
        self.error, self.residual_std = belief.error, belief.residual_std
        self._skyline: tuple[Sums, Lookahead] | None = None

    def start(self) -> Sums:
        return {"hidden": self.hidden}

    def effects(self, answers: Answers) -> Sums:
        return {"hidden": self.hidden_effects(self.encoding.shift(answers.values, answers.known))}

    def target(self, sums: Sums) -> Tensor:
        outputs: Tensor = self.network.head.tail(sums["hidden"])
        return outputs

    def guesses(self, sums: Sums) -> Guesses:
        return self._guesses

    def information(self, sums: Sums) -> Tensor:
        """The expected KL divergence of the next prediction from the present one, or the variance of a number."""
        candidates, chances = self.outcomes.candidates, self._chances(sums)
        if self.network.schema.target.is_numeric:
            after = self._candidates.outputs(*self._read(sums)).squeeze(2)
            means = torch.zeros_like(after).index_add_(1, candidates.block_of, chances * after)
            return candidates.per_concept(chances * (after - means[:, candidates.block_of]).square())
        return candidates.per_concept(chances * self._candidates.surprise(*self._read(sums)))

    def merit(self, sums: Sums, effects: Sums, truth: Tensor) -> Tensor:
        if self._skyline is None or self._skyline[0] is not effects:  # A rollout passes the same effects each step.
            self._skyline = effects, self._lookahead(effects)
        return self._skyline[1].merit(truth, *self._read(sums))

    def _read(self, sums: Sums) -> tuple[Tensor, Tensor | None]:
        """The head's first layer, and what is added to its logits."""
        return sums["hidden"], None

    def _lookahead(self, effects: Sums) -> Lookahead:
        return Lookahead(self.network.head, effects["hidden"])

    def _chances(self, sums: Sums) -> Tensor:
        """Of each candidate answer, [B, A]."""
        return self._predicted_chances

    @cached_property
    def _guesses(self) -> Guesses:
        predicted = self.encoding.predicted
        return Guesses(predicted, self.outcomes.probabilities(predicted, self.residual_std))

    @cached_property
    def _predicted_chances(self) -> Tensor:
        return self.outcomes.candidates.chances(self.outcomes.blurred(self._guesses.outcomes, self.error))

    @cached_property
    def _candidates(self) -> Lookahead:
        return Lookahead(self.network.head, torch.bmm(self._candidate_shifts(), self.slopes))

    def _candidate_shifts(self) -> Tensor:
        """[B, A, S]"""
        candidates = self.outcomes.candidates
        return torch.addcmul(candidates.values, candidates.scope, self.encoding.position.unsqueeze(1), value=-1)
