"""Several inputs per case: any images and texts, and one set of measurements. A case may lack an image or a text."""

import base64
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field

from coachable._utils.console import log
from coachable._utils.spelling import folded
from coachable.errors import InputError, listed
from coachable.inputs import contents, uploads
from coachable.inputs.base import Augmentation, Digests, Inputs, Load, Preprocessing, View, digests_of, require_kind
from coachable.inputs.images import ImagePreprocessing, Images
from coachable.inputs.measurements import MeasurementPreprocessing, Measurements
from coachable.inputs.paths import Finder
from coachable.inputs.text import TextPreprocessing, Texts
from coachable.inputs.viewing import side_by_side
from coachable.options import InputKind
from coachable.tables.layout import Layout
from coachable.tables.load import load_table
from coachable.tables.table import MISSING, Rows, Table

_KINDS: dict[InputKind, type[Inputs]] = {kind.kind: kind for kind in (Images, Texts, Measurements)}


class MixedPreprocessing(Preprocessing):
    """A batch is one row of numbers per case: for each part, whether the case has it, and then its values."""

    kind: Literal["mixed"] = "mixed"
    parts: tuple[
        Annotated[ImagePreprocessing | TextPreprocessing | MeasurementPreprocessing, Field(discriminator="kind")], ...
    ]

    @property
    def shape(self) -> tuple[int, ...]:
        return (sum(1 + math.prod(part.shape) for part in self.parts),)

    def loader(self, inputs: Inputs) -> Load:
        members = require_kind(inputs, Mixed).members
        loads = [part.loader(member.inputs) for part, member in zip(self.parts, members, strict=True)]

        def load(rows: Rows, augmentation: Augmentation | None) -> NDArray[Any]:
            blocks = []
            for part, member, load_part in zip(self.parts, members, loads, strict=True):
                is_given = member.is_given[rows]
                block = np.full((len(rows), *part.shape), -1, dtype=np.float32)  # -1 is the padding token of texts.
                if is_given.any():
                    batch = load_part(member.positions[rows][is_given], augmentation)
                    filled: Any = (is_given, *map(slice, batch.shape[1:]))
                    block[filled] = batch
                blocks += [is_given[:, None], block.reshape(len(rows), -1)]
            return np.concatenate(blocks, 1, dtype=np.float32)

        return load


@dataclass(frozen=True)
class Member:
    """One of the inputs, for the cases that have it."""

    name: str
    inputs: Inputs
    is_given: NDArray[np.bool_]

    @cached_property
    def positions(self) -> Rows:
        """Each case's position in `inputs`, or -1 if it lacks this input."""
        return np.where(self.is_given, np.cumsum(self.is_given) - 1, -1)

    def take(self, rows: Rows) -> Self:
        is_given = self.is_given[rows]
        return type(self)(self.name, self.inputs.take(self.positions[rows][is_given]), is_given)

    def spread(self, values: Iterable[Any]) -> list[Any]:
        """From a value per input to one per case, which is None where the case lacks it."""
        padded = [*values, None]
        return [padded[position] for position in self.positions.tolist()]


