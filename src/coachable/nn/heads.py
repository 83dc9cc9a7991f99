"""Networks that read the bottleneck. Their first layer is linear, so answers add up in it."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from coachable.nn.slots import Slots


class AdditiveLayer(nn.Module):
    """A linear layer over the bottleneck that can also say what each answer would add to its output."""

    def __init__(self, slots: Slots, size: int, latent: int, width: int) -> None:
        super().__init__()
        self.slots = slots
        bound = (slots.count * size + latent) ** -0.5  # As nn.Linear starts.
        self.weight = nn.Parameter(torch.empty(slots.count, size, width).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(width).uniform_(-bound, bound))
        self.latent_weight = nn.Parameter(torch.empty(latent, width).uniform_(-bound, bound)) if latent else None

    def forward(self, vectors: Tensor, latent: Tensor) -> Tensor:
        """[B, S, m], [B, L] → [B, H]"""
        output = torch.addmm(self.bias, vectors.flatten(1), self.weight.flatten(0, 1))
        return output if self.latent_weight is None else output + latent @ self.latent_weight

    def effects(self, moves: Tensor) -> Tensor:
        """What each concept adds when its slots move by these vectors: [B, S, m] → [B, G, H]."""
        if not self.slots.concepts:
            return moves.new_zeros(len(moves), 0, len(self.bias))
        order, sizes = self.slots.slots_by_width, [count * width for count, width in self.slots.buckets]
        buckets = zip(
            self.slots.buckets,
            moves.index_select(1, order).split(sizes, 1),
            self.weight.index_select(0, order).split(sizes),
            strict=True,
        )
        effects: list[Tensor] = []
        for (count, _), move, weight in buckets:
            move = move.reshape(len(move), count, -1).transpose(0, 1)
            effects.extend(torch.bmm(move, weight.view(count, -1, weight.shape[-1])).unbind())
        return torch.stack([effects[rank] for rank in self.slots.rank_by_width]).transpose(0, 1)

    def slopes(self, direction: Tensor) -> Tensor:
        """What each slot adds per unit of shift: [B, S, m] → [B, S, H]."""
        return torch.bmm(direction.transpose(0, 1), self.weight).transpose(0, 1)


def total(weights: Tensor, effects: Tensor) -> Tensor:
    """The weighted sum of each case's effects: [B, G], [B, G, H] → [B, H]."""
    return torch.bmm(weights.unsqueeze(1), effects).squeeze(1)


def _tail(widths: Sequence[int], activation: type[nn.Module], normalise: bool = False) -> nn.Sequential:
    """The layers after the first, whose output has `widths[0]` units."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [activation(), *([nn.BatchNorm1d(inputs)] if normalise else []), nn.Linear(inputs, outputs)]
    return nn.Sequential(*layers)


class Head(nn.Module):
    """The label predictor f: an additive first layer, then a tail that is empty in a linear head."""

    def __init__(
        self,
        slots: Slots,
        size: int,
        latent: int,
        widths: Sequence[int],
        activation: type[nn.Module] = nn.LeakyReLU,
    ) -> None:
        super().__init__()
        self.first = AdditiveLayer(slots, size, latent, widths[0])
        self.tail = _tail(widths, activation)

    @property
    def is_linear(self) -> bool:
        return len(self.tail) == 0

    def forward(self, vectors: Tensor, latent: Tensor) -> Tensor:
        outputs: Tensor = self.tail(self.first(vectors, latent))
        return outputs


class PolicyNetwork(nn.Module):
    """ψ: a logit per concept, from the bottleneck and the mask of answered concepts (IntCEM §6.4.3)."""

    def __init__(self, slots: Slots, size: int, latent: int, widths: Sequence[int], normalise: bool = True) -> None:
        super().__init__()
        self.first = AdditiveLayer(slots, size, latent, widths[0])
        self.mask = nn.Linear(slots.concepts, widths[0], bias=False)
        self.tail = _tail([*widths, slots.concepts], nn.LeakyReLU, normalise)

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        """From the output of `first`, [B, H], and the mask, [B, G]."""
        logits: Tensor = self.tail(hidden + self.mask(mask))
        return logits
