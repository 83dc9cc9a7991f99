"""How continuous concepts are distributed within each class, for drawing answers that have not been given yet.

It is a Gaussian copula: a value's rank in its class is a normal score, and the scores are jointly normal around what
the input says. Shapes: n continuous slots, L quantiles. A numeric target has one class.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from coachable.belief.answers import Answers
from coachable.belief.joint import JointPosterior
from coachable.belief.members import SlotProbe
from coachable.belief.outcomes import Outcomes
from coachable.belief.tensors import Tensors

_SCORES = torch.linspace(-2.5, 2.5, 26)
"""The normal scores of the stored quantiles."""
_FEWEST_CASES = 5
"""A class with fewer ratings of a concept keeps a normal distribution."""


@dataclass(frozen=True)
class Copula(Tensors):
    quantiles: Tensor  # [K, n, L]
    slopes: Tensor  # [n] of the scores, by what the input says of the slot
    covariance: Tensor  # [n, n] of the rest of the scores

    @classmethod
    def normal(cls, outcomes: Outcomes, probe: SlotProbe) -> Self:
        """With independent normal distributions, which need no cases."""
        slots, means, variance = continuous_slots(outcomes), probe.mean.unsqueeze(0), probe.variance
        if not outcomes.schema.target.is_numeric:
            means, variance = probe.by_target(torch.eye(outcomes.schema.outputs).to(means)), probe.residual_variance
        deviations = variance[slots].sqrt()
        quantiles = means[:, slots, None] + deviations.unsqueeze(1) * _SCORES.to(means)
        return cls(quantiles, 1 / deviations, torch.eye(len(slots)).to(means))

    def scores(self, values: Tensor, classes: Tensor) -> Tensor:
        """Of values, [..., n], in these classes, [...]."""
        quantiles = self.quantiles[classes]
        passed = (values.unsqueeze(-1) - quantiles[..., :-1]) / quantiles.diff().clamp_min(1e-9)
        return _SCORES[0].item() + passed.clamp(0, 1) @ _SCORES.diff().to(values)

    def values(self, scores: Tensor, classes: Tensor) -> Tensor:
        """The inverse, for M draws in each class: [B, k, M, n] and [B, k] → [B, k, M, n]."""
        quantiles, levels = self.quantiles[classes].unsqueeze(2), _SCORES.to(scores)
        passed = ((scores.unsqueeze(-1) - levels[:-1]) / levels.diff()).clamp(0, 1)
        return quantiles[..., 0] + (passed * quantiles.diff()).sum(-1)

    def draw(self, posterior: JointPosterior, answers: Answers, classes: Tensor, uniform: Tensor) -> Tensor:
        """True values in these classes, [B, k], given the answers so far, from numbers [M, n] → [B, k, M, n]."""
        outcomes = posterior.outcomes
        slots = continuous_slots(outcomes)
        known, error = answers.known[:, slots], posterior.expert.error[outcomes.concept_of[outcomes.factor_of_slot]]
        means = self.slopes * torch.stack([input_effects(posterior, own)[:, slots] for own in classes.T], 1)
        surprise = self.scores(answers.values[:, None, slots], classes) - means

        # Conditioning on the known scores. An answer that may be wrong counts as a noisy one.
        noise = torch.diag_embed(1 - known + 2 * error[slots] / (1.01 - error[slots]) + 1e-3)
        cross = known.unsqueeze(2) * self.covariance
        gains = torch.linalg.solve(cross * known.unsqueeze(1) + noise, cross)
        root = torch.linalg.cholesky(self.covariance - cross.mT @ gains + 1e-3 * torch.eye(len(slots)).to(known))
        spread = torch.special.ndtri(uniform) @ root.mT
        return self.values((means + surprise @ gains).unsqueeze(2) + spread.unsqueeze(1), classes)


def continuous_slots(outcomes: Outcomes) -> Tensor:
    return outcomes.is_continuous[outcomes.factor_of_slot].nonzero().squeeze(1)


def input_effects(posterior: JointPosterior, classes: Tensor) -> Tensor:
    """How far each input moves the slots from their means in a class: [B] → [B, S]."""
    probe = posterior.members.slots
    if posterior.outcomes.schema.target.is_numeric:
        return posterior.slot_means(posterior.initial) - probe.mean
    given = F.one_hot(classes, posterior.outcomes.schema.outputs).float()
    return posterior.slot_means(given) - probe.by_target(given)


def fit_copula(posterior: JointPosterior, answers: Answers, target: Tensor) -> Copula | None:
    """From the posterior of some training cases. Each quantile is a mean over a class's cases, never one's value."""
    from scipy.stats.mstats import hdquantiles

    outcomes, slots = posterior.outcomes, continuous_slots(posterior.outcomes)
    if not len(slots):
        return None
    classes = torch.zeros_like(target).long() if target.is_floating_point() else target
    values, known = answers.values.clamp(*outcomes.slot_range)[:, slots], answers.known[:, slots]
    copula, levels = Copula.normal(outcomes, posterior.members.slots), torch.special.ndtr(_SCORES).numpy()
    for own, slot in np.ndindex(*copula.quantiles.shape[:2]):
        if len(rated := values[(classes == own) & (known[:, slot] > 0), slot]) >= _FEWEST_CASES:
            copula.quantiles[own, slot] = values.new_tensor(np.array(hdquantiles(rated.cpu().numpy(), levels)))

    scores, effects = known * copula.scores(values, classes), known * input_effects(posterior, classes)[:, slots]
    slopes = ((scores * effects).sum(0) / (effects.square().sum(0) + 1e-3)).clamp_min(0)
    rest = (scores - slopes * effects) / (known.sum(0) + 1).sqrt()
    return Copula(copula.quantiles, slopes, rest.T @ rest + torch.diag(1 / (known.sum(0) + 1)))
