"""The replies to questions about one input, and what follows from them. `Case` is its public face."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray

from coachable.asking.answers import Answers
from coachable.asking.belief import Belief
from coachable.asking.lookahead import Lookahead
from coachable.asking.prediction import Prediction, predictions
from coachable.asking.rollout import Policy, choose
from coachable.asking.seeds import seeds_of
from coachable.asking.state import Impact, State
from coachable.asking.stopping import Status, StoppingRule
from coachable.errors import InputError
from coachable.nn import ConceptNetwork
from coachable.schema import Value

UNSURE = 0.5
"""An unsure answer counts this share of a sure one."""
DOUBTFUL = 0.02
"""An answer is flagged when the input and the other answers give it a lower probability."""
_FARTHEST = 1e6
"""In standard deviations. A number farther from the training mean would overflow the network."""


@dataclass(frozen=True)
class Procedure:
    """How one model asks experts of one reliability, weighs their answers, and stops."""

    network: ConceptNetwork
    policy: Policy
    find_policy: Callable[[str], Policy]
    belief: Belief
    certain: Belief
    """For an answer that cannot be wrong."""
    rule: StoppingRule | None

    @torch.no_grad()
    def begin(self, features: NDArray[np.float32]) -> "Dialogue":
        encoding = self.network.encode(torch.tensor(features[None], device=self.network.device))
        seeds = seeds_of([features.round(3).tobytes().hex()])
        return Dialogue(self, State.start(self.network, self.belief, encoding, seeds))


@dataclass(frozen=True)
class Reply:
    concept: int
    value: Value | None
    unsure: bool
    override: bool
    impact: Impact

    @property
    def is_plain(self) -> bool:
        return self.value is not None and not self.unsure and not self.override


@dataclass(frozen=True, eq=False)
class Dialogue:
    """It never changes: a reply gives a new one, which shares the work done so far."""

    procedure: Procedure
    state: State
    replies: tuple[Reply, ...] = ()
    earlier: tuple["Dialogue", ...] = ()

    @property
    def path(self) -> tuple["Dialogue", ...]:
        """After 0, 1, … all of the replies."""
        return (*self.earlier, self)

    @cached_property
    @torch.no_grad()
    def prediction(self) -> Prediction:
        return next(predictions(self.state))

    @cached_property
    @torch.no_grad()
    def question(self) -> int:
        return int(choose(self.state, self.procedure.policy(self.state)))

    @property
    def exhausted(self) -> bool:
        return len(self.replies) == len(self.state.schema.concepts)

    @property
    def status(self) -> Status:
        if self.procedure.rule is None or self.prediction.probability is None:
            return "open"
        return self.procedure.rule.status(self.prediction.probability, len(self.replies))

    @property
    def followed_rule(self) -> bool:
        """Whether it went as those that calibrated the stopping rule, so that the guarantee applies.

        They gave a plain answer to each question that was asked, and stopped as soon as the rule did.
        """
        return self.procedure.rule is not None and all(
            reply.is_plain and before.status == "open" and before.question == reply.concept
            for before, reply in zip(self.earlier, self.replies, strict=True)
        )

    @torch.no_grad()
    def told(self, name: str, value: Value | None, unsure: bool, override: bool) -> "Dialogue":
        """With this reply in place of any earlier one about the concept. None is "can't tell"."""
        schema, procedure = self.state.schema, self.procedure
        concept, slots = schema.index(name), np.full((1, schema.slots), np.nan)
        if value is not None:
            slots[0, schema.spans[concept]] = schema.concepts[concept].encode(value)
        if (np.abs(slots) > _FARTHEST).any():
            raise InputError(f"{value} is far beyond any {name!r} that the model has seen. Check the number.")
        answers = Answers.of(slots).to(procedure.network.device)
        impact = self.state.impact_of_one(answers, procedure.certain if override else procedure.belief)
        reply = Reply(concept, value, unsure, override, impact.scaled(UNSURE) if unsure else impact)
        return self._without(concept)._after(reply)

    @torch.no_grad()
    def doubts(self) -> list[bool]:
        """For each reply, whether the input and the other replies speak against it."""
        state, replies, certain = self.state, self.replies, self.procedure.certain
        if not replies or not state.network.predicts_concepts:
            return [False] * len(replies)
        # Answers add up, so leaving one out is a look ahead to the opposite of what it added.
        added = [(after.state, before.state) for before, after in pairwise(self.path)]
        hidden = torch.stack([before.hidden - after.hidden for after, before in added], 1)
        evidence = torch.stack([before.evidence - after.evidence for after, before in added], 1)
        lookahead = Lookahead(state.network.head, hidden, evidence, state.belief.sharpness)
        expected = certain.expected_outcomes(state.predicted, lookahead.outputs(state.hidden, state.evidence)[0])
        outcomes = certain.outcomes
        chances = outcomes.per_factor(expected * outcomes.possible(state.answers))  # [replies, R]
        own = outcomes.concept_of == outcomes.concept_of.new_tensor([reply.concept for reply in replies]).unsqueeze(1)
        unlikely = ((chances < DOUBTFUL) & own).any(1).tolist()
        return [is_unlikely and not reply.override for reply, is_unlikely in zip(replies, unlikely, strict=True)]

    def _after(self, reply: Reply) -> "Dialogue":
        state = self.state.after(torch.tensor([reply.concept], device=self.state.asked.device), reply.impact)
        return Dialogue(self.procedure, state, (*self.replies, reply), self.path)

    def _without(self, concept: int) -> "Dialogue":
        concepts = [reply.concept for reply in self.replies]
        if concept not in concepts:
            return self
        position = concepts.index(concept)
        return reduce(Dialogue._after, self.replies[position + 1 :], self.earlier[position])
