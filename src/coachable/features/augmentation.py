"""Random changes to training pictures, by torchvision's transforms."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torchvision.transforms import InterpolationMode, v2

_SMALLEST_CROP = {"crop": 0.7, "strong": 0.08}
"""The augmentations that crop and flip, with the least share of the area that each keeps."""


@dataclass(frozen=True)
class RandomChanges:
    """`shift`, `crop` or `strong`. All of the randomness comes from `rng`."""

    name: str
    rng: np.random.Generator

    @property
    def crops(self) -> bool:
        return self.name in _SMALLEST_CROP

    def crop(self, pictures: Iterable[NDArray[Any]], size: int, interpolation: str) -> list[NDArray[Any]]:
        scale, method = (_SMALLEST_CROP[self.name], 1.0), InterpolationMode(interpolation)
        steps = [v2.RandomResizedCrop(size, scale, interpolation=method), v2.RandomHorizontalFlip()]
        steps.append(v2.ToDtype(torch.float32, scale=True))
        if self.name == "strong":  # As Koh et al. did for CUB.
            steps.append(v2.ColorJitter(brightness=32 / 255, saturation=0.5))
        return self._apply(v2.Compose(steps), pictures)

    def shift(self, batch: NDArray[Any]) -> NDArray[Any]:
        """Move each picture by up to 5% per axis, repeating its edge."""
        height, width = batch.shape[-2:]
        padding = round(0.05 * width), round(0.05 * height)
        return np.stack(self._apply(v2.RandomCrop((height, width), padding, padding_mode="edge"), batch))

    def _apply(self, transform: v2.Transform, pictures: Iterable[NDArray[Any]]) -> list[NDArray[Any]]:
        """The transforms draw from torch's global generator, so it is seeded for them and restored afterwards."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(self.rng.integers(2**63)))
            return [transform(torch.from_numpy(picture)).numpy() for picture in pictures]
