"""All that has been said of each case, and what of it is agreed."""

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
from coachable.review.store.names import LATEST, Names, Said
from coachable.review.store.queue import ENTRY, Entry
from coachable.schema import Concept

TOLERANCE = 0.5
"""Numbers agree if they lie within this share of the concept's standard deviation."""

InForce = dict[str, Action]
"""One reviewer's answers and decision, by concept or target."""


@dataclass(frozen=True)
class Final:
    label: Said = None
    reviewer: str | None = None
    revision: int = 0
    """How often a final decision on the case was made or withdrawn."""
    sequence: int = 0


@dataclass(frozen=True)
class Reviewed:
    entry: Entry
    actions: list[tuple[str, Action]]
    """Each with its reviewer, in the order in which they were made."""
    final: Final
    sequence: int = 0
    """Of the first decision, or 0."""

    @cached_property
    def said(self) -> dict[str, InForce]:
        """By reviewer."""
        own = defaultdict[str, list[Action]](list)
        for reviewer, action in self.actions:
            own[reviewer].append(action)
        return {reviewer: _in_force(own[reviewer]) for reviewer in sorted(own)}

    @cached_property
    def blind(self) -> dict[str, InForce]:
        """The decided reviews, each as it stood when its reviewer could first see another's label."""
        own, found = defaultdict[str, list[Action]](list), dict[str, InForce]()
        for reviewer, action in self.actions:
            own[reviewer].append(action)
            if len(deciders := [name for name in own if journal.decision(own[name]) is not None]) > 1:
                found = {name: _in_force(own[name]) for name in deciders} | found
        return {name: said for name, said in found.items() if not any(a.saw_labels for a in said.values())}

    def values(self, name: str) -> dict[str, Said]:
        """By reviewer, of those who have given a value and are sure of it."""
        return {who: value for who, said in self.said.items() if (value := sure_values(said).get(name)) is not None}

    def label(self, target: Concept) -> Said:
        """The final decision, else what the reviewers agree on, else None."""
        return agreed(target, self.values(target.name).values()) if self.final.label is None else self.final.label

    def is_disputed(self, target: Concept) -> bool:
        return self.final.label is None and not agree(target, self.values(target.name).values())


def _in_force(actions: Iterable[Action]) -> InForce:
    return {action.name: action for action in journal.standing(actions)}


def sure_values(said: InForce) -> dict[str, Said]:
    return {name: action.value for name, action in said.items() if action.value is not None and not action.unsure}


def is_mere_acceptance(said: InForce) -> bool:
    """Whether the reviewer took the model's label without giving any answer."""
    return all(action.accepted if action.kind == "decision" else action.value is None for action in said.values())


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
        decided = [
            (action.name, row[1]) for (_, action), row in zip(actions, rows, strict=True) if row[2] == "decision"
        ]
        if decided and entry[0] in finals:
            value, reviewer, *counts = finals[entry[0]]
            label = names.value(decided[0][0], json.loads(value))
            final = Final(label, None if label is None else reviewer, *counts)
        yield Reviewed(Entry(*entry), actions, final, decided[0][1] if decided else 0)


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


def agree(concept: Concept, values: Collection[Said]) -> bool:
    if numbers := [value for value in values if isinstance(value, float)]:
        return max(numbers) - min(numbers) <= TOLERANCE * concept.std
    return len({json.dumps(sorted(v) if isinstance(v, list) else v) for v in values}) <= 1


def agreed(concept: Concept, values: Collection[Said]) -> Said:
    """The one value, or the mean of numbers that agree. None if there is no value, or no agreement."""
    if not values or not agree(concept, values):
        return None
    numbers = [value for value in values if isinstance(value, float)]
    return float(f"{fmean(numbers):.12g}") if len(set(numbers)) > 1 else next(iter(values))
