"""Handing out the cases of a split, and storing their ratings as answers without a decision."""

import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from PIL import Image

from coachable._utils.console import log
from coachable.asking.prediction import ConceptValue, predictions
from coachable.data.labels import is_rated
from coachable.data.ratings import plain_id
from coachable.errors import InputError
from coachable.inputs import contents
from coachable.inputs.kinds import kind_of
from coachable.learning.linear import Design
from coachable.learning.teaching import with_taught
from coachable.model import storage
from coachable.model.model import load
from coachable.review import known_cases
from coachable.review.rating.order import random_order, teaching_order
from coachable.review.store import claims, journal
from coachable.review.store.database import Store
from coachable.review.store.journal import Action, Said
from coachable.review.store.keeping import keep_files
from coachable.review.store.refusals import Conflict, NotFound
from coachable.review.store.reviews import reviewed

Split = Literal["train", "test"]


@dataclass(frozen=True)
class Sheet:
    """One case to rate. It has no name, since file names often give the label away."""

    number: int
    revision: int
    text: str | None
    measurements: dict[str, str] | None
    concepts: list[str]
    """Those that nobody else has rated."""
    values: dict[str, Said]
    """What this reviewer has said of them."""
    guesses: dict[str, ConceptValue]
    """The model's own, from the input alone, at the concepts that it knows."""


@dataclass(frozen=True)
class RatingProgress:
    split: Split
    rated: int
    """The cases that have every concept rated, in the table, the model or the store."""
    cases: int


