"""Decoding image files into pixels, without losing depth."""

import io
import math
import threading
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError
from PIL.ExifTags import Base as Tag

from coachable._utils import limits
from coachable.errors import InputError
from coachable.inputs.dicom import is_dicom, read_scan
from coachable.tables.load import read_bytes

ImageSource: TypeAlias = Path | bytes | Image.Image
Pixels: TypeAlias = Image.Image | NDArray[Any]
"""An 8-bit RGB image, or a deeper one as an array [height, width, channels] in its own units."""

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm"),
    *(".avif", ".jp2", ".j2k", ".jpx", ".npy", ".dcm", ".dicom"),
)

_FILTERS = threading.Lock()
"""Held around `warnings.catch_warnings`, which is not thread-safe."""
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


@dataclass(frozen=True)
class Picture:
    pixels: Pixels
    """For a grey DICOM file, from black at 0 to white at 65535, over its window or else all that its bits can hold."""
    values: NDArray[Any] | None = None
    """The raw values of an image of more than 8 bits, if its file does not say which are black and white."""
    aspect: float = 1.0
    """A pixel's height over its width."""

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.size if isinstance(self.pixels, Image.Image) else self.pixels.shape[1::-1]


def content(source: ImageSource) -> bytes:
    """Bytes that change whenever the picture does."""
    if isinstance(source, Image.Image):
        pixels = np.asarray(decode(source))
        return f"{pixels.shape}{pixels.dtype}".encode() + pixels.tobytes()
    return source if isinstance(source, bytes) else read_bytes(source)


def decode(source: ImageSource, smallest: bool = False) -> Pixels:
    return read_picture(source, smallest).pixels


def read_picture(source: ImageSource, smallest: bool = False) -> Picture:
    """With `smallest`, a JPEG is decoded at an eighth of its size, which is enough to find damage."""
    data = b"" if isinstance(source, Image.Image) else content(source)
    try:
        if is_dicom(data):
            with _FILTERS:
                shown, values, aspect = read_scan(data)
            return Picture(_from_array(shown), None if values is None else values[..., None], aspect)
        if data.startswith(np.lib.format.MAGIC_PREFIX):
            pixels = _from_array(_npy(data))
        else:
            pixels = _from_image(source if isinstance(source, Image.Image) else _opened(data, smallest))
        return Picture(pixels, None if isinstance(pixels, Image.Image) else pixels)
    except Exception as error:  # Decoders meet a damaged file with errors of many unrelated types.
        cause = "it is not an image" if isinstance(error, UnidentifiedImageError) else " ".join(str(error).split())
        name = source if isinstance(source, Path) else "The image"
        raise InputError(f"{name} cannot be read: {cause.rstrip('.')}.") from error


@cache
def known_formats() -> list[str]:
    """All of Pillow's formats but EPS, which it would run through Ghostscript."""
    Image.init()
    return [name for name in Image.ID if name != "EPS"]


def _opened(data: bytes, smallest: bool) -> Image.Image:
    try:
        with _FILTERS, warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(data), formats=known_formats())
    except Image.DecompressionBombError:  # Pillow's own limit is a little higher.
        limits.PIXELS.check(limits.PIXELS.most + 1, "it")
        raise
    except UnidentifiedImageError:
        if data.startswith(_TIFF_STARTS):
            raise ValueError("it is damaged, or a kind of TIFF that Pillow does not know. Save it as .npy") from None
        raise
    limits.PIXELS.check(image.width * image.height, "it")
    if _has_other_pictures(image):
        raise ValueError("it holds several pages or frames. Save the one that was rated")
    if image.mode in ("RGB", "RGBA", "CMYK") and _loses_deep_colour(image, data):
        raise ValueError("Pillow would lose most of its 16-bit colour. Save it as .npy")
    if smallest:
        image.draft(None, (1, 1))
    return image


def _has_other_pictures(image: Image.Image) -> bool:
    """Whether it has several pages or frames. Smaller ones, and those in a phone's JPEG, are only previews."""
    if image.format not in ("TIFF", "GIF", "PNG", "WEBP", "AVIF") or not getattr(image, "is_animated", False):
        return False
    area = image.width * image.height
    found = any(page.tell() and page.width * page.height >= area for page in ImageSequence.Iterator(image))
    image.seek(0)
    return found


def _tiff_tags(image: Image.Image) -> Mapping[int, Any]:
    return getattr(image, "tag_v2", {})


def _loses_deep_colour(image: Image.Image, data: bytes) -> bool:
    """Pillow keeps the top 8 of 16 bits, which are nearly empty in 12-bit data. It garbles uncompressed planes."""
    tags = _tiff_tags(image)
    bits = data[24] if image.format == "PNG" else tags.get(Tag.BitsPerSample, (8,))[0]
    in_planes = tags.get(Tag.PlanarConfiguration) == 2 and tags.get(Tag.Compression, 1) == 1
    return bool(bits == 16 and (in_planes or 0 < np.asarray(image)[..., :3].max() < 16))


def _upright(image: Image.Image) -> Image.Image:
    """A copy that is turned as its EXIF orientation says, and has no EXIF data left that could turn it again."""
    image = image.copy()
    with suppress(Exception):  # After turning the pixels, Pillow rewrites the other tags and fails on a flaw in any.
        ImageOps.exif_transpose(image, in_place=True)
    image.info = {key: value for key, value in image.info.items() if key in ("transparency", "icc_profile")}
    return image


def _numbers(image: Image.Image, tags: Mapping[int, Any]) -> NDArray[Any]:
    """Pillow ignores a TIFF's sign at 8 and 32 bits, and inverts one whose white is zero only up to 8 bits."""
    numbers, sample_format = np.asarray(image), tags.get(Tag.SampleFormat, (1,))[0]
    if image.mode == "L":
        return numbers.view(np.int8).astype(np.int16)
    if image.mode == "I" and tags and sample_format == 1:
        return numbers.view(np.uint32)
    if tags.get(Tag.PhotometricInterpretation) == 0:
        return np.asarray(-numbers if image.mode == "F" else 65535 - numbers)
    return numbers


def _from_image(image: Image.Image) -> Pixels:
    tags, image = _tiff_tags(image), _upright(image)
    if image.mode.startswith(("I", "F")) or tags.get(Tag.SampleFormat) == (2,):
        return _from_array(_numbers(image, tags))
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
