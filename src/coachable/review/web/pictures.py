"""Any image that a model reads, as a PNG that a browser shows."""

import io
from pathlib import Path

from PIL import Image

from coachable.inputs.images import decode
from coachable.inputs.viewing import windowed


def render(path: Path, size: int) -> bytes:
    """With no side longer than `size`."""
    pixels = decode(path)
    image = pixels if isinstance(pixels, Image.Image) else windowed(pixels)
    image.thumbnail((size, size), Image.Resampling.LANCZOS)
    out = io.BytesIO()
    image.save(out, "PNG", compress_level=1)
    return out.getvalue()
