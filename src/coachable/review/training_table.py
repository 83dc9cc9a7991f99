"""A training table with its blanks filled from ratings, and the decided cases added, but no held-out one."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from coachable._utils.spelling import folded
from coachable.data import splits
from coachable.data.identity import case_key, group_hash, plain_id
from coachable.data.labels import concept_slots, has_concept
from coachable.data.new_cases import many_inputs
from coachable.data.reshape import as_trained
from coachable.errors import InputError
from coachable.inputs.contents import as_hex
from coachable.inputs.kinds import kind_of
from coachable.model.provenance import HELD_OUT, Origin, is_coarse, split_by_key, unpacked, with_own_joins
from coachable.review.export import Cells, columns_of, input_cells, key, value_cells, warn_of
from coachable.review.store.database import Store
from coachable.review.store.journal import Action, canonical_value
from coachable.review.store.names import NONE_OF_THESE, StoredValue
from coachable.review.store.reviews import TOLERANCE, Reviewed, agree, agreed, reviewed
from coachable.review.store.vocabulary import stored_model
from coachable.schema import Schema
from coachable.tables.layout import RATER_COLUMN, REVIEWER_COLUMN, UPLOAD_COLUMN, Layout
from coachable.tables.load import load_table
from coachable.tables.table import UNRATED, Table

_NOTES = {
    "filled": "Filled blanks in the rows of %s with ratings: %s.",
    "conflicting": "Kept %s of the table's own that reviewers gave otherwise: %s.",
    "known": "Added no row for %s that the table already has: %s.",
    "contradicted": "Kept the table's own label for %s that reviewers decided otherwise: %s. "
    "Only a final decision replaces it.",
    "corrected": "Corrected the rows of %s: %s.",
    "withdrawn": "Took out the rows of %s whose decision has been withdrawn: %s.",
    "disputed": "Left out %s whose reviewers' labels contradict each other: %s. Settle them on the team's page.",
    "unagreed": "Left blank the concepts on which reviewers disagree, in %s: %s.",
    "held out": "Left out %s from the validation, calibration or test split, or from a group in one: %s.",
    "no class": "Left out %s decided as none of the classes that the table can hold: %s.",
    "lost": "Left out %s whose reviewed content no file has any more: %s.",
    "ungrouped": "Added %s without a group. Fill it in where there is one: %s.",
}


def training_rows(store: Store, path: Path, origins: Mapping[str, Origin]) -> list[Sequence[object]]:
    """A header, the table's rows, then the new cases. `origins` are the model's, and tell what is held out."""
    table = _TrainingTable(store, path, origins)
    for case in _distinct(store, table.is_coarse):
        table.take(case)
    for note, message in _NOTES.items():
        warn_of(table.notes[note], message, "rating" if note == "conflicting" else "case")
    rows = [row for row in table.rows if row]
    more = [name for name in (REVIEWER_COLUMN, UPLOAD_COLUMN, RATER_COLUMN) if any(row.get(name) for row in rows)]
    header = [*table.header, *(name for name in more if name not in map(key, table.header))]
    for name, ticks in table.ticked.items():  # The target goes back into the columns that it is ticked over.
        header.remove(name)
        for row in rows:
            row |= {key(tick): int(folded(str(row[key(name)])) == folded(value)) for value, tick in ticks.items()}
    keys = list(map(key, header))
    unrated = dict.fromkeys(map(key, table.layout.reading.blanks), UNRATED)  # A blank there would be read as no.
    cells = ([unrated.get(c, row.get(c)) if row.get(c) in (None, "") else row[c] for c in keys] for row in rows)
    return [header, *cells]


def _distinct(store: Store, coarse: bool) -> Iterator[Reviewed]:
    """A converted store may have one content under several names. Their reviews are taken together."""
    alike = defaultdict[object, list[Reviewed]](list)
    for case in reviewed(store):
        alike[case.entry.number if coarse else case.entry.digest or case.entry.number].append(case)
    for cases in alike.values():
        actions: list[tuple[str, Action]] = []
        for case in cases:
            earlier = {who for who, _ in actions}
            actions += [(f"{who} (as {case.entry.id})" if who in earlier else who, act) for who, act in case.actions]
        yield replace(next((case for case in cases if case.final.label is not None), cases[0]), actions=actions)


class _TrainingTable:
    """A row that names a reviewer came from an earlier export, and follows its review. Other rows are the user's."""

    def __init__(self, store: Store, path: Path, origins: Mapping[str, Origin]) -> None:
        self.store, self.notes = store, defaultdict[str, list[str]](list)
        self.schema, self.layout = schema, layout = stored_model(store)
        saved = with_own_joins(load_table(path, layout.missing), origins)
        table = as_trained(saved, layout)
        self.ticked = {name: ticks for name, ticks in layout.reading.ticked.items() if not saved.has(name)}
        table.find(schema.target.name)
        if table.objects:
            raise InputError(f"{table.name} holds pictures or arrays in its cells, which an exported table cannot.")
        columns = [_plain_column(table, name, schema, layout) for name in table.columns]
        keys, self.labels = list(map(key, table.columns)), concept_slots(table, schema)
        lacking = (concept for concept in schema.concepts if not has_concept(table, concept))
        self.header = [*table.columns, *(name for concept in lacking for name in columns_of(concept))]
        self.rows: list[Cells] = [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]

        self.ids, inputs = many_inputs(table, layout, None)
        self.taken_ids, self.by_content = set(self.ids), defaultdict[str | None, list[int]](list)
        for position, digest in enumerate(as_hex(inputs.digests())):
            self.by_content[digest].append(position)
        self.is_coarse = is_coarse(origins, layout)
        self.held_out = split_by_key(origins, layout, HELD_OUT)
        self.held_out_groups = self._held_out_groups(origins)

    def _held_out_groups(self, origins: Mapping[str, Origin]) -> set[int]:
        """The hashes of the groups that a new training row must not belong to."""
        held_out = (unpacked(origins[name].groups) for name in HELD_OUT if name in origins)
        closed = {group for groups in held_out for group in groups.tolist()}
        # A group of this table is held out where its split column says so. Without one, `train` keeps groups whole.
        closed -= {self._group(row) for row in self.rows}
        return closed | {group for row in self.rows if not self._is_training_row(row) and (group := self._group(row))}

    def _group(self, cells: Mapping[str, object]) -> int:
        return group_hash(self.layout.group and cells.get(key(self.layout.group)))

    def _is_training_row(self, row: Cells) -> bool:
        return splits.SPLIT_NAMES.get(folded(str(row.get(key(self.layout.split or ""), "train")))) == "train"

    def take(self, case: Reviewed) -> None:
        """Add a row for the case, or update the rows that it has."""
        target = self.schema.target
        label, positions = case.label(target), self._positions(case)
        if label == NONE_OF_THESE or (self.ticked and label not in (None, *target.values)):
            self._note("no class", case)
            label = None
        if case.is_disputed(target):
            self._note("disputed", case)
        if label is not None and not positions:
            self._add(case, label)
        for position in positions:
            if self.rows[position].get(REVIEWER_COLUMN):
                self._update_exported_row(position, case, label)
            elif self.rows[position]:
                self._fill_blanks(position, case)
                if label is not None:
                    self._check_label(position, case, label)

    def _note(self, note: str, case: Reviewed) -> None:
        if (name := case.entry.name) not in self.notes[note][-1:]:
            self.notes[note].append(name)

    def _positions(self, case: Reviewed) -> list[int]:
        """The case's rows. Where inputs are often equal by chance, a row must also have its id or be from an export."""
        alike = self.by_content[case.entry.digest]
        if not self.is_coarse:
            return alike
        ids = (case.entry.id, plain_id(case.entry.id), _distinct_id(case))
        found = [position for position in alike if self.ids[position] in ids]
        if not found and not self.layout.id:
            found = [position for position in alike if self.rows[position].get(REVIEWER_COLUMN)][:1]
        self.by_content[case.entry.digest] = [position for position in alike if position not in found]
        return found

    def _add(self, case: Reviewed, label: StoredValue) -> None:
        entry, layout = case.entry, self.layout
        row: Cells = {key(name): cell for name, cell in json.loads(entry.cells).items()}
        is_held_out = case_key(entry.digest, entry.id, self.is_coarse) in self.held_out
        if is_held_out or splits.is_held_out(entry.cell(layout.split)) or self._group(row) in self.held_out_groups:
            self._note("held out", case)
            return
        if (input := input_cells(self.store, layout, entry)) is None:
            self._note("lost", case)
            return
        if layout.group and not self._group(row):
            self._note("ungrouped", case)
        if layout.id:
            row[key(layout.id)] = _distinct_id(case) if entry.id in self.taken_ids else entry.id
        if layout.split:
            row[key(layout.split)] = "train"
        self.rows.append(row | {UPLOAD_COLUMN: entry.upload} | input | self._decided_cells(case, label))

    def _update_exported_row(self, position: int, case: Reviewed, label: StoredValue) -> None:
        row, target = self.rows[position], self.schema.target
        if label is not None:
            corrected = {c: cell for c, cell in row.items() if not self._is_reviewed_column(c)} | self._decided_cells(
                case, label
            )
            if any(str(corrected.get(column, "")) != cell for column, cell in row.items()):
                self._note("corrected", case)
            self.rows[position] = corrected
        elif case.is_disputed(target):
            row.clear()
        elif case.by_reviewer.keys() & str(row[REVIEWER_COLUMN]).split("; "):
            row.clear()
            self._note("withdrawn", case)

    def _fill_blanks(self, position: int, case: Reviewed) -> None:
        """Fill the row's blank concepts. A rating in the table is never replaced."""
        for concept, span in zip(self.schema.concepts, self.schema.spans, strict=True):
            values, in_table = case.values(concept.name).values(), self.labels[position, span]
            name = f"{case.entry.name}: {concept.name}"
            if np.isfinite(in_table).any():
                tolerance = TOLERANCE if concept.kind == "continuous" else 1e-4
                encoded = (concept.encode(value) for value in values if value is not None)
                if any((np.abs(slots - in_table) > tolerance).any() for slots in encoded):
                    self.notes["conflicting"].append(name)
            elif not agree(concept, values):
                self._note("unagreed", case)
            elif values:
                self.rows[position] |= value_cells(self.schema, {concept.name: agreed(concept, values)})
                earlier = str(self.rows[position].get(RATER_COLUMN) or "").split("; ")
                raters = dict.fromkeys(filter(None, [*earlier, *case.values(concept.name)]))
                self.rows[position][RATER_COLUMN] = "; ".join(raters)
                self._note("filled", case)

    def _check_label(self, position: int, case: Reviewed, label: StoredValue) -> None:
        row, target = self.rows[position], self.schema.target
        if agree(target, [label, self._table_label(row)]):
            self._note("known", case)
        elif case.final.label is None:
            self._note("contradicted", case)
        else:
            row |= value_cells(self.schema, {target.name: label})
            self._note("corrected", case)

    def _table_label(self, row: Cells) -> StoredValue:
        """A blank, or a class that the model does not have, stays as it is written."""
        written = str(row[key(self.schema.target.name)])
        try:
            return canonical_value(self.schema.target, written)
        except InputError:
            return written

    def _is_reviewed_column(self, column: str) -> bool:
        return bool({column, column.partition("::")[0]} & set(map(key, (*self.schema.names, self.schema.target.name))))

    def _decided_cells(self, case: Reviewed, label: StoredValue) -> Cells:
        """The cells of the label, and of the answers on which the case's deciders agree."""
        deciders = case.values(self.schema.target.name) or case.by_reviewer
        values = {self.schema.target.name: label}
        for concept in self.schema.concepts:
            given = [value for reviewer, value in case.values(concept.name).items() if reviewer in deciders]
            values[concept.name] = agreed(concept, given)
            if not agree(concept, given):
                self._note("unagreed", case)
        return {REVIEWER_COLUMN: "; ".join(deciders), **value_cells(self.schema, values)}


def _distinct_id(case: Reviewed) -> str:
    return f"{case.entry.id} (case {case.entry.number})"


def _plain_column(table: Table, name: str, schema: Schema, layout: Layout) -> list[str]:
    """A column with its numbers and ticks normalised. Decimal commas would be misread beside the new rows."""
    single = [concept.name for concept in (*schema.concepts, schema.target) if concept.kind != "multilabel"]
    parsed = [*single, *(name for part in layout.split_up if kind_of(part).are_values for name in part.input)]
    return (table.values(name) if "::" in name or folded(name) in map(folded, parsed) else table.text(name)).cells()
