"""Images as inputs: files, their bytes, or PIL images."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self, cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import Field

from coachable._utils.files import atomically
from coachable._utils.spelling import folded
from coachable.errors import InputError, suggestion
from coachable.inputs import uploads
from coachable.inputs.base import Augmentation, Digests, Inputs, Load, Preprocessing, View, digests_of, require_kind
from coachable.inputs.decoding import IMAGE_SUFFIXES, ImageSource, Pixels, content, decode
from coachable.inputs.dicom import is_dicom
from coachable.inputs.paths import Finder
from coachable.inputs.viewing import windowed
from coachable.tables.load import TABLE_SUFFIXES, existing
from coachable.tables.options import Layout
from coachable.tables.table import Rows, Table


class ImagePreprocessing(Preprocessing):
    kind: Literal["image"] = "image"
    size: int
    crop: float = Field(1.0, gt=0, le=1)
    """The share of the shorter side that the central crop keeps."""
    interpolation: Literal["bicubic", "bilinear"] = "bicubic"
    mean: tuple[float, float, float] = (0.5, 0.5, 0.5)
    std: tuple[float, float, float] = (0.5, 0.5, 0.5)
    depth: tuple[float, float] = (0.0, 65535.0)
    """In an image of more than 8 bits, the values that stand for black and white. Nothing is clipped."""

    @property
    def shape(self) -> tuple[int, ...]:
        return 3, self.size, self.size

    def loader(self, inputs: Inputs) -> Load:
        sources = require_kind(inputs, Images).sources
        mean, std = (np.array(values, dtype=np.float32)[:, None, None] for values in (self.mean, self.std))

        def load(rows: Rows, augmentation: Augmentation | None) -> NDArray[Any]:
            decoded = (decode(sources[row]) for row in rows)
            if augmentation and augmentation.crops:
                pictures = augmentation.crop(map(self._planes, decoded), self.size, self.interpolation)
            else:
                pictures = [self._central_square(pixels) for pixels in decoded]
            batch = np.stack([np.broadcast_to(picture, self.shape) for picture in pictures])
            if augmentation and not augmentation.crops:
                batch = augmentation.shift(batch)
            batch -= mean
            batch /= std
            return batch

        return load

    def _planes(self, pixels: Pixels) -> NDArray[Any]:
        """[channels, height, width]: 8 bits, or for a deep image floats with black at 0 and white at 1."""
        if isinstance(pixels, Image.Image):
            return np.array(pixels).transpose(2, 0, 1)
        black, white = self.depth
        return ((pixels.astype(np.float32) - black) / np.float32(white - black)).transpose(2, 0, 1)

    def _central_square(self, pixels: Pixels) -> NDArray[Any]:
        """At the model's size, with black at 0 and white at 1."""
        width, height = pixels.size if isinstance(pixels, Image.Image) else pixels.shape[1::-1]
        half = self.crop * min(width, height) / 2
        box = (width / 2 - half, height / 2 - half, width / 2 + half, height / 2 + half)
        size, method = (self.size, self.size), Image.Resampling[self.interpolation.upper()]
        if isinstance(pixels, Image.Image):
            return np.asarray(self._planes(pixels.resize(size, method, box)) / np.float32(255))
        return np.stack([np.asarray(Image.fromarray(p).resize(size, method, box)) for p in self._planes(pixels)])


@dataclass(frozen=True)
class Images(Inputs):
    sources: Sequence[ImageSource]

    kind = "image"
    preprocessing = ImagePreprocessing
    wanted = "an image: its path, its bytes or a PIL image"
    suffixes = IMAGE_SUFFIXES
    are_files = True
    is_costly = True
    default_backbone = "resnet18.a1_in1k"

    def __len__(self) -> int:
        return len(self.sources)

    def take(self, rows: Rows) -> Self:
        return type(self)([self.sources[row] for row in rows])

    @classmethod
    def from_table(cls, table: Table, layout: Layout) -> Self:
        if (pictures := table.objects.get(folded(layout.input[0]))) is not None:
            return cls([pictures[row] for row in table.positions.tolist()])
        column = table.text(layout.input[0])
        paths = Finder(Path(layout.images or ".")).find_all(column.texts)
        return cls([paths[code] for code in column.codes.tolist()])

    @classmethod
    def from_value(cls, value: Any, layout: Layout) -> Self | None:
        if isinstance(value, str | os.PathLike):
            return cls([existing(Path(value))])
        return cls([value]) if isinstance(value, bytes | Image.Image) else None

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
        found, absent = dict[int, str](), set(self.absent())
        for row, source in enumerate(self.sources):
            if row in absent:
                found[row] = _absence(cast(Path, source), suggest=len(found) < 3)
                continue
            try:
                decode(source, smallest=True)
            except InputError as error:
                found[row] = str(error)
        return found

    def digests(self) -> Digests:
        """A file that is absent counts by its name."""
        absent = set(self.absent())
        return digests_of(str(s).encode() if row in absent else content(s) for row, s in enumerate(self.sources))

    def contents(self) -> Iterator[bytes]:
        return map(content, self.sources)

    def fit(self, config: Mapping[str, Any], image_size: int | None) -> ImagePreprocessing:
        depth = fit_depth(self.sources)
        if not config:
            return ImagePreprocessing(size=image_size or 32, depth=depth)
        return ImagePreprocessing(
            size=image_size or config["input_size"][-1],
            crop=min(config["crop_pct"], 1.0),
            interpolation="bilinear" if config["interpolation"] == "bilinear" else "bicubic",
            mean=config["mean"],
            std=config["std"],
            depth=depth,
        )

    def view(self, row: int) -> View:
        pixels = decode(self.sources[row])
        if isinstance(pixels, Image.Image):
            return View(pixels)
        return View(windowed(pixels), note="Contrast stretched for display.")

    def stored(self) -> Sequence[str]:
        return [str(cast(Path, source).absolute()) for source in self.sources]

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


def fit_depth(images: Sequence[ImageSource], sample: int = 200) -> tuple[float, float]:
    """Black and white for deep images: the bits that whole numbers use, else the range that is seen."""
    sampled = (decode(source, smallest=True) for source in images[:: math.ceil(len(images) / sample)])
    ranges = [(p.min(), p.max(), p.dtype.kind != "f") for p in sampled if isinstance(p, np.ndarray)]
    if not ranges:
        return 0.0, 65535.0
    lows, highs, whole = zip(*ranges, strict=True)
    low, high = float(min(lows)), float(max(highs))
    if all(whole) and low >= 0:
        return 0.0, float(2 ** max(int(high).bit_length(), 1) - 1)
    return low, high if high > low else low + 1


def _absence(path: Path, suggest: bool) -> str:
    if os.path.isdir(path):  # noqa: PTH112
        return "no file is named."
    nearby = os.listdir(path.parent) if suggest and os.path.isdir(path.parent) else []  # noqa: PTH112, PTH208
    hint = suggestion(path.name, nearby, 0.8)
    return f"there is no file {path}. {hint if hint.startswith('Did') else ''}".strip()


def names_images(table: Table, column: str) -> bool:
    texts = [text for text in table.text(column).texts[:200] if text]
    return 2 * sum(text.lower().endswith(IMAGE_SUFFIXES) for text in texts) > len(texts)
