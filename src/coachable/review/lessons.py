"""A store's decisions and answers as rows that a model learns from."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from coachable._utils.spelling import folded
from coachable.data import splits
from coachable.errors import InputError
from coachable.inputs import contents
from coachable.inputs.kinds import kind_of
from coachable.learning.coaching import widen
from coachable.learning.matching import Told
from coachable.model.model import Model
from coachable.review.export import warn_of
from coachable.review.store import journal, vocabulary
from coachable.review.store.database import Store
from coachable.review.store.features import Features, Vector
from coachable.review.store.names import NONE_OF_THESE, Said
from coachable.review.store.queue import Entry, Queue
from coachable.review.store.reviews import Reviewed, is_mere_acceptance, reviewed, sure_values
from coachable.schema import Concept, Schema

_UNLABELLED = 300
"""So many of the queue's latest cases show the model what their source looks like."""


@dataclass(frozen=True)
class Lesson:
    """What one person has said of one case. `answers` are the sure ones, and `weight` is that of the label."""

    entry: Entry
    rater: str = ""
    answers: tuple[tuple[str, Said], ...] = ()
    label: Said = None
    weight: float = 1.0


def lessons_of(cases: Sequence[Reviewed], target: Concept) -> list[Lesson]:
    """A final decision replaces the reviewers' labels, and disputed labels wait for one."""
    lessons, weights = [], acceptance_weights(cases, target)
    for case in cases:
        if case.label(target) == NONE_OF_THESE:  # Its answers must not be taken for those of a known class.
            continue
        is_own = case.final.label is None and not case.is_disputed(target)
        for rater, said in case.said.items():
            answers = sure_values(said)
            label = answers.pop(target.name, None)
            weight = weights[rater] if label is not None and is_mere_acceptance(said) else 1.0
            if weight:
                lessons.append(Lesson(case.entry, rater, (*answers.items(),), label if is_own else None, weight))
        lessons.append(Lesson(case.entry, f"{case.final.reviewer} (final)", (), case.final.label))
    return [own for own in lessons if own.answers or own.label is not None]


def acceptance_weights(cases: Iterable[Reviewed], target: Concept) -> dict[str, float]:
    """What a merely accepted label counts, by reviewer: the share of their decisions that corrected or asked.

    Someone who accepts whatever is shown only repeats the model, and so teaches it nothing.
    """
    decided, checked = Counter[str](), Counter[str]()
    for rater, said in (review for case in cases for review in case.said.items() if target.name in review[1]):
        decided[rater] += 1
        checked[rater] += not is_mere_acceptance(said)
    return {rater: checked[rater] / decided[rater] for rater in decided}


def new_classes(lessons: Iterable[Lesson], target: Concept) -> tuple[str, ...]:
    return tuple(sorted({own.label for own in lessons if isinstance(own.label, str)} - set(target.values)))


class CaseFeatures:
    """The features of a store's cases. Those that it lacks are computed, from its own copy of a file if need be."""

    def __init__(self, store: Store, model: Model) -> None:
        self.store, self.model, self.stored = store, model, Features(store, model.encoder)
        self._vectors: dict[int, Vector | None] = {}

    def unlabelled(self) -> list[Entry]:
        latest = self.stored.latest(_UNLABELLED)
        self._vectors |= latest
        return [Queue(self.store).stored(number) for number in sorted(latest)]

    def told(self, lessons: Sequence[Lesson], unlabelled: Sequence[Entry], schema: Schema) -> Told:
        self._load({own.entry.number: own.entry for own in lessons if own.entry.number not in self._vectors}.values())
        numbers = {own.entry.number for own in lessons}
        rows = [*lessons, *(Lesson(entry) for entry in unlabelled if entry.number not in numbers)]
        rows = [own for own in rows if own.entry.digest and self._vectors[own.entry.number] is not None]
        features = np.array([self._vectors[own.entry.number] for own in rows], dtype=np.float32)
        return Told.of_store(
            schema,
            journal.store_id(self.store),
            [own.entry.id for own in rows],
            np.frombuffer(bytes.fromhex("".join(str(own.entry.digest) for own in rows)), dtype="<u8"),
            features.reshape(len(rows), self.model.encoder.total_width),
            slots_of(schema, [dict(own.answers) for own in rows]),
            cast(list[str | float | None], [own.label for own in rows]),
            np.array([own.weight for own in rows], dtype=np.float32),
            [own.rater for own in rows],
            np.array([self._group(own.entry) for own in rows], dtype=np.uint64),
        )

    def _group(self, entry: Entry) -> int:
        if not (column := self.model.layout.group):
            return 0
        group = {folded(name): cell for name, cell in json.loads(entry.cells).items()}.get(folded(column))
        return int(splits.hashes([folded(group)])[0]) if group else 0

    def _load(self, entries: Iterable[Entry]) -> None:
        vectors = {entry: self.stored.get(entry.number) for entry in entries}
        missing = [entry for entry, vector in vectors.items() if vector is None]
        found = {entry: input for entry in missing if (input := self._input(entry)) is not None}
        if found:
            inputs = kind_of(self.model.layout).restored([*found.values()], self.model.layout, self.store.folder)
            vectors |= zip(found, self.model.encoder.features(inputs, cache=False), strict=True)
        warn_of(
            [entry.id for entry in missing if entry not in found], "Nothing is learnt from %s whose file is gone: %s."
        )
        self._vectors |= {entry.number: vector for entry, vector in vectors.items()}

    def _input(self, entry: Entry) -> str | None:
        """As the store writes an input, if its files still have the case's content."""
        kind, folder = kind_of(self.model.layout), self.store.folder
        if kind.are_files:
            file = contents.find(folder, entry.input, entry.digest, entry.version)
            return str(file) if file else None
        files = kind.stored_files(entry.input, entry.digest)
        return entry.input if all(contents.find(folder, file, digest, None) for file, digest in files) else None


def slots_of(schema: Schema, answers: Sequence[dict[str, Said]]) -> Vector:
    """A row for each person's answers by concept. Those about concepts that the schema lacks are passed over."""
    slots = np.full((len(answers), schema.slots), np.nan, dtype=np.float32)
    for concept, span in zip(schema.concepts, schema.spans, strict=True):
        for row, own in enumerate(answers):
            if (value := own.get(concept.name)) is not None and journal.fits(concept, value):
                slots[row, span] = concept.encode(value)
    return slots


def lessons(store: Store, model: Model) -> tuple[Model, Told]:
    """All that a store can teach, and the model widened by the classes and concepts that people have named there."""
    vocabulary.require_understood(store, model.schema, model.layout)
    if not (cases := list(reviewed(store))):
        raise InputError(f"{store.folder} holds no answers or decisions.")
    rows, features = lessons_of(cases, model.schema.target), CaseFeatures(store, model)
    answered = {name for own in rows for name, _ in own.answers}
    concepts = [concept for concept in vocabulary.named_concepts(store) if concept.name in answered]
    wider = widen(model, list(new_classes(rows, model.schema.target)), concepts)
    return wider, features.told(rows, features.unlabelled(), wider.schema)
