"""A column of cells as text."""

import datetime
import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow
from numpy.typing import NDArray
from pyarrow import compute

from coachable._utils.spelling import NUMBER, number
from coachable._utils.text import unguarded

Rows: TypeAlias = NDArray[np.intp]
Amounts: TypeAlias = NDArray[np.float64]

MISSING = ("", "NA", "N/A", "#N/A", "NaN", "?")
NO_TICKS = "(none)"
"""In a cell that lists a multilabel concept's values: none of them applies."""
_DECIMAL_COMMA = r"^-?(0,\d+|\d*,(\d\d?|\d{4,}))$"
"""A number whose comma cannot be a thousands separator."""


def as_text(cell: Any) -> str:
    """A value of any type as a person would have typed it."""
    if isinstance(cell, str):
        return (cell if cell.isascii() else cell.encode(errors="replace").decode()).replace("\0", "")
    if hasattr(cell, "tolist") and not isinstance(cell, np.generic):
        return as_text(cell.tolist())
    if isinstance(cell, Mapping) or (isinstance(cell, list | tuple) and any(map(_has_parts, cell))):
        return as_text(json.dumps(cell, ensure_ascii=False, default=_as_json, skipkeys=True))
    if isinstance(cell, list | tuple | set):
        return "; ".join(as_text(part) for part in cell) if cell else NO_TICKS
    if cell is None or cell is pd.NA or cell != cell:
        return ""
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    return str(cell).removesuffix(".0")


def _has_parts(cell: Any) -> bool:
    return isinstance(cell, Mapping | list | tuple) or getattr(cell, "ndim", 0) > 0


def _as_json(cell: Any) -> Any:
    if isinstance(cell, Mapping | set):
        return dict(cell) if isinstance(cell, Mapping) else sorted(map(as_text, cell))
    return cell.tolist() if hasattr(cell, "tolist") else as_text(cell)


class Column:
    """Dictionary-encoded cells: row `i` holds `texts[codes[i]]`. Each distinct text is then parsed only once.

    The texts that are passed in may repeat or be unused. Those that come out are distinct, in the order of the rows.
    That is worked out on first use, so taking rows of a wide table costs little.
    """

    def __init__(self, texts: Sequence[str], codes: Rows) -> None:
        self._given = texts, codes

    @cached_property
    def _encoded(self) -> tuple[list[str], Rows]:
        texts, codes = self._given
        codes, used = pd.factorize(codes)
        distinct: dict[str, int] = {}
        merged = [distinct.setdefault(texts[code], len(distinct)) for code in used.tolist()]
        return list(distinct), codes if len(distinct) == len(used) else np.array(merged, dtype=np.intp)[codes]

    @property
    def texts(self) -> list[str]:
        return self._encoded[0]

    @property
    def codes(self) -> Rows:
        return self._encoded[1]

    @staticmethod
    def of(cells: Iterable[Any]) -> "Column":
        """From cells of any type. None and NaN become blank, and outer spaces go."""
        if not isinstance(cells, np.ndarray | pd.Series) or cells.dtype == object:
            return Column.of_texts([as_text(cell) for cell in cells])
        if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "iuf" and cells.ndim == 1:
            array = np.array(cells)
            is_short = array.dtype.kind == "f" and array.itemsize < 8  # Its 0.1 must stay 0.1 with more bits.
            amounts = (array.astype(str) if is_short else array).astype(float)
            if np.isfinite(amounts).any() and not np.isinf(amounts).any():
                return Numbers(amounts, partial(_of_typed, array))
        return _of_typed(cells, slice(None))

    @staticmethod
    def of_texts(cells: Sequence[str]) -> "Column":
        return Column(cells, np.arange(len(cells))).mapped(_stripped)

    @staticmethod
    def concatenate(columns: Sequence["Column"]) -> "Column":
        if len(columns) == 1:
            return columns[0]
        offsets = np.cumsum([0, *(len(column.texts) for column in columns)])
        codes = [column.codes + offset for column, offset in zip(columns, offsets, strict=False)]
        return Column([text for column in columns for text in column.texts], np.concatenate(codes))

    @property
    def words(self) -> list[str]:
        """The texts, unless the column is known to hold only plain numbers and gaps."""
        return self.texts

    @cached_property
    def amounts(self) -> Amounts:
        """Each row's number, or NaN."""
        return np.array([number(text) for text in self.texts], dtype=float)[self.codes]

    @cached_property
    def counts(self) -> dict[str, int]:
        """How many rows hold each text, blanks aside."""
        return {text: rows for text, rows in zip(self.texts, np.bincount(self.codes).tolist(), strict=True) if text}

    def mapped(self, change: Callable[[str], str]) -> "Column":
        """With each text changed. If none changes, this is the same object."""
        texts = [change(text) for text in self.texts]
        return self if texts == self.texts else Column(texts, self.codes)

    def overwritten(self, rows: NDArray[np.bool_], text: str) -> "Column":
        return Column([*self.texts, text], np.where(rows, -1, self.codes))

    def cell(self, row: int) -> str:
        return self.take(np.array([row])).texts[0]

    def cells(self) -> list[str]:
        texts = self.texts
        return [texts[code] for code in self.codes.tolist()]

    def take(self, rows: Rows) -> "Column":
        return Column(self.texts, self.codes[rows])

    def where(self, test: Callable[[str], object]) -> NDArray[np.bool_]:
        """The rows whose text passes the test."""
        return np.array([bool(test(text)) for text in self.texts], dtype=bool)[self.codes]

    def is_blank(self) -> NDArray[np.bool_]:
        return self.where(lambda text: not text)


