"""One input with its answers so far."""

from dataclasses import dataclass

import numpy as np
import torch

from coachable._utils.notebook import as_html
from coachable.asking.dialogue import Dialogue
from coachable.asking.prediction import ConceptValue, Prediction, blocks_of
from coachable.asking.questions import question_of
from coachable.asking.rollout import Policy, choose
from coachable.asking.stopping import Status
from coachable.errors import InputError
from coachable.explain.explainer import Explainer
from coachable.explain.explanation import Explanation
from coachable.schema import Kind, Value


@dataclass(frozen=True)
class Question:
    """What to ask the expert next. It prints as a prompt.

    Attributes:
        concept: The name to give to `Case.answer`.
        text: The question in words.
        kind: The concept's kind, such as "binary" or "continuous".
        values: The possible answers. A continuous concept has none.
        guess: The model's own answer. A black box has none.
        cost: The price of the concept, or of its whole panel. It is 0 once that panel is begun.
        panel: The name of the concept's panel, if it has one.
        together: The concepts that this price buys: `concept`, and the unanswered others of its panel.
    """

    concept: str
    text: str
    kind: Kind
    values: tuple[str, ...]
    guess: ConceptValue | None
    cost: float = 1.0
    panel: str | None = None
    together: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.text} [{' / '.join(self.values)}]" if self.values else self.text


@dataclass(frozen=True)
class Step:
    """One answer, and what it did. `Case.steps` gives them."""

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
    """Whether it conflicts with the input and the other answers, or is a number off the training data's scale."""


class Case:
    """A dialogue about one input. Get one from `Model.open`.

    The backbone has already run, so every method but `explain` takes milliseconds.

    Example:
        >>> case = model.open(frame.iloc[0])
        >>> while question := case.next_question():
        ...     prediction = case.skip(question.concept)
        >>> len(case.steps)
        5
    """

    def __init__(self, start: Dialogue, explainer: Explainer | None = None) -> None:
        self._history, self._explainer = [start], explainer

    @property
    def prediction(self) -> Prediction:
        """The prediction after the answers so far."""
        return self._history[-1].prediction

    @property
    def status(self) -> Status:
        """By the model's stopping rule, or by price: "decided", "referred" to a person, or still "open"."""
        return self._history[-1].status

    @property
    def spend(self) -> float:
        """The prices of the questions so far, or without prices their number. A panel is one."""
        return self._history[-1].spend

    @property
    def steps(self) -> list[Step]:
        """The answers in force, in the order given."""
        now, label = self._history[-1], self.prediction.label
        path = [dialogue.prediction for dialogue in now.path]
        levels = [p.probabilities[label] if isinstance(label, str) else float(p.label) for p in path]
        names = now.state.schema.names
        return [
            Step(names[r.concept], r.value, r.unsure, r.override, after, float(moved), doubtful)
            for r, after, moved, doubtful in zip(now.replies, path[1:], np.diff(levels), now.doubts(), strict=True)
        ]

    @torch.no_grad()
    def next_question(self, policy: str | Policy | None = None) -> Question | None:
        """Find the most useful question that is left. The case does not change.

        Args:
            policy: One of `Model.policies`, or your own function of a `State`. By default, the model's own choice.

        Returns:
            The question, or None when all have been asked.

        Raises:
            InputError: If the policy is unknown, does not apply, needs the true label, or gives a wrong shape.

        Example:
            >>> model.open(frame.iloc[0]).next_question("information").concept in model.schema.names
            True
        """
        now = self._history[-1]
        chosen = now.procedure.find_policy(policy) if isinstance(policy, str) else policy
        if now.exhausted:
            return None
        schema, index = now.state.schema, int(choose(now.state, chosen(now.state))) if chosen else now.question
        concept, whole = schema.concepts[index], question_of(schema, index)
        asked = {schema.names[reply.concept] for reply in now.replies}
        together = tuple(name for name in whole.concepts if name not in asked)
        return Question(
            concept.name,
            concept.wording,
            concept.kind,
            concept.values,
            guess=self.prediction.concepts.get(concept.name),
            cost=whole.cost if together == whole.concepts else 0.0,
            panel=whole.name if whole in schema.panels else None,
            together=together,
        )

    def answer(self, concept: str, value: Value, *, unsure: bool = False, override: bool = False) -> Prediction:
        """Say what a concept is, in place of any earlier answer to it.

        Args:
            concept: Its name.
            value: One of its values, a number, or a list: the ticks that apply, or the values that are still possible.
            unsure: The answer counts about half.
            override: The answer is taken as certain, whatever the expert's reliability.

        Returns:
            The new prediction.

        Raises:
            InputError: If the concept or the value is unknown, or the answer is both unsure and an override.

        Example:
            >>> case = model.open(frame.iloc[0])
            >>> case.answer("marks", ["dots"]).concepts["marks"].value
            ('dots',)
        """
        if unsure and override:
            raise InputError("An answer cannot be both unsure and an override.")
        return self._record(concept, value, unsure, override)

    def skip(self, concept: str) -> Prediction:
        """Say "can't tell". It uses up the question and changes nothing else.

        Args:
            concept: Its name. An earlier answer to it is taken back.

        Returns:
            The new prediction.

        Raises:
            InputError: If the concept is unknown.
        """
        return self._record(concept, None, False, False)

    def undo(self) -> Prediction:
        """Take back the latest answer, correction or skip.

        Returns:
            The prediction as it was before.

        Raises:
            InputError: If there is nothing to take back.
        """
        if len(self._history) == 1:
            raise InputError("There is no answer to undo.")
        self._history.pop()
        return self.prediction

    def explain(self, *, similar: int = 0) -> Explanation:
        """Say why the case has its present prediction, what would change it, and where the model looked.

        Args:
            similar: Also find so many similar training cases. The first time, this reads the training table.

        Returns:
            The explanation. The case does not change.

        Raises:
            InputError: If the input can no longer be read.

        Example:
            >>> explanation = model.open(frame.iloc[0]).explain()
            >>> explanation.summary.startswith(explanation.prediction.label)
            True
        """
        if self._explainer is None:
            raise InputError("Only a case from Model.open can be explained.")
        return self._explainer(self._history[-1], similar)

    def __repr__(self) -> str:
        return f"<Case: {self.prediction.headline} after {len(self._history[-1].replies)} answers>"

    def _repr_html_(self) -> str:
        steps = [
            [step.concept, "can't tell" if step.value is None else str(step.prediction.concepts.get(step.concept, ""))]
            for step in self.steps
        ]
        path = [[*row, step.prediction.headline] for row, step in zip(steps, self.steps, strict=True)]
        question = f"Next: {self.next_question()}" if self.status == "open" and not self._history[-1].exhausted else ""
        return as_html([*blocks_of(self.prediction), path and [["Asked", "Answer", "Then"], *path], question])

    def _record(self, concept: str, value: Value | None, unsure: bool, override: bool) -> Prediction:
        self._history.append(self._history[-1].told(concept, value, unsure, override))
        return self.prediction
