"""New inputs for a trained model, in whatever form they come."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from coachable._utils.console import log
from coachable._utils.spelling import folded
from coachable.data.cases import Cases
from coachable.data.checks import readable_inputs
from coachable.data.read import read_cases
from coachable.errors import InputError, listed
from coachable.inputs.dicom import is_dicom
from coachable.inputs.images import IMAGE_SUFFIXES
from coachable.inputs.kinds import Arrays, Images, Inputs, Texts
from coachable.inputs.paths import image_folder
from coachable.tables.load import TABLE_SUFFIXES, TableSource, existing, file_and_sheet, load_table, read_text
from coachable.tables.memory import as_array
from coachable.tables.options import Layout
from coachable.tables.table import Table, as_text

Input: TypeAlias = str | PathLike[str] | bytes | Image.Image | Mapping[str, Any] | NDArray[Any]
InputSource: TypeAlias = TableSource | Cases | NDArray[Any] | Sequence[str]

_TEXT_SUFFIXES = (".txt", ".md")


def one_input(source: Input, layout: Layout) -> Inputs:
    """For a model of text, a `str` is the text and a `Path` its file."""
    kind = layout.input_kind
    if kind == "image" and isinstance(source, str | PathLike):
        return Images([existing(Path(source))])
    if kind == "image" and isinstance(source, bytes | Image.Image):
        return Images([source])
    if kind == "text" and isinstance(source, str):
        return Texts([as_text(source).strip()])
    if kind == "measurements" and isinstance(source, Mapping | pd.Series):
        return many_inputs({str(name): [value] for name, value in source.items()}, layout, None)[1]
    if kind in ("text", "measurements") and isinstance(source, str | PathLike):
        if len(inputs := many_inputs(source, layout, None)[1]) > 1:
            raise InputError(f"{source!s} holds {len(inputs):,} cases, and a dialogue is about one.")
        return inputs
    if kind == "array" and hasattr(source, "__array__"):
        return Arrays.of(as_array(source)[None])
    wanted = {
        "image": "an image: its path, its bytes or a PIL image",
        "text": "a text",
        "measurements": f"a mapping with {listed(layout.input)}",
        "array": "an array",
    }
    raise InputError(f"This model takes {wanted[kind]}, not {type(source).__name__}.")


def many_inputs(
    source: InputSource, layout: Layout, images: str | PathLike[str] | None, skip_unreadable: bool = False
) -> tuple[list[str], Inputs]:
    """The ids and the inputs."""
    if found := _without_table(source, layout, images):
        return readable_inputs(*found) if skip_unreadable else found
    table = load_table(source, layout.missing)  # type: ignore[arg-type]
    cases = read_cases(table, layout_for(table, layout, images), skip_unreadable)
    return cases.ids, cases.inputs


def _without_table(source: Any, layout: Layout, images: str | PathLike[str] | None) -> tuple[list[str], Inputs] | None:
    if isinstance(source, Cases):
        return source.ids, source.inputs
    if isinstance(source, str | PathLike):
        return _files(source, layout, images) if layout.input_kind in ("image", "text") else None
    inputs: Inputs
    if isinstance(source, pd.DataFrame | Mapping):
        return None
    if layout.input_kind == "text" and hasattr(source, "__iter__") and all(isinstance(text, str) for text in source):
        inputs = Texts([as_text(text).strip() for text in source])
    elif hasattr(source, "__array__"):
        inputs = Arrays.of(as_array(source))
    else:
        return None
    return [str(row + 1) for row in range(len(inputs))], inputs


def _files(
    source: str | PathLike[str], layout: Layout, images: str | PathLike[str] | None
) -> tuple[list[str], Inputs] | None:
    """One file or a folder of them, unless the file is a table."""
    path, is_text = file_and_sheet(source)[0], layout.input_kind == "text"
    path = existing(Path(images) / path if images and not path.exists() else path)
    if path.is_dir():
        ids = _files_in(path, _TEXT_SUFFIXES if is_text else IMAGE_SUFFIXES)
        paths = [path / name for name in ids]
    elif _is_one_text(path, layout) if is_text else path.suffix.lower() not in TABLE_SUFFIXES:
        paths, ids = [path], [path.as_posix()]
    else:
        return None
    return ids, Texts([read_text(file).strip() for file in paths]) if is_text else Images(paths)


def _is_one_text(path: Path, layout: Layout) -> bool:
    """Spreadsheets save tables as .txt too. Their first line names the input column."""
    if path.suffix.lower() not in _TEXT_SUFFIXES:
        return False
    header = re.split("[,;\t]", re.split("[\r\n]", read_text(path), maxsplit=1)[0])
    return folded(layout.input[0]) not in (folded(cell).strip('"') for cell in header)


def layout_for(table: Table, layout: Layout, images: str | PathLike[str] | None) -> Layout:
    """The training table's layout, adjusted to where this table's images are and whether it has the ids."""
    changes: dict[str, str | None] = {}
    if layout.input_kind == "image":
        given = None if images is None else str(images)
        changes["images"] = str(image_folder(table, layout.input[0], given, layout.images))
    if layout.id and not table.has(layout.id):
        changes["id"] = None
    return layout.model_copy(update=changes)


def _files_in(folder: Path, suffixes: tuple[str, ...]) -> list[str]:
    names, others = list[str](), list[str]()
    for name in _visible_files(str(folder)):
        # Scanners often write DICOM files without an extension.
        is_wanted = name.lower().endswith(suffixes) or (".dcm" in suffixes and _is_scan(folder / name))
        (names if is_wanted else others).append(name)
    if not names:
        raise InputError(f"{folder} holds no {', '.join(suffixes)} files.")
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


def _is_scan(path: Path) -> bool:
    if path.name == "DICOMDIR":
        return False
    with path.open("rb") as file:
        return is_dicom(file.read(132))
