"""What reviewing and rating share: a model, a store, claims, and the writing of actions."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path

from PIL import Image

from coachable.errors import InputError
from coachable.inputs.kinds import kind_of
from coachable.model import storage
from coachable.model.loading import load
from coachable.model.provenance import is_coarse
from coachable.review import views
from coachable.review.store import claims, journal, vocabulary
from coachable.review.store.database import Store
from coachable.review.store.intake import Intake
from coachable.review.store.journal import Action
from coachable.review.store.names import StoredValue
from coachable.review.store.queue import Queue
from coachable.review.store.recording import Recorder
from coachable.review.store.refusals import NotFound
from coachable.schema import Schema


class Service(ABC):
    """Safe to use from several threads.

    Each action comes with a revision: the number of actions that the client has seen in this review. If the same
    action is already stored at that revision, the request is a repeat and counts once. If another is, it is refused.
    """

    info: views.ModelInfo

    def __init__(
        self,
        model_folder: Path,
        store_folder: Path,
        device: str | None = None,
        serves: bool = False,
        renamed: Mapping[str, str] | None = None,
    ) -> None:
        """One service at a time `serves` a store. No other may then change its model or replace its queue."""
        self.model, self.folder = load(model_folder, device=device), model_folder.resolve()
        self.kind, self.fingerprint = kind_of(self.model.layout), storage.fingerprint(model_folder)
        if not self.kind.is_reviewable:
            raise InputError("This model takes arrays, which cannot be shown to a reviewer. Use Model.open in Python.")
        self.store = Store(store_folder)
        try:
            if serves:
                self.store.reserve()
            vocabulary.set_model(self.store, self.fingerprint, self.model.schema, self.model.layout, renamed or {})
            self.queue = Queue(self.store)
            self.intake = Intake(self.queue, self.kind, is_coarse(self.model.origins, self.model.layout))
            self.recorder = Recorder(self.store, self.kind, self.fingerprint, self.model.schema.target)
            self._prepare()
        except BaseException:
            self.store.close()
            raise

    @abstractmethod
    def _prepare(self) -> None: ...

    @abstractmethod
    def picture(self, number: int) -> Image.Image | None: ...

    def close(self) -> None:
        self.store.close()

    def _describe(self, schema: Schema) -> None:
        named = [name for name in schema.names if name not in self.model.schema.names]
        classes = vocabulary.named_classes(self.store, schema.target)
        self.schema = schema
        self.info = views.model_info(self.folder.name, self.fingerprint, schema, self.model.layout, classes, named)

    def require_same(self, number: int, digest: str | None) -> None:
        """Refuse a case number from another store, which a page sends if its server was restarted with other cases."""
        if digest is not None and self.queue.stored(number).digest != digest:
            raise NotFound("The server now has other cases than when this one was opened, so nothing was saved.")

    def reviewer(self, name: str, register: bool = True) -> str:
        return journal.canonical_name(self.store, name, register)

    def claim(self, number: int, reviewer: str) -> tuple[str, ...]:
        """Returns the others who have the case."""
        claims.look(self.store, reviewer := self.reviewer(reviewer), self.queue.stored(number).number)
        return self._others(number, reviewer)

    def release(self, number: int, reviewer: str) -> tuple[str, ...]:
        claims.release(self.store, reviewer := self.reviewer(reviewer, register=False), number)
        return self._others(number, reviewer)

    def _others(self, number: int, reviewer: str) -> tuple[str, ...]:
        return tuple(name for name in claims.holders(self.store)[number] if name != reviewer)

    def answer_of(
        self,
        name: str,
        value: StoredValue | bool,
        unsure: bool = False,
        override: bool = False,
        saw_guess: bool | None = None,
    ) -> Action:
        concept = self.schema.concepts[self.schema.index(name)]
        if value is None and (unsure or override):
            raise InputError("Only an answer with a value can be unsure or an override.")
        if unsure and override:
            raise InputError("An answer cannot be both unsure and an override.")
        return Action(
            "answer", concept.name, journal.canonical_value(concept, value), unsure, override, saw_guess=saw_guess
        )
