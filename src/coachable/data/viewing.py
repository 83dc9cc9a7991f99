"""Any pixels as a picture that a screen can show."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image


def windowed(pixels: NDArray[Any]) -> Image.Image:
    """A deep image in 8 bits, from black to white over the values it uses. Padding and stray pixels do not count."""
    lowest = float(pixels.min())
    inner = pixels[pixels > lowest]
    black, white = np.percentile(inner, [0.5, 99.9]) if inner.size else (lowest, lowest)
    if white <= black:
        black = lowest
    levels = (pixels.astype(np.float32) - black) / (white - black or 1)
    grey_or_rgb = levels[..., 0] if levels.shape[2] == 1 else levels
    return Image.fromarray((255 * grey_or_rgb.clip(0, 1)).round().astype(np.uint8))