@dataclass(frozen=True)
class Mixed(Inputs):
    members: tuple[Member, ...]

    kind = "mixed"
    preprocessing = MixedPreprocessing
    wanted = "a mapping with {columns}"

    def __len__(self) -> int:
        return len(self.members[0].is_given)

    def take(self, rows: Rows) -> Self:
        return type(self)(tuple(member.take(rows) for member in self.members))

    def split_up(self, column: str = "") -> Iterator[tuple[str, Rows, Inputs]]:
        return ((member.name, np.flatnonzero(member.is_given), member.inputs) for member in self.members)

    @classmethod
    def from_table(cls, table: Table, layout: Layout) -> Self:
        members = []
        for own in layout.split_up:
            kind, name = _KINDS[own.input_kind], own.input[0]
            is_given = np.ones(len(table), bool) if kind.are_values else ~table.present(name).is_blank()
            given = table if is_given.all() else table.take(np.flatnonzero(is_given))
            members.append(Member(name, kind.from_table(given, _in_own_folder(given, own)), is_given))
        return cls(tuple(members))

    @classmethod
    def from_value(cls, value: Any, layout: Layout) -> Self | None:
        if not isinstance(value, Mapping | pd.Series):
            return None
        cells, members = {folded(str(name)): cell for name, cell in value.items()}, []
        for own in layout.split_up:
            kind, name = _KINDS[own.input_kind], own.input[0]
            if kind.are_values:
                others = {folded(column) for column in layout.input} - set(map(folded, own.input))
                cell: Any = {column: cell for column, cell in cells.items() if column not in others} or {"": ""}
            elif _is_nothing(cell := cells.get(folded(name)), layout):
                if folded(name) not in cells:
                    log.warning("This case has no %r. Give None for an input that is missing.", name)
                members.append(Member(name, kind.restored([], own, Path()), np.array([False])))
                continue
            elif kind.are_files and isinstance(cell, str) and not Path(cell).exists():
                table = load_table({name: [cell]})
                cell = Images.from_table(table, _in_own_folder(table, own)).sources[0]
            if (inputs := kind.from_value(cell, own)) is None:
                raise InputError(f"{name!r} takes {kind.wanted}, not {type(cell).__name__}.")
            members.append(Member(name, inputs, np.array([True])))
        return cls(tuple(members))

    def absent(self) -> list[int]:
        return sorted({int(rows[row]) for _, rows, inputs in self.split_up() for row in inputs.absent()})

    def problems(self) -> dict[int, str]:
        return {int(rows[row]): text for _, rows, inputs in self.split_up() for row, text in inputs.problems().items()}

    def describe_columns(self, held_out: Iterable[Table]) -> list[dict[str, Any]]:
        return [column for member in self.members for column in member.inputs.describe_columns(held_out)]

    def digests(self) -> Digests:
        """The order of the columns does not matter."""
        members = sorted(self.members, key=lambda member: (member.inputs.are_values, folded(member.name)))
        each = [member.spread(member.inputs.digests().tolist()) for member in members]
        return digests_of(repr(row).encode() for row in zip(*each, strict=True))

    def links(self) -> list[NDArray[Any]]:
        """Cases that share a picture stay in one split. A shared text, such as "no findings", links none."""
        each = (member.spread(member.inputs.digests().tolist()) for member in self.members if member.inputs.are_files)
        return [np.array([str(digest or -row) for row, digest in enumerate(digests)]) for digests in each]

    def fit(self, config: Mapping[str, Any], image_size: int | None, whole_picture: bool = False) -> Preprocessing:
        raise NotImplementedError("Each part is fitted for a backbone of its own.")

    def view(self, row: int) -> View:
        views = {m.name: m.inputs.view(int(m.positions[row])) if m.is_given[row] else None for m in self.members}
        names = [member.name for member in self.members if member.inputs.are_files]
        picture = side_by_side([(views[name] or View()).picture for name in names]) if names else None
        note = f"From the left: {', '.join(names)}." if len(names) > 1 else ""
        return replace(_texts_and_values(views), picture=picture, note=note)

    # A store keeps a JSON list with an entry per part. An image's is its path and the hash of its content.

    def stored(self, store: Path) -> Sequence[str]:
        each = []
        for member in self.members:
            texts: Sequence[Any] = member.inputs.stored(store)
            if member.inputs.are_files:
                texts = list(zip(texts, contents.as_hex(member.inputs.digests()), strict=True))
            each.append(member.spread(texts))
        return [json.dumps(row) for row in zip(*each, strict=True)]

    @classmethod
    def restored(cls, stored: Sequence[str], layout: Layout, store: Path) -> Self:
        members = []
        for own, entries in zip(layout.split_up, zip(*map(json.loads, stored), strict=True), strict=True):
            kind, given = _KINDS[own.input_kind], [entry for entry in entries if entry is not None]
            texts = [str(_intact(store, *entry)) for entry in given] if kind.are_files else given
            is_given = np.array([entry is not None for entry in entries])
            members.append(Member(own.input[0], kind.restored(texts, own, Path()), is_given))
        return cls(tuple(members))

    @classmethod
    def stored_files(cls, stored: str, digest: str | None) -> list[tuple[str, str | None]]:
        return [(entry[0], entry[1]) for entry in json.loads(stored) if isinstance(entry, list)]

    @classmethod
    def from_upload(cls, body: bytes, layout: Layout, store: Path) -> tuple[str, str]:
        """The body is a JSON object with an entry per column, and images in base64."""
        cells, entries = {folded(name): cell for name, cell in uploads.json_row(body, layout.input).items()}, {}
        if strange := cells.keys() - set(map(folded, layout.input)):
            raise InputError(f"This model takes {listed(layout.input)}, and not {listed(sorted(strange))}.")
        if all(_is_nothing(cell, layout) for cell in cells.values()):
            raise InputError("The case is empty. Give at least one of its inputs.")
        for own in sorted(layout.split_up, key=lambda own: own.input_kind == "image"):  # Files are written last.
            kind, cell = _KINDS[own.input_kind], cells.get(folded(own.input[0]))
            if kind.are_values:
                part = json.dumps({name: cells.get(folded(name)) for name in own.input}).encode()
            elif _is_nothing(cell, layout):
                part = b""
            else:
                part = _decoded(str(cell), own) if kind.are_files else str(cell).encode()
            entry: Any = kind.from_upload(part, own, store)[1] if part else None
            entries[own.input] = [entry, contents.file_digest(store / entry)] if kind.are_files and entry else entry
        stored = json.dumps([entries[part.columns] for part in layout.parts])
        return uploads.case_id(stored.encode()), stored

    @classmethod
    def stored_view(cls, stored: str, layout: Layout) -> View:
        views = {
            own.input[0]: None if entry is None else _KINDS[own.input_kind].stored_view(entry, own)
            for own, entry in zip(layout.split_up, json.loads(stored), strict=True)
        }
        return _texts_and_values(views)

    @classmethod
    def stored_cells(cls, stored: str, layout: Layout, store: Path) -> Sequence[str]:
        cells: dict[str, str] = {}
        for own, entry in zip(layout.split_up, json.loads(stored), strict=True):
            if isinstance(entry, list):
                entry = str(contents.find(store, entry[0], entry[1], None) or f"{entry[0]} (gone or overwritten)")
            found = [""] if entry is None else _KINDS[own.input_kind].stored_cells(entry, own, store)
            cells |= zip(own.input, found, strict=True)
        return [cells[name] for name in layout.input]


