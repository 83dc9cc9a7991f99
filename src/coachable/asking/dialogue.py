"""The replies to questions about one input, and what follows from them. `Case` is its public face."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from coachable.asking.prediction import Prediction, predictions
from coachable.asking.pricing import ByPrice
from coachable.asking.questions import question_of
from coachable.asking.rollout import Policy, choose
from coachable.asking.seeds import Seeds
from coachable.asking.state import Impact, State
from coachable.asking.stopping import Status, StoppingRule
from coachable.belief import Belief, Posterior
from coachable.belief.answers import Answers
from coachable.errors import InputError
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

    policy: Policy
    find_policy: Callable[[str], Policy]
    belief: Belief
    certain: Belief
    """For an answer that cannot be wrong."""
    rule: StoppingRule | None

    @property
    def mistake_cost(self) -> float | None:
        """Where it stops by price."""
        return self.policy.mistake_cost if isinstance(self.policy, ByPrice) else None

    @torch.no_grad()
    def begin(self, features: NDArray[np.float32], error_scale: float = 1.0, seeds: Seeds | None = None) -> "Dialogue":
        batch = torch.tensor(features[None], device=self.belief.network.device)
        seeds = np.zeros(1, dtype=np.uint64) if seeds is None else seeds
        return Dialogue(self, State.start(self.belief, batch, seeds, batch.new_tensor([error_scale])))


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
    def _scores(self) -> Tensor:
        return self.procedure.policy(self.state)

    @cached_property
    def question(self) -> int:
        """The concept to ask next."""
        return int(choose(self.state, self._scores))

    @property
    def spend(self) -> float:
        """The prices of the questions so far. A panel is paid for with its first reply."""
        return sum(own.cost for own in {question_of(self.state.schema, reply.concept) for reply in self.replies})

    @property
    def exhausted(self) -> bool:
        return len(self.replies) == len(self.state.schema.concepts)

    @property
    def certainty(self) -> float:
        """Of a class label, as `State.decision` gives it."""
        return float(self.state.decision[1])

    @property
    def status(self) -> Status:
        """By price, a case is referred if no question pays and it is unfamiliar or likely none of the classes."""
        rule, state = self.procedure.rule, self.state
        if (rule is None and self.procedure.mistake_cost is None) or state.awaited.any():
            return "open"
        if rule:
            return rule.status(self.certainty, int(state.questions_asked))
        if not self.exhausted and self._scores[0, self.question] > 0:
            return "open"
        return "referred" if self.certainty < 0 else "decided"

    @property
    def followed_rule(self) -> bool:
        """Whether the guarantee covers this dialogue.

        It does if the input is familiar and of the training source, the person errs no more than the group, each
        question that the policy chose got a plain answer, and none came after the rule had stopped.
        """
        schema = self.state.schema
        return (
            self.procedure.rule is not None
            and not self.prediction.unfamiliar
            and bool(self.state.posterior.is_home)
            and float(self.state.posterior.error_scale) <= 1
            and all(
                reply.is_plain
                and before.status == "open"
                and question_of(schema, before.question) == question_of(schema, reply.concept)
                for before, reply in zip(self.earlier, self.replies, strict=True)
            )
        )

    @torch.no_grad()
    def told(self, name: str, value: Value | None, unsure: bool, override: bool) -> "Dialogue":
        """With this reply in place of any earlier one about the concept. None is "can't tell"."""
        schema = self.state.schema
        concept, slots = schema.index(name), np.full((1, schema.slots), np.nan)
        if value is not None:
            slots[0, schema.spans[concept]] = schema.concepts[concept].encode(value)
        if (np.abs(slots) > _FARTHEST).any():
            raise InputError(f"{value} is far beyond any {name!r} that the model has seen. Check the number.")
        answers = Answers.of(slots).to(self.state.network.device)
        effects = (self._certain if override else self.state.posterior).effects(answers)
        # Only this concept's row is kept, so that a long dialogue takes little memory.
        own = {name: ((UNSURE if unsure else 1) * e[:, concept, None]).expand_as(e) for name, e in effects.items()}
        reply = Reply(concept, value, unsure, override, Impact(answers, own))
        return self._without(concept)._after(reply)

    @torch.no_grad()
    def doubts(self) -> list[bool]:
        """For each reply, whether it is a number off its scale, or the input and the other replies speak against it."""
        concepts = self.state.schema.concepts
        return [
            concepts[reply.concept].is_off_scale(reply.value) or (is_unlikely and not reply.override)
            for reply, is_unlikely in zip(self.replies, self._unlikely(), strict=True)
        ]

    def _unlikely(self) -> list[bool]:
        state, replies, outcomes = self.state, self.replies, self.state.belief.outcomes
        if not replies or not state.network.predicts_concepts:
            return [False] * len(replies)
        without_each = {
            name: torch.cat(
                [total - r.impact.effects[name][:, 0] if name in r.impact.effects else total for r in replies]
            )
            for name, total in state.sums.items()
        }
        expected = state.posterior.guesses(without_each).outcomes
        chances = outcomes.per_factor(expected * outcomes.possible(state.answers))  # [replies, R]
        own = outcomes.concept_of == outcomes.concept_of.new_tensor([reply.concept for reply in replies]).unsqueeze(1)
        return ((chances < DOUBTFUL) & own).any(1).tolist()

    @property
    def _certain(self) -> Posterior:
        features = self.state.posterior.features
        return self.state.once(Procedure, lambda: self.procedure.certain.open(features, features.new_ones(1)))

    def _after(self, reply: Reply) -> "Dialogue":
        state = self.state.after(torch.tensor([reply.concept], device=self.state.asked.device), reply.impact)
        return Dialogue(self.procedure, state, (*self.replies, reply), self.path)

    def _without(self, concept: int) -> "Dialogue":
        concepts = [reply.concept for reply in self.replies]
        if concept not in concepts:
            return self
        position = concepts.index(concept)
        return reduce(Dialogue._after, self.replies[position + 1 :], self.earlier[position])
