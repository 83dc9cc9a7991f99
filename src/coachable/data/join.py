"""Columns from a second table, matched row by row on a column that both have."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from coachable._utils.console import log
from coachable._utils.spelling import value_key
from coachable.errors import InputError, listed
from coachable.inputs.paths import as_posix, stem_key
from coachable.tables.numerals import Notation
from coachable.tables.table import UNRATED, Column, Rows, Table, numbered


def join_key(table: Table, other: Table, preferred: Sequence[str]) -> str:
    """The only column that both tables have, or else the first of the `preferred` that both have."""
    shared = [name for name in table.columns if other.has(name) and name not in table.unnamed]
    if not shared:
        raise InputError(
            f"{table.name} and {other.name} share no column to join them on. One has {listed(table.columns, 5)}, and "
            f"the other {listed(other.columns, 5)}. Give the column that names the cases the same header in both."
        )
    keys = shared if len(shared) == 1 else [table.find(n) for n in preferred if table.has(n) and other.has(n)]
    if not keys:
        raise InputError(f"{table.name} and {other.name} share {listed(shared)}. Name the one to join on with --id.")
    return keys[0]


def joined(table: Table, other: Table, key: str) -> Table:
    """A row without a partner is unrated in the new columns. Where both tables have a value, it must be the same."""
    partners, columns = _partners(table, other, key), dict(table.columns)
    if (partners < 0).all():
        raise InputError(
            f"No {key!r} of {table.name} is in {other.name}: one has {listed(table.text(key).texts, 3)}, "
            f"and the other {listed(other.text(key).texts, 3)}."
        )
    if len(alone := table.lines[partners < 0]):
        log.warning("%s has nothing for %s rows of %s: %s.", other.name, f"{len(alone):,}", table.name, numbered(alone))
    for name, column in other.without([key, *other.unnamed]).columns.items():
        new = Column.concatenate([column, Column.of_texts([UNRATED])]).take(partners)  # Row -1 reaches the last.
        columns[table.find(name) if table.has(name) else name] = (
            _merged(table, other, name, new) if table.has(name) else new
        )
    points_may_group = table.notation.points_may_group or other.notation.points_may_group
    notation = Notation({**other.notation.columns, **table.notation.columns}, points_may_group)
    return replace(
        table,
        columns=columns,
        notation=notation,
        ticked=table.ticked | other.ticked,
        not_ticks=table.not_ticks | other.not_ticks,
        checkboxes=table.checkboxes | other.checkboxes,
        bookkeeping=table.bookkeeping | other.bookkeeping,
        class_names={**other.class_names, **table.class_names},
        categories={**other.categories, **table.categories},
        parts={**other.parts, **table.parts},
        joined=(*table.joined, (other, key)),
    )


def _partners(table: Table, other: Table, key: str) -> Rows:
    """For each row, that of the other table, or -1. Case, leading zeros and extensions count only where they must."""
    exact, lax = defaultdict[str, list[int]](list), defaultdict[str, list[int]](list)
    for row, text in enumerate(other.present(key).cells()):
        if text:
            exact[text].append(row)
            lax[stem_key(as_posix(text))].append(row)
    column, found = table.present(key), []
    for text in column.texts:
        rows = exact.get(text) or lax.get(stem_key(as_posix(text)), [-1])
        if len(rows) > 1:
            raise InputError(
                f"{other.name} has {text!r} in {key!r} more than once, in rows {numbered(other.lines[rows])}. "
                "Keep one. Several ratings of a case go in a column each, with --pool. "
                f"If {key!r} does not name the cases, give the column that does the same header in both tables."
            )
        found.append(rows[0])
    return np.array(found, dtype=np.intp)[column.codes]


def _merged(table: Table, other: Table, name: str, new: Column) -> Column:
    own, theirs = table.present(name).cells(), replace(table, columns={name: new}).present(name).cells()
    for row, (first, second) in enumerate(zip(own, theirs, strict=True)):
        if first and second and value_key(first) != value_key(second):
            raise table.error(row, name, f"it is {first!r} here, and {second!r} in {other.name}. Keep it in one table.")
    written = table.text(name).cells()
    return Column.of_texts([first or second or cell for first, second, cell in zip(own, theirs, written, strict=True)])
