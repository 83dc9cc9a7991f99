"""Ask what is expected to tell most about the target, per unit of cost."""

from itertools import product

import torch
from torch import Tensor

from coachable.asking.lookahead import Lookahead
from coachable.asking.outcomes import Outcomes, representatives
from coachable.asking.state import State
from coachable.schema import Schema

_TICKS_TOGETHER = 6
"""A multilabel concept's ticks are tried in every combination, in blocks of at most this many."""


class Information:
    """The expected KL divergence of the next belief from the present one; for a number, its variance.

    These are the mutual information and the expected drop in variance when the model agrees with itself.
    """

    def __init__(self, schema: Schema, outcomes: Outcomes) -> None:
        # Each candidate answer: its block, its concept, its slots' values and its outcomes.
        blocks: list[tuple[int, list[tuple[dict[int, float], list[int]]]]] = []
        for index, concept in enumerate(schema.concepts):
            first_slot, first = schema.spans[index].start, outcomes.spans[index].start
            if concept.kind == "multilabel":
                for start in range(0, concept.slots, _TICKS_TOGETHER):
                    ticks = range(start, min(start + _TICKS_TOGETHER, concept.slots))
                    patterns = [list(zip(ticks, on, strict=True)) for on in product((0, 1), repeat=len(ticks))]
                    answers = [
                        ({first_slot + t: float(on) for t, on in p}, [first + 2 * t + on for t, on in p])
                        for p in patterns
                    ]
                    blocks.append((index, answers))
                continue
            if concept.is_numeric:
                values = [[amount] for amount in representatives(concept)]
            else:
                values = [concept.encode_position(position) for position in range(len(concept.values))]
            blocks.append((index, [(dict(enumerate(v, first_slot)), [first + i]) for i, v in enumerate(values)]))

        candidates = [(block, index, *answer) for block, (index, all_) in enumerate(blocks) for answer in all_]
        self.candidates = len(candidates)
        self.block_of, self.concept_of = torch.tensor([candidate[:2] for candidate in candidates]).T
        self.values, self.scope = torch.zeros(2, len(candidates), schema.slots)
        self.members = torch.zeros(len(outcomes), len(candidates))
        self.outcome_at = torch.zeros_like(self.scope, dtype=torch.long)
        for row, (_, _, slots, members) in enumerate(candidates):
            self.values[row, list(slots)] = torch.tensor(list(slots.values()))
            self.scope[row, list(slots)] = 1
            self.members[members, row] = 1
            self.outcome_at[row, list(slots)] = torch.tensor(members)
        self.costs = torch.tensor([concept.cost for concept in schema.concepts])

    def __call__(self, state: State) -> Tensor:
        lookahead, predicted, by_class = state.once(self, lambda: self._prepared(state))
        concept_of, block_of = self.concept_of.to(predicted.device), self.block_of.to(predicted.device)
        if state.schema.target.is_numeric:
            after = lookahead.outputs(state.hidden).squeeze(2)
            means = torch.zeros_like(after).index_add_(1, block_of, predicted * after)[:, block_of]
            gains = predicted * (after - means).square()
        else:
            chances = torch.lerp(predicted, state.outputs.softmax(1) @ by_class, state.belief.class_share)
            gains = chances * lookahead.surprise(state.hidden, state.evidence)
        return gains.new_zeros(state.asked.shape).index_add_(1, concept_of, gains) / self.costs.to(gains)

    def _prepared(self, state: State) -> tuple[Lookahead, Tensor, Tensor]:
        """The look-ahead, and each candidate's probability by the concept predictor and in each class."""
        belief, encoding, head = state.belief, state.encoding, state.network.head
        values, scope, members = (tensor.to(state.hidden) for tensor in (self.values, self.scope, self.members))
        change = belief.change[self.concept_of].unsqueeze(1)
        shifts = torch.addcmul(change * values, change * scope, encoding.position.unsqueeze(1), value=-1)
        if belief.scepticism is not None:
            shifts *= belief.trust(state.predicted)[:, self.outcome_at]
        effects = torch.bmm(shifts, head.first.slopes(encoding.direction))

        by_class = belief.likelihood.clamp_min(1e-12).log() @ members
        evidence = None if belief.evidence is None else (belief.evidence[self.concept_of] * by_class).T
        predicted = (belief.predicted_outcomes(state.predicted).clamp_min(1e-12).log() @ members).exp()
        lookahead = Lookahead(head, effects, None if evidence is None else evidence.contiguous(), belief.sharpness)
        return lookahead, predicted, by_class.exp()
