"""Handing out the cases of a split, and storing their ratings as answers without a decision."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import compress
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from PIL import Image

from coachable._utils.console import log
from coachable._utils.spelling import folded
from coachable.asking.prediction import ConceptValue, predictions
from coachable.data.identity import CaseKey
from coachable.data.labels import is_rated
from coachable.errors import InputError, unknown
from coachable.inputs import contents
from coachable.model.provenance import HELD_OUT
from coachable.review.base import Service
from coachable.review.rating.order import random_order, teaching_order
from coachable.review.store import claims, journal, reviews, vocabulary
from coachable.review.store.names import StoredValue
from coachable.review.store.queue import Entry
from coachable.review.store.refusals import NotFound
from coachable.schema import Concept
from coachable.suggesting.suggest import suggest
from coachable.suggesting.suggestion import Suggestions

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
    values: dict[str, StoredValue]
    """What this reviewer has said of them."""
    guesses: dict[str, ConceptValue]
    """The model's, from the input alone, at the concepts that it knows."""
    digest: str | None
    model_version: str
    previous: int | None
    """The case that this reviewer rated before this one."""


@dataclass(frozen=True)
class RatingProgress:
    split: Split
    rated: int
    """The cases that have every concept rated, in the table, the model or the store."""
    cases: int
    partly: int
    """Those that have ratings in the store, and still lack some."""
    named: dict[str, int]
    """By newly named concept, the cases that have a rating of it."""


