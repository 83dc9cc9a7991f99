"""The model as it learns from a store's decisions.

Each model is fitted from the served one and the journal up to one sequence number. So an undo takes a decision back, a
restart gives the same model, and a review finds again the model that it began with.
"""

import threading
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from glob import escape
from itertools import count
from pathlib import Path

from coachable._utils.console import log
from coachable.errors import InputError
from coachable.learning.coaching import coached, taught, widen
from coachable.model.model import NO_RECORDS, Model
from coachable.review.lessons import TrainingRows, lessons, lessons_of, new_classes
from coachable.review.store import journal
from coachable.review.store.database import Store
from coachable.review.store.queue import Entry
from coachable.review.store.reviews import Reviewed, reviewed

_KEPT_MODELS = 4


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The model after learning from the journal up to this sequence number."""

    model: Model
    sequence: int
    decided: frozenset[int] = frozenset()
    """The cases that had a decision by then."""


@dataclass(frozen=True)
class Saved:
    folder: str
    gain: str


class Learner:
    """Safe to use from several threads."""

    def __init__(self, model: Model, store: Store) -> None:
        self.model, self.store, self.features = model, store, TrainingRows(store, model)
        self.problem = None if model.records else NO_RECORDS
        """Why the model does not learn, if it does not."""
        self._widened = lru_cache(_KEPT_MODELS)(lambda classes: widen(model, list(classes), []))
        self._earlier = lru_cache(_KEPT_MODELS)(self._as_of)
        self._current: Snapshot | None = None
        self._cases: dict[int, Reviewed] = {}
        self._unlabelled: list[Entry] = []
        self._rereads, self._resamples = True, True
        self._lock, self._saving = threading.RLock(), threading.Lock()

    @property
    def current(self) -> Snapshot:
        if self._current is None:
            self.catch_up()
        assert self._current
        return self._current

    def for_case(self, number: int, sequence: int | None) -> Snapshot:
        """As of this sequence number, or else the current one, but without the case's own decisions."""
        current = self.current
        if sequence in (None, current.sequence) and number not in current.decided:
            return current
        return self._earlier(current.sequence if sequence is None else sequence, number)

    def journal_changed(self) -> None:
        """Read the whole journal again next time, because a class was renamed or a case was removed."""
        self._rereads = True

    def queue_changed(self) -> None:
        """Sample the unlabelled cases again next time."""
        self._resamples = True

    def catch_up(self) -> bool:
        """Learn from the decisions since the last call, and return whether that gave another model."""
        with self._lock:
            sequence, earlier = journal.latest(self.store), self._current
            rereads, resamples, self._rereads, self._resamples = self._rereads, self._resamples, False, False
            cases = self._decided(reviewed(self.store, sequence)) if rereads or not earlier else dict(self._cases)
            changed = journal.decided_since(self.store, earlier.sequence) if earlier else []
            for number in changed:
                cases |= self._decided(reviewed(self.store, sequence, number))
            unlabelled = self.features.unlabelled() if resamples else self._unlabelled
            is_resampled = [e.number for e in unlabelled] != [e.number for e in self._unlabelled]
            self._cases, self._unlabelled = cases, unlabelled
            if earlier and not (rereads or cases.keys() & changed or (is_resampled and cases)):
                return False
            self._current = Snapshot(self._fit(cases, None), sequence, frozenset(cases))
            return earlier is None or self._current.model is not earlier.model

    def save(self, beside: Path) -> Saved:
        """To a new folder, as `update --store` would. It also learns from the answers, so it takes seconds."""
        with self._saving:
            model = taught(*lessons(self.store, self.model))
            names = (beside.with_name(f"{beside.name}-coached-{number}") for number in count(1))
            folder = next(name for name in names if not [*name.parent.glob(f"{escape(name.name)}*")])
            model.save(folder, keep_examples=self.model.kept is not None)
            return Saved(str(folder), str(model.gains or "No decision gave it anything to learn."))

    def _decided(self, cases: Iterable[Reviewed]) -> dict[int, Reviewed]:
        """The cases that ever had a decision, each with only the reviews that are decided now."""
        target = self.model.schema.target.name
        return {
            case.entry.number: replace(
                case, actions=[(who, action) for who, action in case.actions if target in case.by_reviewer[who]]
            )
            for case in cases
            if case.sequence
        }

    def _as_of(self, sequence: int, without: int) -> Snapshot:
        with self._lock:
            cases = self._cases if sequence == self.current.sequence else self._decided(reviewed(self.store, sequence))
        return Snapshot(self._fit(cases, without), sequence)

    def _fit(self, cases: dict[int, Reviewed], without: int | None) -> Model:
        if not cases or not self.model.records:
            return self.model
        target = self.model.schema.target
        rows = lessons_of([cases[number] for number in sorted(cases) if number != without], target)
        try:
            wider = self._widened(new_classes(rows, target))
            model = coached(wider, self.features.told(rows, self._unlabelled, wider.schema))
        except InputError as problem:
            if str(problem) != self.problem:
                log.warning("The model does not learn from the decisions. %s", problem)
            self.problem = str(problem)
            return self.model
        self.problem = None
        return model
