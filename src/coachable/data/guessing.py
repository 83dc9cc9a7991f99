"""Likely roles of a table's columns, so that it can be inspected before any are named."""

from collections.abc import Iterable

from coachable.data.inputs import is_prose, names_images
from coachable.data.splits import names_splits
from coachable.data.table import Table
from coachable.spelling import folded, number

_TARGET_NAMES = ("target", "label", "class", "y", "diagnosis", "outcome")


def likely_input(table: Table, taken: Iterable[str]) -> list[str]:
    """The first column of images, else the longest text, else the columns of fractions."""
    free = _free(table, taken)
    if images := [name for name in free if names_images(table, name)]:
        return images[:1]
    samples = {name: [text for text in table.present(name).texts[:200] if text] for name in free}
    if prose := [name for name, texts in samples.items() if is_prose(texts) and len(texts) > min(len(table) / 2, 100)]:
        return [max(prose, key=lambda name: sum(map(len, samples[name])))]
    return [name for name in free[:-1] if any((number(text) or 0) % 1 for text in table.values(name).texts[:200])]


def likely_target(table: Table, taken: Iterable[str]) -> str | None:
    """The column with a target's usual name, else the last."""
    free = [name for name in _free(table, taken) if "::" not in name and len(table.text(name).texts) > 1]
    return next((name for name in free if folded(name) in _TARGET_NAMES), free[-1] if free else None)


def _free(table: Table, taken: Iterable[str]) -> list[str]:
    used = {*table.select(taken), *table.unnamed}
    return [name for name, column in table.columns.items() if name not in used and not names_splits(column)]
