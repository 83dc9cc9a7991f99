"""What a bottleneck makes of a batch of cases: everything that answers later work on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields

import torch
from torch import Tensor


@dataclass(frozen=True)
class Encoding:
    """Slot j holds the vector `origin + position·direction`. An answer a replaces its position with a.

    Args:
        scores: [B, S] Logits, or standardised numbers.
        predicted: [B, S] The model's own answers: probabilities, or standardised numbers.
        position: [B, S] Where each slot stands before any answer. 0 is no and 1 is yes.
        origin: [B, S, m] Each slot's vector at position 0.
        direction: [B, S, m] What a step from 0 to 1 adds to that vector.
        latent: [B, L] Units that are never answered. L may be 0.
    """

    scores: Tensor
    predicted: Tensor
    position: Tensor
    origin: Tensor
    direction: Tensor
    latent: Tensor

    def shift(self, answers: Tensor, known: Tensor) -> Tensor:
        """How far the known answers move each slot along its direction.

        Args:
            answers: [B, S] The answers, as positions.
            known: [B, S] 1 where a slot is answered, else 0.

        Returns:
            [B, S] The shift, which `vectors` takes.
        """
        return known * (answers - self.position)

    def vectors(self, shift: Tensor | None = None) -> Tensor:
        """The slots' vectors (IntCEM, Eq. 1).

        Args:
            shift: [B, S] How far answers have moved each slot. By default, there are no answers.

        Returns:
            [B, S, m] What the head reads.
        """
        position = self.position if shift is None else self.position + shift
        return torch.addcmul(self.origin, position.unsqueeze(-1), self.direction)

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: slice | Tensor) -> "Encoding":
        return self.map(lambda tensor: tensor[rows])

    def map(self, change: Callable[[Tensor], Tensor]) -> "Encoding":
        """A new encoding, with `change` applied to each tensor."""
        return Encoding(*(change(getattr(self, field.name)) for field in fields(self)))

    @staticmethod
    def cat(parts: Sequence["Encoding"]) -> "Encoding":
        """One encoding of all the parts' cases, in order."""
        return Encoding(*(torch.cat([getattr(part, f.name) for part in parts]) for f in fields(Encoding)))
