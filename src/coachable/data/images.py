"""Decoding image files into pixels, without losing depth."""

import io
import math
import warnings
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from coachable.data import limits
from coachable.data.dicom import dicom_pixels, is_dicom
from coachable.data.formats import read_bytes
from coachable.errors import InputError

ImageSource: TypeAlias = Path | bytes | Image.Image
Pixels: TypeAlias = Image.Image | NDArray[Any]
"""An 8-bit RGB image, or a deeper one as an array [height, width, channels] in its own units."""

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm"),
    *(".npy", ".dcm", ".dicom"),
)


def content(source: ImageSource) -> bytes:
    """Bytes that change whenever the picture does."""
    if isinstance(source, Image.Image):
        pixels = np.asarray(decode(source))
        return f"{pixels.shape}{pixels.dtype}".encode() + pixels.tobytes()
    return source if isinstance(source, bytes) else read_bytes(source)


def decode(source: ImageSource, smallest: bool = False) -> Pixels:
    """With `smallest`, a JPEG is decoded at an eighth of its size, which is enough to find damage."""
    data = b"" if isinstance(source, Image.Image) else content(source)
    try:
        if is_dicom(data):
            return _from_array(dicom_pixels(data))
        if data.startswith(np.lib.format.MAGIC_PREFIX):
            return _from_array(_npy(data))
        return _from_image(source if isinstance(source, Image.Image) else _opened(data, smallest))
    except Exception as error:  # Decoders meet a damaged file with errors of many unrelated types.
        cause = "it is not an image" if isinstance(error, UnidentifiedImageError) else " ".join(str(error).split())
        name = source if isinstance(source, Path) else "The image"
        raise InputError(f"{name} cannot be read: {cause.rstrip('.')}.") from error


@cache
def _formats() -> list[str]:
    """Pillow would hand PostScript to another program to run."""
    Image.init()
    return [name for name in Image.ID if name != "EPS"]


def _opened(data: bytes, smallest: bool) -> Image.Image:
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(data), formats=_formats())
    except Image.DecompressionBombError:  # Pillow's own limit is a little higher.
        limits.PIXELS.check(limits.PIXELS.most + 1, "it")
        raise
    limits.PIXELS.check(image.width * image.height, "it")
    if image.format == "TIFF" and _has_second_page(image):
        raise ValueError("it holds several pages. Save the one that was rated")
    if smallest:
        image.draft(None, (1, 1))
    return image


def _has_second_page(image: Image.Image) -> bool:
    """A smaller page is only a preview of the first."""
    if not getattr(image, "is_animated", False):
        return False
    size = image.size
    image.seek(1)
    is_page = image.size == size
    image.seek(0)
    return is_page


def _from_image(image: Image.Image) -> Pixels:
    image = ImageOps.exif_transpose(image) or image
    if image.mode.startswith(("I", "F")):
        return _from_array(np.asarray(image))
    if image.has_transparency_data:  # What is hidden there is arbitrary, and a viewer shows white.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _npy(data: bytes) -> NDArray[Any]:
    file, npy = io.BytesIO(data), np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    limits.PIXELS.check(math.prod(sorted(shape)[-2:]), "it")
    if dtype.kind not in "biuf" or math.prod(shape) * dtype.itemsize > len(data):
        raise ValueError("it is not a whole array of numbers")
    return np.asarray(np.load(io.BytesIO(data), allow_pickle=False))


def _from_array(array: NDArray[Any]) -> Pixels:
    """From [height, width], with channels last or first."""
    pixels = array[..., None] if array.ndim == 2 else array
    if pixels.ndim == 3 and pixels.shape[2] not in (1, 3, 4) and pixels.shape[0] in (1, 3):
        pixels = pixels.transpose(1, 2, 0)
    pixels = pixels.astype(np.uint8) * 255 if pixels.dtype == bool else pixels
    if (
        pixels.ndim != 3
        or not pixels.size
        or pixels.shape[2] not in ((1, 3, 4) if pixels.dtype == np.uint8 else (1, 3))
    ):
        raise ValueError(f"its shape {array.shape} is not that of one grey or RGB picture")
    if pixels.dtype == np.uint8:
        return _from_image(Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels))
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        raise ValueError("it holds NaN or infinity")
    return pixels
