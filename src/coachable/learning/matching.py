"""From a table to reports about a model's cases. A row finds its case by its input, or else by its id."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coachable._utils.console import log
from coachable._utils.spelling import folded
from coachable._utils.text import counted
from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.seeds import content_seeds
from coachable.data import splits
from coachable.data.cases import Cases
from coachable.data.identity import CaseKey, case_keys
from coachable.data.labels import concept_slots, has_concept, is_rated, parse_column, per_slot
from coachable.data.new_cases import InputSource, inputs_and_table
from coachable.data.ratings import Ratings
from coachable.errors import InputError
from coachable.inputs.base import Digests, Inputs
from coachable.model.model import Model
from coachable.model.provenance import HELD_OUT, Origin, packed, unpacked
from coachable.model.records import LEARNT_SPLITS, Known, Records, Reports
from coachable.schema import Concept, Schema
from coachable.tables.load import TableSource
from coachable.tables.table import Rows, Table

WEIGHT_COLUMN = "label weight"
"""In a table of cases, how much each label counts, from 0 to 1."""
_UNKNOWN, _HELD_OUT, _AMBIGUOUS = -1, -2, -3


@dataclass(frozen=True)
class Told:
    """A table's rows as reports that do not know their cases yet."""

    ratings: Ratings
    reports: Reports
    digests: Digests | None
    """None where the table does not hold the inputs."""
    features: Callable[[Rows], NDArray[np.float32]]
    groups: Digests
    """0 where a row has none."""
    is_held_out: np.ndarray
    """Where the table itself marks a row so."""
    store: str = ""
    """The id of the store that the rows come from. They then take the place of all that came from it earlier."""

    @classmethod
    def of_store(
        cls,
        schema: Schema,
        store: str,
        ids: list[str],
        digests: Digests,
        features: NDArray[np.float32],
        slots: NDArray[np.float32],
        labels: Sequence[str | float | None],
        weights: ArrayLike,
        raters: list[str],
        groups: Digests,
        is_held_out: NDArray[np.bool_],
    ) -> Self:
        """A row per case and person, and one that says nothing for each other case."""
        label = np.array([np.nan if own is None else _label(schema.target, str(own))[0] for own in labels], np.float32)
        reports = Reports.unlabelled(np.full(len(ids), _UNKNOWN), slots, raters)
        reports = replace(reports, label=label, weight=np.asarray(weights, np.float32))
        ratings = Ratings(ids, slots, False, raters)
        return cls(ratings, reports, digests, features.__getitem__, groups, is_held_out, store)

    @classmethod
    def of_answers(
        cls, model: Model, source: TableSource, images: str | PathLike[str] | None, rater: str | None
    ) -> Self:
        """The table need not hold the inputs, and its labels are ignored. A row that says nothing is a withdrawal."""
        ratings = model.ratings(source, rater)
        if rater and not ratings.raters:
            raise InputError(f"The table of answers has no column {rater!r} to name the raters.")
        try:
            _, inputs, table = inputs_and_table(source, model.layout, images)
            inputs.digests()
        except InputError:
            inputs, table = None, None
        reports = Reports.unlabelled(np.full(len(ratings.ids), _UNKNOWN), ratings.slots, ratings.raters)
        reports = replace(reports, weight=np.asarray(np.isfinite(ratings.slots).any(1), np.float32))
        return cls(ratings, reports, *_of_inputs(model, inputs, ratings.ids, table))

    @classmethod
    def of_cases(cls, model: Model, source: InputSource, images: str | PathLike[str] | None, rater: str | None) -> Self:
        """Each has its input, and perhaps a label or ratings."""
        schema, (ids, inputs, table) = model.schema, inputs_and_table(source, model.layout, images)
        table = source.table if isinstance(source, Cases) else table
        if rater and not (table and table.has(rater)):
            raise InputError(f"The table of cases has no column {rater!r} to name the raters.")
        slots = np.full((len(ids), schema.slots), np.float32("nan")) if table is None else concept_slots(table, schema)
        raters = table.text(rater).cells() if table and rater else None
        reports = Reports.unlabelled(np.full(len(ids), _UNKNOWN), slots, raters)
        if table and table.has(schema.target.name):
            reports = replace(
                reports, label=parse_column(table, schema.target.name, partial(_label, schema.target), 1)[:, 0]
            )
        elif table and not any(has_concept(table, concept) for concept in schema.concepts):
            log.warning(
                "%s has no column %r and no concept, so its cases count as unlabelled.", table.name, schema.target.name
            )
        if table and table.has(WEIGHT_COLUMN):
            weights = parse_column(table, WEIGHT_COLUMN, Concept(name=WEIGHT_COLUMN, kind="continuous").encode, 1)
            reports = replace(reports, weight=np.nan_to_num(weights[:, 0], nan=1).clip(0, 1))
        return cls(Ratings(ids, slots, False, raters), reports, *_of_inputs(model, inputs, ids, table))


