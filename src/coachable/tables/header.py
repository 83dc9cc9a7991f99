"""Finding the header among a grid's first rows, and naming the columns where it has several levels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from coachable._utils.spelling import folded, number
from coachable.tables.table import MISSING, column_name

_MOST_LEVELS = 4
_PLACEHOLDERS = ("Response", "Open-Ended Response")
"""SurveyMonkey writes these under a question that has one column."""


@dataclass(frozen=True)
class Header:
    first: int
    last: int
    """The positions of its rows."""
    names: list[str]
    headings: dict[str, tuple[str, ...]]
    """By folded heading, the columns under it."""


def find_header(rows: Sequence[list[str]]) -> Header:
    """One row, unless that leaves columns without a name of their own, and a row next to it tells them apart."""
    first = last = _header_row(rows)
    names = _names([rows[first]])
    for _ in range(_MOST_LEVELS - 1):
        if _is_further_level(names, rows[last + 1 :]):
            last += 1
        elif first and _repeated(names):
            first -= 1
        else:
            break
        names = _names(rows[first : last + 1])
    headings: dict[str, tuple[str, ...]] = {}
    for level in rows[first:last] or rows[:first][-1:]:
        for heading, name in zip(_filled_right(level, len(names)), names, strict=True):
            headings[folded(heading)] = (*headings.get(folded(heading), ()), name)
    return Header(first, last, names, {heading: below for heading, below in headings.items() if heading})


def _header_row(rows: Sequence[list[str]]) -> int:
    """The first row with about as many filled cells as is usual, or the row above it if it holds mostly numbers."""
    counts = [len(list(filter(None, map(str.strip, cells)))) for cells in rows]
    usual = np.quantile(counts, 0.8, method="higher")

    def is_full(row: int) -> bool:
        lacks_only_index_name = counts[row] + 1 == usual and counts[row] > 1 and not rows[row][0].strip()
        return bool(counts[row] >= 0.7 * usual or lacks_only_index_name)

    full = next(filter(is_full, range(len(rows))))
    is_data = full > 0 and 2 * sum(number(cell) is not None for cell in rows[full]) > counts[full]
    return full - 1 if is_data and counts[full - 1] > 1 else full


def _is_further_level(names: list[str], below: Sequence[list[str]]) -> bool:
    """Whether the first row `below` belongs to the header: it holds new words where the names repeat or are blank."""
    repeated = _repeated(names)
    unclear = [at for at, name in enumerate(names) if not name or folded(name) in repeated]
    if len(below) < 3 or not unclear:
        return False
    level, *body = (cells + [""] * (len(names) - len(cells)) for cells in below)
    filled = [at for at, cell in enumerate(level[: len(names)]) if column_name(cell)]

    def is_number(cell: str) -> bool:
        return number(cell.replace(",", ".")) is not None

    def is_name(at: int) -> bool:
        """Whether the cell is new to its column, or is a checkbox's name, which survey tools repeat as its tick."""
        cells = {own[at] for own in body}
        return level[at] not in MISSING and (level[at] not in cells or cells == {level[at], ""})

    def is_over_numbers(at: int) -> bool:
        return {is_number(cells[at]) for cells in body[2:20] if cells[at]} == {True}

    if not set(filled) & set(unclear):
        return False
    words = [at for at in filled if not is_number(level[at]) and is_name(at)]
    if repeated:
        are_names = 4 * sum(map(is_name, filled)) >= 3 * len(filled)
        return words == filled or (are_names and any(map(is_over_numbers, words)))
    names_an_index = words == unclear == list(range(len(words))) and len(words) < len(names) / 2  # As pandas does.
    return words == filled and (names_an_index or sum(map(is_over_numbers, words)) > 0)


def _names(levels: Sequence[list[str]]) -> list[str]:
    """A column's lowest name, with the headings above it where that name repeats."""
    width = max(map(len, levels))
    own = [[column_name(cell) for cell in level] + [""] * (width - len(level)) for level in levels]
    names = ["" if own[1:] and name in _PLACEHOLDERS else name for name in own[-1]]
    for level in own[-2::-1]:
        repeated = _repeated(names)
        names = [
            f"{heading} {name}".strip() if folded(name) in repeated else name or cell
            for name, cell, heading in zip(names, level, _filled_right(level, width), strict=True)
        ]
    return names


def _filled_right(level: list[str], width: int) -> list[str]:
    """Each heading repeated over the blank cells to its right, as merged cells are meant."""
    cells = [*map(column_name, level[:width]), *[""] * (width - len(level))]
    for at in range(1, width):
        cells[at] = cells[at] or cells[at - 1]
    return cells


def _repeated(names: list[str]) -> set[str]:
    return {name for name, count in Counter(map(folded, names)).items() if name and count > 1}
