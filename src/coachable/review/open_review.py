"""One reviewer's dialogue about one case, driven by the actions that the store keeps."""

from coachable.asking.dialogue import Dialogue
from coachable.asking.prediction import Prediction
from coachable.model.case import Case
from coachable.review.store import journal
from coachable.review.store.journal import Action
from coachable.review.store.refusals import Conflict


class OpenReview(Case):
    def __init__(self, start: Dialogue) -> None:
        super().__init__(start)
        self.actions: list[Action] = []

    @property
    def now(self) -> Dialogue:
        return self._history[-1]

    @property
    def previous(self) -> Prediction | None:
        """Before the latest answer, correction or skip."""
        return self._history[-2].prediction if len(self._history) > 1 else None

    def apply(self, action: Action) -> None:
        """An action that is refused changes nothing."""
        if journal.decision(self.actions) is not None:
            if action.kind != "undo":
                raise Conflict("You have decided this case. Undo the decision to change it.")
        elif action.kind == "undo":
            self.undo()
        elif action.kind == "answer" and action.value is None:
            self.skip(str(action.name))
        elif action.kind == "answer" and action.value is not None:
            self.answer(str(action.name), action.value, unsure=action.unsure, override=action.override)
        self.actions.append(action)
