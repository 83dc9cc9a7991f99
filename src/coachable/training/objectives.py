"""What a training step minimises, for any bottleneck. No step reads a value back from the device."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from coachable.belief.lookahead import Lookahead
from coachable.nn import ConceptNetwork
from coachable.nn.heads import total
from coachable.settings import Settings
from coachable.training.losses import Batch, Losses

_EXCLUDED = -1e4
"""The logit of a concept that cannot be chosen. It is finite, so a case with no choice left gives no NaN."""


class Objective(Protocol):
    def __call__(self, network: ConceptNetwork, features: Tensor, batch: Batch, step: int) -> Tensor: ...


@dataclass(frozen=True)
class ConceptsOnly:
    losses: Losses

    def __call__(self, network: ConceptNetwork, features: Tensor, batch: Batch, step: int) -> Tensor:
        return self.losses.concepts(network, network.encode(features), batch).mean()


@dataclass(frozen=True)
class Joint:
    """Task and concept loss, with each concept answered at a rate: 0 in a CBM, 0.25 for RandInt in a CEM.

    At rate 1 the head sees true concepts only, which is how an independent CBM trains it.
    """

    losses: Losses
    answer_rate: float

    def __call__(self, network: ConceptNetwork, features: Tensor, batch: Batch, step: int) -> Tensor:
        encoding, shift = network.encode(features), None
        if self.answer_rate:
            mask = torch.rand(len(features), network.slots.concepts, device=features.device) < self.answer_rate
            shift = encoding.shift(batch.answers, batch.known * network.slots.expand(mask))
        task = self.losses.task(network.head(encoding.vectors(shift), encoding.latent), batch.target)
        concepts = self.losses.concepts(network, encoding, batch)
        return self.losses.combined(network, task, concepts).mean() + self.losses.penalty(network)


@dataclass(frozen=True)
class Draws:
    """All the chance in one intervention-aware step."""

    first: Tensor  # [B, G] the answers under which the first task loss is taken
    start: Tensor  # [B, G] the answers from which the trajectory starts; the same in the paper
    gumbel: Tensor  # [T, B, G]


@dataclass(frozen=True)
class InterventionAware:
    """IntCEM §3.2: λ_roll·L_roll + L_pred + λ_concept·L_concept."""

    losses: Losses

    def __call__(self, network: ConceptNetwork, features: Tensor, batch: Batch, step: int) -> Tensor:
        shape = (len(features), network.slots.concepts)
        return self.given(network, features, batch, draw(self.losses.settings, step, shape, features.device))

    def given(self, network: ConceptNetwork, features: Tensor, batch: Batch, draws: Draws) -> Tensor:
        """The loss as a function of its draws."""
        settings, head, policy = self.losses.settings, network.head, network.policy
        encoding = network.encode(features)
        labelled = (network.slots.sum(batch.known) > 0).to(encoding.scores.dtype)
        first, mask = draws.first * labelled, draws.start * labelled

        shift = encoding.shift(batch.answers, batch.known)
        vectors = encoding.vectors(shift * network.slots.expand(first))
        hidden, rollout_loss = head.first(vectors, encoding.latent), shift.new_zeros(())
        if policy is None:
            for gumbel in draws.gumbel:
                mask = mask + _sample(gumbel, labelled - mask)
        else:
            # Along the trajectory the bottleneck is never built again: answers only add to the first layers.
            moves = shift.unsqueeze(-1) * encoding.direction
            policy_hidden, policy_effects = policy.first(vectors, encoding.latent), policy.first.effects(moves)
            with torch.no_grad():
                skyline = Lookahead(head, head.first.effects(moves).to(shift.dtype))
            for gumbel in draws.gumbel:
                free, added = labelled - mask.detach(), mask - first
                logits = policy(policy_hidden + total(added, policy_effects), mask).to(shift.dtype)
                logits = logits.masked_fill(free == 0, _EXCLUDED)
                with torch.no_grad(), torch.autocast("cuda" if features.is_cuda else "cpu", enabled=False):
                    merit = skyline.merit(batch.target, hidden + total(added, skyline.effects))
                    best = merit.masked_fill_(free == 0, -torch.inf).argmax(1)
                rollout_loss = rollout_loss + (F.cross_entropy(logits, best, reduction="none") * free.amax(1)).mean()
                mask = mask + _sample(logits + gumbel, free)

        horizon = len(draws.gumbel)
        before = self.losses.task(head.tail(hidden), batch.target)
        answered = encoding.vectors(shift * network.slots.expand(mask))
        after = self.losses.task(head(answered, encoding.latent), batch.target)
        task = (before + settings.gamma**horizon * after) / (1 + settings.gamma**horizon)
        loss = self.losses.combined(network, task, self.losses.concepts(network, encoding, batch)).mean()
        return torch.add(loss + self.losses.penalty(network), rollout_loss, alpha=settings.rollout_weight / horizon)


def _sample(noisy_logits: Tensor, free: Tensor) -> Tensor:
    """One free concept per case, one-hot, with the softmax's gradient: straight-through Gumbel at τ = 1."""
    soft = noisy_logits.masked_fill(free == 0, _EXCLUDED).softmax(1)
    hard = torch.zeros_like(soft).scatter_(1, soft.argmax(1, keepdim=True), 1.0)
    return (hard + (soft - soft.detach())) * free


def draw(settings: Settings, step: int, shape: tuple[int, int], device: torch.device) -> Draws:
    """The horizon depends on seed and step alone, so all ranks agree on it and the host never waits."""
    cases, concepts = shape
    host = np.random.default_rng([settings.seed, step])
    grown = math.floor(2 * 1.005 ** min(step, 2000))  # §6.4.3
    horizon = int(host.integers(1, min(grown, settings.max_horizon, concepts), endpoint=True))

    noise = torch.rand(cases, concepts, device=device)
    first = start = noise < settings.answer_rate
    if settings.start_mask == "uniform":
        start = noise < torch.rand(cases, 1, device=device)
        first = first & start
    elif settings.start_mask == "growing":
        # The authors' code adds the same number of further concepts to every case, more as training goes on.
        free = (~first).sum(1, keepdim=True)
        extra = ((free - 1).clamp(0, grown) * host.random()).floor()
        start = noise.argsort(1).argsort(1) < concepts - free + extra
    return Draws(first, start, gumbel_noise((horizon, cases, concepts), device))


def gumbel_noise(shape: tuple[int, ...], device: torch.device) -> Tensor:
    return torch.rand(shape, device=device).clamp_min_(1e-20).log_().neg_().log_().neg_()
