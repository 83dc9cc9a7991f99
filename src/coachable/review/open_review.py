"""One reviewer's dialogue about one case, made from the answers that the store keeps."""

import math
from collections.abc import Sequence

from coachable.asking.dialogue import Dialogue
from coachable.asking.prediction import Prediction
from coachable.model.case import Case
from coachable.review.learner import Learnt
from coachable.review.store import journal
from coachable.review.store.journal import Action


class OpenReview(Case):
    """It never changes: other actions give a new one, which shares the work on the answers that both have."""

    def __init__(self, history: Sequence[Dialogue], actions: Sequence[Action], learnt: Learnt) -> None:
        super().__init__(history[0])
        self._history, self.actions, self.learnt = list(history), actions, learnt
        self.answers = self._understood(actions)

    @property
    def now(self) -> Dialogue:
        return self._history[-1]

    @property
    def first(self) -> Prediction:
        return self._history[0].prediction

    @property
    def previous(self) -> Prediction | None:
        """Before the latest answer, correction or skip, and any that were given together with it."""
        return self._history[-1 - last_step(self.answers)].prediction if self.answers else None

    @property
    def proposal(self) -> str | float:
        """The label to accept. A number is put on a step of its scale, or else loses its meaningless digits."""
        label, target = self.prediction.label, self.now.state.schema.target
        if isinstance(label, str):
            return label
        if (scale := target.scale) and scale.step:
            return float(f"{scale.lowest + scale.step * round((label - scale.lowest) / scale.step):.12g}")
        return round(label, 1 - round(math.log10(target.std)))

    def after(self, actions: Sequence[Action]) -> "OpenReview":
        """With these as all of the review's actions."""
        if actions == self.actions:
            return self
        history, is_shared = self._history[:1], True
        for position, action in enumerate(self._understood(actions)):
            if is_shared := is_shared and self.answers[position : position + 1] == [action]:
                history.append(self._history[position + 1])
            else:
                history.append(history[-1].told(action.name, action.value, action.unsure, action.override))
        return OpenReview(history, actions, self.learnt)

    def _understood(self, actions: Sequence[Action]) -> list[Action]:
        """The store may have answers about concepts that this model lacks."""
        concepts = {concept.name: concept for concept in self.now.state.schema.concepts}
        answers = (action for action in journal.standing(actions) if action.kind == "answer")
        return [a for a in answers if a.name in concepts and journal.fits(concepts[a.name], a.value)]


def last_step(standing: Sequence[Action]) -> int:
    """How many of the latest actions were made together."""
    return next((count for count, action in enumerate(reversed(standing), 1) if not action.joined), len(standing))
