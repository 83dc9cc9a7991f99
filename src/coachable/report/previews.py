"""One case's input, as a page can show it."""

import base64
import io
from dataclasses import dataclass, field, replace

from PIL import Image

from coachable.errors import InputError
from coachable.inputs.base import Inputs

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


def embedded(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def preview(inputs: Inputs, row: int) -> Preview:
    try:
        view = inputs.view(row)
    except InputError:
        return Preview(note="The picture can no longer be read.")
    text = (view.text or "")[:_MOST_CHARACTERS] + "…" * (len(view.text or "") > _MOST_CHARACTERS)
    values = [(name, value or "missing") for name, value in (view.values or {}).items()]
    more = f"And {len(values) - _MOST_VALUES:,} more." * (len(values) > _MOST_VALUES)
    shown = Preview() if view.picture is None else _picture(view.picture)
    return replace(
        shown, text=text, values=values[:_MOST_VALUES], note=f"{view.note * bool(view.picture)} {more}".strip()
    )


def _picture(image: Image.Image) -> Preview:
    image, content = image.convert("RGB"), io.BytesIO()
    image.info = {}  # Metadata may be private, so none goes into the report.
    image.thumbnail((_SIDE, _SIDE))
    is_tiny = max(image.size) < _TINY
    image.save(content, kind := "png" if is_tiny else "jpeg", quality=90)
    return Preview(embedded(content.getvalue(), f"image/{kind}"), is_tiny)
