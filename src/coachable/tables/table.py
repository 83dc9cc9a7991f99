"""A table as columns of text, whatever file it came from."""

import datetime
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coachable._utils import limits
from coachable._utils.spelling import TICKS, cased_key, folded, number, truth, value_key
from coachable._utils.text import unguarded
from coachable.errors import InputError, listed, suggestion
from coachable.tables.numerals import Mark, Notation

Rows: TypeAlias = NDArray[np.intp]

MISSING = ("", "NA", "N/A", "#N/A", "NaN", "?")
NO_TICKS = "(none)"
"""In a cell that lists a multilabel concept's values: none of them applies."""
UNRATED = "?"
"""Means no value, also in a column whose blanks mean no."""

_FAILED_FORMULAS = frozenset({"#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"})
_NO_NAME = re.compile(r"|Unnamed: \d+(\.\d+)?|__index_level_\d+__")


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


def numbered(lines: Iterable[int]) -> str:
    """Row numbers for a message."""
    return listed(map(str, lines), 5).replace("'", "")


@dataclass(frozen=True)
class Column:
    """Each distinct text once, and which of them each row holds. Parsing then costs little."""

    texts: list[str]
    codes: Rows

    @classmethod
    def of(cls, cells: Iterable[Any]) -> "Column":
        """From cells of any type. None and NaN become blank, and outer spaces go."""
        if not isinstance(cells, np.ndarray | pd.Series) or cells.dtype == object:
            return cls.of_texts([as_text(cell) for cell in cells])
        codes, distinct = pd.factorize(cells)
        entries = distinct.to_numpy() if isinstance(distinct, pd.Index) and cells.dtype.kind == "f" else distinct
        return cls.of_texts([*map(as_text, entries), ""]).take(codes)  # Code -1 reaches the blank.

    @classmethod
    def of_texts(cls, cells: Sequence[str]) -> "Column":
        codes, distinct = pd.factorize(np.array(cells, dtype=object))
        written = distinct.tolist()
        texts = [unguarded(text.strip()).strip() for text in written]
        return cls(texts, codes) if texts == written else cls(texts, codes).merged()

    def merged(self) -> "Column":
        """The same cells, with `texts` free of repeats and of texts that no row holds."""
        positions, distinct = pd.factorize(np.array(self.texts, dtype=object))
        codes, used = pd.factorize(positions[self.codes])
        return Column(distinct[used].tolist(), codes)

    def respelt(self, texts: list[str]) -> "Column":
        return self if texts == self.texts else Column(texts, self.codes).merged()

    def cells(self) -> list[str]:
        return [self.texts[code] for code in self.codes.tolist()]

    def take(self, rows: Rows) -> "Column":
        codes, used = pd.factorize(self.codes[rows])
        return Column([self.texts[code] for code in used.tolist()], codes)

    def is_blank(self) -> NDArray[np.bool_]:
        return np.array([not text for text in self.texts], dtype=bool)[self.codes]

    @staticmethod
    def concatenate(columns: Sequence["Column"]) -> "Column":
        offsets = np.cumsum([0, *(len(column.texts) for column in columns)])
        codes = [column.codes + offset for column, offset in zip(columns, offsets, strict=False)]
        return Column([text for column in columns for text in column.texts], np.concatenate(codes)).merged()


