"""From a decoded picture to the square of numbers that a backbone takes."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import Field

from coachable._utils.console import log
from coachable.inputs.base import Augmentation, Preprocessing
from coachable.inputs.decoding import Picture

Box = tuple[float, float, float, float]
Depth = tuple[float, float]
"""In an image of more than 8 bits, the values that stand for black and white."""
_SIXTEEN_BITS = (0.0, 65535.0)


class Framing(Preprocessing):
    """The defaults are what models of format version 1 do."""

    kind: Literal["image"] = "image"
    size: int
    mode: Literal["center", "squash", "border"] = "center"
    """A picture that is not square loses its sides, is squeezed, or is padded with the mean colour. As in timm."""
    crop: float = Field(1.0, gt=0, le=1)
    """The share of that square's side that is kept."""
    interpolation: Literal["bicubic", "bilinear", "nearest"] = "bicubic"
    is_bgr: bool = False
    mean: tuple[float, float, float] = (0.5, 0.5, 0.5)
    std: tuple[float, float, float] = (0.5, 0.5, 0.5)
    depth: Depth | None = _SIXTEEN_BITS
    """Values outside it are not clipped. If training had no deep image, it is None and each image has its own."""
    follows_dicom: bool = False
    """Whether a DICOM file's own units and pixel shape count. Otherwise it is 16 bits, as `Picture.pixels` has it."""

    @property
    def shape(self) -> tuple[int, ...]:
        return 3, self.size, self.size

    def batch(self, pictures: Any, augmentation: Augmentation | None) -> NDArray[np.float32]:
        if augmentation and augmentation.crops:
            squares = augmentation.crop(map(self._to_crop, pictures), self.size, self.interpolation)
        else:
            squares = [self._square(picture, self.size, self.crop) for picture in pictures]
        batch = np.stack([np.broadcast_to(square, self.shape)[:: -1 if self.is_bgr else 1] for square in squares])
        if augmentation and not augmentation.crops:
            batch = augmentation.shift(batch)
        batch -= np.array(self.mean, dtype=np.float32)[:, None, None]
        batch /= np.array(self.std, dtype=np.float32)[:, None, None]
        return batch

    def box(self, picture: Picture, crop: float | None = None) -> Box:
        """Left, top, right and bottom of what the backbone sees, in pixels. A border reaches beyond the picture."""
        (width, height), aspect = picture.size, picture.aspect if self.follows_dicom else 1.0
        side = (max if self.mode == "border" else min)(width, height * aspect)
        across, down = (width, height) if self.mode == "squash" else (side, side / aspect)
        across, down = (length * (crop or self.crop) / 2 for length in (across, down))
        return width / 2 - across, height / 2 - down, width / 2 + across, height / 2 + down

    def _to_crop(self, picture: Picture) -> NDArray[Any]:
        if self.mode == "center" and (picture.aspect == 1 or not self.follows_dicom):
            return self._planes(picture)
        return self._square(picture, round(self.size / self.crop), 1.0)

    def _planes(self, picture: Picture) -> NDArray[Any]:
        """[channels, height, width]: 8 bits, or for a deep image floats with black at 0 and white at 1."""
        if isinstance(pixels := picture.pixels, Image.Image):
            return np.array(pixels).transpose(2, 0, 1)
        depth = self.depth
        if self.follows_dicom:
            pixels, depth = (pixels, _SIXTEEN_BITS) if picture.values is None else (picture.values, depth)
        black, white = depth or depth_of([pixels], bits_step=2)
        planes = ((pixels.astype(np.float32) - black) / np.float32(white - black)).transpose(2, 0, 1)
        if planes.mean() > 2 or planes.mean() < -1:
            log.warning(
                "Warning: an image has values from %g to %g, but black and white were %g and %g in training. "
                "Save it as the training images were saved.",
                *(pixels.min(), pixels.max(), black, white),
            )
        return np.asarray(planes)

    def _square(self, picture: Picture, size: int, crop: float) -> NDArray[Any]:
        """With black at 0 and white at 1."""
        (width, height), (left, top, right, bottom) = picture.size, self.box(picture, crop)
        margins = [min(round(size * max(-a, 0) / (b - a)), (size - 1) // 2) for a, b in ((left, right), (top, bottom))]
        inner, method = (size - 2 * margins[0], size - 2 * margins[1]), Image.Resampling[self.interpolation.upper()]
        box = max(left, 0), max(top, 0), min(right, width), min(bottom, height)
        if isinstance(picture.pixels, Image.Image):
            planes = np.array(picture.pixels.resize(inner, method, box)).transpose(2, 0, 1) / np.float32(255)
        else:
            planes = np.stack(
                [np.asarray(Image.fromarray(p).resize(inner, method, box)) for p in self._planes(picture)]
            )
        if not any(margins):
            return np.asarray(planes)
        colour = np.array(self.mean[:: -1 if self.is_bgr else 1], dtype=np.float32).clip(0, 1)
        square = np.tile(colour[:, None, None], (1, size, size))
        square[:, margins[1] : size - margins[1], margins[0] : size - margins[0]] = planes
        return square


def depth_of(images: Sequence[NDArray[Any]], bits_step: int = 1) -> Depth:
    """0 to 2**bits - 1 for whole numbers that fill much of that range. Otherwise their least and greatest."""
    low, high = float(min(image.min() for image in images)), float(max(image.max() for image in images))
    bits = -(-max(int(high).bit_length(), 1) // bits_step) * bits_step
    if all(image.dtype.kind != "f" for image in images) and low >= 0 and (high - low > high / 4 or high == low):
        return 0.0, float(2**bits - 1)
    return low, high if high > low else low + 1
