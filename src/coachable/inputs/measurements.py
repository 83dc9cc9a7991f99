"""Columns of numbers and categories as inputs."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import pyarrow
from numpy.typing import NDArray
from pyarrow import compute

from coachable._utils import limits
from coachable._utils.console import log
from coachable._utils.spelling import cased_key, folded, is_yes_or_no, number, truth, value_key
from coachable.errors import InputError, listed
from coachable.inputs import uploads
from coachable.inputs.base import Digests, Inputs, Load, Preprocessing, View, digests_of, require_kind
from coachable.options import MOST_LEVELS
from coachable.schema import Record
from coachable.tables.layout import Layout
from coachable.tables.load import load_table
from coachable.tables.nested import with_records_expanded, with_vectors_expanded
from coachable.tables.numerals import days, is_date
from coachable.tables.table import Column, Rows, Table


class Measure(Record):
    """How one column becomes numbers."""

    name: str
    categories: tuple[str, ...] = ()
    """They are one-hot encoded. Without any, the column is one standardised number."""
    yes_or_no: bool = False
    mean: float = 0.0
    std: float = 1.0
    gaps: bool = False
    """Whether training had gaps. A further input then marks them."""
    keeps_case: bool = False
    is_date: bool = False
    """A date is the number of days since 1970, and a duration its days."""

    @classmethod
    def fit(cls, table: Table, name: str, kind: str | None = None) -> "Measure":
        column = table.values(name)
        words, gaps = [text for text in column.words if text and number(text) is None], bool(column.is_blank().any())
        yes_or_no = bool(words) and is_yes_or_no(column.counts)
        are_dates = holds_dates(column)
        is_frame_category = name in table.categories and not (table.categories[name] and not words) and not yes_or_no
        is_numeric = not is_frame_category and (yes_or_no or are_dates or holds_numbers(column))
        if not (kind in ("continuous", "ordinal") if kind else is_numeric):
            key = table.key(name)
            order = {key(level): rank for rank, level in enumerate(table.categories.get(name, ()))}
            categories = sorted(set(map(key, column.counts)), key=lambda category: (order.get(category, 0), category))
            limits.CATEGORIES.check(len(categories), f"The input column {name!r}")
            return cls(name=name, categories=tuple(categories), gaps=gaps, keeps_case=folded(name) in table.cased)
        amounts = _amounts(table, name, yes_or_no, are_dates)
        known = amounts[np.isfinite(amounts)] if gaps else amounts
        known = known if len(known) else np.zeros(1)
        lowest, highest = known.min(), known.max()
        if max(-lowest, highest) > 1e100:
            raise table.error(int(np.nanargmax(np.abs(amounts))), name, "the number is too large. See --missing.")
        spread = float(known.std()) if lowest < highest else 1.0
        return cls(name=name, yes_or_no=yes_or_no, is_date=are_dates, mean=float(known.mean()), std=spread, gaps=gaps)

    @property
    def width(self) -> int:
        return max(len(self.categories), 1) + self.gaps

    def encode(self, table: Table) -> NDArray[np.float32]:
        """[rows, width]. A gap gets the training mean, or no category."""
        column = table.values(self.name)
        encoded = np.zeros((len(table), self.width), dtype=np.float32)
        if self.gaps:
            encoded[:, -1] = column.is_blank()
        if not self.categories:
            amounts = _amounts(table, self.name, self.yes_or_no, self.is_date)
            encoded[:, 0] = np.nan_to_num((amounts - self.mean) / self.std)
            return encoded
        known = {category: position for position, category in enumerate(self.categories)}
        key = cased_key if self.keeps_case else value_key
        positions = np.array([known.get(key(text), -1) for text in column.texts])[column.codes]
        encoded[positions >= 0, positions[positions >= 0]] = 1
        if new := [text for text in column.texts if text and key(text) not in known]:
            log.warning("Training never saw %s in column %r, so that counts as no category.", listed(new), self.name)
        return encoded


def holds_numbers(column: Column) -> bool:
    """Whether most rows hold numbers, or many different numbers occur. Any other cell is then an error."""
    if not column.words:
        return True
    numbers = column.amounts[np.isfinite(column.amounts)]
    share, distinct = len(numbers) / max(sum(column.counts.values()), 1), len(np.unique(numbers))
    if distinct > MOST_LEVELS and all(number(text.strip("()-")) is not None for text in column.counts):
        return True  # Accounts write negative numbers as (4.5) or 4.5-, which must not become categories.
    return share >= 0.8 or (2 * distinct >= len(column.counts) and (share > 0.5 or not 0 < distinct <= MOST_LEVELS))


def holds_dates(column: Column) -> bool:
    texts = [text for text in column.words[:200] if text]
    return 2 * sum(is_date(text) or days(text) is not None for text in texts) > len(texts)


def _amounts(table: Table, name: str, yes_or_no: bool, are_dates: bool) -> NDArray[np.float64]:
    def parse(text: str) -> list[float]:
        if (amount := days(text) if are_dates else truth(text) if yes_or_no else number(text)) is None:
            wanted = "a date such as 2024-12-31" if are_dates else "yes or no" if yes_or_no else "a number"
            raise InputError(f"{text!r} is not {wanted}. For categories, add --kind {name}=categorical.")
        return [float(amount)]

    column = table.values(name)
    is_plain = not (column.words or yes_or_no or are_dates)
    return column.amounts if is_plain else table.parsed(name, column, parse, 1, np.float64)[:, 0]


class MeasurementPreprocessing(Preprocessing):
    kind: Literal["measurements"] = "measurements"
    columns: tuple[Measure, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return (sum(column.width for column in self.columns),)

    def loader(self, inputs: Inputs) -> Load:
        table = require_kind(inputs, Measurements).table
        matrix = np.concatenate([column.encode(table) for column in self.columns], 1)
        return lambda rows, _: matrix[rows]


@dataclass(frozen=True)
class Measurements(Inputs):
    table: Table
    columns: tuple[str, ...]
    kinds: Mapping[str, str] = field(default_factory=dict)

    kind = "measurements"
    preprocessing = MeasurementPreprocessing
    wanted = "a mapping with {columns}"
    are_values = True

    def __len__(self) -> int:
        return len(self.table)

    def take(self, rows: Rows) -> Self:
        return replace(self, table=self.table.take(rows))

    @classmethod
    def from_table(cls, table: Table, layout: Layout) -> Self:
        return cls(table, tuple(table.find(name) for name in layout.input), layout.kinds)

    @classmethod
    def from_value(cls, value: Any, layout: Layout) -> Self | None:
        return cls._from_row(value, layout) if isinstance(value, Mapping | pd.Series) else None

    @classmethod
    def _from_row(cls, row: Any, layout: Layout) -> Self:
        table = load_table({str(name): [cell] for name, cell in row.items()}, layout.missing)
        table = with_records_expanded(replace(table, decimal=layout.decimal), (*layout.input, *layout.unused))
        table = with_vectors_expanded(table, layout.reading.vectors, layout.input)
        return cls.from_table(table.recoded(layout.reading.codes).without_units(layout.reading.units), layout)

    def describe_columns(self, held_out: Iterable[Table]) -> list[dict[str, Any]]:
        described, held_out = [], list(held_out)
        for name in self.columns:
            column, categories = self.table.values(name), list[str]()
            if column.words or name in self.kinds or name in self.table.categories:
                measure = Measure.fit(self.table, name, self.kinds.get(name))
                categories = list(measure.categories)
                for table in held_out:
                    measure.encode(table)  # It raises for a cell that would stop training.
            else:
                for table in held_out:
                    _amounts(table, name, yes_or_no=False, are_dates=False)
            described.append({"name": name, "categories": categories, "gaps": bool(column.is_blank().any())})
        return described

    def digests(self) -> Digests:
        """Neither the order of the columns nor the spelling of a number matters."""
        columns = [self.table.values(name) for name in sorted(self.columns, key=folded)]
        runs = [
            _canonical_numbers(list(run)) if are_numbers else _canonical_texts(list(run))
            for are_numbers, run in groupby(columns, lambda column: not column.words)
        ]
        return digests_of("\x1f".join(row).encode() for row in zip(*runs, strict=True))

    def fit(
        self, config: Mapping[str, Any], image_size: int | None, whole_picture: bool = False
    ) -> MeasurementPreprocessing:
        measures = (Measure.fit(self.table, name, self.kinds.get(name)) for name in self.columns)
        return MeasurementPreprocessing(columns=tuple(measures))

    def view(self, row: int) -> View:
        table = self.table.take(np.array([row]))
        return View(values={name: _readable(table.values(name).cell(0)) for name in self.columns})

    def stored(self, store: Path) -> Sequence[str]:
        columns = [self.table.values(name).cells() for name in self.columns]
        return [json.dumps(cells) for cells in zip(*columns, strict=True)]

    @classmethod
    def restored(cls, stored: Sequence[str], layout: Layout, store: Path) -> Self:
        frame = pd.DataFrame([json.loads(text) for text in stored], columns=list(layout.input))
        return cls.from_table(load_table(frame), layout)

    @classmethod
    def from_upload(cls, body: bytes, layout: Layout, store: Path) -> tuple[str, str]:
        (stored,) = cls._from_row(uploads.json_row(body, layout.input), layout).stored(store)
        return uploads.case_id(stored.encode()), stored

    @classmethod
    def stored_view(cls, stored: str, layout: Layout) -> View:
        return View(values=dict(zip(layout.input, map(_readable, json.loads(stored)), strict=True)))

    @classmethod
    def stored_cells(cls, stored: str, layout: Layout, store: Path) -> Sequence[str]:
        return list(json.loads(stored))


def _readable(cell: str) -> str:
    """The cell, with a number of more than eight decimals rounded for display."""
    amount = number(cell) if len(cell.partition(".")[2]) > 8 else None
    return cell if amount is None else f"{amount:.0f}" if abs(amount) >= 1e6 else f"{amount:.6g}"


def _canonical_texts(columns: Sequence[Column]) -> Iterator[str]:
    """For each row, the canonical forms of its cells, joined."""
    cells = [column.mapped(_canonical).cells() for column in columns]
    return map("\x1f".join, zip(*cells, strict=True))


def _canonical_numbers(columns: Sequence[Column]) -> Iterator[str]:
    """As `_canonical_texts`, for columns of plain numbers, in bulk."""
    matrix, width = np.array([column.amounts for column in columns]).T, len(columns)
    step = 1 + 250_000 // width
    for start in range(0, len(matrix), step):
        codes, distinct = pd.factorize(matrix[start : start + step].ravel(), use_na_sentinel=False)
        ends = np.arange(0, len(codes) + 1, width, dtype=np.int32)
        rows = pyarrow.ListArray.from_arrays(ends, _twelve_digits(distinct + 0.0).take(codes))
        yield from compute.binary_join(rows, "\x1f").to_pylist()


def _twelve_digits(amounts: NDArray[np.float64]) -> Any:
    """Each number in the format `.12g`. Arrow writes a rounded one faster, unless it is tiny, huge or near a tie."""
    size = np.nan_to_num(np.abs(amounts)).clip(1e-5, 1e6)
    unit = 10.0 ** (11 - np.floor(np.log10(size)))
    digits = (size * unit).round()
    is_easy = (size >= 1e-4) & (size < 1e6) & (np.abs(size * unit - digits) < 0.499)
    others = [f"{amount:.12g}" if amount == amount else "" for amount in amounts[~is_easy].tolist()]
    texts = pyarrow.array(np.copysign(digits / unit, amounts), mask=~is_easy).cast(pyarrow.string())
    return compute.replace_with_mask(texts, ~is_easy, pyarrow.array(others, pyarrow.string()))


def _canonical(cell: str) -> str:
    """The form that is hashed. Numbers keep 12 digits, which saving in a spreadsheet program does not change."""
    amount = truth(cell) if number(cell) is None else number(cell)
    return folded(cell) if amount is None else f"{amount + 0.0:.12g}"
