"""Images as inputs: files, their bytes, or PIL images."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
from PIL import Image

from coachable._utils.files import atomically
from coachable._utils.spelling import folded
from coachable._utils.threads import cores, in_threads
from coachable.errors import InputError, did_you_mean
from coachable.inputs import uploads
from coachable.inputs.base import Digests, Inputs, Load, View, digests_of, require_kind
from coachable.inputs.decoding import IMAGE_SUFFIXES, ImageSource, content, decode, read_picture
from coachable.inputs.dicom import is_dicom
from coachable.inputs.framing import Framing, depth_of
from coachable.inputs.paths import Finder
from coachable.inputs.viewing import shown
from coachable.tables.layout import Layout
from coachable.tables.load import TABLE_SUFFIXES, existing
from coachable.tables.table import Rows, Table

_CHECKED_TOGETHER = 64


class ImagePreprocessing(Framing):
    def loader(self, inputs: Inputs) -> Load:
        sources = require_kind(inputs, Images).sources
        return lambda rows, augmentation: self.batch((read_picture(sources[row]) for row in rows), augmentation)


@dataclass(frozen=True)
class Images(Inputs):
    sources: Sequence[ImageSource]

    kind = "image"
    preprocessing = ImagePreprocessing
    wanted = "an image: its path, its bytes or a PIL image"
    suffixes = IMAGE_SUFFIXES
    are_files = True
    is_costly = True
    default_backbone = "vit_small_patch14_dinov2.lvd142m"

    def __len__(self) -> int:
        return len(self.sources)

    def take(self, rows: Rows) -> Self:
        return type(self)([self.sources[row] for row in rows])

    @classmethod
    def from_table(cls, table: Table, layout: Layout) -> Self:
        if (pictures := table.objects.get(folded(layout.input[0]))) is not None:
            if "" in (column := table.text(layout.input[0])).texts:
                raise table.error_at(layout.input[0], column, column.texts.index(""), "it holds no image.")
            found = (pictures[row] for row in table.positions.tolist())
            return cls([Path(layout.images or ".", one) if isinstance(one, str) else one for one in found])
        column = table.text(layout.input[0])
        paths = Finder(Path(layout.images or "."), layout.searches_images).find_all(column.texts)
        return cls([paths[code] for code in column.codes.tolist()])

    @classmethod
    def from_value(cls, value: Any, layout: Layout) -> Self | None:
        if isinstance(value, str | os.PathLike):
            return cls([existing(Path(value))])
        return cls([value]) if isinstance(value, bytes | Image.Image) else None

    @classmethod
    def from_values(cls, values: Any) -> Self | None:
        kinds = (str, os.PathLike, bytes, Image.Image)
        if not (hasattr(values, "__len__") and len(values) and isinstance(next(iter(values)), kinds)):
            return None
        for position, value in enumerate(values):
            if not isinstance(value, kinds):
                raise InputError(f"Entry {position + 1} is {value!r:.40}, and not {cls.wanted}.")
        return cls([value if isinstance(value, bytes | Image.Image) else Path(value) for value in values])

    @classmethod
    def is_input_file(cls, path: Path, layout: Layout) -> bool:
        return path.suffix.lower() not in TABLE_SUFFIXES

    @classmethod
    def is_found_in_folders(cls, path: str) -> bool:
        """Scanners often write DICOM files without an extension."""
        if super().is_found_in_folders(path):
            return True
        with Path(path).open("rb") as file:
            return Path(path).name != "DICOMDIR" and is_dicom(file.read(132))

    @classmethod
    def from_files(cls, paths: Sequence[Path]) -> Self:
        return cls(paths)

    def absent(self) -> list[int]:
        return [row for row, path in enumerate(self.sources) if isinstance(path, Path) and not os.path.isfile(path)]  # noqa: PTH113

    def problems(self) -> dict[int, str]:
        absent = {row: _absence(cast(Path, self.sources[row]), suggest=i < 3) for i, row in enumerate(self.absent())}

        def found_in(start: int) -> dict[int, str]:
            rows = range(start, min(start + _CHECKED_TOGETHER, len(self)))
            return {row: problem for row in rows if (problem := absent.get(row) or _damage(self.sources[row]))}

        parts = in_threads(found_in, range(0, len(self), _CHECKED_TOGETHER), cores())
        return {row: problem for part in parts for row, problem in part.items()}

    def typical_side(self) -> float:
        """The median of the shorter sides, in pixels."""
        return float(np.median([min(read_picture(s).size) for s in self.sources[:: math.ceil(len(self) / 15)]]))

    def digests(self) -> Digests:
        """A file that is absent counts by its name."""
        absent = set(self.absent())
        return digests_of(str(s).encode() if row in absent else content(s) for row, s in enumerate(self.sources))

    def contents(self) -> Iterator[bytes]:
        return map(content, self.sources)

    def fit(self, config: Mapping[str, Any], image_size: int | None, whole_picture: bool = False) -> ImagePreprocessing:
        pictures = (read_picture(source, smallest=True) for source in self.sources[:: math.ceil(len(self) / 200)])
        depths = [np.array([p.values.min(), p.values.max()]) for p in pictures if p.values is not None]
        changes = {"depth": depth_of(depths) if depths else None} | ({"size": image_size} if image_size else {})
        fitted = self.preprocessing_for(config).model_copy(update=changes)
        return fitted.model_copy(update={"mode": "border", "crop": 1.0}) if whole_picture else fitted

    @staticmethod
    def preprocessing_for(config: Mapping[str, Any]) -> ImagePreprocessing:
        """From a backbone's config in timm's keys, which may be empty."""
        if not config:
            return ImagePreprocessing(size=32, follows_dicom=True)
        return ImagePreprocessing(
            size=config["input_size"][-1],
            mode=config.get("crop_mode") or "center",
            crop=min(config["crop_pct"], 1.0),
            interpolation=config["interpolation"] if config["interpolation"] in ("bilinear", "nearest") else "bicubic",
            is_bgr=config.get("is_bgr", False),
            mean=tuple(np.broadcast_to(config["mean"], 3).tolist()),
            std=tuple(np.broadcast_to(config["std"], 3).tolist()),
            follows_dicom=True,
        )

    def view(self, row: int) -> View:
        picture = read_picture(self.sources[row])
        return View(shown(picture), note="" if picture.values is None else "Contrast stretched for display.")

    def stored(self, store: Path) -> Sequence[str]:
        """A picture that a table embeds is written to the store."""
        paths = []
        for source in self.sources:
            if isinstance(source, bytes):
                name = f"embedded/{digests_of([source])[0]:016x}.{uploads.image_suffix(source)}"
                if not (store / name).exists():
                    with atomically(store / name) as scratch:
                        scratch.write_bytes(source)
            paths.append(name if isinstance(source, bytes) else str(cast(Path, source).absolute()))
        return paths

    @classmethod
    def restored(cls, stored: Sequence[str], layout: Layout, store: Path) -> Self:
        return cls([store / path for path in stored])

    @classmethod
    def from_upload(cls, body: bytes, layout: Layout, store: Path) -> tuple[str, str]:
        name = f"{uploads.case_id(body)}.{uploads.image_suffix(body)}"
        decode(body)
        with atomically(store / "uploads" / name) as scratch:
            scratch.write_bytes(body)
        return name, f"uploads/{name}"

    @classmethod
    def stored_cells(cls, stored: str, layout: Layout, store: Path) -> Sequence[str]:
        path = store / stored
        in_training_folder = layout.images and path.is_relative_to(layout.images)
        return [(path.relative_to(str(layout.images)) if in_training_folder else path).as_posix()]


def _damage(source: ImageSource) -> str | None:
    try:
        decode(source, smallest=True)
    except InputError as error:
        return str(error)
    return None


def _absence(path: Path, suggest: bool) -> str:
    if os.path.isdir(path):  # noqa: PTH112
        return "no file is named."
    nearby = os.listdir(path.parent) if suggest and os.path.isdir(path.parent) else []  # noqa: PTH112, PTH208
    return f"there is no file {path}. {did_you_mean(path.name, nearby)}".strip()


def names_images(table: Table, column: str) -> bool:
    if (objects := table.objects.get(folded(column))) is not None:
        return isinstance(objects[0], Image.Image | bytes)
    texts = [text for text in table.text(column).texts[:200] if text]
    return 2 * sum(text.lower().endswith(IMAGE_SUFFIXES) for text in texts) > len(texts)
