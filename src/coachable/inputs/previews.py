"""One case's input, as a page can show it."""

import base64
import io
from dataclasses import dataclass, field, replace
from pathlib import PureWindowsPath

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from coachable.errors import InputError
from coachable.inputs.base import Inputs
from coachable.inputs.framing import Box

_SIDE = 360
_TINY = 96
"""A smaller picture is shown pixel for pixel."""
_MOST_VALUES = 10
_MOST_CHARACTERS = 600


@dataclass(frozen=True)
class Preview:
    picture: str = ""
    """A data URL."""
    is_tiny: bool = False
    values: list[tuple[str, str]] = field(default_factory=list)
    text: str = ""
    note: str = ""


def shown_id(id: str) -> str:
    """The id, with an absolute path cut to the file's name so that a shared page does not reveal it."""
    path = PureWindowsPath(id)  # It takes either slash.
    return path.name if path.root else id


def embedded(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def preview(inputs: Inputs, row: int, side: int = _SIDE) -> Preview:
    try:
        view = inputs.view(row)
    except InputError:
        return Preview(note="The picture can no longer be read.")
    text = (view.text or "")[:_MOST_CHARACTERS] + "…" * (len(view.text or "") > _MOST_CHARACTERS)
    values = [(name, value or "missing") for name, value in (view.values or {}).items()]
    more = f"And {len(values) - _MOST_VALUES:,} more." * (len(values) > _MOST_VALUES)
    shown = Preview() if view.picture is None else _picture(view.picture, side)
    return replace(
        shown, text=text, values=values[:_MOST_VALUES], note=f"{view.note * bool(view.picture)} {more}".strip()
    )


def _picture(image: Image.Image, side: int) -> Preview:
    image, content = image.convert("RGB"), io.BytesIO()
    image.info = {}  # Metadata may be private, so none goes into the report.
    image.thumbnail((side, side))
    is_tiny = max(image.size) < _TINY
    image.save(content, kind := "png" if is_tiny else "jpeg", quality=90)
    return Preview(embedded(content.getvalue(), f"image/{kind}"), is_tiny)


def with_heat(picture: Image.Image, box: Box, strength: NDArray[np.float32], side: int = 240) -> str:
    """As a data URL: the picture, dimmed where the strength is low. That is a grid from 0 to 1 over the box."""
    size = [max(round(length * side / max(picture.size)), 1) for length in picture.size]
    method = Image.Resampling.NEAREST if max(picture.size) < _TINY else Image.Resampling.LANCZOS
    picture = picture.convert("RGB").resize((size[0], size[1]), method)
    left, top, right, bottom = (round(edge * length) for edge, length in zip(box, 2 * size, strict=True))
    grid, mask = Image.fromarray((255 * strength).astype(np.uint8)), Image.new("L", picture.size)
    mask.paste(grid.resize((max(right - left, 1), max(bottom - top, 1)), Image.Resampling.BILINEAR), (left, top))
    lit, dim = (
        Image.blend(picture, Image.new("RGB", picture.size, c), a) for c, a in (("#ffb020", 0.2), ("#0b1630", 0.68))
    )
    return _picture(Image.composite(lit, dim, mask.point(lambda level: min(level * 4 // 3, 255))), side).picture
