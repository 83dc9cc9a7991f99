"""All that has been said of each case, and what of it is agreed."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass, fields
from itertools import groupby
from statistics import fmean

from coachable.review.store import journal
from coachable.review.store.database import Store
from coachable.review.store.journal import Action, Said
from coachable.review.store.queue import ENTRY, Entry
from coachable.schema import Concept

TOLERANCE = 0.5
"""Numbers agree if they lie within this share of the concept's standard deviation."""


@dataclass(frozen=True)
class Reviewed:
    entry: Entry
    cells: dict[str, str]
    """The served table's other columns."""
    said: dict[str, dict[str, Said]]
    """By reviewer, then by concept or target: what is in force. None is "can't tell"."""

    @property
    def final(self) -> Said:
        final: Said = json.loads(self.entry.final or "null")
        return final

    def values(self, name: str) -> dict[str, Said]:
        """By reviewer, of those who have given a value."""
        return {reviewer: said[name] for reviewer, said in self.said.items() if said.get(name) is not None}

    def is_disputed(self, target: Concept) -> bool:
        return self.final is None and not agree(target, self.values(target.name).values())


def reviewed(store: Store) -> Iterator[Reviewed]:
    """Every case that has an action, in the queue or not, except removed uploads."""
    query = f"""SELECT {ENTRY}, cells, reviewer, {journal.COLUMNS} FROM actions JOIN cases USING (number)
        WHERE NOT discarded ORDER BY number, reviewer, revision"""
    width = len(fields(Entry))
    for (*entry, cells), rows in groupby(store.stream(query), lambda row: row[: width + 1]):
        said = {}
        for reviewer, own in groupby(rows, lambda row: row[width + 1]):
            standing = journal.standing(Action.from_row(row[width + 2 :]) for row in own)
            said[reviewer] = {str(action.name): action.value for action in standing}
        yield Reviewed(Entry(*entry), json.loads(cells), said)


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
