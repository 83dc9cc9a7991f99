"""Reviewing a queue of cases with one model. The web app and the terminal both call this service."""

import threading
from collections import OrderedDict
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import torch
from PIL import Image

from coachable._utils.spelling import folded
from coachable.data.new_cases import InputSource, chosen_row, inputs_and_table
from coachable.errors import InputError
from coachable.explain.explanation import Explanation
from coachable.inputs import contents
from coachable.inputs.kinds import kind_of
from coachable.model import storage
from coachable.model.model import Reliability, load
from coachable.review import known_cases, views
from coachable.review.advice import Adviser
from coachable.review.open_review import OpenReview
from coachable.review.ranking import Ranker
from coachable.review.recovery import rejoin_lost_cases
from coachable.review.store import claims, journal
from coachable.review.store.database import Store
from coachable.review.store.intake import Intake, Uploaded
from coachable.review.store.journal import Action, Said
from coachable.review.store.keeping import keep_files
from coachable.review.store.queue import Queue
from coachable.review.store.refusals import Conflict
from coachable.tables.table import Table

_SIMILAR = 4
_OPEN_REVIEWS = 64
"""So many undecided reviews stay in memory. Any other is rebuilt from its stored actions."""


class ReviewService:
    """Safe to use from several threads.

    An action names the revision that it was made for: how many actions the review had by then. If that place is
    taken by the same action, the request is a repeat and counts once. If by another, it is refused.
    """

    def __init__(self, model_folder: Path, store_folder: Path, device: str | None = None, serves: bool = False) -> None:
        """One service at a time `serves` a store. No other may then change its model or replace its queue."""
        self.model = load(model_folder, device=device)
        self.name = model_folder.resolve().name
        self.kind = kind_of(self.model.layout)
        if not self.kind.is_reviewable:
            raise InputError("This model takes arrays, which cannot be shown to a reviewer. Use Model.open in Python.")
        self.fingerprint = storage.fingerprint(model_folder)
        self.store = Store(store_folder)
        try:
            if serves:
                self.store.reserve()
            self.store.adopt(self.fingerprint, self.model.schema, self.model.layout)
        except InputError:
            self.store.close()
            raise
        self.queue, self.adviser = Queue(self.store), Adviser(self.model)
        self.intake = Intake(self.queue, self.kind, known_cases.is_coarse(self.model.origins, self.model.layout))
        self.ranker = Ranker(self.model, self.adviser, self.intake)
        self.queue.retry_unreadable()
        self.model.warn_of_unknown_concepts()
        self._reviews: OrderedDict[tuple[int, str], OpenReview] = OrderedDict()
        self._lock, self._uploading = threading.Lock(), threading.Lock()
        self.trust(None)

    def trust(self, reliability: Reliability | None) -> None:
        """How often reviewers are right, as `Model.open` takes it."""
        with self._lock:
            self._reliability, self._procedure = reliability, self.model.procedure(reliability)
            self._reviews.clear()

    def close(self) -> None:
        self.store.close()

    def fill(self, source: InputSource | None, images: str | None = None) -> None:
        """Make the cases of a table or folder the queue, or without one, what the queued files hold now."""
        if source is None:
            self.intake.refresh()
        else:
            ids, inputs, table = inputs_and_table(source, self.model.layout, images)
            self.intake.fill(ids, inputs, self._other_columns(table))
        rejoin_lost_cases(self.store, self.ranker)

    def add(self, source: Path, case: str | None, images: str | None) -> int:
        """Queue one case of a file, a table or a folder beside those that are there."""
        ids, inputs, table = inputs_and_table(source, self.model.layout, images)
        rows = chosen_row(ids, case, source)
        return self.intake.add(ids[rows[0]], inputs.take(rows), self._other_columns(table and table.take(rows)))

    def _other_columns(self, table: Table | None) -> dict[str, list[str]]:
        """Those that are neither the input nor what a reviewer says."""
        schema, layout = self.model.schema, self.model.layout
        taken = set(map(folded, (*layout.input, *schema.names, schema.target.name)))
        columns = table.without([*taken, *table.objects]).columns.items() if table else ()
        return {name: column.cells() for name, column in columns if folded(name.partition("::")[0]) not in taken}

    def upload(self, body: bytes, name: str, reviewer: str | None = None) -> Uploaded:
        """It is claimed for the reviewer, if one is named."""
        layout = self.model.layout
        with self._uploading:  # Equal uploads share a file, which a duplicate or a removal deletes.
            case_id, input = self.kind.from_upload(body, layout, self.store.folder)
            inputs = self.kind.restored([input], layout, self.store.folder)
            if not self.kind.is_costly:  # A number that cannot be read must not reach the queue.
                self.model.encoder.features(inputs)
            (digest,) = contents.as_hex(inputs.digests())
            uploaded = self.intake.add_upload(case_id, input, digest, name or case_id)
        if reviewer:
            self.claim(uploaded.number, reviewer)
        self.ranker.features(self.queue[uploaded.number])
        return replace(uploaded, split=self._splits.get(digest))

    @cached_property
    def _splits(self) -> dict[str, str]:
        names = () if self.intake.coarse else ("train", *known_cases.HELD_OUT)
        return known_cases.splits(self.model.origins, self.model.layout, names)

    def remove_upload(self, number: int, reviewer: str) -> None:
        with self._uploading:
            self.intake.remove_upload(number, journal.person(self.store, reviewer, is_acting=False))

    def claim(self, number: int, reviewer: str) -> tuple[str, ...]:
        """Returns the others who have the case."""
        claims.look(self.store, reviewer := journal.person(self.store, reviewer), self.queue[number].number)
        return self._others(number, reviewer)

    def release(self, number: int, reviewer: str) -> tuple[str, ...]:
        claims.release(self.store, reviewer := journal.person(self.store, reviewer, is_acting=False), number)
        return self._others(number, reviewer)

    def _others(self, number: int, reviewer: str) -> tuple[str, ...]:
        return tuple(name for name in claims.holders(self.store)[number] if name != reviewer)

    def picture(self, number: int) -> Image.Image | None:
        entry = self.intake.verified(self.queue[number])
        picture = self.ranker.inputs([entry]).view(0).picture
        self.intake.verified(self.queue[number])  # The file may have been overwritten meanwhile.
        return picture

    def reviewed_picture(self, number: int) -> Image.Image | None:
        """Of an answered case, also one that has left the queue."""
        query = f"SELECT input, digest, version FROM cases WHERE number = ? AND {journal.ANSWERED}"
        for found in self.store.rows(query, number):
            if not self.kind.are_files:
                return self.kind.restored([found[0]], self.model.layout, self.store.folder).view(0).picture
            if file := contents.find(self.store.folder, *found):
                return self.kind.from_files([file]).view(0).picture
        return None

    def explain(self, number: int, reviewer: str) -> Explanation:
        """As this reviewer's answers stand. It changes nothing."""
        entry, reviewer = self.ranker.verified(number), journal.person(self.store, reviewer, is_acting=False)
        features, inputs = self.ranker.features(entry), self.ranker.inputs([entry])
        with torch.inference_mode():
            review = OpenReview(self._procedure.begin(features, self._error_scale(reviewer)))
            for action in journal.read(self.store, number, reviewer):
                review.apply(action)
            return self.model.explainer(inputs)(review.now, similar=_SIMILAR)

    def is_quick(self, number: int) -> bool:
        """Whether to expect that a step takes milliseconds, because no file must be hashed and the backbone has run."""
        return self.intake.is_unchanged(self.queue[number]) and self.ranker.stored(number) is not None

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

    def undo(
        self, number: int, reviewer: str, revision: int, what: Literal["answer", "decision"] | None = None
    ) -> views.Review:
        """With `what`, it is refused if it would take back the other kind of action."""
        if what:
            earlier = journal.read(self.store, number, journal.person(self.store, reviewer, is_acting=False))
            if (standing := journal.standing(earlier[:revision])) and standing[-1].kind != what:
                raise Conflict(f"The latest step in this review is your {standing[-1].kind}, so nothing was undone.")
        return self._act(number, reviewer, revision, Action("undo"))

    def decide(self, number: int, reviewer: str, revision: int, label: str | float | bool) -> views.Review:
        target = self.model.schema.target
        return self._act(number, reviewer, revision, Action("decision", target.name, journal.spelt_out(target, label)))

    def settle(self, number: int, reviewer: str, revision: int, label: str | float | bool | None) -> None:
        """Make the final decision on a case, or withdraw it with None."""
        said = journal.spelt_out(self.model.schema.target, label)
        journal.settle(self.store, number, journal.person(self.store, reviewer), revision, said, self.fingerprint)

    def _error_scale(self, reviewer: str) -> float:
        scales = self.model.error_scales(self._reliability, [reviewer])
        return 1.0 if scales is None else float(scales[0])

    def _act(self, number: int, reviewer: str, revision: int, action: Action | None) -> views.Review:
        entry, reviewer = self.ranker.verified(number), journal.person(self.store, reviewer, action is not None)
        features = self.ranker.features(entry)
        if action:
            keep_files(self.store.folder, self.kind, entry.input, entry.digest)
        with self._lock, torch.inference_mode():
            # The review leaves the cache until the action is stored, so a failed write leaves no trace in memory.
            review = self._reviews.pop((number, reviewer), None)
            if review is None:
                seeds = self.model.dialogue_seeds(self.ranker.inputs([entry]))
                review = OpenReview(self._procedure.begin(features, self._error_scale(reviewer), seeds))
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
                    if action.kind == "decision":
                        claims.end(database, reviewer, number)
                    else:
                        claims.claim(database, reviewer, number, claims.WORK_SECONDS)
            if journal.decision(review.actions) is None:
                self._reviews[number, reviewer] = review
            if len(self._reviews) > _OPEN_REVIEWS:
                self._reviews.popitem(last=False)
            view = views.review(entry, self.model.layout, reviewer, review, self.adviser(review.now))
        return replace(view, is_upload=entry.upload is not None, holders=self._others(number, reviewer))
