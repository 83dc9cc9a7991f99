"""Dividing rows into training, validation, test and calibration splits."""

from collections.abc import Mapping

import numpy as np

from coachable._utils.spelling import folded, number, value_key
from coachable.errors import InputError
from coachable.tables.table import Column, Rows, Table

_SPELLINGS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation", "validate", "dev", "development"),
    "test": ("test", "testing"),
    "calibration": ("calibration", "calib", "cal"),
}
SPLIT_NAMES = {spelling: split for split, spellings in _SPELLINGS.items() for spelling in spellings}


def names_splits(column: Column) -> bool:
    """Whether most rows name a split. A misspelt one is then an error, and no reason to make new splits."""
    if len(column.texts) > 50:
        return False
    names = [SPLIT_NAMES.get(folded(text)) for text in column.texts]
    return "train" in names and bool(np.array([name is not None for name in names])[column.codes].mean() > 0.5)


def by_column(table: Table, name: str) -> dict[str, Rows]:
    """The rows of each split that a column names."""
    column = table.text(name)
    for code, text in enumerate(column.texts):
        if folded(text) not in SPLIT_NAMES:
            raise table.error_at(name, column, code, f"{text!r} is not one of {', '.join(_SPELLINGS)}.")
    splits = np.array([SPLIT_NAMES[folded(text)] for text in column.texts])[column.codes]
    return {split: np.flatnonzero(splits == split) for split in _SPELLINGS if split in splits}


def group_codes(column: Column) -> Rows:
    """A number per group. A blank belongs to no group, so each gets its own."""
    codes = Column([folded(text) for text in column.texts], column.codes).merged().codes
    return np.where(column.is_blank(), len(codes) + np.arange(len(codes)), codes)


def strata(target: Column) -> Rows:
    """The classes; for a target with many different numbers, its deciles."""
    numbers = [number(text) for text in target.texts]
    if len(numbers) <= 20 or None in numbers:
        return Column([value_key(text) for text in target.texts], target.codes).merged().codes
    amounts = np.array(numbers, dtype=float)[target.codes]
    return np.searchsorted(np.quantile(amounts, np.linspace(0.1, 0.9, 9)), amounts)


def carve(strata: Rows, groups: Rows, shares: Mapping[str, float], seed: int) -> dict[str, Rows]:
    """Take these shares out of the rows, evenly from each stratum and by whole groups. The rest is "train"."""
    wanted = {"train": 1 - sum(shares.values()), **shares}
    _, first_rows, group_of_row, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    # Walk the groups stratum by stratum, and hand each to the split that is furthest below its share.
    order = np.lexsort((np.random.default_rng(seed).random(len(sizes)), strata[first_rows]))
    held, split_of_group = [0] * len(wanted), np.zeros(len(sizes), dtype=int)
    dealt, previous = 0, None
    for group, size, stratum in zip(
        order.tolist(), sizes[order].tolist(), strata[first_rows][order].tolist(), strict=True
    ):
        dealt += size
        lacks = [share * dealt - count for share, count in zip(wanted.values(), held, strict=True)]
        split = lacks.index(max(lacks)) if stratum == previous else 0  # Training sees every stratum.
        split_of_group[group], previous = split, stratum
        held[split] += size
    if not all(held):
        raise InputError(
            f"{len(groups):,} rows in {len(sizes):,} groups are too few to divide into "
            f"{', '.join(wanted)} splits. Add rows, or name the splits with --split, --val and --test."
        )
    return {name: np.flatnonzero(split_of_group[group_of_row] == i) for i, name in enumerate(wanted)}
