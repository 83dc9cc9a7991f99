"""Cells that hold records or vectors. Each field or entry becomes a column."""

import ast
import json
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any

import numpy as np

from coachable._utils import limits
from coachable._utils.spelling import folded, number, truth, value_key
from coachable.tables.memory import as_array
from coachable.tables.table import Column, Table

_NESTED = re.compile(r"""\{\s*["'}]|\[\s*[\[{]""")
_QUOTED_OR_NAN = re.compile(r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+"|\bnan\b""")
_BRACKETED = re.compile(r"(?:\w+\()?[\[(](.*?)[\])]\)?", re.DOTALL)


def parsed(text: str) -> Any:
    """A record, or a list of records or lists, as JSON or as pandas writes it to a CSV file. Else None."""
    for parse in (json.loads, _literal) if _NESTED.match(text) else ():
        try:
            with warnings.catch_warnings(action="ignore"):
                return parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None


def _literal(text: str) -> Any:
    """Python writes a gap as nan, which is no literal."""
    return ast.literal_eval(_QUOTED_OR_NAN.sub(lambda found: "None" if found[0] == "nan" else found[0], text))


def nested_contents(table: Table, name: str) -> str | None:
    """What a column holds, if that is no plain values."""
    if folded(name) in table.objects:
        return "pictures, arrays or binary data"
    is_nested = any(isinstance(parsed(text), dict | list) for text in table.text(name).words[:200])
    return "records or nested lists that differ in form" if is_nested else None


def with_records_expanded(table: Table, kept: Iterable[str]) -> Table:
    """A field is named by its key, or by `column.key` where that name is taken."""
    kept = set(map(folded, kept))
    found = {name: _fields(table, name) for name in table.columns if folded(name) not in kept}
    if not (records := {name: fields for name, fields in found.items() if fields}):
        return table
    uses = Counter(map(folded, [*table.columns, *(key for fields in records.values() for key in fields)]))
    named = {
        name: {key if uses[folded(key)] == 1 else f"{name}.{key}": column for key, column in fields.items()}
        for name, fields in records.items()
    }
    return with_records_expanded(table.with_parts(named), kept)


def _fields(table: Table, name: str) -> dict[str, Column]:
    column, records = table.text(name), []
    if not any(map(_NESTED.match, column.words[:20])):
        return {}
    for text in (column := table.present(name)).texts:
        value = parsed(text) if text else {}
        records.append(value[0] if isinstance(value, list) and len(value) == 1 else value)
        if not isinstance(records[-1], dict):
            return {}
    keys = dict.fromkeys(key for record in records for key in record)
    limits.COLUMNS.check(len(keys), f"Column {name!r}")
    limits.CELLS.check(len(keys) * len(table), f"Column {name!r}")
    return {str(key).strip(): Column.of([record.get(key) for record in records]).take(column.codes) for key in keys}


def holds_vectors(table: Table, name: str) -> bool:
    """Whether the cells are lists of numbers of one length that cannot be sets of codes."""
    if not any(_entries(text) for text in table.text(name).words[:20]):
        return False
    vectors = [_entries(text) for text in table.present(name).texts if text]
    if len({len(vector) for vector in vectors}) != 1 or not vectors[0]:
        return False
    keys = [list(map(value_key, vector)) for vector in vectors]
    entries = {key for vector in keys for key in vector}
    has_repeats = any(len(set(vector)) < len(vector) for vector in keys)
    return has_repeats or entries <= {"0", "1", "true", "false"} or any("." in key for key in entries)


@lru_cache(4096)
def _entries(text: str) -> list[str]:
    """The entries of `[0, 1, 1]`, `[0 1 1]` or `0; 1; 1`. A text that may be one number, such as `1,5`, has none."""
    bracketed = _BRACKETED.fullmatch(text)
    inner = bracketed[1] if bracketed else text
    is_list = bracketed or re.search("[;|]", inner)
    entries = re.split(r"\s*[;|]\s*" if re.search("[;|]", inner) else r"\s*,\s*|\s+", inner.strip())
    if len(entries) < (2 if is_list else 3) or (not is_list and all(len(entry) >= 3 for entry in entries[1:])):
        return []
    is_entry = (number(entry) is not None or folded(entry) in ("true", "false", "nan", "") for entry in entries)
    return entries if all(is_entry) and any(truth(e) is not None or number(e) is not None for e in entries) else []


def with_vectors_expanded(table: Table, written: Collection[str], kept: Iterable[str]) -> Table:
    """Columns `name_1`, `name_2`, … for the vectors that are `written` as text, and for arrays that are not `kept`."""
    kept, written, parts = set(map(folded, kept)), set(map(folded, written)), {}
    for name in table.columns:
        cells = None if folded(name) in kept else table.objects.get(folded(name))
        if cells is not None and getattr(cells[0], "ndim", 0) == 1:
            matrix = np.stack([as_array(cells[row]) for row in table.positions.tolist()])
            entries = [Column.of(column) for column in matrix.T]
        elif folded(name) in written:
            entries = _entry_columns(table, name)
        else:
            continue
        parts[name] = {f"{name}_{i}" if len(entries) > 1 else name: column for i, column in enumerate(entries, 1)}
    return table.with_parts(parts) if parts else table


def _entry_columns(table: Table, name: str) -> list[Column]:
    column = table.present(name)
    vectors = [_entries(text) for text in column.texts]
    length = max(map(len, vectors))
    limits.COLUMNS.check(length, f"Column {name!r}")
    for code, vector in enumerate(vectors):
        if column.texts[code] and (not vector or len(vector) < length):
            raise table.error_at(name, column, code, "each cell must be a list of numbers, and all of one length.")
    return [Column.of_texts([v[i] if v else "" for v in vectors]).take(column.codes) for i in range(length)]
