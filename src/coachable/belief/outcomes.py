"""One discrete view of every concept kind, in which answers can be counted and given probabilities.

A concept has one factor, or a multilabel concept one per tick. A factor has two or more outcomes, of which
exactly one is the case. A continuous concept's outcomes are intervals. Every outcome is "one test holds and
another does not", where a test asks whether a slot exceeds an edge.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from statistics import NormalDist

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from coachable.belief.answers import Answers
from coachable.belief.candidates import Candidates
from coachable.schema import Concept, Schema

INTERVALS = 8
_ALWAYS, _NEVER = 0, 1


class Outcomes(nn.Module):
    """Shapes: O outcomes, R factors, W outcomes in the widest factor. It has no weights."""

    slot: Tensor  # [tests]
    edge: Tensor  # [tests]
    numeric: Tensor  # [tests]
    holds: Tensor  # [O] positions in (always, never, *tests)
    fails: Tensor  # [O]
    factor_of: Tensor  # [O]
    concept_of: Tensor  # [R]
    sizes: Tensor  # [R]
    factor_of_slot: Tensor  # [S]
    is_numeric: Tensor  # [R]
    is_continuous: Tensor  # [R]
    place: Tensor  # [O] in [R, W], flattened

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        tests: list[tuple[int, float, bool]] = []
        outcomes: list[tuple[int, int, int]] = []
        concept_of: list[int] = []
        factor_of_slot: list[int] = []
        self.spans: list[slice] = []

        def test(slot: int, edge: float = 0.5, numeric: bool = False) -> int:
            tests.append((slot, edge, numeric))
            return len(tests) + 1

        for index, (concept, span) in enumerate(zip(schema.concepts, schema.spans, strict=True)):
            slots, start = range(span.start, span.stop), len(outcomes)
            if concept.kind == "categorical":
                factors = [[(test(slot), _NEVER) for slot in slots]]
            elif concept.kind == "multilabel":
                factors = [list(pairwise([_ALWAYS, test(slot), _NEVER])) for slot in slots]
            elif concept.is_numeric:
                edges = [(low + high) / 2 for low, high in pairwise(representatives(concept))]
                factors = [list(pairwise([_ALWAYS, *(test(span.start, e, True) for e in edges), _NEVER]))]
            else:
                factors = [list(pairwise([_ALWAYS, *map(test, slots), _NEVER]))]
            factor_of_slot += [len(concept_of) + slot % len(factors) for slot in range(concept.slots)]
            for factor in factors:
                outcomes += [(holds, fails, len(concept_of)) for holds, fails in factor]
                concept_of.append(index)
            self.spans.append(slice(start, len(outcomes)))

        slots_, edges_, numeric = torch.tensor(tests, dtype=torch.float).view(-1, 3).T.contiguous()
        buffers = dict(zip(("holds", "fails", "factor_of"), _whole(outcomes).view(-1, 3).T.contiguous(), strict=True))
        buffers |= {"slot": slots_.long(), "edge": edges_, "numeric": numeric.bool()}
        for name, tensor in (
            buffers | {"concept_of": _whole(concept_of), "factor_of_slot": _whole(factor_of_slot)}
        ).items():
            self.register_buffer(name, tensor, persistent=False)
        self.register_buffer("sizes", self.factor_of.bincount(), persistent=False)
        self.schema, self.concepts, self.widest = schema, len(schema.concepts), max(self.sizes.tolist(), default=2)
        rank = torch.arange(len(self)) - (self.sizes.cumsum(0) - self.sizes)[self.factor_of]
        self.register_buffer("place", self.factor_of * self.widest + rank, persistent=False)
        kinds = (
            _whole([(c.is_numeric, c.kind == "continuous") for c in schema.concepts]).view(-1, 2)[self.concept_of] > 0
        )
        self.register_buffer("is_numeric", kinds[:, 0], persistent=False)
        self.register_buffer("is_continuous", kinds[:, 1], persistent=False)

    def __len__(self) -> int:
        return len(self.factor_of)

    def per_factor(self, per_outcome: Tensor) -> Tensor:
        """Sums, [N, O, ...] → [N, R, ...]"""
        shape = (len(per_outcome), len(self.sizes), *per_outcome.shape[2:])
        return per_outcome.new_zeros(shape).index_add_(1, self.factor_of, per_outcome)

    def per_concept(self, per_factor: Tensor) -> Tensor:
        """Sums, [N, R, ...] → [N, G, ...]"""
        shape = (len(per_factor), self.concepts, *per_factor.shape[2:])
        return per_factor.new_zeros(shape).index_add_(1, self.concept_of, per_factor)

    def normalised(self, weights: Tensor) -> Tensor:
        """So that each factor's outcomes add up to 1, [N, O]."""
        return weights / self.per_factor(weights).clamp_min(1e-12)[:, self.factor_of]

    def padded(self, per_outcome: Tensor, fill: float = 0.0) -> Tensor:
        """[N, O] → [N, R, W]"""
        padded = per_outcome.new_full((len(per_outcome), len(self.sizes) * self.widest), fill)
        return padded.index_copy(1, self.place, per_outcome).view(len(padded), len(self.sizes), self.widest)

    def unpadded(self, padded: Tensor) -> Tensor:
        """[..., R, W] → [..., O]"""
        return padded.flatten(-2).index_select(-1, self.place)

    def slot_means(self, probabilities: Tensor) -> Tensor:
        """[N, O] → [N, S]"""
        return probabilities @ self.slot_values

    def slot_covariance(self, probabilities: Tensor) -> Tensor:
        """If the factors are independent: [1, O] → [S, S]."""
        mean, is_same_factor = self.slot_means(probabilities), self.factor_of_slot == self.factor_of_slot.unsqueeze(1)
        return ((self.slot_values.T * probabilities) @ self.slot_values - mean.T @ mean) * is_same_factor

    def tilts(self, slopes: Tensor) -> Tensor:
        """Each outcome's slots times these slopes: [N, S] → [N, O]."""
        return slopes @ self.slot_values.T

    @cached_property
    def slot_values(self) -> Tensor:
        """Each outcome's value in the slots of its factor, [O, S]."""
        values = torch.zeros(len(self), self.schema.slots)
        for concept, slots, outcomes in zip(self.schema.concepts, self.schema.spans, self.spans, strict=True):
            if concept.kind == "multilabel":
                values[outcomes, slots][1::2] = torch.eye(concept.slots)
            elif concept.is_numeric:
                values[outcomes, slots.start] = torch.tensor(representatives(concept))
            else:
                values[outcomes, slots] = torch.tensor([*map(concept.encode_position, range(len(concept.values)))])
        return values.to(self.sizes.device)

    @cached_property
    def slot_range(self) -> tuple[Tensor, Tensor]:
        """The least and the greatest value of each slot on its concept's scale, both [S]."""
        ranges = [_range(concept) for concept in self.schema.concepts for _ in range(concept.slots)]
        lowest, highest = torch.tensor(ranges, device=self.sizes.device).view(-1, 2).T
        return lowest, highest

    @cached_property
    def target_range(self) -> tuple[float, float]:
        """The same of a standardised target."""
        return _range(self.schema.target)

    @cached_property
    def slot_mask(self) -> Tensor:
        """1 in each concept's own slots, [G, S]."""
        return F.one_hot(self.concept_of[self.factor_of_slot], self.concepts).T.float()

    @cached_property
    def candidates(self) -> Candidates:
        return Candidates.of(self.schema, self.spans, self.slot_values)

    def possible(self, answers: Answers) -> Tensor:
        """1 for each outcome that the answers do not rule out, [B, O]."""
        known, exceeds = answers.known[:, self.slot] > 0, answers.values[:, self.slot] > self.edge
        may_hold, must_hold = _padded(exceeds | ~known), _padded(exceeds & known)
        return may_hold[:, self.holds] * (1 - must_hold[:, self.fails])

    def certain(self, answers: Answers) -> Tensor:
        """One-hot outcomes of the factors that the answers settle, and zeros in the others, [B, O]."""
        possible = self.possible(answers)
        return possible * (self.per_factor(possible) == 1)[:, self.factor_of]

    def probabilities(self, predicted: Tensor, residual_std: Tensor) -> Tensor:
        """[B, S] → [B, O]. A predicted number is taken to err normally, with this deviation, [S]."""
        predicted = predicted[:, self.slot]
        above = torch.special.ndtr((predicted - self.edge) / residual_std[..., self.slot])
        exceeds = _padded(torch.where(self.numeric, above, predicted))
        return self.normalised((exceeds[:, self.holds] - exceeds[:, self.fails]).clamp_min(1e-6))

    def confusion(self, error: Tensor) -> Tensor:
        """P(said | true), [R, W, W], of an expert who names any other outcome at each concept's error rate, [G]."""
        rate, exists = error[self.concept_of].view(-1, 1, 1), self.padded(error.new_ones(1, len(self)))[0]
        right = torch.eye(self.widest, device=error.device)
        return exists.unsqueeze(1) * (right * (1 - rate) + (1 - right) * rate / (self.sizes.view(-1, 1, 1) - 1))

    def blurred(self, probabilities: Tensor, error: Tensor) -> Tensor:
        """[N, O] as reported by an expert who names another outcome at each concept's error rate, [G]."""
        rate, others = error[self.concept_of][self.factor_of], self.sizes[self.factor_of] - 1
        return (1 - rate) * probabilities + rate * (1 - probabilities) / others


def representatives(concept: Concept) -> list[float]:
    """A numeric concept's slot under each of its outcomes."""
    if concept.kind == "ordinal":
        return [concept.encode_position(position)[0] for position in range(len(concept.values))]
    return [NormalDist().inv_cdf((interval + 0.5) / INTERVALS) for interval in range(INTERVALS)]


def _range(concept: Concept) -> tuple[float, float]:
    if concept.scale and not concept.scale.estimated:
        return concept.encode(concept.scale.lowest)[0], concept.encode(concept.scale.highest)[0]
    return -math.inf, math.inf


def _whole(numbers: Sequence[object]) -> Tensor:
    """Of an integer type even if there are none, as for a black box without concepts."""
    return torch.tensor(numbers, dtype=torch.long)


def _padded(tests: Tensor) -> Tensor:
    """With the columns for always and never in front."""
    always = tests.new_ones(len(tests), 1)
    return torch.cat([always, torch.zeros_like(always), tests], 1).float()
