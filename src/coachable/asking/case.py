"""One input with its answers so far."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray

from coachable.asking.answers import Answers
from coachable.asking.chance import seeds_of
from coachable.asking.lookahead import Lookahead
from coachable.asking.prediction import ConceptValue, Prediction, predictions
from coachable.asking.rollout import Policy, choose
from coachable.asking.state import Impact, State
from coachable.asking.stopping import Status, StoppingRule
from coachable.asking.weighing import Weighing
from coachable.errors import InputError
from coachable.nn.heads import total
from coachable.schema import Kind, Value

UNSURE = 0.5
"""An unsure answer counts this share of a sure one."""
DOUBTFUL = 0.02
"""An answer is flagged when the input and the other answers give it a lower probability."""
_FARTHEST = 1e6
"""In standard deviations. A number farther from the training mean would overflow the network."""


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

    @property
    def is_plain(self) -> bool:
        return self.value is not None and not self.unsure and not self.override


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
        self._start, self._find_policy = start, find_policy
        self._certain, self._stopping = certain, stopping
        self._history = [_Dialogue(start, policy)]

    @property
    def prediction(self) -> Prediction:
        return self._history[-1].prediction

    @property
    def status(self) -> Status:
        """By the model's stopping rule: "decided", "referred" to a person, or still "open"."""
        return self._history[-1].status(self._stopping)

    @property
    def steps(self) -> list[Step]:
        """The answers in force, in the order given."""
        now, label = self._history[-1], self.prediction.label
        path = [dialogue.prediction for dialogue in now.path]
        levels = [p.probabilities[label] if isinstance(label, str) else float(p.label) for p in path]
        names = self._start.schema.names
        return [
            Step(names[r.concept], r.value, r.unsure, r.override, after, float(moved), doubtful)
            for r, after, moved, doubtful in zip(now.replies, path[1:], np.diff(levels), self._doubts(), strict=True)
        ]

    @torch.no_grad()
    def next_question(self, policy: str | Policy | None = None) -> Question | None:
        """The most useful question that is left, or None when all have been asked."""
        now = self._history[-1]
        chosen = self._find_policy(policy) if isinstance(policy, str) else policy
        if len(now.replies) == len(now.state.schema.concepts):
            return None
        concept = now.state.schema.concepts[int(choose(now.state, chosen(now.state))) if chosen else now.question]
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

    # The rest serves the packages above, and is not part of the public interface.

    @torch.no_grad()
    def another(self, features: NDArray[np.float32]) -> "Case":
        """A fresh dialogue about other features. It shares the policy, which can take long to set up."""
        network, seeds = self._start.network, seeds_of([features.round(3).tobytes().hex()])
        encoding = network.encode(torch.tensor(features[None], device=network.device))
        start = State.start(network, self._start.weighing, encoding, seeds)
        return Case(start, self._history[0].policy, self._find_policy, self._certain, self._stopping)

    @property
    def state(self) -> State:
        return self._history[-1].state

    @property
    def previous(self) -> Prediction | None:
        """Before the latest answer, correction or skip."""
        return self._history[-2].prediction if len(self._history) > 1 else None

    @property
    def rule(self) -> StoppingRule | None:
        return self._stopping

    @property
    def followed_rule(self) -> bool:
        """Whether the dialogue went as those that calibrated the stopping rule, so that its guarantee applies.

        They gave a plain answer to each question that was asked, and stopped as soon as the rule did.
        """
        now = self._history[-1]
        return self._stopping is not None and all(
            reply.is_plain and before.status(self._stopping) == "open" and before.question == reply.concept
            for before, reply in zip(now.path, now.replies, strict=False)
        )

    @torch.no_grad()
    def _record(self, name: str, value: Value | None, unsure: bool, override: bool) -> Prediction:
        schema = self._start.schema
        concept, slots = schema.index(name), np.full((1, schema.slots), np.nan)
        if value is not None:
            slots[0, schema.spans[concept]] = schema.concepts[concept].encode(value)
        if (np.abs(slots) > _FARTHEST).any():
            raise InputError(f"{value} is far beyond any {name!r} that the model has seen. Check the number.")
        answers = Answers.of(slots).to(self._start.network.device)
        impact = self._impact(answers, self._certain if override else self._start.weighing)
        reply = _Reply(concept, value, unsure, override, impact.scaled(UNSURE) if unsure else impact)
        self._history.append(self._history[-1].without(concept).after(reply))
        return self.prediction

    def _impact(self, answers: Answers, weighing: Weighing) -> Impact:
        """`State.impact` where only one concept is answered, without the work for all the others."""
        start, weights = self._start, weighing.evidence
        slopes = start.once("slopes", lambda: start.network.head.first.slopes(start.encoding.direction))
        effect = total(weighing.shift(start.encoding, answers), slopes)
        evidence = None if weights is None else weights.unsqueeze(-1) * weighing.log_likelihood(answers)
        return Impact(answers, effect.expand(1, len(weighing.change), -1), weighing.change, evidence)

    @torch.no_grad()
    def _doubts(self) -> list[bool]:
        """For each reply, whether the input and the other replies speak against it."""
        state, replies = self.state, self._history[-1].replies
        if not replies or not state.network.predicts_concepts:
            return [False] * len(replies)
        # Answers add up, so leaving one out is a look ahead to the opposite of what it added.
        added = [(after.state, before.state) for before, after in pairwise(self._history[-1].path)]
        hidden = torch.stack([before.hidden - after.hidden for after, before in added], 1)
        evidence = torch.stack([before.evidence - after.evidence for after, before in added], 1)
        lookahead = Lookahead(state.network.head, hidden, evidence, state.weighing.sharpness)
        expected = self._certain.expected_outcomes(state.predicted, lookahead.outputs(state.hidden, state.evidence)[0])
        outcomes = self._certain.outcomes
        chances = outcomes.per_factor(expected * outcomes.possible(state.answers))  # [replies, R]
        own = outcomes.concept_of == outcomes.concept_of.new_tensor([reply.concept for reply in replies]).unsqueeze(1)
        unlikely = ((chances < DOUBTFUL) & own).any(1).tolist()
        return [is_unlikely and not reply.override for reply, is_unlikely in zip(replies, unlikely, strict=True)]


@dataclass(frozen=True, eq=False)
class _Dialogue:
    """Replies, and what they lead to. It shares the work done for fewer of them."""

    state: State
    policy: Policy
    replies: tuple[_Reply, ...] = ()
    earlier: tuple["_Dialogue", ...] = ()

    @property
    def path(self) -> tuple["_Dialogue", ...]:
        """After 0, 1, … all of the replies."""
        return (*self.earlier, self)

    def after(self, reply: _Reply) -> "_Dialogue":
        state = self.state.after(torch.tensor([reply.concept], device=self.state.asked.device), reply.impact)
        return _Dialogue(state, self.policy, (*self.replies, reply), self.path)

    def without(self, concept: int) -> "_Dialogue":
        concepts = [reply.concept for reply in self.replies]
        if concept not in concepts:
            return self
        position = concepts.index(concept)
        return reduce(_Dialogue.after, self.replies[position + 1 :], self.earlier[position])

    def status(self, rule: StoppingRule | None) -> Status:
        if rule is None or self.prediction.probability is None:
            return "open"
        return rule.status(self.prediction.probability, len(self.replies))

    @cached_property
    @torch.no_grad()
    def prediction(self) -> Prediction:
        return next(predictions(self.state))

    @cached_property
    @torch.no_grad()
    def question(self) -> int:
        return int(choose(self.state, self.policy(self.state)))
