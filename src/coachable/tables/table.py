"""A table as columns of text, whatever file it came from."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coachable._utils import limits
from coachable._utils.spelling import TICKS, cased_key, folded, meaning_key, number, truth, unclear_letter, value_key
from coachable._utils.text import unguarded
from coachable.errors import InputError, listed, suggestion
from coachable.options import Mark
from coachable.tables.column import MISSING, NO_TICKS, Column, Numbers, Rows, as_text
from coachable.tables.numerals import Notation, without_unit

__all__ = ["MISSING", "NO_TICKS", "UNRATED", "Column", "Rows", "Table", "as_text", "column_name", "numbered"]

UNRATED = "?"
"""Means no value, also in a column whose blanks mean no."""

_FAILED_FORMULAS = frozenset({"#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"})
_MISSING_WORDS = frozenset(map(folded, MISSING))
_NO_NAME = re.compile(r"|Unnamed: \d+(\.\d+|_level_\d+)?|__index_level_\d+__")


def numbered(lines: Iterable[int], most: int = 5) -> str:
    """Row numbers for a message."""
    return listed(map(str, lines), min(most, 20)).replace("'", "")


@dataclass(frozen=True)
class Table:
    """`text`, `without_gaps`, `present` and `values` give a column, each one step more cleaned than the last."""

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
    """The decimal mark that the user gave, for numbers such as 1,234."""
    sha256: str | None = None
    """Of the file, when it was read."""
    # The fields below describe the whole file, so that a selection of its rows is read in the same way.
    notation: Notation = field(default_factory=Notation)
    ticked: frozenset[str] = frozenset()
    """The columns that hold a tick for yes and a blank for no."""
    unnamed: frozenset[str] = frozenset()
    """The columns without a header, such as a saved index."""
    objects: Mapping[str, Any] = field(default_factory=dict)
    """By folded column name, the arrays or pictures of a table in memory. `positions` index them."""
    not_ticks: frozenset[str] = frozenset()
    """The columns with `::` in their name that hold values, and so belong to no group of ticks."""
    parts: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By folded name, the columns under a heading, or those that a column of records or vectors has become."""
    bookkeeping: frozenset[str] = frozenset()
    """The columns that an annotation tool has added."""
    checkboxes: frozenset[str] = frozenset()
    """The columns that an annotation tool leaves blank where nothing is ticked."""
    class_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By column, the names that the file gives for its codes."""
    categories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By column, where a frame says that it holds categories: their order, or nothing if they have none."""
    questions: Mapping[str, str] = field(default_factory=dict)
    """By column, the text that a survey tool has put under the header."""
    is_tidy: bool = False
    """Whether its spelling has been tidied, and the rows that are no cases have been left out."""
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
            if not (title := column_name(cell)):
                if not any(column.texts):
                    continue
                unnamed.add(title := f"column {position}")
            named.append((title, column))
        counts = Counter(folded(title) for title, _ in named)
        if twice := [title for title, _ in named if counts[folded(title)] > 1]:
            raise InputError(f"{name} has two columns of the same name: {listed(twice)}. Rename one.")
        notation = Notation(points_may_group=points_may_group)
        table = cls(name, {}, lines, np.arange(len(lines)), notation=notation, unnamed=frozenset(unnamed))
        return table.rebuilt(dict(named))

    def rebuilt(self, columns: dict[str, Column]) -> "Table":
        """With these columns as the whole file's, so that the notation and the ticks are worked out from them."""
        notation = replace(self.notation, columns=columns)
        return replace(
            self, columns=columns, notation=notation, ticked=_ticked(columns), not_ticks=_not_tick_columns(columns)
        )

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def _names(self) -> dict[str, str]:
        return {folded(name): name for name in self.columns}

    def has(self, name: str) -> bool:
        return name in self.columns or folded(name) in self._names

    def find(self, name: str) -> str:
        """The table's own spelling of a column's name."""
        if name in self.columns:
            return name
        if not self.has(name):
            raise InputError(f"{self.name} has no column {name!r}. {suggestion(name, self.columns)}")
        return self._names[folded(name)]

    def split_option(self, entry: str, sign: str) -> tuple[str, str | None]:
        """An option such as `COLUMN=VALUE` in its two parts, either of which may hold the sign itself."""
        ends = [at for at, character in enumerate(entry) if character == sign]
        if self.has(entry) or not ends:
            return entry, None
        end = next((at for at in ends if self.has(entry[:at])), ends[0])
        return entry[:end], entry[end + 1 :]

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
            if separator and name not in self.not_ticks:
                groups.setdefault(folded(group), {})[value.strip()] = name
        return groups

    def concept_of(self, name: str) -> str:
        """The name of the concept that a column belongs to."""
        return name if name in self.not_ticks else name.partition("::")[0].strip()

    def key(self, name: str) -> Callable[[str], str]:
        """The function that maps all spellings of one of the column's values to one key."""
        return cased_key if folded(name) in self.cased else value_key

    def text(self, name: str) -> Column:
        """A column as it was written."""
        return self.columns[self.find(name)]

    def without_gaps(self, name: str) -> Column:
        """A column with every spelling of "missing" made blank. A token `COLUMN=TOKEN` holds for that column alone."""
        column, words, amounts = self.text(name), _MISSING_WORDS, set[float]()
        for token in self.missing:
            only, own = self.split_option(token, "=") if "=" in token else ("", None)
            token = own if own is not None and folded(only) == folded(name) else token
            words = words | {folded(token)}
            amounts |= set() if (amount := number(token.replace(",", "."))) is None else {amount}
        if isinstance(column, Numbers):
            return column.without(amounts)

        def is_missing(text: str) -> bool:
            return folded(text) in words or (bool(amounts) and number(text.replace(",", ".")) in amounts)

        return column.mapped(lambda text: "" if is_missing(text) else text)

    def present(self, name: str) -> Column:
        """As `without_gaps`, but a spreadsheet's error such as #REF! is refused."""
        column = self.without_gaps(name)
        if failed := _FAILED_FORMULAS.intersection(column.words):
            problem = f"{min(failed)} is a spreadsheet's error. Repair the formula, or add --missing '{min(failed)}'."
            raise self.error_at(name, column, column.texts.index(min(failed)), problem)
        return column

    def values(self, name: str) -> Column:
        """What is present, with numbers in plain notation, and "no" for the blanks among ticks."""
        if name not in self._values:
            self._values[name] = self._in_plain_notation(self.find(name))
        return self._values[name]

    @cached_property
    def _values(self) -> dict[str, Column]:
        return {}

    def _in_plain_notation(self, name: str) -> Column:
        column = self.present(name)
        if name in self.ticked:  # A blank is no, but `?` stays a gap.
            column = replace(self, columns={name: self.text(name).mapped(lambda text: text or "no")}).present(name)
        if isinstance(column, Numbers) and column.mark != ".":
            return replace(column, commas_are_points=True) if column.mark else column

        def plain(text: str) -> str:
            try:
                return self.notation.plain(text, name, self.decimal)
            except InputError as error:
                raise self.error_at(name, column, column.texts.index(text), error) from None

        return column.mapped(plain) if column.words or self.notation.may_change_plain_numbers(self.decimal) else column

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
        rows = np.array(rows)  # Columns of numbers keep it.
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[rows], positions=self.positions[rows])

    def without(self, names: Iterable[str]) -> "Table":
        dropped = {self.find(name) for name in names if self.has(name)}
        return replace(self, columns={name: own for name, own in self.columns.items() if name not in dropped})

    def with_column(self, name: str, column: Column) -> "Table":
        return replace(self, columns=self.columns | {self._names.get(folded(name), name): column})

    def recoded(self, codes: Mapping[str, Mapping[str, str]]) -> "Table":
        """With each column's codes replaced by their values. A code `yes` also replaces `Y` and `true`."""
        changed = {self.find(name): self._recoded(name, own) for name, own in codes.items() if self.has(name)}
        says_no = {name for name, column in changed.items() if False in map(truth, column.texts)}
        return replace(self, columns=self.columns | changed, ticked=self.ticked - says_no) if changed else self

    def _recoded(self, name: str, codes: Mapping[str, str]) -> Column:
        key = value_key if unclear_letter([*self.without_gaps(name).texts, *codes]) else meaning_key
        values = {key(code): value for code, value in codes.items()}
        return self.text(name).mapped(lambda text: values.get(key(text), text))

    def without_units(self, units: Mapping[str, str]) -> "Table":
        """With the bare number in each cell that has its column's unit."""
        bare = {
            self.find(n): self.text(n).mapped(partial(without_unit, unit)) for n, unit in units.items() if self.has(n)
        }
        changed = {name: column for name, column in bare.items() if column is not self.columns[name]}
        notation = replace(self.notation, columns={**self.notation.columns, **changed})
        return replace(self, columns=self.columns | changed, notation=notation) if changed else self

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

    def require_filled(self, name: str, column: Column, problem: str) -> None:
        if (is_blank := column.is_blank()).any():
            raise self.error(int(is_blank.argmax()), name, problem)

    def error_at(self, name: str, column: Column, code: int, problem: object) -> InputError:
        """An error about the first row in which the column holds this text."""
        return self.error(int(np.argmax(column.codes == code)), name, problem)


