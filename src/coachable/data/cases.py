"""Labelled cases, and a data set as their splits."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from coachable.data import splits
from coachable.inputs.kinds import Inputs, Texts
from coachable.schema import Schema
from coachable.tables.options import Layout
from coachable.tables.table import Column, Rows, Table


@dataclass(frozen=True, repr=False)
class Cases:
    """Inputs with their ids and the table rows that label them.

    Labels stay text until a model's schema reads them, so positions from two schemas never mix.
    """

    table: Table
    inputs: Inputs
    ids: list[str]

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<{len(self):,} cases of {self.table.name}>"

    def take(self, rows: Rows) -> "Cases":
        return Cases(self.table.take(rows), self.inputs.take(rows), [self.ids[row] for row in rows])

    def fingerprint(self) -> str:
        """Changes with any id or cell."""
        digest = hashlib.sha256(repr(self.ids).encode())
        for name, column in self.table.columns.items():
            digest.update(repr((name, column.texts)).encode() + column.codes.astype("<i8").tobytes())
        return digest.hexdigest()

    def groups(self, column: str | None) -> Rows:
        """A number per group, or else per text or id."""
        if column:
            return splits.group_codes(self.table.present(column))
        return splits.group_codes(Column.of_texts(self.inputs.texts if isinstance(self.inputs, Texts) else self.ids))

    def carve(self, shares: Mapping[str, float], target: str, group: str | None, seed: int) -> dict[str, "Cases"]:
        """Stratified splits with these shares. Cases of one group, or else of one id, stay together."""
        parts = splits.carve(splits.strata(self.table.values(target)), self.groups(group), shares, seed)
        return {name: self.take(rows) for name, rows in parts.items()}


@dataclass(frozen=True, repr=False)
class Data:
    """A schema and the cases of each split."""

    schema: Schema
    layout: Layout
    train: Cases
    val: Cases
    test: Cases
    calibration: Cases | None = None
    group: str | None = None
    task: tuple[str, str] | None = None
    """The name and data folder of the built-in task that this is."""
    preset: Mapping[str, object] = field(default_factory=dict)
    """The settings that the task's paper used."""

    @property
    def splits(self) -> dict[str, Cases]:
        named = {"train": self.train, "val": self.val, "test": self.test, "calibration": self.calibration}
        return {name: cases for name, cases in named.items() if cases is not None}

    def __repr__(self) -> str:
        sizes = ", ".join(f"{len(cases):,} {name}" for name, cases in self.splits.items())
        return f"<Data: {len(self.schema.concepts)} concepts → {self.schema.target.name!r}; {sizes}>"

    def with_calibration(self, share: float = 0.2) -> "Data":
        """The same data with a calibration split, taken out of the training split if there is none."""
        if self.calibration is not None:
            return self
        parts = self.train.carve({"calibration": share}, self.schema.target.name, self.group, seed=0)
        return replace(self, train=parts["train"], calibration=parts["calibration"])
