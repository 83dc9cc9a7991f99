"""Cross-validation: a data set as K data sets, in which every case is tested once."""

from dataclasses import replace

import numpy as np

from coachable._utils.spelling import value_key
from coachable.data import splits
from coachable.data.cases import Cases, Data
from coachable.data.read import unchecked_cases
from coachable.errors import InputError
from coachable.tables.table import Column, Rows

_PARTS_PER_VALIDATION = 7
"""A seventh of the cases that a fold does not test are its validation split."""
_MOST_GIVEN = 50


def folds(data: Data, by: int | str) -> list[Data]:
    """Pool all splits, and divide them into so many stratified folds of whole groups, or by a column's values.

    No fold learns from a group that it tests. All folds keep the data's schema.
    """
    cases = _pooled(data)
    keys = cases.group_keys(data.schema.target.name, data.group, data.coarse)
    strata = splits.strata(cases.table.values(data.schema.target.name))
    if isinstance(by, str):
        fold_of_row = _given(cases, by)
    elif (groups := len(np.unique(keys))) < max(by, 4):
        raise InputError(f"{len(cases):,} rows in {groups:,} groups are too few for {by} folds.")
    else:
        fold_of_row = splits.deal(keys, strata, by, f"{data.split_seed} folds")

    def fold(number: int) -> Data:
        rest = np.flatnonzero(~np.isin(keys, keys[fold_of_row == number]))
        if len(np.unique(keys[rest])) < 2:
            raise InputError(f"One fold of {by!r} leaves nothing to learn from, since its groups cover the others.")
        is_val = splits.deal(keys[rest], strata[rest], _PARTS_PER_VALIDATION, f"{data.split_seed} {number}") == 0
        train, val, test = map(cases.take, (rest[~is_val], rest[is_val], np.flatnonzero(fold_of_row == number)))
        return replace(data, train=train, val=val, test=test, calibration=None, source=None)

    return [fold(number) for number in np.unique(fold_of_row).tolist()]


def _given(cases: Cases, name: str) -> Rows:
    column = cases.whole_table.present(name)
    if (blank := int(column.is_blank().sum())) > 0:
        raise InputError(f"{name!r} is blank in {blank:,} of {len(cases):,} rows, but every case needs a fold.")
    fold_of_row = column.mapped(value_key).codes
    if not 2 <= (count := len(np.unique(fold_of_row))) <= _MOST_GIVEN:
        raise InputError(f"A column of folds or sites has 2 to {_MOST_GIVEN} values, and {name!r} has {count:,}.")
    return fold_of_row


def _pooled(data: Data) -> Cases:
    if data.task:
        raise InputError("A task has its paper's splits, so it cannot be divided into folds.")
    first, tables = data.train.whole_table, [cases.whole_table for cases in data.splits.values()]
    names = [name for name in first.columns if all(table.has(name) for table in tables)]
    pooled = replace(
        first,
        columns={name: Column.concatenate([table.text(name) for table in tables]) for name in names},
        lines=np.concatenate([table.lines for table in tables]),
        positions=np.concatenate([table.positions for table in tables]),
    )
    if all(table.objects is first.objects for table in tables):  # Only the parts of one table share this mapping.
        return unchecked_cases(pooled, data.layout)

    def reads_alike(name: str) -> bool:
        return pooled.values(name).cells() == [cell for table in tables for cell in table.values(name).cells()]

    lacks_columns = set(data.train.table.columns) - {*names, data.layout.split}
    if len({cases.images for cases in data.splits.values()}) > 1:
        raise InputError("The splits' tables have their images in different folders. For folds, put all cases in one.")
    if first.objects or lacks_columns or not all(map(reads_alike, filter(data.train.table.has, names))):
        raise InputError("The splits' tables differ in their columns or notation. For folds, put all cases in one.")
    pooled = replace(pooled, name="the pooled tables", positions=np.arange(len(pooled)), path=None, sha256=None)
    return unchecked_cases(pooled, data.layout)
