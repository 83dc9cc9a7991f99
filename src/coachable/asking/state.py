"""A batch of cases in mid-dialogue. Curves, look-ahead policies and the `Case` all step through it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import torch
from torch import Tensor

from coachable.asking.questions import Questions
from coachable.asking.seeds import Seeds
from coachable.belief import Belief, Guesses, Posterior, Sums
from coachable.belief.answers import Answers
from coachable.belief.decision import CONFIDENT, NONE_OF_THESE, decide
from coachable.nn import ConceptNetwork, Encoding
from coachable.schema import Schema

T = TypeVar("T")


@dataclass(frozen=True)
class Impact:
    """Answers to every concept, and what each would add to a state's sums."""

    answers: Answers
    effects: Sums


@dataclass(frozen=True)
class State:
    """What a policy sees: the predictions and the answers so far, never the labels.

    Attributes:
        schema: The concepts and the target. `schema.spans` gives each concept's slots.
        predicted: The model's own guess in each slot, [cases, slots].
        outputs: Class logits or the standardised target after the answers so far, [cases, classes].
        asked: Which concepts have been asked, [cases, concepts].
        answers: What was said, as `values` and `known`, each [cases, slots].
    """

    belief: Belief
    posterior: Posterior
    seeds: Seeds
    asked: Tensor  # [B, G]
    answers: Answers
    sums: Sums
    _memo: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def start(cls, belief: Belief, features: Tensor, seeds: Seeds, error_scale: Tensor) -> "State":
        posterior = belief.open(features, error_scale)
        nothing = torch.zeros_like(posterior.encoding.position)
        asked = nothing.new_zeros(len(features), belief.outcomes.concepts, dtype=torch.bool)
        return cls(belief, posterior, seeds, asked, Answers(nothing, nothing), posterior.start())

    @property
    def network(self) -> ConceptNetwork:
        return self.belief.network

    @property
    def schema(self) -> Schema:
        return self.network.schema

    @property
    def encoding(self) -> Encoding:
        return self.posterior.encoding

    @cached_property
    def guesses(self) -> Guesses:
        return self.posterior.guesses(self.sums)

    @property
    def predicted(self) -> Tensor:
        return self.guesses.slots

    @cached_property
    def outputs(self) -> Tensor:
        return self.posterior.target(self.sums)

    @property
    def answered(self) -> Tensor:
        """Which concepts have an answer other than "can't tell", [B, G]."""
        return self.network.slots.sum(self.answers.known) > 0

    @property
    def questions(self) -> Questions:
        return self.once(Questions, lambda: Questions.of(self.schema, self.asked.device))

    @property
    def questions_answered(self) -> Tensor:
        """How many have an answer, [B]. A panel is one."""
        return (self.questions.count(self.answered) > 0).sum(1)

    @property
    def questions_asked(self) -> Tensor:
        """How many are asked in whole, [B]."""
        return (self.questions.count(~self.asked) == 0).sum(1)

    @property
    def awaited(self) -> Tensor:
        """The concepts that are left of the panels that are begun, [B, G]."""
        return self.questions.with_panels(self.asked) & ~self.asked

    @property
    def unfamiliar(self) -> Tensor:
        """Which inputs are unlike the training data, [B]."""
        novelty = self.posterior.novelty
        return torch.zeros_like(self.asked[:, 0]) if novelty is None else novelty > 1

    @cached_property
    def none_of_these(self) -> Tensor:
        """The probability of a class that training lacked, [B]."""
        return self.posterior.none_of_these(self.sums)

    @cached_property
    def decision(self) -> tuple[Tensor, Tensor]:
        """Each case's label, and the certainty by which to stop asking, both [B].

        No threshold accepts a certainty of −1. A case has it if it is likely none of the classes, and if it is
        unfamiliar and answers have not yet made it confident, or of a source that was learnt later and not confident.
        """
        answers = self.questions_answered
        labels, certainty = decide(self.outputs, answers, self.belief.costs)
        certainty = certainty * (1 - self.none_of_these)
        is_unproven = self.unfamiliar & ((answers == 0) | (certainty < CONFIDENT))
        is_unproven = is_unproven | (~self.posterior.is_home & (certainty < CONFIDENT))
        return labels, certainty.masked_fill(is_unproven | (self.none_of_these >= NONE_OF_THESE), -1)

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Something that no answer changes, computed once for all later states of these cases."""
        if key not in self._memo:
            self._memo[key] = compute()
        return self._memo[key]  # type: ignore[no-any-return]

    def impact(self, answers: Answers) -> Impact:
        return Impact(answers, self.posterior.effects(answers))

    def after(self, concepts: Tensor, impact: Impact) -> "State":
        """The state once each case has had one more concept answered, [B]."""
        cases = torch.arange(len(concepts), device=concepts.device)
        added = {name: effects[cases, concepts] for name, effects in impact.effects.items()}
        return self._with(self._marked(concepts), impact.answers, added)

    def after_many(self, concepts: Tensor, impact: Impact) -> "State":
        """The state once these further concepts are answered, [B, G]."""
        weights = concepts.float().unsqueeze(1)
        added = {name: (weights @ effects).squeeze(1) for name, effects in impact.effects.items()}
        return self._with(concepts, impact.answers, added)

    def after_question(self, concepts: Tensor, impact: Impact) -> "State":
        """As `after`, with the rest of each concept's panel."""
        if not self.schema.panels:
            return self.after(concepts, impact)
        return self.after_many(self.questions.with_panels(self._marked(concepts)), impact)

    def after_all(self, impact: Impact) -> "State":
        """The state once every concept has been asked."""
        return self.after_many(~self.asked, impact)

    def _marked(self, concepts: Tensor) -> Tensor:
        """[B] → [B, G]"""
        return torch.zeros_like(self.asked).scatter(1, concepts.unsqueeze(1), True)

    def _with(self, concepts: Tensor, said: Answers, added: Sums) -> "State":
        revealed = concepts[:, self.network.slots.concept_of]
        answers = Answers(
            said.values.where(revealed, self.answers.values), said.known.where(revealed, self.answers.known)
        )
        sums = self.sums | {name: self.sums[name] + values for name, values in added.items()}
        return replace(self, asked=self.asked | concepts, answers=answers, sums=sums)
