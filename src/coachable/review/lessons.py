"""A store's decisions and answers as rows that a model learns from."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import cast

import numpy as np

from coachable.data.identity import group_hash
from coachable.data.splits import is_held_out
from coachable.errors import InputError
from coachable.inputs.kinds import kind_of
from coachable.learning.coaching import widen
from coachable.learning.matching import Told
from coachable.model.model import Model
from coachable.review.export import warn_of
from coachable.review.store import journal, vocabulary
from coachable.review.store.database import Store
from coachable.review.store.features import Features, Vector
from coachable.review.store.names import NONE_OF_THESE, StoredValue
from coachable.review.store.queue import Entry, Queue
from coachable.review.store.reviews import Reviewed, is_mere_acceptance, reviewed
from coachable.schema import Concept, Schema

_UNLABELLED = 300
"""So many of the queue's latest cases show the model what their source looks like."""


@dataclass(frozen=True)
class Lesson:
    """What one person has said of one case. `answers` are the sure ones, and `weight` is that of the label."""

    entry: Entry
    rater: str = ""
    answers: dict[str, StoredValue] = field(default_factory=dict)
    label: StoredValue = None
    weight: float = 1.0


def lessons_of(cases: Sequence[Reviewed], target: Concept) -> list[Lesson]:
    """A final decision replaces the reviewers' labels, and disputed labels wait for one."""
    lessons, weights = [], acceptance_weights(cases, target)
    for case in cases:
        if case.label(target) == NONE_OF_THESE:  # Its answers must not be taken for those of a known class.
            continue
        labels_count = case.final.label is None and not case.is_disputed(target)
        for rater, review in case.by_reviewer.items():
            answers = dict(case.sure[rater])
            label = answers.pop(target.name, None)
            weight = weights[rater] if label is not None and is_mere_acceptance(review) else 1.0
            if weight:
                lessons.append(Lesson(case.entry, rater, answers, label if labels_count else None, weight))
        lessons.append(Lesson(case.entry, f"{case.final.reviewer} (final)", label=case.final.label))
    return [lesson for lesson in lessons if lesson.answers or lesson.label is not None]


def acceptance_weights(cases: Iterable[Reviewed], target: Concept) -> dict[str, float]:
    """The weight of a merely accepted label: the share of that reviewer's decisions with a correction or an answer.

    Someone who accepts whatever is shown only repeats the model, and so teaches it nothing.
    """
    decided, checked = Counter[str](), Counter[str]()
    for rater, review in (pair for case in cases for pair in case.by_reviewer.items()):
        if target.name in review:
            decided[rater] += 1
            checked[rater] += not is_mere_acceptance(review)
    return {rater: checked[rater] / decided[rater] for rater in decided}


def new_classes(lessons: Iterable[Lesson], target: Concept) -> tuple[str, ...]:
    return tuple(sorted({row.label for row in lessons if isinstance(row.label, str)} - set(target.values)))


class TrainingRows:
    """The features of a store's cases. Those that it lacks are computed, from the stored copy of a file if need be."""

    def __init__(self, store: Store, model: Model) -> None:
        self.store, self.model, self.stored = store, model, Features(store, model.encoder)
        self._vectors: dict[int, Vector | None] = {}

    def unlabelled(self) -> list[Entry]:
        latest = self.stored.latest(_UNLABELLED)
        self._vectors |= latest
        return [Queue(self.store).stored(number) for number in sorted(latest)]

    def told(self, lessons: Sequence[Lesson], unlabelled: Sequence[Entry], schema: Schema) -> Told:
        self._load({row.entry.number: row.entry for row in lessons if row.entry.number not in self._vectors}.values())
        numbers, layout = {row.entry.number for row in lessons}, self.model.layout
        rows = [*lessons, *(Lesson(entry) for entry in unlabelled if entry.number not in numbers)]
        rows = [row for row in rows if row.entry.digest and self._vectors[row.entry.number] is not None]
        features = np.array([self._vectors[row.entry.number] for row in rows], dtype=np.float32)
        return Told.of_store(
            schema,
            journal.store_id(self.store),
            [row.entry.id for row in rows],
            np.frombuffer(bytes.fromhex("".join(str(row.entry.digest) for row in rows)), dtype="<u8"),
            features.reshape(len(rows), self.model.encoder.total_width),
            slots_of(schema, [row.answers for row in rows]),
            cast(list[str | float | None], [row.label for row in rows]),
            np.array([row.weight for row in rows], dtype=np.float32),
            [row.rater for row in rows],
            np.array([group_hash(row.entry.cell(layout.group)) for row in rows], dtype=np.uint64),
            np.array([is_held_out(row.entry.cell(layout.split)) for row in rows], dtype=bool),
        )

    def _load(self, entries: Iterable[Entry]) -> None:
        vectors = {entry: self.stored.get(entry.number) for entry in entries}
        missing = [entry for entry, vector in vectors.items() if vector is None]
        kind, folder = kind_of(self.model.layout), self.store.folder
        found = {entry: input for entry in missing if (input := entry.intact_input(folder, kind)) is not None}
        if found:
            inputs = kind.restored([*found.values()], self.model.layout, folder)
            vectors |= zip(found, self.model.encoder.features(inputs, cache=False), strict=True)
        lost = [entry.id for entry in missing if entry not in found]
        warn_of(lost, "Nothing is learnt from %s whose file is gone: %s.")
        self._vectors |= {entry.number: vector for entry, vector in vectors.items()}


def slots_of(schema: Schema, answers: Sequence[dict[str, StoredValue]]) -> Vector:
    """A row of slots for each set of answers. Concepts and values that the schema lacks are left out."""
    slots = np.full((len(answers), schema.slots), np.nan, dtype=np.float32)
    for concept, span in zip(schema.concepts, schema.spans, strict=True):
        rows_by_value = defaultdict[str, list[int]](list)  # Encoding each value once keeps the learner's turns short.
        for row, by_name in enumerate(answers):
            if concept.name in by_name:
                rows_by_value[repr(by_name[concept.name])].append(row)
        for rows in rows_by_value.values():
            if journal.is_valid(concept, value := answers[rows[0]][concept.name]) and value is not None:
                slots[rows, span] = concept.encode(value)
    return slots


def lessons(store: Store, model: Model) -> tuple[Model, Told]:
    """All that a store can teach, and the model widened by the classes and concepts that people have named there."""
    vocabulary.require_compatible(store, model.schema, model.layout)
    if not (cases := list(reviewed(store))):
        raise InputError(f"{store.folder} holds no answers or decisions.")
    rows, features = lessons_of(cases, model.schema.target), TrainingRows(store, model)
    answered = {name for row in rows for name in row.answers}
    concepts = [concept for concept in vocabulary.named_concepts(store) if concept.name in answered]
    wider = widen(model, list(new_classes(rows, model.schema.target)), concepts)
    return wider, features.told(rows, features.unlabelled(), wider.schema)
