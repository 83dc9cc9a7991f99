"""The stored reviews as tables."""

import re
from collections.abc import Iterator, Mapping, Sequence

from coachable._utils.console import log
from coachable._utils.spelling import folded
from coachable._utils.text import counted
from coachable.errors import listed
from coachable.inputs.kinds import kind_of
from coachable.review.store.database import Store
from coachable.review.store.names import StoredValue
from coachable.review.store.queue import Entry
from coachable.review.store.reviews import InForce, history, reviewed
from coachable.review.store.vocabulary import stored_model
from coachable.schema import Concept, Schema
from coachable.tables.layout import REVIEW_COLUMNS, UPLOAD_COLUMN, Layout
from coachable.tables.table import NO_TICKS

Cells = dict[str, object]
"""By each column's `key`."""


def key(column: str) -> str:
    """A column's name without differences of case and spacing."""
    return "::".join(map(folded, column.split("::")))


def answer_rows(store: Store) -> Iterator[Sequence[object]]:
    """A header, then a row per case and reviewer: the input, that person's sure answers and own label, and notes.

    An unsure answer is only among the notes, so that nothing learns it as a sure one.
    A case is lost if no file has its content any more.
    """
    schema, layout = stored_model(store)
    id_column = _id_column(schema, layout)
    header = [*filter(None, [id_column]), *layout.input]
    for concept in (*schema.concepts, schema.target):
        header += columns_of(concept)
    header += [name for name in REVIEW_COLUMNS if name not in map(key, header)]
    yield header
    lost, disputed = [], []
    for case in reviewed(store):
        entry, reviews = case.entry, {reviewer: review for reviewer, review in case.by_reviewer.items() if review}
        if not reviews:
            continue
        if (input := input_cells(store, layout, entry)) is None:
            lost.append(entry.id)
            # The old name must not lead to the picture that has it now.
            is_taken = kind_of(layout).are_files and (store.folder / entry.input).exists()
            name = f"{entry.input} (overwritten)" if is_taken else entry.input
            input = _as_cells(store, layout, name)
        if case.is_disputed(schema.target):
            disputed.append(entry.name)
        for reviewer, review in reviews.items():
            notes = (reviewer, entry.upload, case.final.label, case.final.reviewer, *_doubts(review))
            about: Cells = {**dict(zip(REVIEW_COLUMNS, notes, strict=True)), key(id_column or ""): entry.id}
            cells = about | input | value_cells(schema, case.sure[reviewer])
            yield [cells.get(key(name)) for name in header]
    warn_of(lost, "No file has the reviewed content of %s any more: %s.")
    warn_of(disputed, "The reviewers' labels contradict each other in %s: %s. Settle them on the team's page.")


def _doubts(review: InForce) -> tuple[str | None, str | None]:
    """The unsure answers, and the concepts where the reviewer could not tell."""
    unsure = " | ".join(f"{name} = {_cell(action.value)}" for name, action in review.items() if action.unsure)
    return unsure or None, " | ".join(name for name, action in review.items() if action.value is None) or None


def log_rows(store: Store) -> Iterator[Sequence[object]]:
    """A header, then every action in each review, undone ones too, and after them the case's final decisions."""
    header = ["id", "reviewer", "time", "model", "action", "name", "value", "unsure", "override", UPLOAD_COLUMN]
    yield [*header, "saw guess", "saw labels", "accepted", "first guess"]
    for (case_id, upload, *made), kind, action in history(store, stored_model(store)[0].target.name):
        what = [kind, action.name or None, _cell(action.value), int(action.unsure), int(action.override)]
        seen = [flag if flag is None else int(flag) for flag in (action.saw_guess, action.saw_labels, action.accepted)]
        yield [case_id, *made, *what, upload, *seen, action.first_guess]


def input_cells(store: Store, layout: Layout, entry: Entry) -> Cells | None:
    """The input columns, naming files that have the case's content now. None if one of them is gone."""
    input = entry.intact_input(store.folder, kind_of(layout))
    return None if input is None else _as_cells(store, layout, input)


def value_cells(schema: Schema, values: Mapping[str, StoredValue]) -> Cells:
    """Each value in both forms that a table may use: one cell, and a `name::value` column for each value."""
    cells: Cells = {}
    for concept in (*schema.concepts, schema.target):
        if (value := values.get(concept.name)) is not None:
            ticked = value if isinstance(value, list) else [value]
            cells[key(concept.name)] = _cell(value)
            cells |= {key(f"{concept.name}::{v}"): int(v in ticked) for v in concept.values}
    return cells


def warn_of(cases: Sequence[str], message: str, unit: str = "case") -> None:
    if cases:
        log.warning(message, counted(len(cases), unit), listed(cases, 5))


def _as_cells(store: Store, layout: Layout, input: str) -> Cells:
    return dict(zip(map(key, layout.input), kind_of(layout).stored_cells(input, layout, store.folder), strict=True))


def _id_column(schema: Schema, layout: Layout) -> str | None:
    """The column that names the cases, where their image files do not."""
    if layout.id or kind_of(layout).are_files:
        return layout.id
    is_taken = "id" in map(folded, (*layout.input, *layout.unused, *schema.names, schema.target.name))
    return "case id" if is_taken else "id"


def columns_of(concept: Concept) -> list[str]:
    """A concept's column, or one for each tick where a list of ticks in one cell could be misread."""
    is_unclear = concept.kind == "multilabel" and any(re.search("[;|,]", v) or v == NO_TICKS for v in concept.values)
    return concept.slot_names if is_unclear else [concept.name]


def _cell(value: StoredValue) -> object:
    return ("; ".join(value) or NO_TICKS) if isinstance(value, list) else value
