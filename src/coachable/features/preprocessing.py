"""From inputs to the arrays that a backbone takes. What is fitted here is saved with the model."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import Field

from coachable.errors import InputError, import_extra
from coachable.features import augmentation as augment
from coachable.inputs.images import ImageSource, decode
from coachable.inputs.kinds import Arrays, Images, Inputs, Measurements, Texts
from coachable.inputs.measurements import Measure
from coachable.schema import Record
from coachable.tables.table import Rows

Loader: TypeAlias = Callable[[Rows, np.random.Generator | None], NDArray[Any]]
"""Gives the batch for some rows. With a generator, the batch is augmented."""


def _mismatch(expected: str, inputs: Inputs) -> InputError:
    return InputError(f"This model takes {expected} inputs, but these cases have {inputs.kind} inputs.")


class ImagePreprocessing(Record):
    kind: Literal["image"] = "image"
    size: int
    crop: float = 1.0
    """The share of the shorter side that the central crop keeps."""
    interpolation: Literal["bicubic", "bilinear"] = "bicubic"
    mean: tuple[float, float, float] = (0.5, 0.5, 0.5)
    std: tuple[float, float, float] = (0.5, 0.5, 0.5)
    depth: tuple[float, float] = (0.0, 65535.0)
    """In an image of more than 8 bits, the values that stand for black and white. Nothing is clipped."""

    @property
    def shape(self) -> tuple[int, ...]:
        return 3, self.size, self.size

    def loader(self, inputs: Inputs, augmentation: str = "none") -> Loader:
        if not isinstance(inputs, Images):
            raise _mismatch(self.kind, inputs)
        mean, std = (np.array(values, dtype=np.float32)[:, None, None] for values in (self.mean, self.std))

        def load(rows: Rows, rng: np.random.Generator | None) -> NDArray[Any]:
            batch = np.stack([self._picture(inputs.sources[row], augmentation, rng) for row in rows])
            if rng and augmentation == "shift":
                batch = augment.shift(batch, rng)
            batch -= mean
            batch /= std
            return batch

        return load

    def _picture(self, source: ImageSource, augmentation: str, rng: np.random.Generator | None) -> augment.Picture:
        pixels = decode(source)
        width, height = pixels.size if isinstance(pixels, Image.Image) else pixels.shape[1::-1]
        if rng is None or augmentation not in augment.SMALLEST_CROP:
            half = self.crop * min(width, height) / 2
            return self._resized(pixels, (width / 2 - half, height / 2 - half, width / 2 + half, height / 2 + half))
        picture = self._resized(pixels, augment.random_box(width, height, augment.SMALLEST_CROP[augmentation], rng))
        picture = picture[..., ::-1] if rng.random() < 0.5 else picture
        return augment.jitter_colour(picture, rng) if augmentation == "strong" else picture

    def _resized(self, pixels: Image.Image | NDArray[Any], box: augment.Box) -> augment.Picture:
        """The box at the model's size, with black at 0 and white at 1."""
        size, method = (self.size, self.size), Image.Resampling[self.interpolation.upper()]
        if isinstance(pixels, Image.Image):
            return np.divide(np.asarray(pixels.resize(size, method, box)).transpose(2, 0, 1), np.float32(255))  # type: ignore[no-any-return]
        black, white = self.depth
        planes = ((pixels.astype(np.float32) - black) / np.float32(white - black)).transpose(2, 0, 1)
        resized = np.stack([np.asarray(Image.fromarray(plane).resize(size, method, box)) for plane in planes])
        return np.broadcast_to(resized, self.shape)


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


class TextPreprocessing(Record):
    kind: Literal["text"] = "text"
    tokens: int
    """A longer text is cut off here."""
    tokenizer: str = Field(repr=False)
    """The whole tokenizer as JSON, so that a saved model needs no hub."""

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.tokens,)

    @cached_property
    def _tokenizer(self) -> Any:
        tokenizer = import_extra("tokenizers", "transformers").Tokenizer.from_str(self.tokenizer)
        tokenizer.no_padding()
        tokenizer.enable_truncation(self.tokens)
        return tokenizer

    def loader(self, inputs: Inputs, augmentation: str = "none") -> Loader:
        """Batches of token ids, padded with -1 to their longest text."""
        if not isinstance(inputs, Texts):
            raise _mismatch(self.kind, inputs)

        def load(rows: Rows, rng: np.random.Generator | None) -> NDArray[Any]:
            encoded = [self._tokenizer.encode(inputs.texts[row]).ids for row in rows]
            batch = np.full((len(rows), max(1, *map(len, encoded))), -1, dtype=np.int64)
            for padded, ids in zip(batch, encoded, strict=True):
                padded[: len(ids)] = ids
            return batch

        return load


class MeasurementPreprocessing(Record):
    kind: Literal["measurements"] = "measurements"
    columns: tuple[Measure, ...]

    @classmethod
    def fit(cls, inputs: Measurements) -> "MeasurementPreprocessing":
        return cls(columns=tuple(Measure.fit(inputs.table, name, inputs.kinds.get(name)) for name in inputs.columns))

    @property
    def shape(self) -> tuple[int, ...]:
        return (sum(column.width for column in self.columns),)

    def loader(self, inputs: Inputs, augmentation: str = "none") -> Loader:
        if not isinstance(inputs, Measurements):
            raise _mismatch(self.kind, inputs)
        matrix = np.concatenate([column.encode(inputs.table) for column in self.columns], 1)
        return lambda rows, _: matrix[rows]


class ArrayPreprocessing(Record):
    kind: Literal["array"] = "array"
    shape: tuple[int, ...]

    def loader(self, inputs: Inputs, augmentation: str = "none") -> Loader:
        if not isinstance(inputs, Arrays):
            raise _mismatch(self.kind, inputs)

        def load(rows: Rows, rng: np.random.Generator | None) -> NDArray[Any]:
            batch = np.asarray(inputs.fetch(inputs.keys[rows]), dtype=np.float32)
            if batch.shape[1:] != self.shape:
                raise InputError(f"This model takes arrays of shape {self.shape}, not {batch.shape[1:]}.")
            if not np.isfinite(batch).all():
                row = inputs.keys[rows][np.isfinite(batch).reshape(len(batch), -1).all(1).argmin()]
                raise InputError(f"The input array at index {row} holds NaN or infinity.")
            return augment.shift(batch, rng) if rng and augmentation == "shift" else batch

        return load


Preprocessing: TypeAlias = Annotated[
    ImagePreprocessing | TextPreprocessing | MeasurementPreprocessing | ArrayPreprocessing, Field(discriminator="kind")
]