def column_name(cell: str) -> str:
    """Empty where the header has no name, or only one that pandas made up."""
    name = " ".join(unguarded(as_text(cell).strip()).split())
    return "" if _NO_NAME.fullmatch(name) else name


def _not_tick_columns(columns: Mapping[str, Column]) -> frozenset[str]:
    """The `a::b` columns that hold values. In a group, one stray word is a typing error, which is reported later."""
    groups = Counter(folded(name.partition("::")[0]) for name in columns if "::" in name)
    allowed = {"-1", "checked", "unchecked", *_MISSING_WORDS}

    def holds_values(name: str) -> bool:
        others = {folded(text) for text in columns[name].texts if truth(text) is None} - allowed
        has_ticks = any(truth(text) is not None for text in columns[name].texts)
        return len(others) > (has_ticks and groups[folded(name.partition("::")[0])] > 1)

    return frozenset(name for name in columns if "::" in name and holds_values(name))


def _ticked(columns: Mapping[str, Column]) -> frozenset[str]:
    """The columns of ticks and blanks. An empty `name::value` column counts if others of its group have ticks."""
    allowed = TICKS | _MISSING_WORDS
    possible = [name for name, own in columns.items() if own.words and all(folded(t) in allowed for t in own.words)]
    groups = {folded(name.partition("::")[0]) for name in possible if TICKS & set(map(folded, columns[name].texts))}
    return frozenset(name for name in possible if folded(name.partition("::")[0]) in groups)
