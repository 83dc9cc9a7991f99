"""How an expert's answers come from the truth."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from coachable.belief.members import Joint
from coachable.belief.outcomes import Outcomes
from coachable.belief.tensors import Tensors

DEFAULT_ERROR = 0.1
"""How often an expert is taken to be wrong, unless the model is told or has learnt otherwise."""


@dataclass(frozen=True)
class Expert(Tensors):
    """The mixture reads answers through `confusion`, and the normal distribution as offset + gain·truth + noise."""

    error: Tensor  # [G]
    confusion: Tensor  # [R, W, W] P(said | true), with the truth first
    offset: Tensor  # [S]
    gain: Tensor  # [S]
    noise: Tensor  # [S] variances
    noise_correlation: Tensor | None = None  # [n, n] of the normal distribution's slots
    by_class: Tensor | None = (
        None  # [K, O] log-ratios: how much more real raters say this of a class than `confusion` implies
    )
    weights: Tensor | None = None  # [J] of the answers' terms, where they were fitted on this expert's own answers

    @classmethod
    def simulated(cls, outcomes: Outcomes, error: Tensor, joint: Joint) -> Self:
        """One who errs at these rates, [G]: by naming any other value, or by giving the number of any case."""
        rate, sizes, true = error[outcomes.concept_of], outcomes.sizes, joint.members.outcome_logs.exp().unsqueeze(0)
        at_random = torch.where(outcomes.is_continuous, rate, rate * sizes / (sizes - 1))
        drawn = torch.where(outcomes.is_continuous[outcomes.factor_of], true, 1 / sizes[outcomes.factor_of])
        confusion = outcomes.confusion(0 * error).lerp(outcomes.padded(drawn)[0].unsqueeze(1), at_random.view(-1, 1, 1))
        gain = (1 - at_random[outcomes.factor_of_slot]).clamp_min(1e-3)
        said = true.lerp(drawn, at_random[outcomes.factor_of])
        noise = outcomes.slot_covariance(said) - gain.square() * outcomes.slot_covariance(true)
        variances, correlation = noise.diagonal().clamp_min(0), None
        if joint.gaussian:  # The slots of one concept are wrong together.
            deviations, among = variances.sqrt().clamp_min(1e-3), joint.gaussian.slots
            correlation = (noise / deviations.outer(deviations)).fill_diagonal_(1)[among][:, among]
        is_continuous, slots = outcomes.is_continuous[outcomes.factor_of_slot], joint.members.slots
        offset = (1 - gain) * torch.where(is_continuous, slots.mean, outcomes.slot_means(drawn)[0])
        variances = torch.where(is_continuous, (1 - gain.square()) * slots.variance, variances)
        return cls(error, confusion.clamp_min(0), offset, gain, variances, correlation)

    def noise_covariance(self, variances: Tensor) -> Tensor:
        """[..., n] → [..., n, n]"""
        if self.noise_correlation is None:
            return torch.diag_embed(variances.clamp_min(0))
        deviations = variances.clamp_min(0).sqrt().unsqueeze(-1)
        return deviations * self.noise_correlation * deviations.mT
