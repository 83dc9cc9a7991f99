"""One input with its answers so far."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from coachable.asking.answers import Answers
from coachable.asking.prediction import ConceptValue, Prediction, predictions
from coachable.asking.rollout import Policy, choose
from coachable.asking.state import Impact, State
from coachable.asking.stopping import Status, StoppingRule
from coachable.asking.weighing import Weighing
from coachable.errors import InputError
from coachable.schema import Kind, Value

UNSURE = 0.5
"""An unsure answer counts this share of a sure one."""
DOUBTFUL = 0.02
"""An answer is flagged when the input and the other answers give it a lower probability."""


@dataclass(frozen=True)
class Question:
    concept: str
    text: str
    kind: Kind
    values: tuple[str, ...]
    guess: ConceptValue | None
    """The model's own answer. A black box has none."""

    def __str__(self) -> str:
        return f"{self.text} [{' / '.join(self.values)}]" if self.values else self.text


@dataclass(frozen=True)
class Step:
    """One answer, and what it did."""

    concept: str
    value: Value | None
    """None for "can't tell"."""
    unsure: bool
    override: bool
    prediction: Prediction
    """Just after this answer."""
    moved: float
    """How far it moved the probability of the case's present label, or a numeric target."""
    doubtful: bool
    """Whether it conflicts with the input and the other answers."""


@dataclass(frozen=True)
class _Reply:
    concept: int
    value: Value | None
    unsure: bool
    override: bool
    impact: Impact


class Case:
    """A dialogue about one input. Get one from `Model.open`.

    The backbone has already run, so every method here takes milliseconds.
    """

    def __init__(
        self,
        start: State,
        policy: Policy,
        find_policy: Callable[[str], Policy],
        certain: Weighing,
        stopping: StoppingRule | None,
    ) -> None:
        self._start, self._policy, self._find_policy = start, policy, find_policy
        self._certain, self._stopping = certain, stopping
        self._history = [_Dialogue(start, ())]

    @property
    def prediction(self) -> Prediction:
        return self._history[-1].prediction

    @property
    def status(self) -> Status:
        """By the model's stopping rule: "decided", "referred" to a person, or still "open"."""
        if self._stopping is None or self.prediction.probability is None:
            return "open"
        return self._stopping.status(self.prediction.probability, len(self._history[-1].replies))

    @property
    def steps(self) -> list[Step]:
        """The answers in force, in the order given."""
        replies, label = self._history[-1].replies, self.prediction.label
        path = [_Dialogue(self._start, replies[:count]).prediction for count in range(len(replies) + 1)]
        levels = [p.probabilities[label] if isinstance(label, str) else float(p.label) for p in path]
        names = self._start.schema.names
        return [
            Step(names[r.concept], r.value, r.unsure, r.override, after, float(moved), self._is_doubtful(r))
            for r, after, moved in zip(replies, path[1:], np.diff(levels), strict=True)
        ]

    @torch.no_grad()
    def next_question(self, policy: str | Policy | None = None) -> Question | None:
        """The most useful question that is left, or None when all have been asked."""
        state = self._history[-1].state
        chosen = self._find_policy(policy) if isinstance(policy, str) else policy or self._policy
        if state.asked.all():
            return None
        concept = state.schema.concepts[int(choose(state, chosen(state)))]
        guess = self.prediction.concepts.get(concept.name)
        return Question(concept.name, concept.wording, concept.kind, concept.values, guess)

    def answer(self, concept: str, value: Value, *, unsure: bool = False, override: bool = False) -> Prediction:
        """Say what a concept is, in place of any earlier answer to it.

        An `unsure` answer counts half. An `override` is taken as certain, whatever the expert's reliability.
        """
        if unsure and override:
            raise InputError("An answer cannot be both unsure and an override.")
        return self._record(concept, value, unsure, override)

    def skip(self, concept: str) -> Prediction:
        """Say "can't tell". It uses up the question and changes nothing else."""
        return self._record(concept, None, False, False)

    def undo(self) -> Prediction:
        """Take back the latest answer, correction or skip."""
        if len(self._history) == 1:
            raise InputError("There is no answer to undo.")
        self._history.pop()
        return self.prediction

    def __repr__(self) -> str:
        return f"<Case: {self.prediction.headline} after {len(self._history[-1].replies)} answers>"

    @torch.no_grad()
    def _record(self, name: str, value: Value | None, unsure: bool, override: bool) -> Prediction:
        schema = self._start.schema
        concept, slots = schema.index(name), np.full((1, schema.slots), np.nan)
        if value is not None:
            slots[0, schema.spans[concept]] = schema.concepts[concept].encode(value)
        answers = Answers.of(slots).to(self._start.network.device)
        impact = self._start.impact(answers, self._certain if override else None)
        reply = _Reply(concept, value, unsure, override, impact.scaled(UNSURE) if unsure else impact)
        kept = [earlier for earlier in self._history[-1].replies if earlier.concept != concept]
        self._history.append(_Dialogue(self._start, [*kept, reply]))
        return self.prediction

    @torch.no_grad()
    def _is_doubtful(self, reply: _Reply) -> bool:
        if reply.override or not self._start.network.predicts_concepts:
            return False
        others = _Dialogue(self._start, [r for r in self._history[-1].replies if r is not reply]).state
        expected = self._certain.expected_outcomes(others.predicted, others.outputs)
        outcomes = self._certain.outcomes
        return bool(outcomes.per_factor(expected * outcomes.possible(reply.impact.answers)).min() < DOUBTFUL)


class _Dialogue:
    """Replies, and what they lead to."""

    def __init__(self, start: State, replies: Sequence[_Reply]) -> None:
        self.replies, self.state = replies, start
        for reply in replies:
            self.state = self.state.after(torch.tensor([reply.concept], device=start.asked.device), reply.impact)

    @cached_property
    @torch.no_grad()
    def prediction(self) -> Prediction:
        return next(predictions(self.state))
