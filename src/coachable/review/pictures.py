"""Any image that a model reads, as a PNG that a browser shows."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from coachable.data.images import decode


def render(path: Path, size: int) -> bytes:
    """With no side longer than `size`."""
    pixels = decode(path)
    image = pixels if isinstance(pixels, Image.Image) else _windowed(pixels)
    image.thumbnail((size, size), Image.Resampling.LANCZOS)
    out = io.BytesIO()
    image.save(out, "PNG", compress_level=1)
    return out.getvalue()


def _windowed(pixels: NDArray[Any]) -> Image.Image:
    """A deep image in 8 bits, from black to white over the values it uses. Padding and stray pixels do not count."""
    lowest = float(pixels.min())
    inner = pixels[pixels > lowest]
    black, white = np.percentile(inner, [0.5, 99.9]) if inner.size else (lowest, lowest)
    if white <= black:
        black = lowest
    levels = (pixels.astype(np.float32) - black) / (white - black or 1)
    grey_or_rgb = levels[..., 0] if levels.shape[2] == 1 else levels
    return Image.fromarray((255 * grey_or_rgb.clip(0, 1)).round().astype(np.uint8))
