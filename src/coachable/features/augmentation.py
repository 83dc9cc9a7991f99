"""Random changes to training images. Each takes its randomness from the generator that it is handed."""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Box: TypeAlias = tuple[float, float, float, float]
Picture: TypeAlias = NDArray[np.float32]  # [channels, height, width]

SMALLEST_CROP = {"crop": 0.7, "strong": 0.08}
"""The augmentations that crop and flip, with the least share of the area that each keeps."""


def random_box(width: int, height: int, smallest: float, rng: np.random.Generator) -> Box:
    """A crop of random area, with an aspect between 3:4 and 4:3."""
    area, aspect = width * height * rng.uniform(smallest, 1), math.exp(rng.uniform(-1, 1) * math.log(4 / 3))
    across, down = min(math.sqrt(area * aspect), width), min(math.sqrt(area / aspect), height)
    left, top = rng.uniform(0, width - across), rng.uniform(0, height - down)
    return left, top, min(left + across, width), min(top + down, height)


def jitter_colour(picture: Picture, rng: np.random.Generator) -> Picture:
    """Koh et al.'s changes of brightness and saturation for CUB."""
    grey = picture.mean(0, keepdims=True)
    jittered = (grey + (picture - grey) * rng.uniform(0.5, 1.5)) * (1 + rng.uniform(-32, 32) / 255)
    return np.asarray(jittered, dtype=np.float32)


def shift(pictures: Picture, rng: np.random.Generator) -> Picture:
    """Move each of [cases, channels, height, width] by up to 5% per axis, repeating its edge."""
    height, width = pictures.shape[-2:]
    down, across = round(0.05 * height), round(0.05 * width)
    padded = np.pad(pictures, ((0, 0), (0, 0), (down, down), (across, across)), mode="edge")
    corners = rng.integers((2 * down + 1, 2 * across + 1), size=(len(pictures), 2))
    return np.stack([padded[i, :, y : y + height, x : x + width] for i, (y, x) in enumerate(corners)])
