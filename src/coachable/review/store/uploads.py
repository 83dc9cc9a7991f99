"""A case that a reviewer brings: checked against the stated limits before anything decodes it."""

import hashlib
import io
import json
import math
import warnings
from pathlib import Path

from PIL import Image

from coachable._utils.files import atomically
from coachable.data.new_cases import one_input
from coachable.errors import InputError, import_extra, listed
from coachable.inputs.dicom import is_dicom
from coachable.inputs.images import decode
from coachable.review.store.inputs import stored
from coachable.review.store.refusals import TooLarge
from coachable.tables.options import Layout

MOST_BYTES = 20_000_000
MOST_PIXELS = 40_000_000
MOST_CHARACTERS = 20_000
_PILLOW_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF")
FORMATS = (*_PILLOW_FORMATS, "DICOM")


def receive(body: bytes, layout: Layout, store: Path) -> tuple[str, str]:
    """The case's id and stored input. The id comes from the content, so that a repeated upload counts once."""
    if layout.input_kind == "image":
        name = f"{_name(body)}.{_image_suffix(body)}"
        decode(body)
        with atomically(store / "uploads" / name) as scratch:
            scratch.write_bytes(body)
        return name, f"uploads/{name}"
    text = _text(body)
    (input,) = stored(one_input(text if layout.input_kind == "text" else _measurements(text, layout), layout))
    return _name(input.encode()), input


def _name(content: bytes) -> str:
    return f"upload-{hashlib.sha256(content).hexdigest()[:16]}"


def _image_suffix(body: bytes) -> str:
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
        image = Image.open(io.BytesIO(body), formats=_PILLOW_FORMATS)
    except Image.DecompressionBombError:
        return "", math.inf
    except Exception:  # Decoders meet a damaged file with errors of many unrelated types.
        raise InputError(f"This file is not an image in one of the formats {', '.join(FORMATS)}.") from None
    return str(image.format).lower().replace("mpo", "jpeg"), image.width * image.height  # Phones write MPO.


def _text(body: bytes) -> str:
    try:
        text = body.decode("utf-8-sig").strip()
    except UnicodeDecodeError:
        raise InputError("This model takes text, which must be encoded as UTF-8.") from None
    if not text or "\0" in text:
        raise InputError("The text is empty, or is not plain text.")
    if len(text) > MOST_CHARACTERS:
        raise TooLarge(f"A text may have at most {MOST_CHARACTERS:,} characters, and this one has {len(text):,}.")
    return text


def _measurements(text: str, layout: Layout) -> dict[str, object]:
    try:
        given = json.loads(text)
    except (ValueError, RecursionError):
        given = None
    if not isinstance(given, dict) or not all(isinstance(v, str | int | float | None) for v in given.values()):
        raise InputError(f"This model takes a JSON object with a value for each of {listed(layout.input)}.")
    return given
