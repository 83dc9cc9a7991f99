"""How an expert's answers come from the truth."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from coachable.belief.joint.gaussian import class_log_likelihoods
from coachable.belief.outcomes import Outcomes
from coachable.belief.tensors import Tensors


@dataclass(frozen=True)
class ClassAnswers(Tensors):
    """What real raters say of each class. Their mistakes depend on the class, and on each other."""

    slots: Tensor  # [n] those that they answer
    means: Tensor  # [K, n]
    covariance: Tensor  # [n, n] shared by the classes
    frequencies: Tensor  # [K, O]

    def log_likelihood(self, weights: Tensor, said: Tensor) -> Tensor:
        """Of the answered slots together, up to a constant: [..., n] → [..., K]."""
        return class_log_likelihoods(self.means, self.covariance, weights, said)


@dataclass(frozen=True)
class Expert(Tensors):
    """The mixture reads answers through `confusion`, and the normal distribution as offset + gain·truth + noise."""

    error: Tensor  # [G]
    confusion: Tensor  # [R, W, W] P(said | true), with the truth first
    offset: Tensor  # [S]
    gain: Tensor  # [S]
    noise: Tensor  # [S] variances
    noise_correlation: Tensor | None = None  # [n, n] of the normal distribution's slots
    by_class: ClassAnswers | None = None
    weights: Tensor | None = None
    """Of the belief's terms, where they were fitted on this expert's own answers."""

    @classmethod
    def simulated(cls, outcomes: Outcomes, error: Tensor, mean: Tensor, variance: Tensor) -> Self:
        """One who names any other outcome at these rates, [G]. The slots have this mean and variance, [S]."""
        rate, sizes = error[outcomes.concept_of], outcomes.sizes
        # A wrong number is drawn from all cases, so it is no further off than a guess.
        chance = torch.where(outcomes.is_continuous, rate, rate * sizes / (sizes - 1))[outcomes.factor_of_slot]
        gain = (1 - chance).clamp_min(1e-3)
        return cls(error, outcomes.confusion(error), (1 - gain) * mean, gain, (1 - gain.square()) * variance)

    def noise_covariance(self, variances: Tensor) -> Tensor:
        """[..., n] → [..., n, n]"""
        if self.noise_correlation is None:
            return torch.diag_embed(variances.clamp_min(0))
        deviations = variances.clamp_min(0).sqrt().unsqueeze(-1)
        return deviations * self.noise_correlation * deviations.mT
