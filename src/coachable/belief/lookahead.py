"""The prediction after each of many candidate answers, for all cases and candidates at once."""

from functools import cached_property

import torch
from torch import Tensor

from coachable.belief.interface import closeness
from coachable.nn.heads import Head

_HEADROOM = 30.0
"""Exponentials peak at e³⁰, not at 1. Products then fit float32 while one answer moves logits by under 115."""
_BLOCK_NUMBERS = 2**18
"""On a CPU, a head's layers run several times faster on blocks that stay in the cache."""


class Lookahead:
    """Candidates add `effects`, [B, A, H], to the head's first layer.

    With `in_place`, the effects may be overwritten, which saves a copy but leaves only `log_odds` and `merit` to be
    called.

    Under a linear head a candidate adds a fixed u to the logits h. The softmax's normaliser is then
    exp(h)·exp(u), so exp(u) is computed once and each step costs one batched product.
    """

    def __init__(self, head: Head, effects: Tensor, in_place: bool = False) -> None:
        self.head, self.effects, self.in_place = head, effects, in_place

    def outputs(self, hidden: Tensor) -> Tensor:
        """The outputs after each candidate, [B, A, K], from the present first layer."""
        rows = max(1, _BLOCK_NUMBERS // self.effects.shape[1:].numel()) if hidden.is_cpu else len(hidden)
        blocks = zip(hidden.unsqueeze(1).split(rows), self.effects.split(rows), strict=True)
        return torch.cat([self.head.tail(now + effects) for now, effects in blocks])

    def log_odds(self, classes: Tensor, hidden: Tensor) -> Tensor:
        """Of one class per case after each candidate, [B, A]. Odds tell apart probabilities that round to 1."""
        if not self.head.is_linear:
            return closeness(self.outputs(hidden), classes)
        logits, factors, own = hidden, self._exponentials[0], classes.unsqueeze(1)
        rivals, peak = _exponentials(logits.scatter(1, own, -torch.inf), in_place=True)
        normaliser = _dot(rivals, factors)
        own_factor = factors.gather(2, own.unsqueeze(1).expand(-1, factors.shape[1], 1)).squeeze(2)
        return _floored(own_factor).log() - normaliser.log() + (logits.gather(1, own) - peak)

    def surprise(self, hidden: Tensor) -> Tensor:
        """KL(belief after the candidate ‖ present belief) in nats, [B, A]."""
        if not self.head.is_linear:
            before: Tensor = self.head.tail(hidden).log_softmax(1).unsqueeze(1)
            after = self.outputs(hidden).log_softmax(2)
            return (after.exp() * (after - before)).sum(2)
        # For any shift of u, KL = E_after[u] − log E_before[exp(u)].
        weights, _ = _exponentials(hidden)
        mass = _dot(weights, self._exponentials[0])
        mean = _dot(weights, self._moments, floor=False) / mass
        return (mean - mass.log() + weights.sum(1, keepdim=True).log()).clamp_min(0)

    def merit(self, target: Tensor, hidden: Tensor) -> Tensor:
        """Skyline's score, [B, A]: rises with the true class's probability, or as a number's error falls."""
        if target.is_floating_point():
            return closeness(self.outputs(hidden), target)
        return self.log_odds(target, hidden)

    @cached_property
    def _exponentials(self) -> tuple[Tensor, Tensor]:
        return _exponentials(self.effects, self.in_place)

    @cached_property
    def _moments(self) -> Tensor:
        """u·exp(u)"""
        exponentials, shift = self._exponentials
        return (self.effects - shift).mul_(exponentials)


def _exponentials(logits: Tensor, in_place: bool = False) -> tuple[Tensor, Tensor]:
    """exp(logits − shift), and the shift."""
    shift = logits.amax(-1, keepdim=True) - _HEADROOM
    return (logits.sub_(shift) if in_place else logits - shift).exp_(), shift


def _dot(vectors: Tensor, matrices: Tensor, floor: bool = True) -> Tensor:
    """[B, K] · [B, A, K] → [B, A]. With the vector on the left, CPUs do this several times faster."""
    products = torch.bmm(vectors.unsqueeze(1), matrices.mT).squeeze(1)
    return _floored(products) if floor else products


def _floored(values: Tensor) -> Tensor:
    return values.clamp_min_(torch.finfo(values.dtype).tiny)
