"""Tables that are already in memory: frames, mappings of columns, and torch datasets."""

import re
from collections.abc import Mapping, Sized
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
from PIL import Image

from coachable._utils.spelling import folded
from coachable.errors import InputError
from coachable.tables.table import Column, Table, column_name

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
    categories = {}
    for header, cells in columns:
        if isinstance(getattr(cells, "dtype", None), pd.ArrowDtype) and cells.dtype.kind in "OSV":
            cells = pyarrow.array(cells).to_pandas(integer_object_nulls=True)
        if isinstance(dtype := getattr(cells, "dtype", None), pd.CategoricalDtype):
            cells, levels = pd.Series(cells), Column.of(dtype.categories.to_series()).cells()
            categories[column_name(str(header))] = tuple(levels) if dtype.ordered else ()
        cells = cells.to_numpy() if isinstance(cells, pd.Series) and cells.dtype == object else cells
        if rows and not isinstance(cells, pd.Series | _Field) and _is_file(_first(cells)):
            cells = [cell["bytes"] or cell.get("path") if _is_file(cell) else cell for cell in cells]
        if rows and not isinstance(cells, pd.Series) and _are_objects(cells):
            objects[folded(str(header))] = cells
            lacking = [_is_nothing(cell) for cell in cells] if _may_lack(cells) else [False] * rows
            cells = ["" if is_lacking else str(row) for row, is_lacking in enumerate(lacking, 1)]
        texts.append(Column.of(cells.tolist() if hasattr(cells, "detach") else cells))
    table = Table.of(name, [str(header) for header, _ in columns], texts, np.arange(1, rows + 1))
    features: Any = None if isinstance(source, pd.DataFrame) else getattr(source, "features", None)
    names = class_names(features.to_dict() if hasattr(features, "to_dict") else {})
    return replace(table, objects=objects, class_names=names, categories=categories)


def class_names(features: Mapping[str, Any]) -> dict[str, list[str]]:
    """The names of each column's classes, from the features of a Hugging Face data set."""
    found = {}
    for name, feature in features.items():
        feature = feature[0] if isinstance(feature, list) else feature
        feature = feature.get("feature", feature) if isinstance(feature, Mapping) else {}
        if feature.get("_type") == "ClassLabel" and feature.get("names"):
            found[name] = [str(label) for label in feature["names"]]
        elif "_type" not in feature:
            found |= class_names(feature)
    return found


def as_array(cell: Any) -> Any:
    return np.asarray(cell.detach().cpu() if hasattr(cell, "detach") else cell)


def _are_objects(cells: Any) -> bool:
    """Whether the cells are pictures, files or arrays of one shape. Arrays that differ are lists of values."""
    if isinstance(cells, _Field) or _is_large(first := _first(cells)) or _is_binary(first):
        return True
    is_vector = getattr(first, "ndim", 0) == 1 and len(first) > 0 and as_array(first).dtype.kind in "biuf"
    return is_vector and all(getattr(cell, "shape", None) == first.shape for cell in cells)


def _may_lack(cells: Any) -> bool:
    return isinstance(cells, list | tuple) or getattr(cells, "dtype", None) == np.dtype(object)


def _is_nothing(cell: Any) -> bool:
    return cell is None or cell is pd.NA or (isinstance(cell, float) and cell != cell)


def _first(cells: Any) -> Any:
    return next((cell for cell in cells if not _is_nothing(cell)), None)


def _is_file(cell: Any) -> bool:
    """Whether the cell is a file, as Hugging Face embeds one."""
    return isinstance(cell, Mapping) and "bytes" in cell and cell.keys() <= {"bytes", "path"}


def _is_binary(cell: Any) -> bool:
    """Whether the cell is bytes that are no text. Older programs write text as bytes too."""
    return isinstance(cell, bytes) and bool(re.search("[\0-\b\ufffd]", cell.decode(errors="replace")))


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