def _in_own_folder(table: Table, layout: Layout) -> Layout:
    """A column's images may be in a folder that has its name."""
    if layout.input_kind != "image" or not (folder := Path(layout.images or ".", layout.input[0])).is_dir():
        return layout
    names = table.text(layout.input[0]).texts[:20]
    is_there = Finder(folder).count(names) > Finder(folder.parent).count(names)
    return layout.model_copy(update={"images": str(folder)}) if is_there else layout


def _is_nothing(cell: Any, layout: Layout) -> bool:
    if isinstance(cell, str):
        return folded(cell) in map(folded, (*MISSING, *layout.missing))
    return pd.api.types.is_scalar(cell) and bool(pd.isna(cell))


def _texts_and_values(views: Mapping[str, View | None]) -> View:
    """The texts and values of all inputs in one view. An input that the case lacks shows as a blank value."""
    texts, values = {name: view.text for name, view in views.items() if view and view.text}, dict[str, str]()
    for name, view in views.items():
        values |= (view.values or {}) if view else {name: ""}
    joined = "\n\n".join(f"{name}: {text}" if len(texts) > 1 else text for name, text in texts.items())
    return View(text=joined or None, values=values or None)


def _intact(store: Path, path: str, digest: str) -> Path:
    if (file := contents.find(store, path, digest, None)) is None:
        raise InputError(f"{store / path} is gone, or has been overwritten. Serve the table again.")
    return file


def _decoded(cell: str, layout: Layout) -> bytes:
    try:
        return base64.b64decode(cell, validate=True)
    except ValueError:
        raise InputError(f"{layout.input[0]!r} takes an image file's bytes in base64.") from None
