"""Cases as features, with their answers and targets at hand."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from coachable.asking.seeds import Seeds, reseeded
from coachable.asking.simulated_experts import sometimes_wrong
from coachable.asking.state import State
from coachable.belief import Belief, Guesses
from coachable.belief.answers import Answers
from coachable.data.cases import Cases
from coachable.data.identity import hashes
from coachable.data.labels import concept_slots, targets
from coachable.data.textbook import with_textbook
from coachable.nn import ConceptNetwork, Encoding
from coachable.schema import Schema
from coachable.tables.table import Rows

CHUNK_NUMBERS = 2**22
"""Cases are taken in chunks whose largest tensor holds about this many numbers, which suits a CPU's cache.

An accelerator's are 16 times as large.
"""


@dataclass(frozen=True)
class EncodedCases:
    features: NDArray[np.float32]  # [N, F]
    seeds: Seeds
    answers: NDArray[np.float32]  # [N, S] what the expert says when asked; NaN is "can't tell"
    target: NDArray[Any]
    error_scale: NDArray[np.float32] | None = None  # [N] each rater's multiple of the group's error rate
    groups: Seeds | None = None  # [N] rows with one hash are not independent

    @classmethod
    def of(cls, cases: Cases, schema: Schema, features: NDArray[np.float32]) -> "EncodedCases":
        """With the cases' labels as the answers."""
        labels, target = concept_slots(cases.table, schema), targets(cases.table, schema.target)
        return cls(features, hashes(cases.ids), labels, target)

    @classmethod
    def unlabelled(cls, ids: Sequence[str], schema: Schema, features: NDArray[np.float32]) -> "EncodedCases":
        nothing = np.full((len(ids), schema.slots), np.nan, dtype=np.float32)
        return cls(features, hashes(ids), nothing, np.zeros(len(ids), dtype=np.int64))

    @classmethod
    def joined(cls, parts: Sequence["EncodedCases"]) -> "EncodedCases":
        """One after the other. An optional column is kept if all parts have it."""
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*(None if any(own is None for own in column) else np.concatenate(column) for column in columns))  # type: ignore[arg-type]

    def __len__(self) -> int:
        return len(self.seeds)

    def take(self, rows: Rows | slice) -> "EncodedCases":
        return EncodedCases(*(None if column is None else column[rows] for column in vars(self).values()))  # type: ignore[arg-type]

    @property
    def group_numbers(self) -> Tensor:
        """A number per row, counted from 0, and shared by the rows of one case or group."""
        return torch.tensor(np.unique(self.seeds if self.groups is None else self.groups, return_inverse=True)[1])

    def rated(self) -> "EncodedCases":
        """Those with any answer."""
        return self.take(np.flatnonzero(np.isfinite(self.answers).any(1)))

    def with_textbook(self, schema: Schema) -> "EncodedCases":
        """Where a case has no answer, it gets any textbook's for its class."""
        return replace(self, answers=with_textbook(schema, self.answers, self.target))

    def sample(self, most: int) -> "EncodedCases":
        """At most this many cases, the same ones every time."""
        return self if len(self) <= most else self.take(np.sort(np.argsort(reseeded(self.seeds, "sample"))[:most]))

    def drawn(self, draw: str, wrong: ArrayLike, schema: Schema) -> "EncodedCases":
        """With fresh seeds for random policies, and each answer wrong at this rate, or at a rate per concept."""
        seeds = reseeded(self.seeds, draw)
        return replace(self, seeds=seeds, answers=sometimes_wrong(schema, self.answers, wrong, seeds))

    @torch.no_grad()
    def encoding(self, network: ConceptNetwork) -> Encoding:
        return network.encode(torch.tensor(self.features, device=network.device))

    def chunks(
        self, network: ConceptNetwork, policy: object = None, belief: Belief | None = None
    ) -> Iterator["EncodedCases"]:
        """A policy that weighs more candidates than there are concepts says so in `candidates`."""
        slots, size, width = network.head.first.weight.shape
        candidates = getattr(policy, "candidates", network.slots.concepts)
        per_case = max(candidates * max(width, network.schema.outputs, 32), slots * size * 4)
        per_case = max(per_case, belief.numbers_per_case if belief else 0)
        rows = max(1, CHUNK_NUMBERS * (1 if network.device.type == "cpu" else 16) // max(per_case, 1))
        return (self.take(slice(start, start + rows)) for start in range(0, len(self), rows))

    def opened(self, belief: Belief) -> tuple[State, Answers, Tensor]:
        """The state before any question, with the answers and the target on its device."""
        device = belief.network.device
        scale = np.ones(len(self), dtype=np.float32) if self.error_scale is None else self.error_scale
        features, scale_, target = (torch.tensor(array, device=device) for array in (self.features, scale, self.target))
        return State.start(belief, features, self.seeds, scale_), Answers.of(self.answers).to(device), target

    def batches(self, belief: Belief, policy: object = None) -> Iterator[tuple[State, Answers, Tensor]]:
        """The same, chunk by chunk."""
        return (chunk.opened(belief) for chunk in self.chunks(belief.network, policy, belief))

    @torch.no_grad()
    def guesses(self, belief: Belief) -> Guesses:
        """What the belief holds of the concepts before any answer, on the CPU."""
        parts = [state.guesses for state, _, _ in self.batches(belief)]
        return Guesses(*(torch.cat(column).cpu() for column in zip(*parts, strict=True)))

    def predicted(self, network: ConceptNetwork) -> NDArray[np.float32]:
        """The network's own answers, [N, S]."""
        return np.concatenate([chunk.encoding(network).predicted.cpu().numpy() for chunk in self.chunks(network)])
