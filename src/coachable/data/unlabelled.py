"""New inputs for a trained model, in whatever form they come."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from coachable.data.assembly import read_cases
from coachable.data.cases import Cases
from coachable.data.formats import TABLE_SUFFIXES, TableSource, existing, load_table
from coachable.data.images import IMAGE_SUFFIXES
from coachable.data.inputs import Arrays, Images, Inputs, Texts, image_folder, read_inputs
from coachable.data.options import Layout
from coachable.data.table import Table
from coachable.errors import InputError, listed

Input: TypeAlias = str | PathLike[str] | bytes | Image.Image | Mapping[str, Any] | NDArray[Any]
InputSource: TypeAlias = TableSource | Cases | NDArray[Any]


def one_input(source: Input, layout: Layout) -> Inputs:
    if layout.input_kind == "image" and isinstance(source, str | PathLike):
        return Images([existing(Path(source))])
    if layout.input_kind == "image" and isinstance(source, bytes | Image.Image):
        return Images([source])
    if layout.input_kind == "text" and isinstance(source, str):
        return Texts([source.strip()])
    if layout.input_kind == "measurements" and isinstance(source, Mapping | pd.Series):
        return read_inputs(load_table(pd.DataFrame([dict(source)]), layout.missing), layout)
    if layout.input_kind == "array" and hasattr(source, "__array__"):
        return Arrays.of(np.asarray(source)[None])
    wanted = {
        "image": "an image: its path, its bytes or a PIL image",
        "text": "a text",
        "measurements": f"a mapping with {listed(layout.input)}",
        "array": "an array",
    }
    raise InputError(f"This model takes {wanted[layout.input_kind]}, not {type(source).__name__}.")


def many_inputs(source: InputSource, layout: Layout, images: str | PathLike[str] | None) -> tuple[list[str], Inputs]:
    """The ids and the inputs."""
    if isinstance(source, Cases):
        return source.ids, source.inputs
    if isinstance(source, np.ndarray):
        return [str(row + 1) for row in range(len(source))], Arrays.of(source)
    if layout.input_kind == "image" and not isinstance(source, pd.DataFrame):
        path = Path(source)
        path = existing(Path(images) / path if images and not path.exists() else path)
        if path.is_dir():
            return _folder_of_images(path)
        if path.suffix.lower() not in TABLE_SUFFIXES:
            return [path.as_posix()], Images([path])
    table = load_table(source, layout.missing)
    cases = read_cases(table, layout_for(table, layout, images))
    return cases.ids, cases.inputs


def layout_for(table: Table, layout: Layout, images: str | PathLike[str] | None) -> Layout:
    """The training table's layout, adjusted to where this table's images are and whether it has the ids."""
    changes: dict[str, str | None] = {}
    if layout.input_kind == "image":
        given = None if images is None else str(images)
        changes["images"] = str(image_folder(table, layout.input[0], given, layout.images))
    if layout.id and not table.has(layout.id):
        changes["id"] = None
    return layout.model_copy(update=changes)


def _folder_of_images(folder: Path) -> tuple[list[str], Inputs]:
    found = (path for path in folder.rglob("*") if path.suffix.lower() in IMAGE_SUFFIXES and path.is_file())
    paths = sorted(path for path in found if not path.name.startswith("."))
    if not paths:
        raise InputError(f"{folder} holds no image files.")
    return [path.relative_to(folder).as_posix() for path in paths], Images(paths)
