"""JSON: a record per line, an array of records, or Label Studio's export."""

import json
import re
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from coachable._utils import limits
from coachable._utils.console import log
from coachable._utils.spelling import folded
from coachable.errors import InputError, listed
from coachable.tables.table import Column, Table

Fields: TypeAlias = dict[str, Any]

_BOOKKEEPING = ("annotator", "annotation_id", "created_at", "updated_at", "lead_time")
_ANSWER_TYPES = {"choices": "choices", "rating": "rating", "number": "number", "textarea": "text"}


def read_json(text: str, name: str) -> Table:
    lines, records = [], []
    unread: set[str] = set()
    for line, value in _values(text, name):
        if not isinstance(value, dict):
            raise InputError(f"{name}, row {line}: each case must be an object, with a key per column.")
        is_task = isinstance(value.get("data"), dict) and isinstance(value.get("annotations"), list)
        try:
            found = _annotations(value, unread) if is_task else [_flat(value)]
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{name}, row {line}: this is not as Label Studio exports it ({error!r}).") from None
        lines += [line] * len(found)
        records += found
    if unread:
        log.warning("Ignored annotations in %s that are no choices, ratings or numbers: %s.", name, listed(unread))

    spellings: dict[str, list[str]] = {}
    for key in dict.fromkeys(key for record in records for key in record):
        spellings.setdefault(folded(key), []).append(key)
    limits.COLUMNS.check(len(spellings), name)
    limits.CELLS.check(len(spellings) * len(records), name)
    columns = [Column.of([_field(record, keys, name) for record in records]) for keys in spellings.values()]
    return Table.of(name, [keys[0] for keys in spellings.values()], columns, np.array(lines, dtype=np.intp))


def _field(record: Fields, keys: list[str], name: str) -> Any:
    """The value under whichever spelling of a key this record uses."""
    if len(keys) == 1:
        return record.get(keys[0])
    if len(used := [key for key in keys if key in record]) > 1:
        raise InputError(f"{name} has two columns of the same name: {listed(used)}. Rename one.")
    return record[used[0]] if used else None


def _values(text: str, name: str) -> Iterator[tuple[int, Any]]:
    """The elements of one array with their positions, or else each value with its line."""
    decoder, line, position = json.JSONDecoder(strict=False), 1, 0
    start = re.compile(r"\S")
    try:
        while found := start.search(text, position):
            line += text.count("\n", position, found.start())
            value, position = decoder.raw_decode(text, found.start())
            yield from enumerate(value, line) if isinstance(value, list) else [(line, value)]
            line += text.count("\n", found.start(), position)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not valid JSON: {error}. Export it again.") from None


def _flat(record: Fields) -> Fields:
    """Label Studio's short export wraps several choices, and adds keys of its own."""
    if "annotation_id" not in record or "lead_time" not in record:
        return record
    kept = {"task_id" if key == "id" else key: value for key, value in record.items() if key not in _BOOKKEEPING}
    return {key: value.get("choices", value) if isinstance(value, dict) else value for key, value in kept.items()}


def _annotations(task: Fields, unread: set[str]) -> list[Fields]:
    """A row per annotation of a task, or one without labels. The model's own predictions are no labels."""
    rows = []
    for annotation in task["annotations"]:
        if annotation.get("was_cancelled"):
            continue
        row = dict(task["data"])
        for result in annotation["result"]:
            if result["type"] in _ANSWER_TYPES and not result["value"].keys() & {"x", "start", "points"}:
                row[result["from_name"]] = result["value"][_ANSWER_TYPES[result["type"]]]
            else:  # It is about a region, not about the case.
                unread.add(result.get("from_name", result["type"]))
        rows.append(row)
    return rows or [task["data"]]