def _label(target: Concept, text: str) -> list[float]:
    if target.is_numeric:
        return target.encode(text)
    try:
        return [target.position(text)]
    except InputError as error:
        raise InputError(f"{error} If it is a new class, add it with --new-class {text!r}.") from None


def _of_inputs(
    model: Model, inputs: Inputs | None, ids: list[str], table: Table | None
) -> tuple[Digests | None, Callable[[Rows], NDArray[np.float32]], Digests, np.ndarray]:
    """The fields of `Told` that come from the inputs and from the columns of groups and splits."""
    groups, is_held_out = np.zeros(len(ids), dtype=np.uint64), np.zeros(len(ids), dtype=bool)

    def features(rows: Rows) -> NDArray[np.float32]:
        assert inputs is not None
        return np.array(model.encoder.features(inputs.take(rows)))

    if table is not None and inputs is not None:
        groups = Cases(table, inputs, ids).group_hashes(model.layout.group)
        if (column := model.layout.split) and table.has(column):
            is_held_out = table.text(column).where(splits.is_held_out)
    return None if inputs is None else inputs.digests(), features, groups, is_held_out


def with_told(model: Model, records: Records, told: Told) -> Records:
    """With the table's new cases, and its reports in place of what the same people said of the same cases before."""
    case, store = by_id(records, told.ratings) if told.digests is None else _by_content(records, told), told.store
    if len(unclear := np.flatnonzero(case == _AMBIGUOUS)):
        raise InputError(
            f"The id {told.ratings.ids[unclear[0]]!r} fits different cases in two splits, as row numbers do when the "
            "splits came in several tables. Add the input columns to the table of answers."
        )
    case[(case == _UNKNOWN) & told.is_held_out] = _HELD_OUT
    if told.digests is not None and len(rows := np.flatnonzero(case == _UNKNOWN)):
        keys = case_keys(told.digests, told.ratings.ids, records.is_coarse)
        first = {keys[row]: row for row in rows[::-1]}
        distinct = np.sort([*first.values()])
        start = records.start("new") + len(records.batches)
        case[rows] = start + distinct.searchsorted([first[keys[row]] for row in rows])
        records = _with_new_cases(model.schema, records, told, distinct)
    if not store and not (case >= 0).any():
        raise InputError(
            "None of the rows can be used. They must be about training or validation cases, or about new cases "
            "whose inputs the table holds. Test and calibration cases stay held out."
        )
    if not store and (left_out := int((case < 0).sum())):
        log.info("Left out %s about test, calibration or unknown cases.", counted(left_out, "row"))
    new = replace(told.reports, case=case, store=np.full(len(case), store)).take(case >= 0)
    earlier = records.reports.take(records.reports.store != store) if store else records.reports
    reports = _without_replaced(model.schema, earlier, new).joined(new)
    reports = reports.take(np.isfinite(reports.slots).any(1) | np.isfinite(reports.label))
    return _with_origin(replace(records, reports=reports))


