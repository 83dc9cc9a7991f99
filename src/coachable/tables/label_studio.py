"""Label Studio's exports: the full JSON, and the flat JSON-MIN and CSV, whose cells keep parts of it."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from coachable._utils.console import log
from coachable._utils.spelling import folded
from coachable.errors import listed
from coachable.tables.nested import parsed
from coachable.tables.table import UNRATED, Column, Table, as_text

_BOOKKEEPING = ("annotator", "annotation_id", "created_at", "updated_at", "lead_time")
_ANSWERS = ("choices", "rating", "number", "taxonomy", "text")
_OF_A_REGION = {"x", "start", "points", "rle"}


def is_task(record: dict[str, Any]) -> bool:
    return isinstance(record.get("data"), dict) and isinstance(record.get("annotations"), list)


def is_flat(keys: Iterable[str]) -> bool:
    return {"annotation_id", "lead_time"} <= set(keys)


def rows_of(task: dict[str, Any]) -> list[dict[str, Any]]:
    """As in the flat exports: a row per annotation, or one without labels. A model's predictions are no labels."""
    rows = []
    for annotation in task["annotations"]:
        if not annotation.get("was_cancelled"):
            results: dict[str, list[Any]] = {}
            for result in annotation["result"]:
                results.setdefault(result.get("from_name", result["type"]), []).append(result.get("value", {}))
            rows.append(task["data"] | results | {"annotation_id": 1, "lead_time": 0})
    return rows or [task["data"] | {"annotation_id": None, "lead_time": 0}]


def from_json(table: Table, is_full: bool) -> Table:
    """Without the bookkeeping. The flat export calls the task's number `id`."""
    table = unwrapped(table).without(_BOOKKEEPING)
    if is_full:
        return table
    columns = {"task_id" if name == "id" else name: column for name, column in table.columns.items()}
    return replace(table, columns=columns, bookkeeping=frozenset({"task_id"}))


def unwrapped(table: Table) -> Table:
    """With each answer in place of the JSON around it, and without the columns that are only about regions."""
    columns, checkboxes, unread = dict(table.columns), set(), []
    for name, column in table.columns.items():
        results = [_results(text) for text in column.texts]
        if not any(results):
            continue
        answers = [[answer for result in found or () if (answer := _answer(result)) is not None] for found in results]
        if any(len(said) < len(found or ()) for said, found in zip(answers, results, strict=True)):
            unread.append(name)
        if not any(answers):
            del columns[name]
            continue
        cells = zip(column.texts, results, answers, strict=True)
        plain = Column.of([said[-1] if said else "" if found else text for text, found, said in cells])
        column = plain.take(column.codes)
        ticks = [result["choices"] for found in results for result in found or () if "choices" in result]
        is_one_box = len(set(map(folded, column.texts)) - {""}) == 1
        if ticks and (max(map(len, ticks)) > 1 or is_one_box) and "" in column.texts:
            checkboxes.add(name)  # Label Studio writes nothing for a group in which nothing is ticked.
            column = column.overwritten(table.text("annotation_id").is_blank(), UNRATED)
        columns[name] = column
    if unread:
        log.warning(
            "Ignored annotations in %s that are no choices, ratings or numbers: %s.", table.name, listed(unread)
        )
    own = frozenset({*_BOOKKEEPING, "id"} & columns.keys())
    return replace(table, columns=columns, checkboxes=frozenset(checkboxes), bookkeeping=own)


def _results(text: str) -> list[dict[str, Any]] | None:
    """The annotation results in a cell. None for a plain cell, or for a record among the task's own data."""
    found = [value] if isinstance(value := parsed(text), dict) else value
    if not isinstance(found, list) or not all(isinstance(result, dict) for result in found):
        return None
    return found if isinstance(value, list) or (len(value) == 1 and value.keys() & _ANSWERS) else None


def _answer(result: dict[str, Any]) -> Any:
    key = next((key for key in _ANSWERS if key in result), None)
    if key is None or result.keys() & _OF_A_REGION:
        return None
    return [" > ".join(map(as_text, path)) for path in result[key]] if key == "taxonomy" else result[key]