@dataclass(frozen=True)
class Table:
    name: str
    columns: dict[str, Column]
    lines: Rows
    """Each row's number as a spreadsheet shows it, for messages."""
    positions: Rows
    """Each row's position among the file's data rows, from 0."""
    path: Path | None = None
    missing: tuple[str, ...] = ()
    """Texts that mean "no value", besides `MISSING`."""
    sheet: str | None = None
    decimal: Mark | None = None
    """The user's word on numbers that the file leaves open."""
    sha256: str | None = None
    """Of the file, when it was read."""
    # What follows is known of the whole file, so that any part of it reads the same.
    notation: Notation = field(default_factory=Notation)
    ticked: frozenset[str] = frozenset()
    """The columns that hold a tick for yes and a blank for no."""
    unnamed: frozenset[str] = frozenset()
    """The columns without a header, such as a saved index."""
    objects: Mapping[str, Any] = field(default_factory=dict)
    """By folded column name, the arrays or pictures of a table in memory. `positions` index them."""
    untickable: frozenset[str] = frozenset()
    """The columns with `::` in their name that hold values, and so belong to no group of ticks."""
    parts: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By folded name, the columns under a heading, or those that a column of records or vectors has become."""
    bookkeeping: frozenset[str] = frozenset()
    """The columns that an annotation tool has added."""
    checkboxes: frozenset[str] = frozenset()
    """The columns that an annotation tool leaves blank where nothing is ticked."""
    class_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By column, the names that the file gives for its codes."""
    cased: frozenset[str] = frozenset()
    """By folded name, the columns in which letter case tells values apart."""
    joined: tuple[tuple["Table", str], ...] = ()
    """The tables whose columns were added, each with the column that matched the rows."""

    @classmethod
    def of(
        cls, name: str, header: Sequence[str], columns: Sequence[Column], lines: Rows, points_may_group: bool = False
    ) -> "Table":
        limits.COLUMNS.check(len(header), name)
        named, unnamed = [], set()
        for position, (cell, column) in enumerate(zip(header, columns, strict=True), 1):
            title = " ".join(unguarded(as_text(cell).strip()).split())
            if _NO_NAME.fullmatch(title):
                if not any(column.texts):
                    continue
                unnamed.add(title := f"column {position}")
            named.append((title, column))
        counts = Counter(folded(title) for title, _ in named)
        if twice := [title for title, _ in named if counts[folded(title)] > 1]:
            raise InputError(f"{name} has two columns of the same name: {listed(twice)}. Rename one.")
        texts = {title: column.texts for title, column in named}
        notation = Notation.of(texts, points_may_group)
        facts: dict[str, Any] = {"notation": notation, "ticked": _ticked(texts), "unnamed": frozenset(unnamed)}
        facts["untickable"] = _untickable(texts)
        return cls(name, dict(named), lines, np.arange(len(lines)), **facts)

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def _names(self) -> dict[str, str]:
        return {folded(name): name for name in self.columns}

    def has(self, name: str) -> bool:
        return folded(name) in self._names

    def find(self, name: str) -> str:
        """The table's own spelling of a column's name."""
        if not self.has(name):
            raise InputError(f"{self.name} has no column {name!r}. {suggestion(name, self.columns)}")
        return self._names[folded(name)]

    def select(self, patterns: Iterable[str]) -> list[str]:
        """The columns that names or globs mean. The name of a group, a heading or a record means all of its columns."""
        selected: list[str] = []
        for pattern in patterns:
            if self.has(pattern):
                selected.append(self.find(pattern))
                continue
            if parts := [name for name in self.parts.get(folded(pattern), ()) if self.has(name)]:
                selected += parts
                continue
            globs = (folded(pattern), f"{folded(pattern)}::*")
            matches = [name for key, name in self._names.items() if any(fnmatchcase(key, g) for g in globs)]
            matches = [name for name in matches if name not in self.unnamed]
            selected += matches or [self.find(pattern)]
        return list(dict.fromkeys(selected))

    @cached_property
    def tick_groups(self) -> dict[str, dict[str, str]]:
        """For `group::value` columns: folded group → value → column."""
        groups: dict[str, dict[str, str]] = {}
        for name in self.columns:
            group, separator, value = name.partition("::")
            if separator and name not in self.untickable:
                groups.setdefault(folded(group), {})[value.strip()] = name
        return groups

    def concept_of(self, name: str) -> str:
        """The name of the concept that a column belongs to."""
        return name if name in self.untickable else name.partition("::")[0].strip()

    def key(self, name: str) -> Callable[[str], str]:
        """What is equal for two spellings of one of the column's values."""
        return cased_key if folded(name) in self.cased else value_key

    def text(self, name: str) -> Column:
        """A column as it was written."""
        return self.columns[self.find(name)]

    def present(self, name: str) -> Column:
        """A column with every spelling of "missing" made blank."""
        column, words = self.text(name), {folded(token) for token in (*MISSING, *self.missing)}
        amounts = {number(token.replace(",", ".")) for token in self.missing} - {None}

        def is_missing(text: str) -> bool:
            return folded(text) in words or (bool(amounts) and number(text.replace(",", ".")) in amounts)

        texts = ["" if is_missing(text) else text for text in column.texts]
        if failed := _FAILED_FORMULAS.intersection(texts):
            problem = f"{min(failed)} is a spreadsheet's error. Repair the formula, or add --missing '{min(failed)}'."
            raise self.error_at(name, column, texts.index(min(failed)), problem)
        return column.respelt(texts)

    def values(self, name: str) -> Column:
        """What is present, with numbers in plain notation, and "no" for the blanks among ticks."""
        name = self.find(name)
        if name not in self._values:
            column = self.text(name)
            if name in self.ticked:
                filled = column.respelt([text or "no" for text in column.texts])
                column = replace(self, columns={name: filled}).present(name)
            else:
                column = self.present(name)
            self._values[name] = column.respelt([self._plain(name, column, code) for code in range(len(column.texts))])
        return self._values[name]

    @cached_property
    def _values(self) -> dict[str, Column]:
        return {}

    def _plain(self, name: str, column: Column, code: int) -> str:
        try:
            return self.notation.plain(column.texts[code], name, self.decimal)
        except InputError as error:
            raise self.error_at(name, column, code, error) from None

    def parsed(
        self, name: str, column: Column, parse: Callable[[str], list[float]], width: int, dtype: Any = np.float32
    ) -> NDArray[Any]:
        """[rows, width] from one call of `parse` per distinct text. Blank cells give NaN."""
        parsed = np.full((len(column.texts), width), np.nan, dtype=dtype)
        for code, text in enumerate(column.texts):
            try:
                if text:
                    parsed[code] = parse(text)
            except InputError as error:
                remedy = f"If {text!r} means that there is no value, add --missing."
                raise self.error_at(name, column, code, f"{error} {remedy}") from None
        return parsed[column.codes]

    def take(self, rows: Rows) -> "Table":
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[rows], positions=self.positions[rows])

    def without(self, names: Iterable[str]) -> "Table":
        dropped = {folded(name) for name in names}
        return replace(self, columns={n: c for n, c in self.columns.items() if folded(n) not in dropped})

    def with_column(self, name: str, column: Column) -> "Table":
        return replace(self, columns=self.columns | {self._names.get(folded(name), name): column})

    def with_parts(self, parts: Mapping[str, Mapping[str, Column]]) -> "Table":
        """With several columns in the place of each of these."""
        named = [part for name, column in self.columns.items() for part in parts.get(name, {name: column}).items()]
        header, columns = zip(*named, strict=True)
        fresh = Table.of(self.name, header, columns, self.lines, self.notation.points_may_group)
        below = {folded(name): tuple(own) for name, own in parts.items()}
        above = {key: tuple(n for old in own for n in below.get(folded(old), [old])) for key, own in self.parts.items()}
        return replace(
            self,
            columns=fresh.columns,
            notation=fresh.notation,
            ticked=self.ticked | (fresh.ticked - self.columns.keys()),
            parts=above | below,
            objects={key: cells for key, cells in self.objects.items() if key not in below},
        )

    def error(self, row: int, column: str, problem: object) -> InputError:
        return InputError(f"{self.name}, row {self.lines[row]}, column {column!r}: {problem}")

    def error_at(self, name: str, column: Column, code: int, problem: object) -> InputError:
        """An error about the first row in which the column holds this text."""
        return self.error(int(np.argmax(column.codes == code)), name, problem)

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, name: str = "the table") -> "Table":
        columns = [Column.of(cells) for _, cells in frame.items()]
        return cls.of(name, [str(header) for header in frame.columns], columns, np.arange(1, len(frame) + 1))


def _untickable(columns: Mapping[str, Sequence[str]]) -> frozenset[str]:
    """In a group of several columns, one stray word is taken for a slip, and reported later with its row."""
    groups = Counter(folded(name.partition("::")[0]) for name in columns if "::" in name)
    allowed = {"-1", "checked", "unchecked", *map(folded, MISSING)}

    def holds_values(name: str) -> bool:
        others = {folded(text) for text in columns[name] if truth(text) is None} - allowed
        has_ticks = any(truth(text) is not None for text in columns[name])
        return len(others) > (has_ticks and groups[folded(name.partition("::")[0])] > 1)

    return frozenset(name for name in columns if "::" in name and holds_values(name))


def _ticked(columns: Mapping[str, Sequence[str]]) -> frozenset[str]:
    """In a group of `name::value` columns with ticks, one that nobody ticked is among them."""
    allowed = TICKS | {folded(token) for token in MISSING}
    possible = [name for name, texts in columns.items() if all(folded(text) in allowed for text in texts)]
    groups = {folded(name.partition("::")[0]) for name in possible if TICKS & set(map(folded, columns[name]))}
    return frozenset(name for name in possible if folded(name.partition("::")[0]) in groups)
