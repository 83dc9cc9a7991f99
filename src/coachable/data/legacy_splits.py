"""The splits that checkpoints and comparison runs of format version 1 were made on. Nothing here may change."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from coachable._utils.spelling import folded
from coachable.data.cases import Cases, Data
from coachable.data.read import complete
from coachable.data.splits import strata
from coachable.errors import InputError
from coachable.tables.table import Column


def with_legacy_splits(data: Data, calibration: bool = False) -> Data:
    """The same cases, divided as version 1 divided them. With `calibration`, as it did for a guarantee."""
    if data.source:
        given, options = data.source
        lacking = {name: 0.15 for name in ("val", "test") if name not in given}
        parts = _carve(given["train"], lacking, data, options.split_seed)
        data = complete({**given, **parts}, data.layout, options)
    if calibration and data.calibration is None:
        parts = _carve(data.train, {"calibration": 0.2}, data, seed=0)
        data = replace(data, train=parts["train"], calibration=parts["calibration"]).without_calibration_overlap()
    return replace(data, is_legacy=True)


def _carve(cases: Cases, shares: Mapping[str, float], data: Data, seed: int) -> dict[str, Cases]:
    """Walk the groups stratum by stratum, and hand each to the split that is furthest below its share."""
    if name := data.group or (data.layout.input[0] if data.layout.input_kind == "text" else None):
        column = cases.table.present(name) if data.group else cases.table.text(name)
    else:
        column = Column.of_texts(cases.ids)
    codes = Column([folded(text) for text in column.texts], column.codes).merged().codes
    groups = np.where(column.is_blank(), len(codes) + np.arange(len(codes)), codes)
    _, first_rows, group_of_row, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    stratum_of_group = strata(cases.table.values(data.schema.target.name))[first_rows]

    wanted = {"train": 1 - sum(shares.values()), **shares}
    held, split_of_group = [0] * len(wanted), np.zeros(len(sizes), dtype=int)
    dealt, previous = 0, None
    for group in np.lexsort((np.random.default_rng(seed).random(len(sizes)), stratum_of_group)).tolist():
        size, stratum = int(sizes[group]), stratum_of_group[group]
        dealt += size
        lacks = [share * dealt - count for share, count in zip(wanted.values(), held, strict=True)]
        split = lacks.index(max(lacks)) if stratum == previous else 0
        split_of_group[group], previous = split, stratum
        held[split] += size
    if not all(held):
        raise InputError("A run of format version 1 cannot have been made on so few rows.")
    return {name: cases.take(np.flatnonzero(split_of_group[group_of_row] == i)) for i, name in enumerate(wanted)}