@dataclass(eq=False)
class Numbers(Column):
    """Plain numbers and gaps. A wide table has millions, so their texts are made only when they are asked for."""

    amounts: Amounts = field()
    source: Callable[[Any], Column]
    """Gives some rows of the original column, as they were written."""
    rows: Rows | None = None
    """This column's rows in the source, unless it has them all."""
    mark: str = "."
    """The decimal mark in the source. It is empty where the cells are known to have none."""
    gaps_are_blank: bool = False
    """Whether the text of each NaN is blank, where the source may have `NA` or a code."""
    commas_are_points: bool = False
    """Whether the texts have a point where the source has a decimal comma."""

    @cached_property
    def _encoded(self) -> tuple[list[str], Rows]:
        column = self.source(slice(None) if self.rows is None else self.rows)
        if self.commas_are_points:
            column = column.mapped(lambda text: text.replace(",", "."))
        if self.gaps_are_blank and (is_gap := np.isnan(self.amounts)).any():
            column = column.overwritten(is_gap, "")
        return column.texts, column.codes

    @property
    def words(self) -> list[str]:
        return []

    def without(self, missing: Collection[float]) -> "Numbers":
        """With blanks for all gaps, and for these numbers."""
        if self.gaps_are_blank and not missing:
            return self
        amounts = np.where(np.isin(self.amounts, [*missing]), np.nan, self.amounts)
        return replace(self, amounts=amounts, gaps_are_blank=True)

    def take(self, rows: Rows) -> Column:
        in_source = rows if self.rows is None else self.rows[rows]
        return Numbers(
            self.amounts[rows], self.source, in_source, self.mark, self.gaps_are_blank, self.commas_are_points
        )

    def is_blank(self) -> NDArray[np.bool_]:
        return np.isnan(self.amounts) if self.gaps_are_blank else super().is_blank()


def columns_of(chunks: Iterable[Sequence[Sequence[str]]], width: int, may_have_commas: bool = False) -> list[Column]:
    """From chunks of rows of one width. Arrow parses the numbers of a whole chunk at once.

    A column becomes `Numbers` if each cell is a gap or a number, and its decimal mark is beyond doubt.
    """
    texts, amounts, are_plain = [], [], np.ones(width, dtype=bool)
    has_point, has_comma, shows_comma = np.zeros((3, width), dtype=bool)
    gaps = pyarrow.array([*MISSING, "nan"], pyarrow.large_string())

    def by_column(flags: Any) -> NDArray[np.bool_]:
        return np.asarray(np.asarray(flags).reshape(-1, width).any(0))

    for chunk in chunks:
        texts.append(cells := pyarrow.array(chunk, pyarrow.list_(pyarrow.large_string())).values)
        is_wanted = np.tile(are_plain, len(chunk)) & ~np.asarray(compute.is_in(cells, gaps))
        if may_have_commas:
            is_comma, is_point = (np.asarray(compute.match_substring(cells, mark)) for mark in ",.")
            has_point, has_comma = has_point | by_column(is_point), has_comma | by_column(is_comma)
            if by_column(is_comma)[are_plain & ~shows_comma].any():
                shows_comma |= by_column(compute.match_substring_regex(cells, _DECIMAL_COMMA))
            cells = compute.replace_substring(cells, ",", ".") if is_comma.any() else cells
        amounts.append(_parsed(cells, is_wanted).reshape(-1, width))
        are_plain &= ~by_column(np.isfinite(amounts[-1]).ravel() != is_wanted)
    if not texts:
        return []
    cells, numbers = pyarrow.concat_arrays(texts), np.concatenate([own.T for own in amounts], 1)
    are_plain &= np.isfinite(numbers).any(1) & (~has_comma | (shows_comma & ~has_point))
    marks = np.where(has_comma, ",", np.where(has_point | (not may_have_commas), ".", "")).tolist()
    are_full = np.isfinite(numbers).all(1).tolist()
    vocabulary, codes = _dictionary_encoded(cells.filter(np.tile(~are_plain, numbers.shape[1])))
    others = (Column(vocabulary, own) for own in codes.reshape(numbers.shape[1], -1).T.copy())
    return [
        Numbers(numbers[at], partial(_of_grid, cells, at, width), None, marks[at], are_full[at])
        if is_plain
        else next(others)
        for at, is_plain in enumerate(are_plain)
    ]


def _parsed(cells: Any, is_wanted: NDArray[np.bool_]) -> Amounts:
    """The numbers in the wanted cells, and NaN elsewhere. The slow check of their form is made only if a cast fails."""
    validity = pyarrow.py_buffer(np.packbits(is_wanted, bitorder="little"))
    wanted = pyarrow.Array.from_buffers(cells.type, len(cells), [validity, *cells.buffers()[1:]])
    try:
        return np.asarray(wanted.cast(pyarrow.float64()))
    except pyarrow.ArrowInvalid:
        return _parsed(cells, is_wanted & np.asarray(compute.match_substring_regex(cells, f"^{NUMBER.pattern}$")))


def _dictionary_encoded(cells: Any) -> tuple[list[str], Rows]:
    encoded = cells.dictionary_encode()
    return [*map(_stripped, encoded.dictionary.to_pylist())], encoded.indices.to_numpy()


def _of_grid(cells: Any, position: int, width: int, rows: Any) -> Column:
    return Column(*_dictionary_encoded(cells.take(np.arange(position, len(cells), width)[rows])))


def _of_typed(cells: Any, rows: Any) -> Column:
    codes, distinct = pd.factorize(cells[rows])
    entries = distinct.to_numpy() if isinstance(distinct, pd.Index) and cells.dtype.kind == "f" else distinct
    return Column([*(_stripped(as_text(entry)) for entry in entries), ""], codes)  # Code -1 reaches the blank.


def _stripped(text: str) -> str:
    return unguarded(text.strip()).strip()
