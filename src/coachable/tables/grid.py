"""From rows of cells, as a text file or a sheet holds them, to a table."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import TypeAlias

import numpy as np

from coachable._utils import limits
from coachable._utils.console import log
from coachable._utils.spelling import folded
from coachable.errors import InputError, listed
from coachable.tables.column import columns_of
from coachable.tables.edge_rows import is_footer
from coachable.tables.header import find_header
from coachable.tables.table import Column, Table, numbered

Row: TypeAlias = tuple[int, list[str]]
"""A row's number as a spreadsheet shows it, and its cells."""

_TOP_ROWS = 100
_CHUNK_CELLS = 20_000
_TOTALS = ("total", "totals", "grand total", "sum")


def table_from_rows(name: str, rows: Iterable[Row], delimiter: str | None = None) -> Table:
    """`delimiter` is None for a sheet, whose rows may differ in length without any cell being in the wrong column."""
    filled = (row for row in rows if any(map(str.strip, row[1])))
    top = list(islice(filled, _TOP_ROWS))
    if not top:
        raise InputError(f"{name} is empty.")
    limits.COLUMNS.check(max(len(cells) for _, cells in top), name)
    header = find_header([cells for _, cells in top])
    if header.first < header.last:
        log.info("Took rows %d to %d of %s as the header.", top[header.first][0], top[header.last][0], name)
    elif header.first:
        log.info("Took row %d of %s as the header, and skipped what is above it.", top[header.first][0], name)

    width, lines = len(header.names), list[int]()
    levels, below = [cells for _, cells in top[header.first : header.last + 1]], top[header.last + 1 :]
    lengths = sorted(len(cells) for _, cells in below)
    body = _body(name, chain(below, filled), levels, lengths[len(lengths) // 2] if lengths[1:] else width, delimiter)

    def chunks() -> Iterator[list[list[str]]]:
        while chunk := list(islice(body, 1 + _CHUNK_CELLS // width)):
            lines.extend(line for line, _ in chunk)
            limits.CELLS.check(len(lines) * width, name)
            yield [cells for _, cells in chunk]

    points_may_group = delimiter not in (",", " ", None)
    if not (columns := columns_of(chunks(), width, may_have_commas=points_may_group)):
        raise InputError(f"{name} has no rows.")
    if _ends_in_totals(columns, len(lines) - 1):
        log.warning("Left out row %d of %s, which holds totals.", lines.pop(), name)
        columns = [column.take(np.arange(len(lines))) for column in columns]
    table = Table.of(name, header.names, columns, np.array(lines), points_may_group)
    return replace(table, parts=header.headings)


def _body(name: str, rows: Iterable[Row], levels: list[list[str]], usual: int, delimiter: str | None) -> Iterator[Row]:
    """The data rows, each as wide as the header. In a text file, only notes at the end are shorter than `usual`."""
    width = max(map(len, levels))
    named = max(at for cells in levels for at, cell in enumerate(cells) if cell.strip()) + 1
    repeats, overhanging, notes, usual = [], [], list[Row](), min(usual, named) if usual > 1 else named

    def uneven(line: int, length: int, remedy: str = "Complete the row") -> InputError:
        return InputError(f"{name}, row {line}: {length} cells under a header of {named}. {remedy}.")

    for line, cells in rows:
        if cells in levels and width > 1:
            repeats.append(line)
            continue
        if len(cells) > width and "".join(cells[named:]).strip():
            if delimiter:
                raise uneven(line, len(cells), f"Put quotes around a cell that holds {delimiter!r}")
            overhanging.append(line)
        if delimiter and len(cells) < usual:
            if not is_footer(cells):
                raise uneven(line, len(cells))
            notes.append((line, cells))
            continue
        if notes:
            raise uneven(notes[0][0], len(notes[0][1]))
        if delimiter and usual < named and "".join(cells[usual:]).strip():
            raise uneven(line, len(cells), f"Most rows have only {usual}. Complete those")
        yield line, cells if len(cells) == width else cells[:width] + [""] * (width - len(cells))
    if delimiter and usual < named:
        log.info("All rows of %s end before the header does, so %s are empty.", name, listed(levels[-1][usual:named]))
    if repeats:
        log.warning("Left out rows of %s that repeat the header: %s.", name, numbered(repeats))
    if notes:
        log.warning("Left out notes under the table in %s: rows %s.", name, numbered(line for line, _ in notes))
    if overhanging:
        log.warning("Ignored cells of %s to the right of the header, in rows %s.", name, numbered(overhanging))


def _ends_in_totals(columns: list[Column], last: int) -> bool:
    cells = ((column, text) for column in columns if (text := column.cell(last)))
    first, label = next(cells, (columns[0], ""))
    if folded(label).rstrip(":") not in _TOTALS or first.counts[label] > 1 or not last:
        return False
    return {amount[-1].isdigit() for _, amount in cells} == {True}
