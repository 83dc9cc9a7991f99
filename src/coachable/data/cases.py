"""Labelled cases, and a data set as their splits."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coachable._utils.console import log
from coachable._utils.spelling import value_key
from coachable.data import splits
from coachable.data.identity import connected, group_hash, hashes
from coachable.errors import listed
from coachable.inputs.kinds import Digests, Images, Inputs, Measurements
from coachable.options import Ambiguity, DataOptions
from coachable.schema import Schema
from coachable.tables.layout import RATER_COLUMN, REVIEWER_COLUMN, Layout
from coachable.tables.table import Rows, Table

Mask: TypeAlias = NDArray[np.bool_]

_MOST_CHANCE_MATCHES = 0.05
"""Measurements are coarse if a new case is more likely than this to equal a known one by chance."""
_FEW_INPUTS = 5
"""Pictures or texts are coarse if there are at most this many different ones."""


@dataclass(frozen=True, repr=False)
class Cases:
    """Inputs with their ids and the table rows that label them.

    Labels stay text until a model's schema reads them, so the same cases serve models whose values differ in order.
    """

    table: Table
    inputs: Inputs
    ids: list[str]
    images: str | None = None
    """The folder in which the table's relative paths start."""
    unused: Table | None = None
    """The columns that were ignored or set aside, row for row."""

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<{len(self):,} cases of {self.table.name}>"

    @cached_property
    def digests(self) -> Digests:
        """A hash of each case's input. Images are read for it, so `take` and `without` pass it on."""
        return self.inputs.digests()

    @property
    def whole_table(self) -> Table:
        """With the unused columns too."""
        return replace(self.table, columns=self.table.columns | self.unused.columns) if self.unused else self.table

    @property
    def rated_by(self) -> list[str]:
        """Whose exported answers each row holds, joined by semicolons."""
        table = self.whole_table
        columns = [table.text(name).cells() for name in (REVIEWER_COLUMN, RATER_COLUMN) if table.has(name)]
        return ["; ".join(filter(None, row)) for row in zip([""] * len(self), *columns, strict=True)]

    def take(self, rows: Rows) -> "Cases":
        inputs, unused = self.inputs.take(rows), None if self.unused is None else self.unused.take(rows)
        # Measurements may be read from this same table, whose rows are then taken only once.
        is_shared = getattr(self.inputs, "table", None) is self.table
        table = inputs.table if is_shared and isinstance(inputs, Measurements) else self.table.take(rows)
        taken = Cases(table, inputs, [self.ids[row] for row in rows], self.images, unused)
        return self._passing_digests(taken, rows)

    def without(self, columns: tuple[str, ...]) -> "Cases":
        """With these columns among the unused ones."""
        dropped = {self.table.find(name): self.table.text(name) for name in columns if self.table.has(name)}
        if not dropped:
            return self
        unused = replace(self.table, columns=(self.unused.columns if self.unused is not None else {}) | dropped)
        return self._passing_digests(replace(self, table=self.table.without(columns), unused=unused), slice(None))

    def _passing_digests(self, part: "Cases", rows: Rows | slice) -> "Cases":
        if "digests" in vars(self):
            vars(part)["digests"] = self.digests[rows]
        return part

    def problems(self, column: str) -> dict[int, str]:
        """By row, why its input cannot be read, with the row's place. `column` is that of a single input."""
        table, found = self.table, dict[int, str]()
        for name, rows, inputs in self.inputs.split_up(column):
            if isinstance(inputs, Images) and len(inputs.absent()) == len(inputs) > 1:
                problem = (
                    f"there is no file {inputs.sources[0]!s}, nor any of the others. Give their folder in --images."
                )
                raise table.error(rows[0], name, problem)
            found |= {
                int(rows[row]): str(table.error(rows[row], name, text)) for row, text in inputs.problems().items()
            }
        return found

    def table_fingerprint(self) -> str:
        """Changes with any id or cell."""
        digest = hashlib.sha256(repr(self.ids).encode())
        for name, column in self.table.columns.items():
            digest.update(repr((name, column.texts)).encode() + column.codes.astype("<i8").tobytes())
        return digest.hexdigest()

    def fingerprint(self) -> str:
        """Changes with any id, cell or input."""
        return hashlib.sha256(self.table_fingerprint().encode() + self.digests.astype("<u8").tobytes()).hexdigest()

    def is_coarse(self) -> bool:
        """Whether the inputs have so few values that different cases are often equal."""
        distinct = len(np.unique(self.digests))
        if not isinstance(self.inputs, Measurements) or len(self) < 2:
            return distinct <= min(_FEW_INPUTS, len(self) / 5)
        matches = float(distinct)  # Expected for a new case, if the columns are independent.
        for name in self.inputs.columns:
            counts = np.bincount(self.inputs.table.values(name).codes)
            matches *= float((counts * (counts - 1)).sum()) / (len(self) * (len(self) - 1))
            if matches <= _MOST_CHANCE_MATCHES:
                break
        return matches > _MOST_CHANCE_MATCHES

    def group_hashes(self, group: str | None) -> Digests:
        """A hash of each case's value in the group column, and 0 where it has none."""
        if not group or not self.table.has(group):
            return np.zeros(len(self), dtype=np.uint64)
        column = self.table.present(group)
        return np.array([*map(group_hash, column.texts)], dtype=np.uint64)[column.codes]

    def in_groups(self, group: str | None, hashes: Digests) -> Mask:
        return np.isin(self.group_hashes(group), hashes[hashes != 0])

    def in_rows(self, sha256: str | None, sheet: str | None, positions: Rows) -> Mask:
        """Which cases are these rows of the file with this hash."""
        is_that_file = sha256 is not None and (sha256, sheet) == (self.table.sha256, self.table.sheet)
        return np.isin(self.table.positions, positions) & is_that_file

    def repeats(self, other: "Cases", coarse: bool) -> Mask:
        """Which cases are also among the others: by their input, or where that is coarse by their row in one file."""
        if coarse:
            return self.in_rows(other.table.sha256, other.table.sheet, other.table.positions)
        return np.isin(self.digests, other.digests)

    def group_keys(self, target: str, group: str | None, coarse: bool) -> Digests:
        """A hash that is equal for cases with the same group, id or input, which must stay in one split.

        Equal coarse inputs are different cases, so their hash also has the target and a running number.
        """
        own = self.digests
        if coarse:
            column = self.table.values(target)
            own = own ^ hashes(map(value_key, column.texts))[column.codes]
            own = own ^ hashes(map(str, pd.Series(own).groupby(own).cumcount()))
        return self._linked(own, group)

    def group_numbers(self, group: str | None) -> Rows:
        """The same groups, numbered from 0. Cases of different groups count as independent."""
        own = hashes(self.ids) if self.is_coarse() else self.digests
        return np.unique(self._linked(own, group), return_inverse=True)[1]

    def _linked(self, own: Digests, group: str | None) -> Digests:
        groups = self.group_hashes(group)
        links = [own, pd.factorize(np.array(self.ids, object))[0], *self.inputs.links()]
        return connected(np.where(groups == 0, own, groups), links)

    def carve(
        self, shares: Mapping[str, float], target: str, group: str | None, seed: int, coarse: bool = False
    ) -> dict[str, "Cases"]:
        """Splits of whole groups with about these shares. The rest is "train"."""
        parts = splits.carve(self.group_keys(target, group, coarse), shares, seed)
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
    split_seed: int = 0
    coarse: bool = False
    """Whether different cases often have equal inputs by chance, as with a few yes-or-no measurements."""
    source: tuple[Mapping[str, Cases], DataOptions] | None = None
    """The splits that were given and the options, if further splits were drawn from them."""
    task: tuple[str, str] | None = None
    """The name and data folder of the built-in task that this is."""
    ambiguities: tuple[Ambiguity, ...] = ()
    """Only `inspect` gets data that has any. Each was read in one of its ways."""
    preset: Mapping[str, object] = field(default_factory=dict)
    """The settings that the task's paper used."""

    @property
    def group(self) -> str | None:
        return self.layout.group

    @property
    def splits(self) -> dict[str, Cases]:
        named = {"train": self.train, "val": self.val, "test": self.test, "calibration": self.calibration}
        return {name: cases for name, cases in named.items() if cases is not None}

    @property
    def given(self) -> Mapping[str, Cases]:
        """The splits as they were given, before any were drawn from the training rows."""
        return self.source[0] if self.source else self.splits

    @cached_property
    def given_tables(self) -> list[Table]:
        """The rows of all splits in as few tables as they came in, without the unused columns."""
        return [cases.table.without(self.layout.unused) for cases in self.given.values()]

    @property
    def sizes(self) -> str:
        return ", ".join(f"{len(cases):,} {name}" for name, cases in self.splits.items())

    def __repr__(self) -> str:
        return f"<Data: {len(self.schema.concepts)} concepts → {self.schema.target.name!r}; {self.sizes}>"

    def with_calibration(self, share: float = 0.2) -> "Data":
        """The same data with a calibration split, taken out of the training split if there is none."""
        if self.calibration is not None:
            return self
        target = self.schema.target.name
        parts = self.train.carve({"calibration": share}, target, self.group, self.split_seed, self.coarse)
        kept = {value_key(text) for text in parts["train"].table.values(target).texts}
        lost = [text for text in self.train.table.values(target).texts if value_key(text) not in kept]
        if lost and not self.schema.target.is_numeric:
            log.warning("The calibration split drew every training row of %s, so that cannot be learnt.", listed(lost))
        return replace(self, train=parts["train"], calibration=parts["calibration"]).without_calibration_overlap()

    def calibration_overlap(self) -> dict[str, Mask]:
        """For each other split, which calibration cases share an input or a group with it."""
        cases = self.splits["calibration"]
        return {
            name: cases.repeats(other, self.coarse) | cases.in_groups(self.group, other.group_hashes(self.group))
            for name, other in self.splits.items()
            if name != "calibration"
        }

    def without_calibration_overlap(self) -> "Data":
        shared = np.any(list(self.calibration_overlap().values()), axis=0)
        if shared.any():
            log.warning("Left out %d calibration cases that share an input or group with another split.", shared.sum())
        return replace(self, calibration=self.splits["calibration"].take(np.flatnonzero(~shared)))
