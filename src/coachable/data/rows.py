"""Which rows of a table are cases, and which of those have labels that count."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from coachable._utils.console import log
from coachable._utils.spelling import folded, value_key
from coachable.errors import InputError, listed, suggestion
from coachable.tables.edge_rows import edge_rows
from coachable.tables.layout import Reading
from coachable.tables.table import Rows, Table, column_name, numbered

_ESCAPE = re.compile(r"_x00([01][0-9A-Fa-f])_")
"""Excel writes a control character so, most often the carriage return in a cell with several lines."""
_HASHED_COLUMNS = 20


def tidied(table: Table, reading: Reading) -> Table:
    """With one spelling of each text, and without the rows that are no cases. A second call changes nothing."""
    if table.is_tidy or not reading.tidies:
        return table
    table = normalised(table)
    candidates = np.flatnonzero(np.isin(table.lines, [int(key.partition(" ")[0]) for key in reading.skipped]))
    known = [row for row in candidates.tolist() if row_key(table, row) in reading.skipped]
    rows = sorted({*known, *(edge_rows(table)[0] if reading.finds_rows else ())})
    return replace(_without_rows(table, rows) if rows else table, is_tidy=True)


def normalised(table: Table) -> Table:
    """With Excel's escapes undone, and accents composed."""

    def tidy(text: str) -> str:
        text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text).strip() if "_x00" in text else text
        return text if text.isascii() else unicodedata.normalize("NFC", text)

    names = {name: name if tidy(name) == name else column_name(tidy(name)) for name in table.columns}
    columns = {names[name]: own.mapped(tidy) if own.words else own for name, own in table.columns.items()}
    is_same = all(columns.get(name) is own for name, own in table.columns.items())
    return table if is_same or len(columns) < len(table.columns) else table.rebuilt(columns)


def row_key(table: Table, row: int) -> str:
    """The row's number and a hash of its cells. A header row that a later export repeats has the same key."""
    cells = [column.cell(row) for column in list(table.columns.values())[:_HASHED_COLUMNS]]
    return f"{table.lines[row]} {hashlib.blake2b(repr(cells).encode(), digest_size=8).hexdigest()}"


def _without_rows(table: Table, rows: Sequence[int]) -> Table:
    """The table as if its file lacked these rows. Questions in a first row that goes become the concepts' wording."""
    if not len(kept := np.setdiff1d(np.arange(len(table)), rows)):
        raise InputError(f"{table.name} has no rows that are cases.")
    lines = numbered(table.lines[rows], len(rows))
    log.warning("Left out rows of %s that are no cases: %s. See --skip-rows.", table.name, lines)
    texts = {name: column.cell(0) for name, column in table.columns.items()} if rows[0] == 0 else {}
    questions = {name: " ".join(text.split()) for name, text in texts.items() if "?" in text[1:] or text.count(" ") > 1}
    objects = {name: [cells[row] for row in table.positions[kept].tolist()] for name, cells in table.objects.items()}
    table = replace(table.take(kept), positions=np.arange(len(kept)), objects=objects, questions=questions)
    return table.rebuilt(table.columns)


def named_rows(table: Table, entries: Iterable[str]) -> list[int]:
    """The rows that `--skip-rows` gives by their numbers."""
    rows: list[int] = []
    for entry in map(str.strip, ",".join(entries).split(",")):
        if found := re.fullmatch(r"(\d{1,12})(?:-(\d{1,12}))?", entry):
            own = np.flatnonzero((table.lines >= int(found[1])) & (table.lines <= int(found[2] or found[1])))
            if not len(own):
                raise InputError(f"--skip-rows names row {entry}, but {table.name} has no such row under its header.")
            rows += own.tolist()
        elif folded(entry) != "none":
            raise InputError(f"--skip-rows takes row numbers such as 2,3,60-62, or none. It cannot take {entry!r}.")
    return rows


def kept_values(table: Table, entries: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """By column, the values that `--keep-rows` gives."""
    kept: dict[str, tuple[str, ...]] = {}
    for entry in entries:
        name, given = table.split_option(entry, "=")
        if given is None:
            raise InputError(f"--keep-rows takes COL=VALUE,…, not {entry!r}.")
        texts = table.text(name := table.find(name)).texts
        known = set(map(value_key, texts))
        for value in [given] if value_key(given) in known else given.split(","):
            if value_key(value) not in known:
                raise InputError(f"No row of {table.name} has {value!r} in {name!r}. {suggestion(value, texts)}")
            kept[name] = (*kept.get(name, ()), value.strip())
    return kept


def with_kept_rows(table: Table, kept: Mapping[str, Sequence[str]]) -> Table:
    """Only the rows that `--keep-rows` asks for. A table that lacks the column keeps all."""
    for name in filter(table.has, kept):
        keys = set(map(value_key, kept[name]))
        is_kept = table.text(name).where(lambda text, keys=keys: value_key(text) in keys)  # type: ignore[misc]
        if not is_kept.any():
            raise InputError(
                f"No row of {table.name} has {listed(kept[name])} in {name!r}, as --keep-rows asks. "
                "To use all of its rows, remove that column."
            )
        if others := int((~is_kept).sum()):
            wanted = listed(kept[name])
            log.warning("Left out %s rows of %s whose %r is not %s.", f"{others:,}", table.name, name, wanted)
            table = table.take(np.flatnonzero(is_kept))
    return table


def rows_with_target(table: Table, target: str) -> Rows:
    blank = table.values(target).is_blank()
    if blank.all():
        raise InputError(f"{table.name} has no value in the target column {target!r}.")
    if blank.any():
        rows = numbered(table.lines[blank])
        log.warning("Left out %s rows of %s without a target: %s.", f"{blank.sum():,}", table.name, rows)
    return np.flatnonzero(~blank)
