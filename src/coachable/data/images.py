"""Decoding image files into pixels, without losing depth."""

import io
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from coachable.errors import InputError

ImageSource: TypeAlias = Path | bytes | Image.Image
Pixels: TypeAlias = Image.Image | NDArray[Any]
"""An 8-bit RGB image, or a deeper one as an array [height, width, channels] in its own units."""

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp")


def content(source: ImageSource) -> bytes:
    """Bytes that change whenever the picture does."""
    if isinstance(source, Image.Image):
        pixels = np.asarray(decode(source))
        return f"{pixels.shape}{pixels.dtype}".encode() + pixels.tobytes()
    try:
        return source if isinstance(source, bytes) else source.read_bytes()
    except OSError as error:
        raise InputError(f"{source!s} cannot be read: {error.strerror}.") from error


def decode(source: ImageSource, smallest: bool = False) -> Pixels:
    """With `smallest`, a JPEG is decoded at an eighth of its size, which is enough to find damage."""
    try:
        image = source if isinstance(source, Image.Image) else Image.open(io.BytesIO(content(source)))
        if smallest and image is not source:
            image.draft(None, (1, 1))
        image = ImageOps.exif_transpose(image) or image
        if image.mode.startswith(("I", "F")):
            return np.asarray(image)[..., None]
        return image.convert("RGB")
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        cause = "it is not an image" if isinstance(error, UnidentifiedImageError) else error
        raise InputError(f"{source if isinstance(source, Path) else 'The image'} cannot be read: {cause}.") from error