def by_id(records: Records, ratings: Ratings) -> Rows:
    """Each rating's case, or a negative number."""
    case, digests = np.full(len(ratings.ids), _UNKNOWN), np.zeros(len(ratings.ids), dtype=np.uint64)
    for name in filter(records.known.__contains__, ("train", *HELD_OUT)):  # The last wins.
        known = records.known[name]
        cases, rows = ratings.join(known.ids)
        is_other = records.is_coarse | (digests[rows] != known.digests[cases])
        is_other &= ~np.isin(case[rows], (_UNKNOWN, _HELD_OUT))
        case[rows] = cases + records.start(name) if name in LEARNT_SPLITS else _HELD_OUT
        digests[rows] = known.digests[cases]
        case[rows[is_other]], digests[rows[is_other]] = _AMBIGUOUS, 0
    return case


def _by_content(records: Records, told: Told) -> Rows:
    assert told.digests is not None
    found: dict[CaseKey, int] = {}
    for name in filter(records.known.__contains__, ("new", "train", *HELD_OUT)):  # The last wins.
        keys = case_keys(records.known[name].digests, records.known[name].ids, records.is_coarse)
        start = records.start(name) if name in LEARNT_SPLITS else None
        found |= {key: _HELD_OUT if start is None else start + row for row, key in enumerate(keys)}
    keys = case_keys(told.digests, told.ratings.ids, records.is_coarse)
    case = np.array([found.get(key, _UNKNOWN) for key in keys], np.intp)
    closed = [unpacked(records.origins[name].groups) for name in ("calibration", "test") if name in records.origins]
    return np.where(
        (case == _UNKNOWN) & np.isin(told.groups, np.concatenate([unpacked(None), *closed])), _HELD_OUT, case
    )


def _with_new_cases(schema: Schema, records: Records, told: Told, rows: Rows) -> Records:
    assert told.digests is not None
    ids, digests, groups = [told.ratings.ids[row] for row in rows], told.digests[rows], told.groups[rows]
    encoded, seeds = EncodedCases.unlabelled(ids, schema, told.features(rows)), content_seeds(digests)
    target = np.zeros_like(records.known["train"].encoded.target, shape=len(ids))
    encoded = replace(encoded, seeds=seeds, target=target, groups=np.where(groups == 0, seeds, groups))
    new = Known(encoded, ids, digests, [""] * len(ids))
    known = records.known | {"new": records.known["new"].joined(new) if "new" in records.known else new}
    return replace(records, known=known, batches=np.r_[records.batches, np.full(len(rows), len(records.batches))])


def _without_replaced(schema: Schema, earlier: Reports, new: Reports) -> Reports:
    """A person's new answer or label replaces their earlier one. A row of the weight 0 withdraws them all."""
    slots, label = earlier.slots.copy(), earlier.label.copy()
    rows: dict[tuple[int, str], list[int]] = {}
    for row, (case, rater) in enumerate(zip(earlier.case.tolist(), earlier.rater.tolist(), strict=True)):
        rows.setdefault((case, folded(rater)), []).append(row)
    is_said, is_labelled = per_slot(schema, is_rated(schema, new.slots)), np.isfinite(new.label)
    for row, (case, rater) in enumerate(zip(new.case.tolist(), new.rater.tolist(), strict=True)):
        if own := rows.get((case, folded(rater))):
            is_withdrawal = new.weight[row] == 0
            slots[own] = np.where(is_said[row] | is_withdrawal, np.nan, slots[own])
            label[own] = np.where(is_labelled[row] | is_withdrawal, np.nan, label[own])
    return replace(earlier, slots=slots, label=label)


def _with_origin(records: Records) -> Records:
    """So that `evaluate` never takes a case that somebody has reported on for one that the model has not met."""
    if "new" not in records.known:
        return records
    new, rows = records.known["new"], records.reports.case - records.start("new")
    rows = rows[rows >= 0]
    assert new.encoded.groups is not None
    groups = new.encoded.groups[rows][new.encoded.groups[rows] != new.encoded.seeds[rows]]
    return replace(
        records, origins=records.origins | {"update": Origin(digests=packed(new.digests[rows]), groups=packed(groups))}
    )
