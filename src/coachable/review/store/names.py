"""Renamed concepts, values and classes. The journal keeps the old names, and they are translated on reading."""

import sys
from collections import defaultdict
from typing import TypeAlias

from coachable.review.store.database import Store

StoredValue: TypeAlias = str | float | list[str] | None
"""A value, a number, the ticks of a multilabel concept, or None for "can't tell"."""

NONE_OF_THESE = "(none of these)"
"""The label of a case that belongs to no known class."""
LATEST = sys.maxsize


class Names:
    def __init__(self, store: Store, until: int = LATEST) -> None:
        self.concepts: dict[str, str] = {}
        self.values = defaultdict[str, dict[str, str]](dict)
        """By the concept's present name."""
        for concept, old, new in store.rows("SELECT concept, old, new FROM renames WHERE sequence <= ?", until):
            present = self.concepts if concept is None else self.values[concept]
            present |= {earlier: new for earlier, name in present.items() if name == old} | {old: new}
            present.pop(new, None)
            if concept is None:
                moved = self.values.pop(old, {})
                self.values[new] |= moved

    def concept(self, name: str) -> str:
        return self.concepts.get(name, name)

    def value(self, concept: str, value: StoredValue) -> StoredValue:
        present = self.values.get(self.concept(concept), {})
        if isinstance(value, list):
            return list(dict.fromkeys(present.get(tick, tick) for tick in value))
        return present.get(value, value) if isinstance(value, str) else value
