"""From tables and data options to a data set."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from coachable.console import log
from coachable.data import splits
from coachable.data.cases import Cases, Data
from coachable.data.inference import NotAConcept, infer_concept, infer_target
from coachable.data.inputs import image_folder, input_kind, read_inputs
from coachable.data.labels import concept_slots, has_concept, targets
from coachable.data.options import ConceptOptions, DataOptions, Layout
from coachable.data.table import Rows, Table
from coachable.errors import InputError, listed, unknown
from coachable.schema import Schema
from coachable.spelling import folded

HELD_OUT = 0.15
"""The share of the training rows that becomes the validation or test split, where one is not given."""


def assemble(table: Table, options: DataOptions, others: Mapping[str, Table]) -> Data:
    """`others` holds the splits that came in tables of their own."""
    layout = _layout(table, options, may_name_splits=not others)
    cases = labelled_cases(table, layout, options.target)
    parts = {"train": cases}
    if layout.split:
        parts = {name: cases.take(rows) for name, rows in splits.by_column(cases.table, layout.split).items()}
    if clash := parts.keys() & others.keys():
        raise InputError(f"Column {layout.split!r} and a table of its own both give the {clash.pop()} split.")
    parts |= {name: labelled_cases(other, layout, options.target) for name, other in others.items()}
    return complete(parts, layout, options)


def complete(parts: dict[str, Cases], layout: Layout, options: DataOptions) -> Data:
    """Make the splits that are lacking, infer the schema, and check every label against it."""
    if "train" not in parts:
        raise InputError(f"Column {layout.split!r} marks no row as train.")
    if lacking := {name: HELD_OUT for name in ("val", "test") if name not in parts}:
        parts = parts | parts["train"].carve(lacking, options.target, options.group, options.split_seed)
        log.info("Took a stratified %s split out of the training rows.", " and ".join(lacking))
    tables = [parts["train"].table, *(cases.table for name, cases in parts.items() if name != "train")]
    schema, unused = _schema(tables, layout, options)
    layout = layout.model_copy(update={"unused": unused})
    parts = {name: replace(cases, table=cases.table.without(unused)) for name, cases in parts.items()}
    for cases in parts.values():
        check_labels(cases.table, schema)
    train, val, test, calibration = parts["train"], parts["val"], parts["test"], parts.get("calibration")
    return Data(schema, layout, train, val, test, calibration, options.group)


def check_labels(table: Table, schema: Schema) -> None:
    """Raise an error that names the first column or cell which does not fit the schema."""
    for concept in schema.concepts:
        if not has_concept(table, concept):
            table.find(concept.name)
    concept_slots(table, schema)
    targets(table, schema.target)


def case_ids(table: Table, layout: Layout) -> list[str]:
    """The id column, else the file name, else the row's number among the data rows."""
    if column := layout.id or (layout.input[0] if layout.input_kind == "image" else None):
        ids = table.text(column)
        if "" in ids.texts:
            raise table.error_at(column, ids, ids.texts.index(""), "it is blank, but every case needs one.")
        return ids.cells()
    return [str(position + 1) for position in table.positions.tolist()]


def read_cases(table: Table, layout: Layout) -> Cases:
    ids = case_ids(table, layout)
    return Cases(table.without(layout.unused), read_inputs(table, layout), ids)


def rows_with_target(table: Table, target: str) -> Rows:
    blank = table.values(target).is_blank()
    if blank.all():
        raise InputError(f"{table.name} has no value in the target column {target!r}.")
    if blank.any():
        rows = listed(map(str, table.lines[blank]), 5).replace("'", "")
        log.warning("Left out %s rows of %s without a target: %s.", f"{blank.sum():,}", table.name, rows)
    return np.flatnonzero(~blank)


def labelled_cases(table: Table, layout: Layout, target: str) -> Cases:
    rows = rows_with_target(table, target)
    return read_cases(table if len(rows) == len(table) else table.take(rows), layout)


def _layout(table: Table, options: DataOptions, may_name_splits: bool) -> Layout:
    for name in filter(None, (options.target, options.split, options.group, options.id)):
        table.find(name)
    inputs = table.select(options.input)
    if table.find(options.target) in inputs:
        raise InputError(f"{options.target!r} cannot be both the target and an input.")
    split = options.split
    if split is None and may_name_splits:
        taken = table.select([*inputs, options.target, *options.ignore, *options.concepts])
        split = next((n for n, c in table.columns.items() if n not in taken and splits.names_splits(c)), None)
        if split:
            log.info("Took the splits from column %r.", split)
    kind = input_kind(table, inputs, options.images)
    images = str(image_folder(table, inputs[0], options.images).resolve()) if kind == "image" else None
    return Layout(
        input_kind=kind,
        input=tuple(inputs),
        images=images,
        id=options.id,
        split=split,
        missing=options.missing,
    )


def _schema(tables: Sequence[Table], layout: Layout, options: DataOptions) -> tuple[Schema, tuple[str, ...]]:
    """The schema, and the columns that have no use."""
    train = tables[0]
    target = train.find(options.target)
    roles = [
        train.find(n) for n in (target, layout.split, options.group, options.id, *layout.input) if n and train.has(n)
    ]
    taken = {*roles, *train.select(options.ignore)}
    columns = train.select(options.concepts) if options.concepts else list(train.columns)
    if twice := [name for name in options.concepts if train.has(name) and train.find(name) in taken]:
        raise InputError(f"{twice[0]!r} cannot be a concept: it has another role, or is ignored.")
    columns = [name for name in columns if name not in taken and not splits.names_splits(train.text(name))]
    names = list({folded(n := name.partition("::")[0].strip()): n for name in columns}.values())

    described = {folded(name): description for name, description in options.describe.items()}
    for name in options.describe:
        if folded(name) not in map(folded, [*train.columns, *names]):
            raise unknown("concept", name, [*names, target])

    tables = [table.without(set(train.columns) - {*columns, target}) for table in tables]
    concepts = []
    for name in names:
        try:
            concepts.append(infer_concept(tables, name, described.get(folded(name), ConceptOptions())))
        except NotAConcept as reason:
            if folded(name) in map(folded, options.concepts):
                raise InputError(f"{name!r} cannot be a concept: {reason}. See --kind.") from None
            log.warning("Set aside column %r: %s.", name, reason)
    if not concepts:
        raise InputError(f"{train.name} has no column left that could be a concept.")
    kept = {folded(concept.name) for concept in concepts}
    used = {*roles, *(name for name in columns if folded(name.partition("::")[0]) in kept)}
    described_target = infer_target(tables, target, described.get(folded(target), ConceptOptions()))
    return Schema(concepts=tuple(concepts), target=described_target), tuple(n for n in train.columns if n not in used)
