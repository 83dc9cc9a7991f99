"""The stored reviews as tables."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from coachable._utils.console import log
from coachable._utils.spelling import folded
from coachable.data.new_cases import many_inputs
from coachable.data.read import as_trained
from coachable.errors import InputError
from coachable.inputs.kinds import kind_of
from coachable.review.store import journal
from coachable.review.store.database import Store
from coachable.review.store.journal import Action, Said
from coachable.schema import Concept, Schema
from coachable.tables.load import load_table
from coachable.tables.options import Layout
from coachable.tables.table import NO_TICKS, Table

_ACTIONS = f"""SELECT number, reviewer, id, input, time, model, {journal.COLUMNS}
    FROM actions JOIN cases USING (number) ORDER BY number, reviewer, revision"""


def _id_column(schema: Schema, layout: Layout) -> str | None:
    """The column that names the cases, where their image files do not."""
    if layout.id or kind_of(layout).are_files:
        return layout.id
    is_taken = "id" in map(folded, (*layout.input, *layout.unused, *schema.names, schema.target.name))
    return "case id" if is_taken else "id"


def answer_rows(store: Store) -> Iterator[Sequence[object]]:
    """A header, then a row per case and reviewer: the input, the answers in force and the decided label.

    It has no other column, since `train` would take that for a concept.
    """
    schema, layout = store.described()
    header = [*filter(None, [_id_column(schema, layout)]), *layout.input]
    for concept in (*schema.concepts, schema.target):
        header += concept.slot_names if _needs_tick_columns(concept) else [concept.name]
    yield header
    for _, _, cells, _ in _reviews(store):
        yield [cells.get(_key(name)) for name in header]


def answers_by_reviewer(store: Store) -> tuple[dict[str, list[object]], str]:
    """The same as columns, with one more that names the reviewer; and that column's name."""
    header, *rows = answer_rows(store)
    if not rows:
        raise InputError(f"{store.folder} holds no answers.")
    name = next(name for name in ("reviewer", "reviewed by") if name not in map(folded, map(str, header)))
    columns = {str(title): list(cells) for title, cells in zip(header, zip(*rows, strict=True), strict=True)}
    return columns | {name: [reviewer for _, _, _, reviewer in _reviews(store)]}, name


def training_rows(store: Store, path: Path) -> Iterator[Sequence[object]]:
    """A training table, then the decided reviews in its columns, as further training cases."""
    schema, layout = store.described()
    table = as_trained(load_table(path, layout.missing), layout)
    target = _key(table.find(schema.target.name))
    ids, inputs = many_inputs(path, layout, None)

    def identity(case_id: str, input: str) -> object:
        return case_id if layout.id else (store.folder / input).resolve() if inputs.are_files else input

    known, repeats = set(map(identity, ids, inputs.stored())), 0
    yield list(table.columns)
    yield from zip(*(_plain_column(table, name, schema, layout) for name in table.columns), strict=True)
    for case_id, input, cells, _ in _reviews(store):
        if target in cells and identity(case_id, input) in known:
            repeats += 1
        elif target in cells:
            yield ["train" if name == layout.split else cells.get(_key(name)) for name in table.columns]
    if repeats:
        log.warning("Left out %s reviews of cases that %s already has.", f"{repeats:,}", path)


def _plain_column(table: Table, name: str, schema: Schema, layout: Layout) -> list[str]:
    """Decimal commas, and ticks among blanks, would be read differently beside the new rows."""
    single = [concept.name for concept in (*schema.concepts, schema.target) if concept.kind != "multilabel"]
    parsed = [*single, *(layout.input if kind_of(layout).are_values else ())]
    return (table.values(name) if "::" in name or folded(name) in map(folded, parsed) else table.text(name)).cells()


def log_rows(store: Store) -> Iterator[Sequence[object]]:
    """A header, then every action in each review, undone ones too."""
    yield ["id", "reviewer", "time", "model", "action", "name", "value", "unsure", "override"]
    for _, reviewer, case_id, _, time, model, *row in store.stream(_ACTIONS):
        action = Action.from_row(row)
        flags = (int(action.unsure), int(action.override))
        yield [case_id, reviewer, time, model, action.kind, action.name, _cell(action.value), *flags]


def _reviews(store: Store) -> Iterator[tuple[str, str, dict[str, object], str]]:
    """Each review's id, input, cells by column and reviewer. A concept is one cell, and also `name::value` ticks."""
    schema, layout = store.described()
    named, concepts = _id_column(schema, layout), {c.name: c for c in (*schema.concepts, schema.target)}
    for (_, reviewer, case_id, input), rows in groupby(store.stream(_ACTIONS), lambda row: row[:4]):
        said = {action.name: action.value for action in journal.standing(Action.from_row(row[6:]) for row in rows)}
        input_cells = kind_of(layout).stored_cells(input, layout, store.folder)
        cells: dict[str, object] = dict(zip(layout.input, input_cells, strict=True))
        for name, value in said.items():
            if name and value is not None:
                ticked = value if isinstance(value, list) else [value]
                cells |= {name: _cell(value)} | {f"{name}::{v}": int(v in ticked) for v in concepts[name].values}
        if said:
            cells |= {named: case_id} if named else {}
            yield case_id, input, {_key(name): cell for name, cell in cells.items()}, reviewer


def _key(column: str) -> str:
    return "::".join(map(folded, column.split("::")))


def _needs_tick_columns(concept: Concept) -> bool:
    """Whether a list of its values in one cell could be misread."""
    return concept.kind == "multilabel" and any(re.search("[;|,]", v) or v == NO_TICKS for v in concept.values)


def _cell(value: Said) -> object:
    return ("; ".join(value) or NO_TICKS) if isinstance(value, list) else value
