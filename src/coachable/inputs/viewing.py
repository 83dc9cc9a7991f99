"""Any pixels as a picture that a screen can show."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_FEW_SHADES = 16
"""A picture with so few shades, such as a mask, has no outliers to clip."""


def windowed(pixels: NDArray[Any]) -> Image.Image:
    """A deep image in 8 bits, from black to white over the values it uses. Padding and stray pixels do not count."""
    black, white = float(pixels.min()), float(pixels.max())
    inner = pixels[pixels > black]
    if len(np.unique(inner[:: inner.size // 10_000 + 1])) > _FEW_SHADES:
        low, high = np.percentile(inner, [0.5, 99.9])
        black, white = (low, high) if high > low else (black, white)
    levels = (pixels.astype(np.float32) - black) / (white - black or 1)
    grey_or_rgb = levels[..., 0] if levels.shape[2] == 1 else levels
    return Image.fromarray((255 * grey_or_rgb.clip(0, 1)).round().astype(np.uint8))
