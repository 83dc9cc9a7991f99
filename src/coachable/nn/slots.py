"""How the bottleneck's slots group into concepts, as tensors."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from coachable.schema import Schema


class Slots(nn.Module):
    """Turns scores into predicted answers and losses, by each slot's kind. It has no weights."""

    concept_of: Tensor  # [S]
    widths: Tensor  # [G]
    numeric: Tensor  # [S]
    exclusive: Tensor  # [S], slots that share a softmax
    slots_by_width: Tensor  # [S], slots in the order of `buckets`

    def __init__(self, schema: Schema, softmax: bool = True) -> None:
        super().__init__()
        self.count, self.concepts = schema.slots, len(schema.concepts)
        widths = torch.tensor([concept.slots for concept in schema.concepts], dtype=torch.long)
        concept_of = torch.repeat_interleave(widths)
        numeric = torch.tensor([concept.is_numeric for concept in schema.concepts], dtype=torch.bool)
        exclusive = torch.tensor([softmax and c.kind == "categorical" for c in schema.concepts], dtype=torch.bool)
        self.any_exclusive = bool(exclusive.any())

        # Concepts of one width form a bucket, which one batched product serves without padding.
        sizes, counts = widths.unique(return_counts=True)
        self.buckets: list[tuple[int, int]] = list(zip(counts.tolist(), sizes.tolist(), strict=True))
        self.rank_by_width: list[int] = widths.argsort(stable=True).argsort().tolist()

        buffers = {
            "concept_of": concept_of,
            "widths": widths,
            "numeric": numeric[concept_of],
            "exclusive": exclusive[concept_of],
            "slots_by_width": widths[concept_of].argsort(stable=True),
        }
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor, persistent=False)

    def expand(self, per_concept: Tensor) -> Tensor:
        """[B, G] → [B, S]: each slot takes its concept's entry."""
        return per_concept.index_select(-1, self.concept_of)

    def sum(self, per_slot: Tensor) -> Tensor:
        """[B, S] → [B, G]"""
        return per_slot.new_zeros(len(per_slot), self.concepts).index_add(1, self.concept_of, per_slot)

    def max(self, per_slot: Tensor) -> Tensor:
        """[B, S] → [B, G]"""
        peaks = per_slot.new_empty(len(per_slot), self.concepts)
        return peaks.scatter_reduce(1, self.concept_of.expand_as(per_slot), per_slot, "amax", include_self=False)

    def predict(self, scores: Tensor) -> Tensor:
        """Turn scores into predicted answers.

        Args:
            scores: [B, S] Logits, or standardised numbers.

        Returns:
            [B, S] The probability of each slot, or its standardised number.
        """
        predicted = torch.where(self.numeric, scores, scores.sigmoid())
        if not self.any_exclusive:
            return predicted
        return torch.where(self.exclusive, self._log_softmax(scores).exp(), predicted)

    def losses(self, scores: Tensor, labels: Tensor) -> Tensor:
        """Each slot's loss, [B, S]. The slots under one softmax add up to its cross-entropy."""
        binary = F.binary_cross_entropy_with_logits(scores, labels, reduction="none")
        losses = torch.where(self.numeric, (scores - labels).square(), binary)
        if not self.any_exclusive:
            return losses
        return torch.where(self.exclusive, -labels * self._log_softmax(scores), losses)

    def _log_softmax(self, scores: Tensor) -> Tensor:
        shifted = scores - self.expand(self.max(scores.detach()))
        return shifted - self.expand(self.sum(shifted.exp()).log())
