"""The few cases on which a backbone is adapted to the data."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from coachable.asking.seeds import Seeds, content_seeds, reseeded
from coachable.data.cases import Cases
from coachable.data.labels import concept_slots, targets
from coachable.data.textbook import with_textbook
from coachable.features.encoder import Encoder
from coachable.inputs.base import Inputs
from coachable.schema import Schema
from coachable.tables.table import Rows
from coachable.training.effort.probe import Labels


@dataclass(frozen=True)
class Sample:
    """Cases in a random order that follows from their content and not from the seed, so that all runs share a cache.

    The cases of one group follow one another.
    """

    rows: Rows
    """In the split."""
    inputs: Inputs
    labels: Labels
    seeds: Seeds
    groups: NDArray[np.intp]

    @classmethod
    def by_input(cls, cases: Cases, schema: Schema, group: str | None) -> list[Self]:
        """For each input, all cases that have it."""
        target = targets(cases.table, schema.target)
        slots = with_textbook(schema, concept_slots(cases.table, schema), target)
        labels, groups = Labels.of(target, slots, schema.outputs), cases.group_numbers(group)
        seeds = reseeded(content_seeds(cases.digests), "sample")
        group_seeds = np.zeros(len(cases), dtype=np.uint64)
        np.bitwise_xor.at(group_seeds, groups, seeds)
        return [
            cls(rows, inputs, labels[rows], seeds[rows], groups[rows]).take(
                np.lexsort((seeds[rows], group_seeds[groups[rows]]))
            )
            for _, rows, inputs in cases.inputs.split_up()
        ]

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, at: Rows) -> Self:
        return type(self)(self.rows[at], self.inputs.take(at), self.labels[at], self.seeds[at], self.groups[at])

    def first(self, count: int) -> Self:
        return self.take(np.arange(min(count, len(self))))

    def features(self, encoder: Encoder) -> Tensor:
        return torch.tensor(encoder.features(self.inputs)[:, : encoder.width])

    def identity(self) -> bytes:
        return self.seeds.tobytes() + self.labels.target.numpy().tobytes() + self.labels.slots.numpy().tobytes()
