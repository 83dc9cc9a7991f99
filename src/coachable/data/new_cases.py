"""New inputs for a trained model, in whatever form they come."""

import os
from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from coachable._utils.console import log
from coachable.data.cases import Cases
from coachable.data.read import read_cases, with_images_of
from coachable.data.reshape import as_trained
from coachable.errors import InputError, listed, unknown
from coachable.inputs.arrays import Arrays
from coachable.inputs.base import Inputs
from coachable.inputs.kinds import Images, kind_of, readable_rows
from coachable.tables.layout import Layout
from coachable.tables.load import TableSource, existing, file_and_sheet, load_table
from coachable.tables.table import Rows, Table

Input: TypeAlias = str | PathLike[str] | bytes | Image.Image | Mapping[str, Any] | NDArray[Any]
InputSource: TypeAlias = TableSource | Table | Cases | NDArray[Any] | Sequence[Input] | pd.Series


def one_input(source: Input, layout: Layout) -> Inputs:
    """For a model of text, a `str` is the text and a `Path` its file."""
    kind = kind_of(layout)
    if (inputs := kind.from_value(source, layout)) is not None:
        return inputs
    if not isinstance(source, str | PathLike):
        wanted = kind.wanted.format(columns=listed(layout.input))
        raise InputError(f"This model takes {wanted}, not {type(source).__name__}.")
    _, inputs = many_inputs(source, layout, None)
    if len(inputs) > 1:
        raise InputError(f"{source!s} holds {len(inputs):,} cases, and a dialogue is about one.")
    return inputs


def chosen_row(ids: Sequence[str], case: str | None, source: object) -> Rows:
    """The row of the case with this id. Without an id, there must be only one case."""
    if case is None and len(ids) > 1:
        raise InputError(f"{source} holds {len(ids):,} cases. Choose one with --case: {listed(ids, 3)}.")
    if case is not None and case not in ids:
        raise unknown("case", case, ids)
    return np.array([0 if case is None else ids.index(case)])


def many_inputs(
    source: InputSource, layout: Layout, images: str | PathLike[str] | None, skip_unreadable: bool = False
) -> tuple[list[str], Inputs]:
    """The ids and the inputs."""
    return inputs_and_table(source, layout, images, skip_unreadable)[:2]


def inputs_and_table(
    source: InputSource, layout: Layout, images: str | PathLike[str] | None, skip_unreadable: bool = False
) -> tuple[list[str], Inputs, Table | None]:
    """The ids, the inputs, and the whole table that they came from, if any."""
    if found := _without_table(source, layout, images):
        ids, inputs = found
        if skip_unreadable:
            rows = readable_rows(inputs.problems(), len(ids))
            ids, inputs = [ids[row] for row in rows], inputs.take(rows)
        return ids, inputs, None
    table = load_table(source, layout.missing)  # type: ignore[arg-type]
    table = as_trained(table, layout)
    cases = read_cases(table, layout_for(table, layout, images), skip_unreadable)
    return cases.ids, cases.inputs, table


def _without_table(source: Any, layout: Layout, images: str | PathLike[str] | None) -> tuple[list[str], Inputs] | None:
    kind = kind_of(layout)
    if isinstance(source, Cases):
        return source.ids, source.inputs
    if isinstance(source, str | PathLike):
        if not kind.suffixes and (Path(source).is_dir() or Path(source).suffix.lower() in Images.suffixes):
            raise InputError(f"This model takes a table with {listed(layout.input)}, which {source!s} is not.")
        return _files(source, layout, images) if kind.suffixes else None
    if isinstance(source, pd.DataFrame | Mapping | Table):
        return None
    is_row = isinstance(source, pd.Series) and not kind.suffixes and kind is not Arrays
    if is_row or isinstance(source, Image.Image | bytes):
        return ["1"], one_input(source, layout)
    if hasattr(source, "__len__") and not len(source):
        raise InputError("There are no cases: the list is empty.")
    if isinstance(inputs := kind.from_values(source), Images):
        return _listed_images(inputs, layout, images)
    if inputs is None and kind is not Arrays and isinstance(source, list | tuple | pd.Series):
        _require_rows(source, layout)
    # An array is never a table. For a model of another kind, preprocessing says what it takes instead.
    inputs = Arrays.from_values(source) if inputs is None else inputs
    return None if inputs is None else ([str(row + 1) for row in range(len(inputs))], inputs)


def _require_rows(entries: Sequence[Any] | pd.Series, layout: Layout) -> None:
    """Entries that are not the model's inputs must be a dataset's: mappings, or (input, concepts, target)."""
    kind = kind_of(layout)
    for position, entry in enumerate(entries):
        is_row = isinstance(entry, Mapping) or (isinstance(entry, list | tuple) and layout.input == ("input",))
        if not is_row and kind.from_values([entry]) is None:
            wanted = kind.wanted.format(columns=listed(layout.input))
            raise InputError(f"Entry {position + 1} is {entry!r:.40}, and not {wanted}.")


def _listed_images(given: Images, layout: Layout, images: str | PathLike[str] | None) -> tuple[list[str], Inputs]:
    """A path is its case's id. It is relative to `images`, else to the working folder or the training images'."""

    def found(path: Path) -> Path:
        return Path(images) / path if images else path if path.exists() else Path(layout.images or ".", path)

    ids = [own.as_posix() if isinstance(own, Path) else str(row + 1) for row, own in enumerate(given.sources)]
    return ids, Images([found(own) if isinstance(own, Path) else own for own in given.sources])


def _files(
    source: str | PathLike[str], layout: Layout, images: str | PathLike[str] | None
) -> tuple[list[str], Inputs] | None:
    """One file or a folder of them, unless the file is a table."""
    path, kind = file_and_sheet(source)[0], kind_of(layout)
    path = existing(Path(images) / path if images and not path.exists() else path)
    if path.is_dir():
        names = _files_in(path, kind)
        return names, kind.from_files([path / name for name in names])
    return ([path.as_posix()], kind.from_files([path])) if kind.is_input_file(path, layout) else None


def layout_for(table: Table, layout: Layout, images: str | PathLike[str] | None) -> Layout:
    """The training table's layout, adjusted to where this table's images are and whether it has the ids."""
    layout = with_images_of(table, layout, images)
    return layout.model_copy(update={"id": None}) if layout.id and not table.has(layout.id) else layout


def _files_in(folder: Path, kind: type[Inputs]) -> list[str]:
    names, others = list[str](), list[str]()
    for name in _visible_files(str(folder)):
        (names if kind.is_found_in_folders(f"{folder}/{name}") else others).append(name)
    if not names:
        raise InputError(f"{folder} holds no {', '.join(kind.suffixes)} files.")
    if others:
        log.info("Passed over files of other types in %s: %s.", folder, listed(others, 5))
    return names


def _visible_files(folder: str, prefix: str = "") -> Iterator[str]:
    """Relative names, in order. Plain strings are many times faster than paths in a large folder."""
    for entry in sorted(os.scandir(folder), key=attrgetter("name")):
        if entry.name.startswith("."):
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from _visible_files(entry.path, f"{prefix}{entry.name}/")
        elif entry.is_file():
            yield prefix + entry.name
