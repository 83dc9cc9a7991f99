"""A batch of cases in mid-dialogue. Curves, look-ahead policies and the `Case` all step through it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import torch
from torch import Tensor

from coachable.asking.answers import Answers
from coachable.asking.belief import Belief
from coachable.asking.seeds import Seeds
from coachable.nn import ConceptNetwork, Encoding
from coachable.nn.heads import total
from coachable.schema import Schema

T = TypeVar("T")


@dataclass(frozen=True)
class Impact:
    """What the answer to each concept would add, whatever else has been answered."""

    answers: Answers
    effects: Tensor  # [B, G, H] on the head's first layer
    change: Tensor  # [G] the share of that which counts
    evidence: Tensor | None  # [B, G, K] on the logits

    def scaled(self, factor: float) -> "Impact":
        evidence = None if self.evidence is None else factor * self.evidence
        return replace(self, effects=factor * self.effects, evidence=evidence)


@dataclass(frozen=True)
class State:
    """What a policy sees: the encoding and the answers so far, never the labels."""

    network: ConceptNetwork
    belief: Belief
    encoding: Encoding
    seeds: Seeds
    asked: Tensor  # [B, G]
    answers: Answers
    hidden: Tensor  # [B, H] the head's first layer
    overwritten: Tensor  # [B, H] the same at a change of 1, as in the papers
    evidence: Tensor  # [B, K]
    _memo: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def start(cls, network: ConceptNetwork, belief: Belief, encoding: Encoding, seeds: Seeds) -> "State":
        hidden = network.head.first(encoding.vectors(), encoding.latent)
        nothing = torch.zeros_like(encoding.position)
        asked = nothing.new_zeros(len(encoding), network.slots.concepts, dtype=torch.bool)
        evidence = hidden.new_zeros(len(encoding), network.schema.outputs)
        return cls(network, belief, encoding, seeds, asked, Answers(nothing, nothing), hidden, hidden, evidence)

    @property
    def schema(self) -> Schema:
        return self.network.schema

    @property
    def predicted(self) -> Tensor:
        """The model's own answer in each slot, [B, S]."""
        return self.encoding.predicted

    @cached_property
    def outputs(self) -> Tensor:
        """Class logits, or the standardised target, [B, K]."""
        return torch.add(self.evidence, self.network.head.tail(self.hidden), alpha=self.belief.sharpness)

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Something that no answer changes, computed once for all later states of these cases."""
        if key not in self._memo:
            self._memo[key] = compute()
        return self._memo[key]  # type: ignore[no-any-return]

    def impact(self, answers: Answers) -> Impact:
        belief = self.belief
        moves = belief.shift(self.encoding, answers).unsqueeze(-1) * self.encoding.direction
        return Impact(answers, self.network.head.first.effects(moves), belief.change, belief.as_evidence(answers))

    def impact_of_one(self, answers: Answers, belief: Belief) -> Impact:
        """The same where only one concept is answered, without the work for all the others."""
        slopes = self.once("slopes", lambda: self.network.head.first.slopes(self.encoding.direction))
        effect = total(belief.shift(self.encoding, answers), slopes).unsqueeze(1)
        return Impact(answers, effect.expand(*self.asked.shape, -1), belief.change, belief.as_evidence(answers))

    def after(self, concepts: Tensor, impact: Impact) -> "State":
        """The state once each case has had one more concept answered, [B]."""
        cases = torch.arange(len(concepts), device=concepts.device)
        revealed = self.network.slots.concept_of == concepts.unsqueeze(1)
        effect = impact.effects[cases, concepts]
        return replace(
            self,
            asked=self.asked.scatter(1, concepts.unsqueeze(1), True),
            answers=Answers(
                torch.where(revealed, impact.answers.values, self.answers.values),
                torch.where(revealed, impact.answers.known, self.answers.known),
            ),
            hidden=torch.addcmul(self.hidden, impact.change[concepts].unsqueeze(1), effect),
            overwritten=self.overwritten + effect,
            evidence=self.evidence if impact.evidence is None else self.evidence + impact.evidence[cases, concepts],
        )

    def after_all(self, impact: Impact) -> "State":
        """From the start, the state once every concept has been asked."""
        return replace(
            self,
            asked=torch.ones_like(self.asked),
            answers=impact.answers,
            hidden=self.hidden + (impact.change.unsqueeze(1) * impact.effects).sum(1),
            overwritten=self.hidden + impact.effects.sum(1),
            evidence=self.evidence if impact.evidence is None else impact.evidence.sum(1),
        )
