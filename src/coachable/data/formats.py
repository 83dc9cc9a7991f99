"""The one reader of tables, which every command uses."""

import csv
import io
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from coachable.data.table import Column, Table
from coachable.errors import InputError, suggestion
from coachable.spelling import folded

TableSource: TypeAlias = str | PathLike[str] | pd.DataFrame

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")


def existing(path: Path) -> Path:
    """The path, or an error that offers the nearest name beside it."""
    if path.exists():
        return path
    siblings = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
    raise InputError(f"{path} does not exist. {suggestion(path.name, siblings)}".strip())


def load_table(source: TableSource, missing: Sequence[str] = ()) -> Table:
    table = Table.from_frame(source) if isinstance(source, pd.DataFrame) else _read_csv(existing(Path(source)))
    if not len(table):
        raise InputError(f"{table.name} has no rows.")
    return replace(table, missing=tuple(missing))


def _read_csv(path: Path) -> Table:
    try:
        text = path.read_bytes().decode("utf-8-sig")
        delimiter = max(",;\t", key=text.partition("\n")[0].count)
        rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True))
    except (OSError, UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} cannot be read as a table: {error}.") from error
    numbered = [(line, row) for line, row in enumerate(rows, 1) if any(row)]
    if not numbered:
        raise InputError(f"{path} is empty.")
    header, body = [name.strip() for name in numbered[0][1]], numbered[1:]
    if len({folded(name) for name in header}) < len(header):
        raise InputError(f"{path} has two columns of the same name.")
    for line, row in body:
        if len(row) != len(header):
            raise InputError(f"{path}, row {line}: {len(row)} cells under a header of {len(header)}.")
    columns = {name: Column.of(row[i] for _, row in body) for i, name in enumerate(header)}
    lines = np.array([line for line, _ in body], dtype=np.intp)
    return Table(str(path), columns, lines, np.arange(len(body)), path.resolve())
