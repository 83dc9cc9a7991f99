"""A table's concept and target columns as numbers, by a schema's names and values."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from coachable._utils.spelling import folded, no_and_yes, number, truth, unclear_letter, value_key
from coachable.data.lists import split_cell
from coachable.errors import InputError
from coachable.schema import Concept, Schema
from coachable.tables.table import Table


def has_concept(table: Table, concept: Concept) -> bool:
    return table.has(concept.name) or folded(concept.name) in table.tick_groups


def concept_slots(table: Table, schema: Schema) -> NDArray[np.float32]:
    """[rows, slots], with NaN where a label is missing or the table lacks the concept."""
    slots = np.full((len(table), schema.slots), np.nan, dtype=np.float32)
    for concept, span in zip(schema.concepts, schema.spans, strict=True):
        if has_concept(table, concept):
            slots[:, span] = slots_of(table, concept)
    return slots


def slots_of(table: Table, concept: Concept) -> NDArray[np.float32]:
    """[rows, slots] of one concept, from its column or its `name::value` columns."""
    return _from_values(table, concept) if table.has(concept.name) else _from_ticks(table, concept)


def with_blanks_filled(schema: Schema, labels: NDArray[np.float32], others: NDArray[np.float32]) -> NDArray[np.float32]:
    """The labels, with the slots of `others` for each concept that a case has no label for."""
    return np.where(per_slot(schema, is_rated(schema, labels)), labels, others)


def per_slot(schema: Schema, flags: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """[..., concepts] → [..., slots]"""
    return np.repeat(flags, [concept.slots for concept in schema.concepts], -1)


def is_rated(schema: Schema, labels: NDArray[np.float32]) -> NDArray[np.bool_]:
    """[cases, slots] → [cases, concepts]"""
    return np.logical_or.reduceat(np.isfinite(labels), np.array([span.start for span in schema.spans], np.intp), 1)


def targets(table: Table, target: Concept) -> NDArray[np.float32] | NDArray[np.int64]:
    """Class positions, or standardised numbers. Every row must have a target."""
    table.require_filled(target.name, table.values(target.name), "the target is missing.")
    if target.is_numeric:
        return _from_values(table, target)[:, 0]
    return parse_column(table, target.name, lambda text: [target.position(text)], 1)[:, 0].astype(np.int64)


def parse_column(table: Table, name: str, parse: Callable[[str], list[float]], width: int) -> NDArray[np.float32]:
    return table.parsed(name, table.values(name), parse, width)


def is_ticks(table: Table, name: str) -> bool:
    return table.has(name) and None not in _ticks(table, name).values()


def parse_ticks(table: Table, name: str) -> NDArray[np.float32]:
    def parse(text: str) -> list[float]:
        if (ticked := ticks[text]) is None:
            raise InputError(f"{text!r} is neither yes nor no.")
        return [float(ticked)]

    ticks = _ticks(table, name)
    return parse_column(table, name, parse, 1)[:, 0]


def _ticks(table: Table, name: str) -> dict[str, bool | None]:
    """Yes, no or None for each text of the column. -1 means no only in a column of -1 and 1."""
    texts = table.values(name).texts
    words = {"checked": True, "unchecked": False} | ({"-1": False} if no_and_yes(texts) or texts == ["-1"] else {})
    return {text: words.get(value_key(text), truth(text)) for text in texts if text}


def _from_values(table: Table, concept: Concept) -> NDArray[np.float32]:
    name, known = concept.name, {value_key(value) for value in concept.values}
    if concept.kind == "multilabel":
        return table.parsed(name, table.present(name), lambda t: concept.encode(split_cell(t, known)), concept.slots)
    x_is_a_value = table.find(name) in table.ticked and {truth(value) for value in known} != {True, False}
    column = table.present(name) if x_is_a_value else table.values(name)
    require_on_scale(table, concept)
    letter = unclear_letter(column.texts) if table.is_tidy and concept.kind == "binary" else None
    if letter and value_key(letter) not in known:  # An X beside 1 may mean "not assessed".
        problem = f"{letter!r} is not a value here. Write {' or '.join(concept.values)}, or leave the cell blank."
        raise table.error_at(name, column, column.texts.index(letter), problem)
    return table.parsed(name, column, concept.encode, concept.slots)


def require_on_scale(table: Table, concept: Concept) -> None:
    """Refuse a number outside the range that the user declared. A mean of ratings may lie between its steps."""
    if concept.scale and concept.scale.declared:
        column, scale = table.values(concept.name), concept.scale.model_copy(update={"step": None})
        for code, text in enumerate(column.texts):
            if (amount := number(text)) is not None and not scale.holds(amount):
                problem = f"{text} is off the declared scale of {scale}. Correct it, or add --missing if it is a code."
                raise table.error_at(concept.name, column, code, problem)


def tick_matrix(table: Table, concept: Concept) -> NDArray[np.float32]:
    """[rows, values] from the concept's `name::value` columns, with NaN where nothing is said."""
    ticks = np.full((len(table), len(concept.values)), np.nan, dtype=np.float32)
    for value, name in table.tick_groups[folded(concept.name)].items():
        try:
            position = concept.position(value)
        except InputError as error:
            raise InputError(f"{table.name}, column {name!r}: {error}") from None
        ticks[:, position] = parse_ticks(table, name)
    if concept.kind != "multilabel":  # It has one of its values, so a row without any tick is not rated.
        ticks[(ticks == 0).all(1)] = np.nan
    return ticks


def _from_ticks(table: Table, concept: Concept) -> NDArray[np.float32]:
    ticks = tick_matrix(table, concept)
    if concept.kind == "multilabel":
        return ticks
    # A concept with one value: each distinct row of ticks is an answer, perhaps a partial one.
    patterns, codes = np.unique(np.nan_to_num(ticks, nan=-1), axis=0, return_inverse=True)
    said = ({v: bool(tick) for v, tick in zip(concept.values, row, strict=True) if tick >= 0} for row in patterns)
    encoded = np.array([concept.encode(answer) for answer in said], dtype=np.float32)
    return encoded.reshape(-1, concept.slots)[codes.ravel()]
