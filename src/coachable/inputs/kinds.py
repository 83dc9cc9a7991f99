"""The inputs of a set of cases, before any preprocessing."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from coachable._utils.spelling import folded, number, truth
from coachable.errors import InputError, suggestion
from coachable.inputs.images import IMAGE_SUFFIXES, ImageSource, content, decode
from coachable.inputs.paths import Finder, image_folder
from coachable.tables.memory import as_array
from coachable.tables.options import InputKind, Layout
from coachable.tables.table import Rows, Table

Digests: TypeAlias = NDArray[np.uint64]
"""A hash of each case's input. Models store them, so the way they are made never changes."""

SKIP_REMEDY = "Repair these, or leave them out with --skip-unreadable when you train or predict."


@dataclass(frozen=True)
class Images:
    kind: ClassVar[InputKind] = "image"
    sources: Sequence[ImageSource]

    def __len__(self) -> int:
        return len(self.sources)

    def take(self, rows: Rows) -> "Images":
        return Images([self.sources[row] for row in rows])

    def digests(self) -> Digests:
        """A file that is absent counts by its name."""
        absent = set(absent_files(self))
        return _digests(str(s).encode() if row in absent else content(s) for row, s in enumerate(self.sources))


@dataclass(frozen=True)
class Texts:
    kind: ClassVar[InputKind] = "text"
    texts: Sequence[str]

    def __len__(self) -> int:
        return len(self.texts)

    def take(self, rows: Rows) -> "Texts":
        return Texts([self.texts[row] for row in rows])

    def digests(self) -> Digests:
        return _digests(" ".join(text.split()).encode() for text in self.texts)


@dataclass(frozen=True)
class Measurements:
    kind: ClassVar[InputKind] = "measurements"
    table: Table
    columns: tuple[str, ...]
    kinds: Mapping[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.table)

    def take(self, rows: Rows) -> "Measurements":
        return replace(self, table=self.table.take(rows))

    def digests(self) -> Digests:
        """Neither the order of the columns nor the spelling of a number matters."""
        columns = [self.table.values(name) for name in sorted(self.columns, key=folded)]
        cells = [column.respelt([_canonical(text) for text in column.texts]).cells() for column in columns]
        return _digests("\x1f".join(row).encode() for row in zip(*cells, strict=True))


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

    def digests(self) -> Digests:
        batches = (self.fetch(self.keys[start : start + 64]) for start in range(0, len(self), 64))
        return _digests(np.asarray(array, dtype="<f4").tobytes() for batch in batches for array in batch)


def _canonical(cell: str) -> str:
    """Twelve digits survive a trip through any spreadsheet."""
    amount = truth(cell) if number(cell) is None else number(cell)
    return folded(cell) if amount is None else f"{amount + 0.0:.12g}"


def _digests(contents: Iterable[bytes]) -> Digests:
    return np.frombuffer(b"".join(hashlib.sha256(data).digest()[:8] for data in contents), dtype="<u8")


Inputs: TypeAlias = Images | Texts | Measurements | Arrays


def input_kind(table: Table, columns: Sequence[str], images: str | None) -> InputKind:
    if (objects := table.objects.get(folded(columns[0]))) is not None:
        return "image" if isinstance(objects[0], Image.Image) else "array"
    if images is not None or names_images(table, columns[0]):
        return "image"
    if len(columns) > 1:
        return "measurements"
    texts = [text for text in table.present(columns[0]).texts[:200] if text]
    if not texts:
        raise InputError(f"The input column {columns[0]!r} of {table.name} is empty.")
    if is_prose(texts):
        return "text"
    if 2 * Finder(image_folder(table, columns[0], None)).count(texts[:20]) > len(texts[:20]):
        return "image"
    values = [text for text in table.values(columns[0]).texts[:200] if text]
    if 2 * sum(number(text) is not None for text in values) > len(values):
        return "measurements"
    raise InputError(
        f"It is not clear what the input column {columns[0]!r} holds. For file names, give their folder with "
        "--images. Otherwise add --input-kind text or --input-kind measurements."
    )


def names_images(table: Table, column: str) -> bool:
    texts = [text for text in table.text(column).texts[:200] if text]
    return 2 * sum(text.lower().endswith(IMAGE_SUFFIXES) for text in texts) > len(texts)


def is_prose(texts: Sequence[str]) -> bool:
    """Whether most texts have several words, or are in a script that needs no spaces."""
    wordy = sum(len(text.split()) > 2 or bool(re.search("[\u0e00-\u0eff\u3040-\u9fff]{4}", text)) for text in texts)
    return 2 * wordy > len(texts)


def read_inputs(table: Table, layout: Layout) -> Inputs:
    """Whether the files exist is not checked here."""
    if layout.input_kind == "measurements":
        return Measurements(table, tuple(table.find(name) for name in layout.input), layout.kinds)
    objects = table.objects.get(folded(layout.input[0])) if layout.input else None
    if layout.input_kind == "array":
        if objects is None:
            raise InputError(f"This model takes arrays, and {table.name} holds none. Pass them in Python.")
        return Arrays(partial(_stacked, objects), table.positions)
    if objects is not None:
        return Images([objects[row] for row in table.positions.tolist()])
    column = table.text(layout.input[0])
    if layout.input_kind == "text":
        return Texts(column.cells())
    paths = Finder(Path(layout.images or ".")).find_all(column.texts)
    return Images([paths[code] for code in column.codes.tolist()])


def _stacked(objects: Any, rows: Rows) -> NDArray[Any]:
    arrays = [as_array(objects[row]) for row in rows.tolist()]
    if len(shapes := {array.shape for array in arrays}) > 1:
        raise InputError(f"The input arrays must have one shape, not {' and '.join(map(str, sorted(shapes)[:3]))}.")
    return np.stack(arrays)


def absent_files(inputs: Inputs) -> list[int]:
    sources = inputs.sources if isinstance(inputs, Images) else ()
    return [row for row, path in enumerate(sources) if isinstance(path, Path) and not os.path.isfile(path)]  # noqa: PTH113


def problems(inputs: Inputs) -> dict[int, str]:
    """By row, why an image cannot be read. Every one is decoded."""
    found, absent = dict[int, str](), set(absent_files(inputs))
    for row, source in enumerate(inputs.sources if isinstance(inputs, Images) else ()):
        if row in absent and isinstance(source, Path):
            found[row] = _absence(source, suggest=len(found) < 3)
            continue
        try:
            decode(source, smallest=True)
        except InputError as error:
            found[row] = str(error)
    return found


def _absence(path: Path, suggest: bool) -> str:
    if os.path.isdir(path):  # noqa: PTH112
        return "no file is named."
    nearby = os.listdir(path.parent) if suggest and os.path.isdir(path.parent) else []  # noqa: PTH112, PTH208
    hint = suggestion(path.name, nearby, 0.8)
    return f"there is no file {path}. {hint if hint.startswith('Did') else ''}".strip()


def require_readable(inputs: Iterable[Inputs]) -> None:
    """Decode every image now, so that a bad file stops a run at its start. All bad files are named at once."""
    if found := [problem for part in inputs for problem in problems(part).values()]:
        raise InputError("\n".join([*dict.fromkeys(found), SKIP_REMEDY]))
