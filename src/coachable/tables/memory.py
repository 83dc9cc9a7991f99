"""Tables that are already in memory: frames, mappings of columns, and torch datasets."""

from collections.abc import Iterable, Mapping, Sized
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from coachable._utils.spelling import folded
from coachable.errors import InputError
from coachable.tables.table import Column, Table

_TUPLE_FIELDS = ("input", "concepts", "target")


@dataclass(frozen=True)
class _Field:
    """One field of a dataset's items, fetched when it is needed."""

    dataset: Any
    key: str

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, row: int) -> Any:
        return _fields(self.dataset[row])[self.key]


def from_memory(source: Any, name: str = "the table") -> Table:
    columns: list[tuple[Any, Any]]
    if isinstance(source, pd.DataFrame):
        has_names = any(level is not None and level not in source.columns for level in source.index.names)
        columns = list((source.reset_index(allow_duplicates=True) if has_names else source).items())
    else:
        columns = list((source if isinstance(source, Mapping) else _dataset_columns(source)).items())
    lengths = {len(cells) if isinstance(cells, Sized) and not isinstance(cells, str) else -1 for _, cells in columns}
    if len(lengths) > 1 or -1 in lengths:
        raise InputError(f"Every column of {name} must be a sequence with one entry per case.")
    rows, objects, texts = max(lengths, default=0), dict[str, Any](), []
    for header, cells in columns:
        cells = cells.to_numpy() if isinstance(cells, pd.Series) and cells.dtype == object else cells
        if rows and not isinstance(cells, pd.Series) and _are_objects(cells):
            objects[folded(str(header))] = cells
            cells = np.arange(1, rows + 1)
        texts.append(Column.of(cells.tolist() if hasattr(cells, "detach") else cells))
    table = Table.of(name, [str(header) for header, _ in columns], texts, np.arange(1, rows + 1))
    return replace(table, objects=objects)


def as_array(cell: Any) -> Any:
    return np.asarray(cell.detach().cpu() if hasattr(cell, "detach") else cell)


def expand_vectors(table: Table, inputs: Iterable[str]) -> Table:
    """With a column `name_1`, `name_2`, … for each entry of the vectors that are not the input."""
    kept = {folded(name) for name in inputs}
    if table.objects.keys() <= kept:
        return table
    columns = {}
    for name, column in table.columns.items():
        cells = None if folded(name) in kept else table.objects.get(folded(name))
        if cells is None or np.ndim(cells[0]) != 1:
            columns[name] = column
            continue
        matrix = np.stack([as_array(cells[row]) for row in table.positions.tolist()])
        for index, entries in enumerate(matrix.T, 1):
            columns[f"{name}_{index}" if matrix.shape[1] > 1 else name] = Column.of(entries)
    return replace(table, columns=columns, objects={key: table.objects[key] for key in kept & table.objects.keys()})


def _are_objects(cells: Any) -> bool:
    """Pictures, or arrays of numbers. Arrays of differing lengths list a multilabel concept's values."""
    first = cells[0]
    if isinstance(cells, _Field) or _is_large(first):
        return True
    is_vector = getattr(first, "ndim", 0) == 1 and len(first) > 0 and as_array(first).dtype.kind in "biuf"
    return is_vector and all(getattr(cell, "shape", None) == first.shape for cell in cells)


def _is_large(cell: Any) -> bool:
    return isinstance(cell, Image.Image) or getattr(cell, "ndim", 0) > 1


def _fields(item: Any) -> Mapping[str, Any]:
    if isinstance(item, Mapping):
        return item
    if isinstance(item, tuple | list) and len(item) == len(_TUPLE_FIELDS):
        return dict(zip(_TUPLE_FIELDS, item, strict=True))
    raise InputError("A dataset's items must be mappings from column names, or (input, concepts, target) tuples.")


def _dataset_columns(dataset: Any) -> dict[str, Any]:
    """Labels are read in one pass. Pictures and large arrays stay in the dataset."""
    if not (isinstance(dataset, Sized) and hasattr(dataset, "__getitem__")) or isinstance(dataset, np.ndarray):
        raise InputError(
            f"A table is a path, a frame, a mapping or a dataset with a length, not {type(dataset).__name__}."
        )
    first = _fields(dataset[0]) if len(dataset) else {}
    small: dict[str, list[Any]] = {key: [] for key, cell in first.items() if not _is_large(cell)}
    for row in range(len(dataset)):
        item = _fields(dataset[row])
        for key, cells in small.items():
            cells.append(item.get(key))
    return {key: small[key] if key in small else _Field(dataset, key) for key in first}
