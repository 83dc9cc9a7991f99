"""One case's input, as a page can show it."""

import base64
import io
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from coachable.errors import InputError
from coachable.inputs.images import decode
from coachable.inputs.kinds import Images, Inputs, Measurements, Texts
from coachable.inputs.viewing import windowed

_SIDE = 360
_TINY = 96
"""A smaller picture is shown pixel for pixel."""
_MOST_VALUES = 10
_MOST_PLANES = 16
_MOST_CHARACTERS = 600


@dataclass(frozen=True)
class Preview:
    picture: str = ""
    """A data address."""
    is_tiny: bool = False
    values: list[tuple[str, str]] = field(default_factory=list)
    text: str = ""
    note: str = ""


def embedded(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def preview(inputs: Inputs, row: int) -> Preview:
    if isinstance(inputs, Images):
        try:
            pixels = decode(inputs.sources[row])
        except InputError:
            return Preview(note="The picture can no longer be read.")
        if isinstance(pixels, Image.Image):
            return _picture(pixels)
        return _picture(windowed(pixels), "Contrast stretched for display.")
    if isinstance(inputs, Measurements):
        table = inputs.table.take(np.array([row]))
        return _values([(name, table.values(name).cells()[0] or "missing") for name in inputs.columns])
    if isinstance(inputs, Texts):
        text = inputs.texts[row]
        return Preview(text=text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}…")
    return _array(np.asarray(inputs.fetch(inputs.keys[[row]]))[0])


def _array(array: NDArray[Any]) -> Preview:
    """A picture where it has the shape of one, with channels first; else its first values."""
    if array.ndim not in (2, 3):
        return _values([(f"[{index}]", f"{value:.4g}") for index, value in enumerate(array.ravel().tolist())])
    planes, note = array.reshape(-1, *array.shape[-2:]), f"An array of {' × '.join(map(str, array.shape))}."
    if len(planes) == 3:
        return _picture(windowed(planes.transpose(1, 2, 0)), note)
    planes = planes[:_MOST_PLANES]
    across = int(np.ceil(np.sqrt(len(planes))))
    padded = np.pad(planes, ((0, -len(planes) % across), (0, 0), (0, 0)), constant_values=planes.min())
    tiled = np.block([list(line) for line in padded.reshape(-1, across, *planes.shape[1:])])
    return _picture(windowed(tiled[..., None]), note)


def _values(values: list[tuple[str, str]]) -> Preview:
    more = len(values) - _MOST_VALUES
    return Preview(values=values[:_MOST_VALUES], note=f"And {more:,} more." if more > 0 else "")


def _picture(image: Image.Image, note: str = "") -> Preview:
    image, content = image.convert("RGB"), io.BytesIO()
    image.info = {}  # The file's own comments and tags stay at home.
    image.thumbnail((_SIDE, _SIDE))
    is_tiny = max(image.size) < _TINY
    image.save(content, kind := "png" if is_tiny else "jpeg", quality=90)
    return Preview(embedded(content.getvalue(), f"image/{kind}"), is_tiny, note=note)