class RatingService:
    """Safe to use from several threads. It leaves the queue of the store's reviews as it is."""

    def __init__(self, model_folder: Path, store_folder: Path, split: Split, device: str | None = None) -> None:
        self.model = model = load(model_folder, device=device)
        self.name, self.fingerprint = model_folder.resolve().name, storage.fingerprint(model_folder)
        self.split, self.kind, self.cases = split, kind_of(model.layout), model.split(split)
        if not self.kind.is_reviewable:
            raise InputError("This model takes arrays, which cannot be shown to a reviewer.")
        if not model.schema.concepts:
            raise InputError("This model has no concept to rate. Name some in its config, and train it again.")
        self.store = Store(store_folder)
        try:
            self.store.reserve()
            self.store.adopt(self.fingerprint, model.schema, model.layout)
            self._prepare()
        except BaseException:
            self.store.close()
            raise

    def _prepare(self) -> None:
        model, cases = self.model, self.cases
        self._encoded = model.encode(cases)
        order = random_order(self._encoded)
        if self.split == "train":
            self._encoded = with_taught(model, self._encoded)
            design = Design.of(model.encoder, model.network, self._encoded)
            order = teaching_order(self._encoded, design, model.schema.outputs)
            others = [model.origins[name].holds(cases) for name in known_cases.HELD_OUT if name in model.origins]
            order = order[~np.any(others, axis=0)[order]]

        self._is_coarse, self._digests = (
            known_cases.is_coarse(model.origins, model.layout),
            contents.as_hex(cases.digests),
        )
        self._inputs, self._row_of = cases.inputs.stored(self.store.folder), dict[str, int]()
        for row in order.tolist():  # Of equal cases, only the first is rated.
            self._row_of.setdefault(self._key(self._digests[row], cases.ids[row]), row)
        self._order, self._is_labelled = list(self._row_of.values()), is_rated(model.schema, self._encoded.answers)
        self._said = dict[int, dict[str, dict[str, Said]]]()
        """By row, then by reviewer, then by concept or target."""
        for case in reviewed(self.store):
            if (found := self._row_of.get(self._key(case.entry.digest, case.entry.id))) is not None:
                self._said.setdefault(found, {}).update(case.said)
        self._held, self._lock = dict[str, tuple[int, float]](), threading.RLock()

    def close(self) -> None:
        self.store.close()

    def next(self, reviewer: str) -> Sheet | None:
        """The first case that lacks a rating and that nobody else has."""
        reviewer, target = journal.person(self.store, reviewer), self.model.schema.target.name
        with self._lock:
            taken = {row for name, (row, until) in self._held.items() if name != reviewer and until > time.time()}
            for row in self._order:
                has_decided = target in self._said.get(row, {}).get(reviewer, ())
                if row not in taken and not has_decided and self._unrated(row) and self._is_intact(row):
                    self._held[reviewer] = row, time.time() + claims.WORK_SECONDS
                    return self.look(self._number(row), reviewer)
        return None

    def look(self, number: int, reviewer: str) -> Sheet:
        row, reviewer = self._row(number), journal.person(self.store, reviewer, is_acting=False)
        with self._lock:
            own, unrated = self._said.get(row, {}).get(reviewer, {}), self._unrated(row)
            names = [name for name in self.model.schema.names if name in own or name in unrated]
            values, revision = {n: own[n] for n in names if n in own}, len(journal.read(self.store, number, reviewer))
        with torch.inference_mode():
            (prediction,) = predictions(self._encoded.take(np.array([row])).opened(self.model.belief())[0])
        unknown = self.model.fitted.unknown_concepts
        guesses = {name: guess for name, guess in prediction.concepts.items() if name in names and name not in unknown}
        view = self.kind.stored_view(self._inputs[row], self.model.layout)
        return Sheet(number, revision, view.text, view.values, names, values, guesses)

    def rate(self, number: int, reviewer: str, revision: int, values: Mapping[str, Said | bool]) -> Sheet:
        """All of the values are stored, or none. A repeated request counts once."""
        schema, row, reviewer = self.model.schema, self._row(number), journal.person(self.store, reviewer)
        concepts = [schema.concepts[schema.index(name)] for name in values]
        said = {c.name: journal.spelt_out(c, value) for c, value in zip(concepts, values.values(), strict=True)}
        keep_files(self.store.folder, self.kind, self._inputs[row], self._digests[row])
        with self._lock:
            with self.store.transaction() as database:
                actions = journal.read(self.store, number, reviewer)
                own = {str(action.name): action.value for action in journal.standing(actions)}
                changes = {name: value for name, value in said.items() if name not in own or own[name] != value}
                if changes and journal.decision(actions) is not None:
                    raise Conflict("You have decided this case in a review. Undo that decision to change its answers.")
                if changes and revision != len(actions):
                    raise Conflict("This rating was changed in another window. Look at it again.")
                for name, value in changes.items():
                    actions.append(Action("answer", name, value))
                    journal.append(database, number, reviewer, actions, self.fingerprint)
            self._said.setdefault(row, {})[reviewer] = own | changes
        return self.look(number, reviewer)

    def picture(self, number: int) -> Image.Image | None:
        row = self._row(number)
        picture = self.cases.inputs.view(row).picture
        if not self._is_intact(row):
            raise NotFound("This case's file has changed since the server started, so it is left out.")
        return picture

    def progress(self) -> RatingProgress:
        with self._lock:
            rated = sum(not self._unrated(row) for row in self._order)
        return RatingProgress(self.split, rated, len(self._order))

    def _unrated(self, row: int) -> list[str]:
        said = self._said.get(row, {}).values()
        names = zip(self.model.schema.names, self._is_labelled[row].tolist(), strict=True)
        return [name for name, is_labelled in names if not is_labelled and not any(name in own for own in said)]

    def _is_intact(self, row: int) -> bool:
        files = self.kind.stored_files(self._inputs[row], self._digests[row])
        if all(contents.file_digest(self.store.folder / file) == digest for file, digest in files):
            return True
        log.warning("Left out %s, which has changed since the server started.", self._inputs[row])
        self._order = [other for other in self._order if other != row]
        return False

    def _key(self, digest: str | None, case_id: str) -> str:
        return known_cases.key(digest, plain_id(case_id), self._is_coarse)

    def _number(self, row: int) -> int:
        """The case's number in the store, where it is entered if it is new."""
        digest, case_id = self._digests[row], self.cases.ids[row]
        with self.store.transaction() as database:
            same = f"SELECT number, id FROM cases WHERE digest = ? AND NOT discarded ORDER BY {journal.ANSWERED} DESC"
            for number, known_as in self.store.rows(same, digest):
                if self._key(digest, known_as) == self._key(digest, case_id):
                    return int(number)
            new = "INSERT INTO cases (id, input, digest, queued) VALUES (?, ?, ?, 0)"
            return int(database.execute(new, (case_id, self._inputs[row], digest)).lastrowid or 0)

    def _row(self, number: int) -> int:
        for digest, case_id in self.store.rows("SELECT digest, id FROM cases WHERE number = ?", number):
            if (row := self._row_of.get(self._key(digest, case_id))) is not None:
                return row
        raise NotFound(f"Case number {number} is not among the {self.split} cases that are being rated.")
