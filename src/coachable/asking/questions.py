"""What can be asked, and at what price. A question is a panel, or a concept that is in no panel."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from coachable.schema import Panel, Schema


def question_of(schema: Schema, concept: int) -> Panel:
    """The concept's panel. One that is in none is a panel of one, under its own name."""
    own = schema.concepts[concept]
    panels = (panel for panel in schema.panels if own.name in panel.concepts)
    return next(panels, None) or Panel(name=own.name, concepts=(own.name,), cost=own.cost)


def questions_of(schema: Schema) -> list[Panel]:
    """In the order of their first concepts."""
    return list(dict.fromkeys(question_of(schema, concept) for concept in range(len(schema.concepts))))


def is_priced(schema: Schema) -> bool:
    """Whether spend is anything other than the number of questions."""
    return any(question.cost != 1 for question in questions_of(schema))


@dataclass(frozen=True)
class Questions:
    """The same as tensors. Shapes: Q questions, G concepts."""

    members: Tensor  # [Q, G] 1 for each concept of the question
    prices: Tensor  # [Q]

    @classmethod
    def of(cls, schema: Schema, device: torch.device) -> Self:
        questions, names = questions_of(schema), schema.names
        members = torch.tensor([[float(name in own.concepts) for name in names] for own in questions], device=device)
        return cls(members.view(len(questions), len(names)), members.new_tensor([own.cost for own in questions]))

    def count(self, concepts: Tensor) -> Tensor:
        """How many of each question's concepts are marked: [B, G] → [B, Q]."""
        return concepts.float() @ self.members.T

    def with_panels(self, concepts: Tensor) -> Tensor:
        """The marked concepts and the others of their panels, [B, G]."""
        return self.count(concepts) @ self.members > 0
