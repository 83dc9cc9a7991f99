"""The one reader of tables, which every command uses."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import pandas as pd

from coachable._utils import limits
from coachable._utils.files import sha256
from coachable.errors import InputError, suggestion
from coachable.tables import label_studio
from coachable.tables.csv import decoded, read_delimited
from coachable.tables.excel import read_workbook
from coachable.tables.json import EXPORT_A_TABLE, read_json
from coachable.tables.memory import class_names, from_memory
from coachable.tables.table import Table


class Dataset(Protocol):
    """Such as torch's. Items are mappings from column names, or (input, concepts, target) tuples."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Any: ...


TableSource: TypeAlias = str | PathLike[str] | pd.DataFrame | Mapping[str, Any] | Dataset

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".xml", *_JSON_SUFFIXES)
TABLE_SUFFIXES = (*_TEXT_SUFFIXES, ".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".pq")


def existing(path: Path) -> Path:
    """The path, or an error that offers the nearest name beside it."""
    if path.exists():
        return path
    siblings = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
    raise InputError(f"{path} does not exist. {suggestion(path.name, siblings)}".strip())


def file_and_sheet(source: str | PathLike[str]) -> tuple[Path, str | None]:
    """`BOOK.xlsx#SHEET` names a sheet, unless a file has that whole name."""
    text = fspath(source)
    for suffix in (".xlsx#", ".xlsm#"):
        if (found := text.lower().rfind(suffix)) >= 0 and not Path(text).exists():
            return Path(text[: found + len(suffix) - 1]), text[found + len(suffix) :]
    return Path(text), None


def read_bytes(path: Path, most: int = -1) -> bytes:
    try:
        limits.FILE_BYTES.check(path.stat().st_size, path)
        if not path.is_file():
            raise InputError(f"{path} is not a file.")
        with path.open("rb") as file:
            return file.read(most)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error


def read_text(path: Path) -> str:
    return decoded(read_bytes(existing(path)), path)


def load_table(source: TableSource | Table, missing: Sequence[str] = ()) -> Table:
    if isinstance(source, Table):
        return replace(source, missing=tuple(missing))
    table = _read_file(*file_and_sheet(source)) if isinstance(source, str | PathLike) else from_memory(source)
    if not len(table):
        raise InputError(f"{table.name} has no rows.")
    return replace(table, missing=tuple(missing))


def _read_file(path: Path, sheet: str | None) -> Table:
    """The format is told by the file's first bytes, since its extension may be wrong."""
    start = read_bytes(existing(path), 4)
    if start == b"\xd0\xcf\x11\xe0" or path.suffix.lower() == ".ods":
        raise InputError(f"{path} is an xls, ods or password-protected workbook. Save it as plain xlsx, or as CSV.")
    if start == b"PK\x03\x04":
        table = read_workbook(path, sheet)
    elif start == b"PAR1" and path.suffix.lower() not in (".csv", ".tsv"):
        table = _read_parquet(path)
    else:
        table = _read_text(read_text(path), path)
    return replace(table, path=path.resolve(), sha256=sha256(path))


def _read_text(text: str, path: Path) -> Table:
    if text.lstrip().startswith(("<?xml", "<annotation")):
        kind = "CVAT's XML" if "<annotations" in text[:1000] else "XML"
        raise InputError(f"{path} is {kind}, which is not read. {EXPORT_A_TABLE}")
    if path.suffix.lower() in _JSON_SUFFIXES or text.startswith('{"'):
        return read_json(text, str(path))
    table = read_delimited(text, str(path))
    return label_studio.unwrapped(table) if label_studio.is_flat(table.columns) else table


def _read_parquet(path: Path) -> Table:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
            chunks = (group.column(index) for group in groups for index in range(group.num_columns))
            limits.COLUMNS.check(file.metadata.num_columns, path)
            limits.CELLS.check(sum(chunk.num_values for chunk in chunks), path)
            limits.FILE_BYTES.check(sum(group.total_byte_size for group in groups), f"{path}, unpacked,")
            frame = file.read().to_pandas(integer_object_nulls=True)  # As floats, long ids would lose digits.
            described = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
    except InputError:
        raise
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as Parquet ({error}). Export it again.") from error
    names = class_names(described.get("info", {}).get("features") or {})
    return replace(from_memory(frame, str(path)), class_names=names)
