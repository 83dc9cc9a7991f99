"""What a reviewer uploads is checked against these limits before anything decodes it."""

import hashlib
import io
import json
import math
import warnings
from collections.abc import Sequence
from typing import Any

from PIL import Image

from coachable.errors import InputError, import_extra, listed
from coachable.inputs.decoding import known_formats
from coachable.inputs.dicom import is_dicom

ID_PREFIX = "upload-"
MOST_BYTES = 20_000_000
MOST_PIXELS = 40_000_000
MOST_CHARACTERS = 20_000
_PILLOW_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF", "AVIF", "JPEG2000")
FORMATS = (*_PILLOW_FORMATS, "DICOM")


class TooLarge(InputError):
    """An upload exceeds one of the stated limits."""


def case_id(content: bytes) -> str:
    return f"{ID_PREFIX}{hashlib.sha256(content).hexdigest()[:16]}"


def image_suffix(body: bytes) -> str:
    with warnings.catch_warnings(action="ignore"):
        suffix, pixels = _header(body)
    if pixels > MOST_PIXELS:
        raise TooLarge(f"An uploaded image may have at most {MOST_PIXELS:,} pixels.")
    return suffix


def _header(body: bytes) -> tuple[str, float]:
    """The file's suffix and its number of pixels."""
    pydicom = import_extra("pydicom", "dicom") if is_dicom(body) else None
    try:
        if pydicom:
            scan = pydicom.dcmread(io.BytesIO(body), stop_before_pixels=True, force=True)
            return "dcm", scan.Rows * scan.Columns
        image = Image.open(io.BytesIO(body), formats=[name for name in _PILLOW_FORMATS if name in known_formats()])
    except Image.DecompressionBombError:
        return "", math.inf
    except Exception:  # Decoders meet a damaged file with errors of many unrelated types.
        raise InputError(f"This file is not an image in one of the formats {', '.join(FORMATS)}.") from None
    suffix = {"MPO": "jpeg", "JPEG2000": "jp2"}.get(str(image.format), str(image.format).lower())  # Phones write MPO.
    return suffix, image.width * image.height


def plain_text(body: bytes) -> str:
    try:
        text = body.decode("utf-8-sig").strip()
    except UnicodeDecodeError:
        raise InputError("This model takes text, which must be encoded as UTF-8.") from None
    if not text or "\0" in text:
        raise InputError("The text is empty, or is not plain text.")
    if len(text) > MOST_CHARACTERS:
        raise TooLarge(f"A text may have at most {MOST_CHARACTERS:,} characters, and this one has {len(text):,}.")
    return text


def json_row(body: bytes, columns: Sequence[str]) -> dict[str, Any]:
    try:
        row = json.loads(body)
    except (ValueError, RecursionError):
        row = None
    if not isinstance(row, dict) or not all(isinstance(cell, str | int | float | None) for cell in row.values()):
        raise InputError(f"This model takes a JSON object with a value for each of {listed(columns)}.")
    return row
