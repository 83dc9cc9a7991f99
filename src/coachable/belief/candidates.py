"""Every answer that could be given to each concept, for looking ahead."""

from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor

from coachable.schema import Schema

_TICKS_TOGETHER = 6
"""A multilabel concept's ticks are tried in every combination, in blocks of at most this many."""


@dataclass(frozen=True)
class Candidates:
    """Shapes: A candidate answers. Exactly one of each block is given."""

    concepts: int
    concept_of: Tensor  # [A]
    block_of: Tensor  # [A]
    members: Tensor  # [O, A] 1 for each outcome that the answer names
    values: Tensor  # [A, S] the answer's slots
    scope: Tensor  # [A, S] 1 in the slots that it answers

    @classmethod
    def of(cls, schema: Schema, spans: list[slice], slot_values: Tensor) -> "Candidates":
        """From each concept's outcomes, and each outcome's slots, [O, S]."""
        blocks: list[tuple[int, range, list[tuple[int, ...]]]] = []
        for index, (concept, slots, outcomes) in enumerate(zip(schema.concepts, schema.spans, spans, strict=True)):
            if concept.kind != "multilabel":
                answers: list[tuple[int, ...]] = [(outcome,) for outcome in range(outcomes.start, outcomes.stop)]
                blocks.append((index, range(slots.start, slots.stop), answers))
                continue
            for first in range(0, concept.slots, _TICKS_TOGETHER):
                ticks = range(first, min(first + _TICKS_TOGETHER, concept.slots))
                no_and_yes = [(outcomes.start + 2 * tick, outcomes.start + 2 * tick + 1) for tick in ticks]
                blocks.append((index, range(slots.start + first, slots.start + ticks.stop), [*product(*no_and_yes)]))

        rows = [(index, block, slots, said) for block, (index, slots, all_) in enumerate(blocks) for said in all_]
        members, scope = torch.zeros(len(slot_values), len(rows)), torch.zeros(len(rows), schema.slots)
        outcome_at = torch.zeros_like(scope, dtype=torch.long)
        for row, (_, _, answered, said) in enumerate(rows):
            members[list(said), row], scope[row, list(answered)] = 1, 1
            outcome_at[row, list(answered)] = torch.tensor(said)
        concept_of, block_of = torch.tensor([row[:2] for row in rows], device=slot_values.device).T
        members, scope, outcome_at = (tensor.to(slot_values.device) for tensor in (members, scope, outcome_at))
        values = scope * slot_values.gather(0, outcome_at)
        return cls(len(schema.concepts), concept_of, block_of, members, values, scope)

    def __len__(self) -> int:
        return len(self.concept_of)

    def chances(self, probabilities: Tensor) -> Tensor:
        """Of each answer, from those of its outcomes: [N, O] → [N, A]."""
        return (probabilities.clamp_min(1e-12).log() @ self.members).exp()

    def per_concept(self, per_answer: Tensor) -> Tensor:
        """Sums, [B, A] → [B, G]"""
        return per_answer.new_zeros(len(per_answer), self.concepts).index_add_(1, self.concept_of, per_answer)
