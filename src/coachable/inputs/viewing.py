"""Any pixels as a picture that a screen can show."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from coachable.inputs.decoding import Picture

_MOST_HEIGHT = 4096
_FEW_SHADES = 16
"""A picture with so few shades, such as a mask, has no outliers to clip."""


def shown(picture: Picture) -> Image.Image:
    """With the file's own window where it has one, and with square pixels."""
    image = picture.pixels
    if picture.values is not None:
        image = windowed(picture.values)
    elif not isinstance(image, Image.Image):
        image = Image.fromarray((image[..., 0] / 257).round().astype(np.uint8))
    if picture.aspect == 1:
        return image
    size = round(image.width * max(1 / picture.aspect, 1)), round(image.height * max(picture.aspect, 1))
    return image.resize(size, Image.Resampling.BICUBIC)


def side_by_side(pictures: Sequence[Image.Image | None]) -> Image.Image:
    """At one height. A picture that is missing leaves a grey place."""
    height = min(max((picture.height for picture in pictures if picture), default=256), _MOST_HEIGHT)
    widths = [min(max(round(p.width * height / p.height), 1), 8 * height) if p else height // 2 + 1 for p in pictures]
    gap, left = height // 50 + 1, 0
    whole = Image.new("RGB", (sum(widths) + gap * (len(widths) - 1), height), "#151b1d")
    for picture, width in zip(pictures, widths, strict=True):
        whole.paste(ImageOps.pad(picture, (width, height)) if picture else "#444b4d", (left, 0, left + width, height))
        left += width + gap
    return whole


def windowed(pixels: NDArray[Any]) -> Image.Image:
    """A deep image in 8 bits, from black to white over the values it uses. Padding and stray pixels do not count."""
    black, white = float(pixels.min()), float(pixels.max())
    inner = pixels[pixels > black]
    if len(np.unique(inner[:: inner.size // 10_000 + 1])) > _FEW_SHADES:
        low, high = np.percentile(inner, [0.5, 99.9])
        black, white = (low, high) if high > low else (black, white)
    levels = (pixels.astype(np.float32) - black) / (white - black or 1)
    grey_or_rgb = levels[..., 0] if levels.shape[2] == 1 else levels
    return Image.fromarray((255 * grey_or_rgb.clip(0, 1)).round().astype(np.uint8))
