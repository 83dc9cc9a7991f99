"""A picture as a PNG that a browser shows."""

import io

from PIL import Image


def render(image: Image.Image, size: int) -> bytes:
    """With no side longer than `size`. The image itself is shrunk."""
    image.thumbnail((size, size), Image.Resampling.LANCZOS)
    out = io.BytesIO()
    image.save(out, "PNG", compress_level=1)
    return out.getvalue()
