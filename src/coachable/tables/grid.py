"""From rows of cells, as a text file or a sheet holds them, to a table: finding the header and the body."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice, pairwise
from typing import TypeAlias

import numpy as np

from coachable._utils import limits
from coachable._utils.console import log
from coachable._utils.spelling import folded, number
from coachable.errors import InputError
from coachable.tables.table import Column, Table, numbered

Row: TypeAlias = tuple[int, list[str]]
"""A row's number as a spreadsheet shows it, and its cells."""

_TOP_ROWS = 100
_CHUNK_CELLS = 100_000
_TOTALS = ("total", "totals", "grand total", "sum")


def table_from_rows(name: str, rows: Iterable[Row], delimiter: str | None = None) -> Table:
    """Without a delimiter, the rows are a sheet's, where a cell cannot slip into the next column."""
    filled = (row for row in rows if "".join(row[1]).strip())
    top = list(islice(filled, _TOP_ROWS))
    if not top:
        raise InputError(f"{name} is empty.")
    start = _header_position(top)
    header = top[start][1]
    limits.COLUMNS.check(len(header), name)
    if start:
        log.info("Took row %d of %s as the header, and skipped what is above it.", top[start][0], name)

    body = _body(name, chain(top[start + 1 :], filled), header, delimiter)
    lines: list[int] = []
    chunks: list[list[Column]] = []
    while chunk := list(islice(body, max(1000, _CHUNK_CELLS // len(header)))):
        lines += [line for line, _ in chunk]
        limits.CELLS.check(len(lines) * len(header), name)
        chunks.append([Column.of_texts(cells) for cells in zip(*(cells for _, cells in chunk), strict=True)])
    if not lines:
        raise InputError(f"{name} has no rows.")
    columns = [Column.concatenate(parts) for parts in zip(*chunks, strict=True)]
    if _ends_in_totals(columns):
        log.warning("Left out row %d of %s, which holds totals.", lines.pop(), name)
        columns = [column.take(np.arange(len(lines))) for column in columns]
    table = Table.of(name, header, columns, np.array(lines), points_may_group=delimiter not in (",", " ", None))
    return replace(table, parts=_headings(top[start - 1][1], header)) if start else table


def _headings(above: list[str], header: list[str]) -> dict[str, tuple[str, ...]]:
    """Each cell above the header stands for the columns from there to the next such cell."""
    starts = [position for position, cell in enumerate(above) if cell.strip()]
    spans = pairwise([*starts, len(header)])
    return {folded(above[start]): tuple(" ".join(cell.split()) for cell in header[start:end]) for start, end in spans}


def _header_position(top: list[Row]) -> int:
    """The first row with about as many filled cells as is usual, or the row above it if it holds mostly numbers."""
    counts = [sum(bool(cell.strip()) for cell in cells) for _, cells in top]
    usual = np.quantile(counts, 0.8, method="higher")

    def is_full(row: int) -> bool:
        lacks_only_index_name = counts[row] + 1 == usual and counts[row] > 1 and not top[row][1][0].strip()
        return bool(counts[row] >= 0.7 * usual or lacks_only_index_name)

    full = next(filter(is_full, range(len(top))))
    is_data = 2 * sum(number(cell) is not None for cell in top[full][1]) > counts[full]
    return full - 1 if is_data and full and counts[full - 1] > 1 else full


def _body(name: str, rows: Iterable[Row], header: list[str], delimiter: str | None) -> Iterator[Row]:
    """The data rows, each as wide as the header."""
    width, named = len(header), max(i for i, cell in enumerate(header) if cell.strip()) + 1
    repeats, overhanging = [], []
    for line, cells in rows:
        if len(cells) != width:
            overhangs = len(cells) > width and "".join(cells[named:]).strip()
            if delimiter and (overhangs or len(cells) < named):
                remedy = f"Put quotes around a cell that holds {delimiter!r}" if overhangs else "Complete the row"
                raise InputError(f"{name}, row {line}: {len(cells)} cells under a header of {named}. {remedy}.")
            if overhangs:
                overhanging.append(line)
            cells = cells[:width] + [""] * (width - len(cells))
        if cells == header and width > 1:
            repeats.append(line)
        else:
            yield line, cells
    if repeats:
        log.warning("Left out rows of %s that repeat the header: %s.", name, numbered(repeats))
    if overhanging:
        log.warning("Ignored cells of %s to the right of the header, in rows %s.", name, numbered(overhanging))


def _ends_in_totals(columns: list[Column]) -> bool:
    first, *others = (column for column in columns if column.texts[column.codes[-1]])
    label, amounts = first.texts[first.codes[-1]], [column.texts[column.codes[-1]] for column in others]
    is_only_one = (first.codes == first.codes[-1]).sum() == 1 < len(first.codes)
    is_sum = bool(amounts) and all(amount[-1].isdigit() for amount in amounts)
    return folded(label).rstrip(":") in _TOTALS and bool(is_only_one) and is_sum
