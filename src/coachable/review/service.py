"""Reviewing a queue of cases with one model. The web app and the terminal both call this service."""

import threading
from collections import OrderedDict
from pathlib import Path

import torch

from coachable.data.new_cases import InputSource, many_inputs
from coachable.errors import InputError
from coachable.inputs.kinds import kind_of
from coachable.model import storage
from coachable.model.model import Reliability, load
from coachable.review import views
from coachable.review.advice import Adviser
from coachable.review.open_review import OpenReview
from coachable.review.ranking import Ranker
from coachable.review.store import journal
from coachable.review.store.database import Store
from coachable.review.store.journal import Action, Said
from coachable.review.store.queue import Queue, claim
from coachable.review.store.refusals import Conflict

_OPEN_REVIEWS = 64
"""So many undecided reviews stay in memory. Any other is rebuilt from its stored actions."""


class ReviewService:
    """Safe to use from several threads.

    An action names the revision that it was made for: how many actions the review had by then. If that place is
    taken by the same action, the request is a repeat and counts once. If by another, it is refused.
    """

    def __init__(self, model_folder: Path, store_folder: Path, device: str | None = None) -> None:
        self.model = load(model_folder, device=device)
        self.name = model_folder.resolve().name
        self.kind = kind_of(self.model.layout)
        if not self.kind.is_reviewable:
            raise InputError("This model takes arrays, which cannot be shown to a reviewer. Use Model.open in Python.")
        self.fingerprint = storage.fingerprint(model_folder)
        self.store = Store(store_folder)
        self.store.adopt(self.fingerprint, self.model.schema, self.model.layout)
        self.queue, self.adviser = Queue(self.store), Adviser(self.model)
        self.ranker = Ranker(self.model, self.fingerprint, self.adviser, self.queue)
        self.queue.retry_unreadable()
        self._reviews: OrderedDict[tuple[int, str], OpenReview] = OrderedDict()
        self._lock = threading.Lock()
        self.trust(None)

    def trust(self, reliability: Reliability | None) -> None:
        """How often reviewers are right, as `Model.open` takes it."""
        with self._lock:
            self._reliability, self._procedure = reliability, self.model.procedure(reliability)
            self._reviews.clear()

    def close(self) -> None:
        self.store.close()

    def fill(self, source: InputSource, images: str | None = None) -> None:
        """Make the cases of a table or folder the queue."""
        ids, inputs = many_inputs(source, self.model.layout, images)
        self.queue.fill(zip(ids, inputs.stored(), strict=True))

    def upload(self, body: bytes, name: str) -> int:
        layout = self.model.layout
        case_id, input = self.kind.from_upload(body, layout, self.store.folder)
        if not self.kind.is_costly:  # A number that cannot be read must not reach the queue.
            self.model.encoder.features(self.kind.restored([input], layout, self.store.folder))
        number = self.queue.add_upload(case_id, input, name or case_id)
        self.ranker.features(self.queue[number])
        return number

    def is_quick(self, number: int, reviewer: str) -> bool:
        """Whether to expect that a step takes milliseconds, because the backbone has run."""
        return (number, reviewer) in self._reviews or self.queue.is_ranked(number)

    def look(self, number: int, reviewer: str) -> views.Review:
        return self._act(number, reviewer, 0, None)

    def answer(
        self, number: int, reviewer: str, revision: int, name: str, value: Said | bool, unsure: bool, override: bool
    ) -> views.Review:
        concept = self.model.schema.concepts[self.model.schema.index(name)]
        if value is None and (unsure or override):
            raise InputError("Only an answer with a value can be unsure or an override.")
        action = Action("answer", concept.name, journal.spelt_out(concept, value), unsure, override)
        return self._act(number, reviewer, revision, action)

    def undo(self, number: int, reviewer: str, revision: int) -> views.Review:
        return self._act(number, reviewer, revision, Action("undo"))

    def decide(self, number: int, reviewer: str, revision: int, label: str | float | bool) -> views.Review:
        target = self.model.schema.target
        return self._act(number, reviewer, revision, Action("decision", target.name, journal.spelt_out(target, label)))

    def _error_scale(self, reviewer: str) -> float:
        scales = self.model.error_scales(self._reliability, [reviewer])
        return 1.0 if scales is None else float(scales[0])

    def _act(self, number: int, reviewer: str, revision: int, action: Action | None) -> views.Review:
        entry = self.queue[number]
        features, stamp = self.ranker.features(entry)
        with self._lock, torch.inference_mode():
            # The review leaves the cache until the action is stored, so a failed write leaves no trace in memory.
            review = self._reviews.pop((number, reviewer), None)
            if review is None or review.stamp != stamp:
                seeds = self.model.dialogue_seeds(self.ranker.inputs([entry]))
                review = OpenReview(self._procedure.begin(features, self._error_scale(reviewer), seeds), stamp)
            with self.store.transaction() as database:
                for stored in journal.read(self.store, number, reviewer)[len(review.actions) :]:
                    review.apply(stored)
                if action and review.actions[revision : revision + 1] != [action]:
                    if revision != len(review.actions):
                        raise Conflict(
                            f"This review is at revision {len(review.actions)}, not {revision}: it was changed in "
                            "another window. Look at it again."
                        )
                    review.apply(action)
                    journal.append(database, number, reviewer, review.actions, self.fingerprint)
                    claim(database, reviewer, number)
            if journal.decision(review.actions) is None:
                self._reviews[number, reviewer] = review
            if len(self._reviews) > _OPEN_REVIEWS:
                self._reviews.popitem(last=False)
            return views.review(entry, self.model.layout, reviewer, review, self.adviser(review.now))
