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
        return OverwritingPosterior(self, features, error_scale)


class OverwritingPosterior(Posterior):
    """Its one sum, "hidden", is the first layer of the network's head."""

    def __init__(self, belief: Overwriting, features: Tensor, error_scale: Tensor) -> None:
        super().__init__(belief, features, error_scale)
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
        candidates, probabilities = self.outcomes.candidates, self._probabilities
        if self.network.schema.target.is_numeric:
            after = self._candidates.outputs(sums["hidden"]).squeeze(2)
            means = torch.zeros_like(after).index_add_(1, candidates.block_of, probabilities * after)
            return candidates.per_concept(probabilities * (after - means[:, candidates.block_of]).square())
        return candidates.per_concept(probabilities * self._candidates.surprise(sums["hidden"]))

    def merit(self, sums: Sums, effects: Sums, truth: Tensor) -> Tensor:
        if self._skyline is None or self._skyline[0] is not effects:  # A rollout passes the same effects each step.
            self._skyline = effects, Lookahead(self.network.head, effects["hidden"])
        return self._skyline[1].merit(truth, sums["hidden"])

    @cached_property
    def _guesses(self) -> Guesses:
        predicted = self.encoding.predicted
        return Guesses(predicted, self.outcomes.probabilities(predicted, self.residual_std))

    @cached_property
    def _probabilities(self) -> Tensor:
        """Of each candidate answer, [B, A]."""
        return self.outcomes.candidates.chances(self.outcomes.blurred(self._guesses.outcomes, self.error))

    @cached_property
    def _candidates(self) -> Lookahead:
        candidates = self.outcomes.candidates
        shifts = torch.addcmul(candidates.values, candidates.scope, self.encoding.position.unsqueeze(1), value=-1)
        return Lookahead(self.network.head, torch.bmm(shifts, self.slopes))
