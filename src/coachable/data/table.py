"""A table as columns of text, whatever file it came from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coachable.errors import InputError, suggestion
from coachable.spelling import folded, value_key
from coachable.text import unguarded

Rows: TypeAlias = NDArray[np.intp]

MISSING = ("", "NA", "N/A", "NaN", "?")


@dataclass(frozen=True)
class Column:
    """Each distinct text once, and which of them each row holds. Parsing then costs little."""

    texts: list[str]
    codes: Rows

    @classmethod
    def of(cls, cells: Iterable[Any]) -> "Column":
        """From cells of any type. None and NaN become blank, and outer spaces go."""
        array = cells if isinstance(cells, np.ndarray | pd.Series) else np.array(list(cells), dtype=object)
        codes, distinct = pd.factorize(array)
        texts = [*(unguarded(str(cell)).strip() for cell in distinct), ""]  # Code -1 reaches the blank.
        return cls(texts, np.arange(len(texts))[codes]).merged()

    def merged(self) -> "Column":
        """The same cells, with `texts` free of repeats and of texts that no row holds."""
        positions, distinct = pd.factorize(np.array(self.texts, dtype=object))
        codes, used = pd.factorize(positions[self.codes])
        return Column(distinct[used].tolist(), codes)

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
        """The columns that names or globs mean. A group's name means all its `group::value` columns."""
        selected: list[str] = []
        for pattern in patterns:
            if self.has(pattern):
                selected.append(self.find(pattern))
                continue
            globs = (folded(pattern), f"{folded(pattern)}::*")
            matches = [name for key, name in self._names.items() if any(fnmatchcase(key, g) for g in globs)]
            selected += matches or [self.find(pattern)]
        return list(dict.fromkeys(selected))

    @cached_property
    def tick_groups(self) -> dict[str, dict[str, str]]:
        """For `group::value` columns: folded group → value → column."""
        groups: dict[str, dict[str, str]] = {}
        for name in self.columns:
            group, separator, value = name.partition("::")
            if separator:
                groups.setdefault(folded(group), {})[value.strip()] = name
        return groups

    def text(self, name: str) -> Column:
        """A column as it was written."""
        return self.columns[self.find(name)]

    def values(self, name: str) -> Column:
        """A column with every spelling of "missing" made blank."""
        column, missing = self.text(name), {value_key(token) for token in (*MISSING, *self.missing)}
        texts = ["" if value_key(text) in missing else text for text in column.texts]
        return column if texts == column.texts else Column(texts, column.codes).merged()

    def take(self, rows: Rows) -> "Table":
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[rows], positions=self.positions[rows])

    def without(self, names: Iterable[str]) -> "Table":
        dropped = {folded(name) for name in names}
        return replace(self, columns={n: c for n, c in self.columns.items() if folded(n) not in dropped})

    def error(self, row: int, column: str, problem: object) -> InputError:
        return InputError(f"{self.name}, row {self.lines[row]}, column {column!r}: {problem}")

    def error_at(self, name: str, column: Column, code: int, problem: object) -> InputError:
        """An error about the first row in which the column holds this text."""
        return self.error(int(np.argmax(column.codes == code)), name, problem)

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, name: str = "the table") -> "Table":
        columns = {str(header).strip(): Column.of(cells) for header, cells in frame.items()}
        return cls(name, columns, np.arange(1, len(frame) + 1), np.arange(len(frame)))
