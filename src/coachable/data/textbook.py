"""A textbook: a table with a row per class, which says what values its concepts usually have."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from coachable._utils.console import log
from coachable._utils.spelling import folded, number, value_key
from coachable._utils.text import counted
from coachable.data.labels import has_concept, require_on_scale, tick_matrix, with_blanks_filled
from coachable.data.lists import split_cell
from coachable.data.rows import normalised
from coachable.errors import InputError, listed
from coachable.schema import Concept, Schema
from coachable.tables.table import Column, Table

_NUMBERING = re.compile(r"^\d+[.)_ ]+")


@dataclass(frozen=True)
class Textbook:
    concepts: Table
    classes: Column
    """The class of each row."""

    @classmethod
    def of(cls, table: Table, target: str) -> Self:
        """The classes are in the column with the target's name, or else in the first."""
        table = normalised(table)
        named = table.without(table.unnamed)
        key = target if table.has(target) else next(iter(named.columns or table.columns))
        if len(named.without([key]).columns) == 0:
            raise InputError(f"{table.name} needs a column of classes, and a column for each concept.")
        table.require_filled(key, table.values(key), "the class is missing.")
        return cls(named.without([key]), table.values(key))

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(map(self.concepts.concept_of, self.concepts.columns)))

    def has(self, name: str) -> bool:
        return folded(name) in map(folded, self.names)

    def for_classes(self, target: Concept) -> Self:
        """With a row for each of the target's classes that it has, under the target's own spelling."""
        if target.is_numeric:
            raise InputError(f"{self.concepts.name} has a row per class, but the target {target.name!r} is a number.")
        name, cells = self.concepts.name, self.classes.cells()
        rows: dict[str, int] = {}
        for value in target.values:
            found = [row for row, cell in enumerate(cells) if target.key(cell) == target.key(value)]
            found = found or [row for row, cell in enumerate(cells) if _bare(cell) == _bare(value)]
            if len(found) > 1:
                raise InputError(
                    f"{name} has {len(found)} rows for the class {value!r}. Give it one, and put several allowed "
                    "values in one cell: small; big."
                )
            if found:
                rows[value] = found[0]
        if not rows:
            raise InputError(
                f"{name} has no row for any class. It names {listed(cells, 3)}, and the classes are "
                f"{listed(target.values, 3)}. Put the classes in its first column, or call that column {target.name!r}."
            )
        others = [cell for row, cell in enumerate(cells) if row not in rows.values()]
        if lacking := [value for value in target.values if value not in rows]:
            unused = f" It also names {listed(others, 5)}." if others else ""
            log.warning("Warning: %s has no row for %s.%s", name, listed(lacking, 5), unused)
        elif others:
            log.info("Left out %s of %s about classes that no case has.", counted(len(others), "row"), name)
        return type(self)(self.concepts.take(np.array([*rows.values()])), Column.of_texts([*rows]))

    def one_value_a_row(self, name: str, known: set[str]) -> Table:
        """The concept's values as a table of cases would hold them. Values whose keys are `known` are not split."""
        if not self.concepts.has(name):
            return self.concepts
        cells = self.concepts.values(name).cells()
        values = [(part, row) for row, cell in enumerate(cells) for part in split_cell(cell, known) or [""]]
        lines = self.concepts.lines[[row for _, row in values]]
        return Table.of(self.concepts.name, [name], [Column.of_texts([part for part, _ in values])], lines)

    def described(self, concept: Concept, target: Concept) -> Concept:
        """The concept, with `by_class` set to what this textbook says of it."""
        if not has_concept(self.concepts, concept):
            return concept
        said = dict(zip(self.classes.cells(), self._entries(concept), strict=True))
        by_class = tuple(said.get(value, ()) for value in target.values)
        return concept.model_copy(update={"by_class": by_class if any(by_class) else ()})

    def _entries(self, concept: Concept) -> list[tuple[float | None, ...]]:
        table, known = self.concepts, set(map(value_key, concept.values))

        def parse(text: str) -> list[float]:
            if concept.kind == "continuous":
                if (amount := number(text)) is None:
                    raise InputError(f"a textbook gives one typical number for a class, and {text!r} is not one.")
                return [amount]
            named = set(map(concept.position, split_cell(text, known)))
            return [float(position in named) for position in range(len(concept.values))]

        if table.has(concept.name):
            require_on_scale(table, concept)
            entries = table.parsed(concept.name, table.values(concept.name), parse, len(concept.values) or 1, float)
        else:
            entries = tick_matrix(table, concept)
        return [
            () if np.isnan(row).all() else tuple(None if np.isnan(entry) else float(entry) for entry in row)
            for row in entries
        ]


def _bare(name: str) -> str:
    """`001.Laysan_Albatross` and `Laysan Albatross` are one class."""
    return folded(_NUMBERING.sub("", name).replace("_", " "))


def textbook_slots(schema: Schema) -> NDArray[np.float32] | None:
    """[classes, slots], with NaN where the textbook leaves a slot open. None if there is no textbook."""
    if not any(concept.by_class for concept in schema.concepts):
        return None
    slots = np.full((schema.outputs, schema.slots), np.nan, dtype=np.float32)
    for concept, span in zip(schema.concepts, schema.spans, strict=True):
        for row, entry in enumerate(concept.by_class):
            ticks = {value: bool(tick) for value, tick in zip(concept.values, entry, strict=False) if tick is not None}
            if entry:
                slots[row, span] = concept.encode(ticks or entry[0] or 0.0)
    return slots


def with_textbook(schema: Schema, labels: NDArray[np.float32], classes: np.ndarray) -> NDArray[np.float32]:
    """The labels, and in their blanks what any textbook says of each case's class."""
    slots = textbook_slots(schema)
    return labels if slots is None else with_blanks_filled(schema, labels, slots[classes])
