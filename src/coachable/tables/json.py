"""JSON: a record per line, an array of records, or Label Studio's export."""

import json
import re
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from coachable._utils import limits
from coachable._utils.spelling import folded
from coachable.errors import InputError, listed
from coachable.tables import label_studio
from coachable.tables.table import Column, Table

Fields: TypeAlias = dict[str, Any]

EXPORT_A_TABLE = (
    "Export a table with one row per picture and a column per concept instead, as CSV, xlsx or JSON Lines. "
    "The manual's page on data has a recipe."
)


def read_json(text: str, name: str) -> Table:
    lines, records, has_tasks = list[int](), list[Fields](), False
    for line, value in _values(text, name):
        if not isinstance(value, dict):
            raise InputError(f"{name}, row {line}: each case must be an object, with a key per column.")
        if isinstance(value.get("images"), list) and value.keys() & {"annotations", "categories"} and line == 1:
            _refuse_coco(value, name)
        has_tasks |= (is_task := label_studio.is_task(value))
        try:
            found = label_studio.rows_of(value) if is_task else [value]
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{name}, row {line}: this is not as Label Studio exports it ({error!r}).") from None
        lines += [line] * len(found)
        records += found

    spellings: dict[str, list[str]] = {}
    for key in dict.fromkeys(key for record in records for key in record):
        spellings.setdefault(folded(key), []).append(key)
    limits.COLUMNS.check(len(spellings), name)
    limits.CELLS.check(len(spellings) * len(records), name)
    columns = [Column.of([_field(record, keys, name) for record in records]) for keys in spellings.values()]
    table = Table.of(name, [keys[0] for keys in spellings.values()], columns, np.array(lines, dtype=np.intp))
    return label_studio.from_json(table, has_tasks) if label_studio.is_flat(table.columns) else table


def _refuse_coco(document: Fields, name: str) -> None:
    if all(isinstance(image, dict) and "file_name" in image for image in document["images"]):
        raise InputError(f"{name} is a COCO file, which describes objects in pictures. {EXPORT_A_TABLE}")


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
