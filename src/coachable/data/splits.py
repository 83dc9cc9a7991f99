"""Dividing rows into training, validation, test and calibration splits."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from coachable._utils.console import log
from coachable._utils.spelling import folded, value_key
from coachable.data.identity import hashes
from coachable.errors import InputError
from coachable.inputs.kinds import Digests
from coachable.tables.table import Column, Rows, Table

_SPELLINGS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation", "validate", "dev", "development"),
    "test": ("test", "testing"),
    "calibration": ("calibration", "calib", "cal"),
}
SPLIT_NAMES = {spelling: split for split, spellings in _SPELLINGS.items() for spelling in spellings}


def is_held_out(cell: object) -> bool:
    """Whether a cell of the split column keeps its case from all learning."""
    return SPLIT_NAMES.get(folded(str(cell))) in ("test", "calibration")


def names_splits(column: Column) -> bool:
    """Whether most rows name a split. A misspelt name among them is reported later."""
    if not 0 < len(column.words) <= 50:
        return False
    names = column.mapped(lambda text: SPLIT_NAMES.get(folded(text), ""))
    return "train" in names.texts and bool(names.is_blank().mean() < 0.5)


def by_column(table: Table, name: str) -> dict[str, Rows]:
    """The rows of each split that a column names."""
    column = table.text(name)
    for code, text in enumerate(column.texts):
        if folded(text) not in SPLIT_NAMES:
            remedy = f"If it is a code, say what each means, as in --split-codes {text}=train,…" if text else ""
            problem = f"{text!r} is not one of {', '.join(_SPELLINGS)}. {remedy}"
            raise table.error_at(name, column, code, problem.strip())
    splits = np.array([SPLIT_NAMES[folded(text)] for text in column.texts])[column.codes]
    return {split: np.flatnonzero(splits == split) for split in _SPELLINGS if split in splits}


def strata(target: Column) -> Rows:
    """The classes; for a target with many different numbers, its deciles."""
    if len(target.texts) <= 20 or np.isnan(target.amounts).any():
        return target.mapped(value_key).codes
    return np.searchsorted(np.quantile(target.amounts, np.linspace(0.1, 0.9, 9)), target.amounts)


def carve(keys: Digests, shares: Mapping[str, float], seed: int) -> dict[str, Rows]:
    """Give each key to a split, with these shares as the probabilities. The rest is "train".

    A key's split follows from the key and the seed alone, so adding rows moves no others. That rules out
    stratifying: each class is divided in these shares on average only.
    """
    names = [*shares, "train"]
    distinct, group_of_row = np.unique(keys, return_inverse=True)
    if len(distinct) < len(names):
        raise InputError(
            f"{len(keys):,} rows in {len(distinct):,} groups are too few to divide into {', '.join(names)} splits. "
            "Rows with equal inputs count as one group. Add rows, or name the splits with --split, --val and --test."
        )
    draws = _uniform(distinct, f"{seed} {' '.join(shares)}")
    split_of_group = np.searchsorted(np.cumsum(list(shares.values())), draws)
    for empty in np.setdiff1d(np.arange(len(names)), split_of_group):
        in_largest = np.flatnonzero(split_of_group == np.bincount(split_of_group).argmax())
        split_of_group[in_largest[draws[in_largest].argmin()]] = empty
        log.warning("The %s split drew no rows, so it was lent some. They may move when rows are added.", names[empty])
    return {name: np.flatnonzero(split_of_group[group_of_row] == i) for i, name in enumerate(names)}


def deal(keys: Digests, strata: Rows, count: int, seed: str) -> Rows:
    """Each row's part, from 0 to `count` - 1. Groups are sorted by stratum and size, and dealt out in turn."""
    distinct, group_of_row, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    mean_stratum = np.bincount(group_of_row, strata) / sizes
    order = np.lexsort((_uniform(distinct, seed), sizes, mean_stratum))
    return np.argsort(order)[group_of_row] % count


def _uniform(keys: Digests, seed: str) -> NDArray[np.float64]:
    """A number from 0 to 1 for each key."""
    return hashes(f"{seed} {key}" for key in keys.tolist()) / 2.0**64
