"""All reviews of each case, and where they agree."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from heapq import merge
from itertools import groupby
from statistics import fmean
from typing import Any

from coachable.review.store import journal
from coachable.review.store.database import Store
from coachable.review.store.journal import Action
from coachable.review.store.names import LATEST, Names, StoredValue
from coachable.review.store.queue import ENTRY, Entry
from coachable.schema import Concept

TOLERANCE = 0.5
"""Numbers agree if they lie within this share of the concept's standard deviation."""

InForce = dict[str, Action]
"""One reviewer's answers and decision, by concept or target."""


@dataclass(frozen=True)
class Final:
    label: StoredValue = None
    reviewer: str | None = None
    revision: int = 0
    """How often a final decision on the case was made or withdrawn."""
    sequence: int = 0


@dataclass(frozen=True)
class Reviewed:
    """A case with all its reviews."""

    entry: Entry
    actions: list[tuple[str, Action]]
    """Each with its reviewer, in the order in which they were made."""
    final: Final
    sequence: int = 0
    """Of the first decision, or 0."""

    @cached_property
    def by_reviewer(self) -> dict[str, InForce]:
        actions = defaultdict[str, list[Action]](list)
        for reviewer, action in self.actions:
            actions[reviewer].append(action)
        return {reviewer: _in_force(actions[reviewer]) for reviewer in sorted(actions)}

    @cached_property
    def blind(self) -> dict[str, InForce]:
        """The decided reviews, each as it stood when its reviewer could first see another's label."""
        actions, found = defaultdict[str, list[Action]](list), dict[str, InForce]()
        for reviewer, action in self.actions:
            actions[reviewer].append(action)
            if len(deciders := [name for name in actions if journal.decision(actions[name]) is not None]) > 1:
                found = {name: _in_force(actions[name]) for name in deciders} | found
        return {name: review for name, review in found.items() if not any(a.saw_labels for a in review.values())}

    @cached_property
    def sure(self) -> dict[str, dict[str, StoredValue]]:
        """By reviewer, their `sure_values`."""
        return {reviewer: sure_values(review) for reviewer, review in self.by_reviewer.items()}

    def values(self, name: str) -> dict[str, StoredValue]:
        """By reviewer, the sure values of one concept or the target."""
        return {reviewer: values[name] for reviewer, values in self.sure.items() if name in values}

    def label(self, target: Concept) -> StoredValue:
        """The final decision, else what the reviewers agree on, else None."""
        return agreed(target, self.values(target.name).values()) if self.final.label is None else self.final.label

    def is_disputed(self, target: Concept) -> bool:
        return self.final.label is None and not agree(target, self.values(target.name).values())


def _in_force(actions: Iterable[Action]) -> InForce:
    return {action.name: action for action in journal.not_undone(actions)}


def sure_values(review: InForce) -> dict[str, StoredValue]:
    """By concept or target, without "can't tell" and unsure answers."""
    return {name: action.value for name, action in review.items() if action.value is not None and not action.unsure}


def is_mere_acceptance(review: InForce) -> bool:
    """Whether the reviewer took the model's label without giving any answer."""
    return all(action.accepted if action.kind == "decision" else action.value is None for action in review.values())


def reviewed(store: Store, until: int = LATEST, number: int | None = None) -> Iterator[Reviewed]:
    """Every case that has an action up to this sequence number, in the queue or not, except removed uploads."""
    names, width = Names(store, until), len(fields(Entry))
    chosen = f"sequence <= {until:d}" + ("" if number is None else f" AND number = {number:d}")
    latest = f"SELECT number, value, reviewer, max(revision), sequence FROM finals WHERE {chosen} GROUP BY number"
    finals = {case: rest for case, *rest in store.rows(latest)}
    query = f"""SELECT {ENTRY}, reviewer, sequence, {journal.COLUMNS} FROM actions JOIN cases USING (number)
        WHERE NOT discarded AND {chosen} ORDER BY number, sequence"""
    for entry, group in groupby(store.stream(query) if number is None else store.rows(query), lambda row: row[:width]):
        rows = [row[width:] for row in group]
        actions, final = [(row[0], Action.from_row(row[2:], names)) for row in rows], Final()
        target, first_decision = next(((row[3], row[1]) for row in rows if row[2] == "decision"), ("", 0))
        if first_decision and entry[0] in finals:
            value, reviewer, *counts = finals[entry[0]]
            label = names.value(target, json.loads(value))
            final = Final(label, None if label is None else reviewer, *counts)
        yield Reviewed(Entry(*entry), actions, final, first_decision)


def of_case(store: Store, entry: Entry) -> Reviewed:
    return next(reviewed(store, number=entry.number), Reviewed(entry, [], Final()))


def history(store: Store, target: str) -> Iterator[tuple[Sequence[Any], str, Action]]:
    """Every action, undone ones too, and after a case's actions its final decisions.

    Each comes with its case's id and upload name, its reviewer, time and model, and its kind.
    """
    source = "SELECT number, id, upload, reviewer, time, model, {} FROM {} JOIN cases USING (number) ORDER BY {}"
    actions = store.stream(source.format(journal.COLUMNS, "actions", "number, reviewer, revision"))
    finals, names = store.stream(source.format("value", "finals", "number, revision")), Names(store, until=0)
    for row in merge(actions, finals, key=lambda row: row[0]):
        if len(row) == 7:
            yield row[1:6], "final", Action("decision", target, json.loads(row[6]))
        else:
            yield row[1:6], row[6], Action.from_row(row[6:], names)


def agree(concept: Concept, values: Collection[StoredValue]) -> bool:
    if len(values) < 2:
        return True
    if numbers := [value for value in values if isinstance(value, float)]:
        return max(numbers) - min(numbers) <= TOLERANCE * concept.std
    return len({json.dumps(sorted(v) if isinstance(v, list) else v) for v in values}) == 1


def agreed(concept: Concept, values: Collection[StoredValue]) -> StoredValue:
    """The one value, or the mean of numbers that agree. None if there is no value, or no agreement."""
    if not values or not agree(concept, values):
        return None
    numbers = [value for value in values if isinstance(value, float)]
    return float(f"{fmean(numbers):.12g}") if len(set(numbers)) > 1 else next(iter(values))
