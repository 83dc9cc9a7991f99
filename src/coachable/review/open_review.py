"""One reviewer's dialogue about one case, made from the answers that the store keeps."""

import math
from collections.abc import Sequence

from coachable.asking.dialogue import Dialogue
from coachable.asking.prediction import Prediction
from coachable.model.case import Case
from coachable.review.learner import Snapshot
from coachable.review.store import journal
from coachable.review.store.journal import Action
from coachable.review.views import Answer, Estimate


class OpenReview(Case):
    """Immutable. `after` gives a new one, which reuses the states of the answers that both have."""

    def __init__(self, history: Sequence[Dialogue], actions: Sequence[Action], learnt: Snapshot) -> None:
        super().__init__(history[0])
        self._history, self.actions, self.learnt = list(history), actions, learnt
        self.answers = self._usable_answers(actions)

    @property
    def now(self) -> Dialogue:
        return self._history[-1]

    @property
    def first(self) -> Prediction:
        return self._history[0].prediction

    @property
    def before_last_step(self) -> Estimate | None:
        """The prediction before the latest answer, correction or skip, and any that were given together with it."""
        if not self.answers:
            return None
        earlier = self._history[-1 - last_step(self.answers)].prediction
        return Estimate(earlier.label, earlier.probabilities, earlier.none_of_these)

    @property
    def shown_answers(self) -> list[Answer]:
        """A number off its scale makes all other answers look unlikely, so then only that number is flagged."""
        values = {action.name: action.value for action in self.answers}
        off = [c.name for c in self.now.state.schema.concepts if c.scale and c.is_off_scale(values.get(c.name))]
        return [
            Answer(s.concept, values[s.concept], s.unsure, s.override, s.moved, s.concept in off if off else s.doubtful)
            for s in self.steps
        ]

    @property
    def proposal(self) -> str | float:
        """The label to accept. A number is rounded to a step of its scale, or else to its meaningful digits."""
        label, target = self.prediction.label, self.now.state.schema.target
        if isinstance(label, str):
            return label
        if (scale := target.scale) and scale.step:
            return float(f"{scale.lowest + scale.step * round((label - scale.lowest) / scale.step):.12g}")
        return round(label, 1 - round(math.log10(target.std)))

    def after(self, actions: Sequence[Action]) -> "OpenReview":
        """The review whose complete list of actions is this."""
        if actions == self.actions:
            return self
        history, is_shared = self._history[:1], True
        for position, action in enumerate(self._usable_answers(actions)):
            if is_shared := is_shared and self.answers[position : position + 1] == [action]:
                history.append(self._history[position + 1])
            else:
                history.append(history[-1].told(action.name, action.value, action.unsure, action.override))
        return OpenReview(history, actions, self.learnt)

    def _usable_answers(self, actions: Sequence[Action]) -> list[Action]:
        """The answers in force, without those about concepts or values that this model lacks."""
        concepts = {concept.name: concept for concept in self.now.state.schema.concepts}
        answers = (action for action in journal.not_undone(actions) if action.kind == "answer")
        return [a for a in answers if a.name in concepts and journal.is_valid(concepts[a.name], a.value)]


def last_step(actions: Sequence[Action]) -> int:
    """How many of the latest actions were made together."""
    return next((count for count, action in enumerate(reversed(actions), 1) if not action.joined), len(actions))
