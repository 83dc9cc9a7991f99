"""The inputs of a set of cases, before any preprocessing."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

from coachable.data.formats import existing
from coachable.data.images import IMAGE_SUFFIXES, ImageSource, decode
from coachable.data.options import InputKind, Layout
from coachable.data.table import Rows, Table
from coachable.errors import InputError, listed, suggestion
from coachable.spelling import number


@dataclass(frozen=True)
class Images:
    kind: ClassVar[InputKind] = "image"
    sources: Sequence[ImageSource]

    def __len__(self) -> int:
        return len(self.sources)

    def take(self, rows: Rows) -> "Images":
        return Images([self.sources[row] for row in rows])


@dataclass(frozen=True)
class Texts:
    kind: ClassVar[InputKind] = "text"
    texts: Sequence[str]

    def __len__(self) -> int:
        return len(self.texts)

    def take(self, rows: Rows) -> "Texts":
        return Texts([self.texts[row] for row in rows])


@dataclass(frozen=True)
class Measurements:
    kind: ClassVar[InputKind] = "measurements"
    table: Table
    columns: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.table)

    def take(self, rows: Rows) -> "Measurements":
        return Measurements(self.table.take(rows), self.columns)


@dataclass(frozen=True)
class Arrays:
    """Inputs that are ready for the backbone. `fetch` maps keys to a batch, so they need not fit in memory."""

    kind: ClassVar[InputKind] = "array"
    fetch: Callable[[Rows], NDArray[Any]]
    keys: Rows

    @classmethod
    def of(cls, array: NDArray[Any]) -> "Arrays":
        return cls(array.__getitem__, np.arange(len(array)))

    def __len__(self) -> int:
        return len(self.keys)

    def take(self, rows: Rows) -> "Arrays":
        return Arrays(self.fetch, self.keys[rows])


Inputs: TypeAlias = Images | Texts | Measurements | Arrays


def input_kind(table: Table, columns: Sequence[str], images: str | None) -> InputKind:
    texts = [text for text in table.values(columns[0]).texts[:100] if text]
    if images is not None or any(text.lower().endswith(IMAGE_SUFFIXES) for text in texts):
        if len(columns) > 1:
            raise InputError(f"Images come from one input column, not from {listed(columns)}.")
        return "image"
    if len(columns) == 1 and 2 * sum(" " in text for text in texts) > len(texts):
        return "text"
    if len(columns) == 1 and not any(number(text) is not None for text in texts):
        raise InputError(
            f"The input column {columns[0]!r} holds neither numbers nor names of image files. "
            "If they are file names, give their folder with --images."
        )
    return "measurements"


def image_folder(table: Table, column: str, given: str | None, remembered: str | None = None) -> Path:
    """The folder that was given, else whichever likely one holds most of the table's first files."""
    beside = table.path.parent if table.path else Path.cwd()
    if given is not None:
        return existing(beside / given if not Path(given).exists() and (beside / given).exists() else Path(given))
    likely = [beside, *([beside / Path(remembered).name, Path(remembered)] if remembered else []), Path.cwd()]
    names = table.text(column).texts[:20]
    return max(likely, key=lambda folder: sum((folder / name).is_file() for name in names))


def read_inputs(table: Table, layout: Layout) -> Inputs:
    if layout.input_kind == "array":
        raise InputError("This model was trained on arrays, which a table cannot hold. Pass them in Python.")
    if layout.input_kind == "measurements":
        return Measurements(table, tuple(table.find(name) for name in layout.input))
    if layout.input_kind == "text":
        return Texts(table.text(layout.input[0]).cells())
    folder, name = Path(layout.images or "."), layout.input[0]
    paths = [folder / cell for cell in table.text(name).cells()]
    if absent := [row for row, path in enumerate(paths) if not path.is_file()]:
        first = paths[absent[0]]
        nearby = [entry.name for entry in first.parent.iterdir()] if first.parent.is_dir() else []
        others = f" {len(absent) - 1:,} more files are missing; see --images." if absent[1:] else ""
        raise table.error(absent[0], name, f"there is no file {first}. {suggestion(first.name, nearby)}{others}")
    return Images(paths)


def require_readable(inputs: Iterable[Inputs]) -> None:
    """Decode every image now, so that a bad file stops a run at its start. All bad files are named at once."""
    problems = []
    for source in (source for part in inputs if isinstance(part, Images) for source in part.sources):
        try:
            decode(source, smallest=True)
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError("\n".join(dict.fromkeys(problems)))