class RatingService(Service):
    """Rating does not change the store's review queue."""

    def __init__(
        self,
        model_folder: Path,
        store_folder: Path,
        split: Split,
        device: str | None = None,
        renamed: Mapping[str, str] | None = None,
    ) -> None:
        self.split = split
        super().__init__(model_folder, store_folder, device, True, renamed)

    def _prepare(self) -> None:
        model, self.cases = self.model, self.model.split(self.split)
        if not model.schema.concepts:
            raise InputError("This model has no concept to rate. Name some in its config, and train it again.")
        self._encoded = model.encode(self.cases)
        order = random_order(self._encoded)
        if self.split == "train":
            self._encoded = model.known("train")
            measured = self._encoded.features[:, model.encoder.width if model.encoder.passthrough else 0 :]
            order = teaching_order(replace(self._encoded, features=measured))
            others = [model.origins[name].holds(self.cases) for name in HELD_OUT if name in model.origins]
            order = order[~np.any(others, axis=0)[order]]

        self._digests, self._inputs = contents.as_hex(self.cases.digests), self.cases.inputs.stored(self.store.folder)
        self._row_of: dict[CaseKey, int] = {}
        for row in order.tolist():  # Of equal cases, only the first is rated.
            self._row_of.setdefault(self.intake.key(self._digests[row], self.cases.ids[row]), row)
        self._order, self._is_labelled = list(self._row_of.values()), is_rated(model.schema, self._encoded.answers)
        self._lock = threading.RLock()
        self._ratings: dict[int, dict[str, reviews.InForce]] = {}
        """By row, then by reviewer."""
        for case in reviews.reviewed(self.store):
            if (found := self._find(case.entry)) is not None:
                self._ratings.setdefault(found, {}).update(case.by_reviewer)
        self._suggesting, self._suggestions = threading.Lock(), cache(partial(suggest, model))
        self._take_named_concepts()

    def _take_named_concepts(self) -> None:
        """Ask the named concepts too. The cases that show the latest one best come first, then the partly rated."""
        with self._lock:
            self._describe(vocabulary.with_concepts(self.model.schema, vocabulary.named_concepts(self.store)))
            places = {digest: place for place, digest in enumerate(vocabulary.rate_first(self.store))}
            self._order.sort(key=lambda row: (places.get(self._digests[row], len(places)), row not in self._ratings))

    def suggestions(self) -> Suggestions:
        """The first call takes seconds."""
        with self._suggesting:
            return self._suggestions()

    def name_concept(self, concept: Concept, reviewer: str, suggestion: int | None = None) -> None:
        """`suggestion` is the position of the one that the concept explains, if any."""
        if self.split != "train":
            raise InputError("Test cases teach nothing. Name a concept with `serve --rate`.")
        for known in vocabulary.stored_model(self.store)[0].concepts:
            if folded(known.name) == folded(concept.name) and known != concept:
                raise InputError(f"The store has ratings of {concept.name!r} with other values. Choose another name.")
        if suggestion is not None and suggestion >= len(self.suggestions()):
            raise NotFound("There is no such suggestion. Look at them again.")
        digests = dict(zip(self.cases.ids, self._digests, strict=True))
        first = [] if suggestion is None else [digests[case] for case in self.suggestions()[suggestion].to_rate]
        vocabulary.name_concept(self.store, concept, self.reviewer(reviewer), first)
        self._take_named_concepts()

    def withdraw_concept(self, name: str) -> None:
        """It is no longer asked or learnt. Its ratings stay in the store."""
        if name not in self.info.named_concepts:
            raise unknown("newly named concept", name, self.info.named_concepts)
        vocabulary.withdraw_concept(self.store, name)
        self._take_named_concepts()

    def next(self, reviewer: str) -> Sheet | None:
        """The reviewer's unfinished case, else the first that lacks a rating and that nobody else has."""
        reviewer, target = self.reviewer(reviewer), self.schema.target.name
        with self._lock:
            holders = {self._find(self.queue.stored(n)): names for n, names in claims.holders(self.store).items()}
            claimed = [row for row, names in holders.items() if row is not None and reviewer in names]
            for row in (*claimed, *self._order):
                is_free = holders.get(row, [reviewer]) == [reviewer]
                has_decided = target in self._ratings.get(row, {}).get(reviewer, ())
                if is_free and not has_decided and self._unrated(row) and self._is_intact(row):
                    number = self.intake.enter(self.cases.ids[row], self._inputs[row], self._digests[row])
                    claims.look(self.store, reviewer, number, claims.WORK_SECONDS)
                    return self.look(number, reviewer)
        return None

    def previous(self, reviewer: str, number: int | None = None) -> int | None:
        """The case that the reviewer rated before this one, or else their latest."""
        rated = journal.answered_by(self.store, self.reviewer(reviewer, register=False))
        if number in rated and not self._unrated(self._row(number)):
            rated = rated[: rated.index(number)]
        earlier = (n for n in reversed(rated) if n != number and self._find(self.queue.stored(n)) is not None)
        return next(earlier, None)

    @torch.inference_mode()
    def look(self, number: int, reviewer: str) -> Sheet:
        row, reviewer = self._row(number), self.reviewer(reviewer, register=False)
        with self._lock:
            rated_so_far, unrated = self._ratings.get(row, {}).get(reviewer, {}), self._unrated(row)
            revision = len(journal.read(self.store, number, reviewer))
        names = [name for name in self.schema.names if name in rated_so_far or name in unrated]
        (prediction,) = predictions(self._encoded.take(np.array([row])).opened(self.model.belief())[0])
        known = set(names) - set(self.model.fitted.unknown_concepts)
        view = self.kind.stored_view(self._inputs[row], self.model.layout)
        return Sheet(
            number=number,
            revision=revision,
            text=view.text,
            measurements=view.values,
            concepts=names,
            values={name: rated_so_far[name].value for name in names if name in rated_so_far},
            guesses={name: guess for name, guess in prediction.concepts.items() if name in known},
            digest=self._digests[row],
            model_version=self.info.version,
            previous=self.previous(reviewer, number),
        )

    def rate(
        self,
        number: int,
        reviewer: str,
        revision: int,
        values: Mapping[str, StoredValue | bool],
        saw_guess: bool | None = None,
    ) -> Sheet:
        """All of the values are stored, or none. A repeated request counts once."""
        row, reviewer = self._row(number), self.reviewer(reviewer)
        answers = [self.answer_of(name, value, saw_guess=saw_guess) for name, value in values.items()]
        entry = replace(self.queue.stored(number), input=self._inputs[row])
        with self._lock:
            rated_so_far = self._ratings.get(row, {}).get(reviewer, {})
            if changes := [a for a in answers if a.name not in rated_so_far or rated_so_far[a.name].value != a.value]:
                self.recorder.append(entry, reviewer, revision, changes, holds=False, known=())
                self._ratings.setdefault(row, {}).update(reviews.of_case(self.store, entry).by_reviewer)
        return self.look(number, reviewer)

    def picture(self, number: int) -> Image.Image | None:
        row = self._row(number)
        picture = self.cases.inputs.view(row).picture
        if not self._is_intact(row):
            raise NotFound("This case's file has changed since the server started, so it is left out.")
        return picture

    def progress(self) -> RatingProgress:
        with self._lock:
            lacking = [row for row in self._order if self._unrated(row)]
            partly = sum(any(self._ratings.get(row, {}).values()) for row in lacking)
            rated = [set().union(*map(reviews.sure_values, case.values())) for case in self._ratings.values()]
            named = {name: sum(name in names for names in rated) for name in self.info.named_concepts}
            return RatingProgress(self.split, len(self._order) - len(lacking), len(self._order), partly, named)

    def _unrated(self, row: int) -> list[str]:
        rated = {*compress(self.model.schema.names, self._is_labelled[row].tolist())}
        return [name for name in self.schema.names if name not in rated.union(*self._ratings.get(row, {}).values())]

    def _is_intact(self, row: int) -> bool:
        files = self.kind.stored_files(self._inputs[row], self._digests[row])
        if all(contents.file_digest(self.store.folder / file) == digest for file, digest in files):
            return True
        log.warning("Left out %s, which has changed since the server started.", self._inputs[row])
        self._order = [other for other in self._order if other != row]
        return False

    def _find(self, entry: Entry) -> int | None:
        return self._row_of.get(self.intake.key(entry.digest, entry.id))

    def _row(self, number: int) -> int:
        if (row := self._find(self.queue.stored(number))) is None:
            raise NotFound(f"Case number {number} is not among the {self.split} cases that are being rated.")
        return row
