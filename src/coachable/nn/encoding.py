"""What a bottleneck makes of a batch of cases: everything that answers later work on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields

import torch
from torch import Tensor


@dataclass(frozen=True)
class Encoding:
    """Slot j holds the vector `origin + position·direction`. An answer a replaces its position with a."""

    scores: Tensor  # [B, S] logits, or standardised numbers
    predicted: Tensor  # [B, S] the model's own answer: probabilities, or standardised numbers
    position: Tensor  # [B, S]
    origin: Tensor  # [B, S, m]
    direction: Tensor  # [B, S, m]
    latent: Tensor  # [B, L] units that are never answered

    def shift(self, answers: Tensor, known: Tensor) -> Tensor:
        """How far the known answers move each slot along its direction, [B, S]."""
        return known * (answers - self.position)

    def vectors(self, shift: Tensor | None = None) -> Tensor:
        """The bottleneck after a shift, [B, S, m] (IntCEM, Eq. 1)."""
        position = self.position if shift is None else self.position + shift
        return torch.addcmul(self.origin, position.unsqueeze(-1), self.direction)

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: slice | Tensor) -> "Encoding":
        return self.map(lambda tensor: tensor[rows])

    def map(self, change: Callable[[Tensor], Tensor]) -> "Encoding":
        return Encoding(*(change(getattr(self, field.name)) for field in fields(self)))

    @staticmethod
    def cat(parts: Sequence["Encoding"]) -> "Encoding":
        return Encoding(*(torch.cat([getattr(part, f.name) for part in parts]) for f in fields(Encoding)))
