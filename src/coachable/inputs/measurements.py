"""Columns of numbers and categories as inputs."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coachable._utils import limits
from coachable._utils.console import log
from coachable._utils.spelling import cased_key, folded, number, truth, value_key
from coachable.errors import InputError, listed
from coachable.inputs import uploads
from coachable.inputs.base import Digests, Inputs, Load, Preprocessing, View, digests_of, require_kind
from coachable.schema import Keyed
from coachable.tables.load import load_table
from coachable.tables.nested import with_records_expanded, with_vectors_expanded
from coachable.tables.options import Layout
from coachable.tables.table import Rows, Table


class Measure(Keyed):
    """How one column becomes numbers."""

    name: str
    categories: tuple[str, ...] = ()
    """Each has an input of its own. Without any, the column is one standardised number."""
    yes_or_no: bool = False
    mean: float = 0.0
    std: float = 1.0
    gaps: bool = False
    """Whether training had gaps. A further input then marks them."""
    keeps_case: bool = False

    added = ("keeps_case",)

    @classmethod
    def fit(cls, table: Table, name: str, kind: str | None = None) -> "Measure":
        column = table.values(name)
        texts, gaps = [text for text in column.texts if text], bool(column.is_blank().any())
        yes_or_no = bool(texts) and all(truth(text) is not None for text in texts)
        yes_or_no &= {truth(text) for text in texts} == {True, False} and any(number(t) is None for t in texts)
        words = sum(number(text) is None for text in texts)
        # A stray word among numbers is an error, not a reason to make each number a category.
        is_numeric = kind in ("continuous", "ordinal") if kind else yes_or_no or 2 * words <= len(texts)
        if not is_numeric:
            categories = sorted(set(map(table.key(name), texts)))
            limits.CATEGORIES.check(len(categories), f"The input column {name!r}")
            return cls(name=name, categories=tuple(categories), gaps=gaps, keeps_case=folded(name) in table.cased)
        amounts = cls(name=name, yes_or_no=yes_or_no)._amounts(table)
        known = amounts[np.isfinite(amounts)] if texts else np.zeros(1)
        if np.abs(known).max() > 1e100:
            raise table.error(int(np.nanargmax(np.abs(amounts))), name, "the number is too large. See --missing.")
        spread = float(known.std()) if np.ptp(known) else 1.0
        return cls(name=name, yes_or_no=yes_or_no, mean=float(known.mean()), std=spread, gaps=gaps)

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
            encoded[:, 0] = np.nan_to_num((self._amounts(table) - self.mean) / self.std)
            return encoded
        known = {category: position for position, category in enumerate(self.categories)}
        key = cased_key if self.keeps_case else value_key
        positions = np.array([known.get(key(text), -1) for text in column.texts])[column.codes]
        encoded[positions >= 0, positions[positions >= 0]] = 1
        if new := [text for text in column.texts if text and key(text) not in known]:
            log.warning("Training never saw %s in column %r, so that counts as no category.", listed(new), self.name)
        return encoded

    def _amounts(self, table: Table) -> NDArray[np.float64]:
        def parse(text: str) -> list[float]:
            amount = truth(text) if self.yes_or_no else number(text)
            if amount is None and self.yes_or_no:
                raise InputError(f"{text!r} is neither yes nor no.")
            if amount is None:
                raise InputError(f"{text!r} is not a number. For categories, add --kind {self.name}=categorical.")
            return [float(amount)]

        return table.parsed(self.name, table.values(self.name), parse, 1, np.float64)[:, 0]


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
        return cls.from_table(with_vectors_expanded(table, layout.reading.vectors, layout.input), layout)

    def describe_columns(self, held_out: Iterable[Table]) -> list[dict[str, Any]]:
        measures = self.fit({}, None).columns
        for table in held_out:
            for measure in measures:
                measure.encode(table)  # A cell that would stop training stops this too.
        return [measure.model_dump(mode="json", include={"name", "categories", "gaps"}) for measure in measures]

    def digests(self) -> Digests:
        """Neither the order of the columns nor the spelling of a number matters."""
        columns = [self.table.values(name) for name in sorted(self.columns, key=folded)]
        cells = [column.respelt([_canonical(text) for text in column.texts]).cells() for column in columns]
        return digests_of("\x1f".join(row).encode() for row in zip(*cells, strict=True))

    def fit(
        self, config: Mapping[str, Any], image_size: int | None, whole_picture: bool = False
    ) -> MeasurementPreprocessing:
        measures = (Measure.fit(self.table, name, self.kinds.get(name)) for name in self.columns)
        return MeasurementPreprocessing(columns=tuple(measures))

    def view(self, row: int) -> View:
        table = self.table.take(np.array([row]))
        return View(values={name: _readable(table.values(name).cells()[0]) for name in self.columns})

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
    """A computed number has more decimals than anyone reads."""
    amount = number(cell) if len(cell.partition(".")[2]) > 8 else None
    return cell if amount is None else f"{amount:.0f}" if abs(amount) >= 1e6 else f"{amount:.6g}"


def _canonical(cell: str) -> str:
    """Twelve digits survive a trip through any spreadsheet."""
    amount = truth(cell) if number(cell) is None else number(cell)
    return folded(cell) if amount is None else f"{amount + 0.0:.12g}"
