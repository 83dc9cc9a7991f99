"""Random changes to training pictures, by torchvision's transforms."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms.v2 import functional as F

_SMALLEST_CROP = {"zoom": 0.7, "crop": 0.7, "strong": 0.08}
"""The augmentations that crop, with the least share of the area that each keeps. All but `zoom` also mirror."""


@dataclass(frozen=True)
class RandomChanges:
    """`shift`, `zoom`, `crop` or `strong`. All of the randomness comes from `rng`."""

    name: str
    rng: np.random.Generator

    @property
    def crops(self) -> bool:
        return self.name in _SMALLEST_CROP

    def crop(self, pictures: Iterable[NDArray[Any]], size: int, interpolation: str) -> list[NDArray[Any]]:
        scale, method = (_SMALLEST_CROP[self.name], 1.0), InterpolationMode(interpolation)
        steps = [
            v2.RandomResizedCrop(size, scale, interpolation=method),
            v2.RandomHorizontalFlip(0.5 * (self.name != "zoom")),
        ]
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


def changed_copy(picture: NDArray[np.float32], rng: np.random.Generator, mirrors: bool) -> NDArray[np.float32]:
    """A square picture, [3, side, side] from 0 to 1, as another camera might see it: cropped, recoloured or blurred."""
    changed, side = torch.from_numpy(picture), picture.shape[-1]
    share, aspect = rng.uniform(0.35, 1) ** 0.5, np.exp(rng.uniform(-0.14, 0.14))
    height, width = (min(round(side * length), side) for length in (share / aspect, share * aspect))
    top, left = (int(rng.integers(side - length + 1)) for length in (height, width))
    changed = F.resized_crop(changed, top, left, height, width, [side, side])
    if rng.random() < 0.5 * mirrors:
        changed = F.horizontal_flip(changed)
    brightness, contrast, saturation = rng.uniform(0.6, 1.4, 3).tolist()
    changed = F.adjust_contrast(F.adjust_brightness(changed, brightness), contrast)
    changed = F.adjust_hue(F.adjust_saturation(changed, saturation * (rng.random() > 0.2)), rng.uniform(-0.1, 0.1))
    if rng.random() < 0.3:
        sigma = rng.uniform(0.0005, 0.012) * side
        changed = F.gaussian_blur(changed, [2 * math.ceil(2 * sigma) + 1] * 2, [sigma] * 2)
    return np.asarray(changed.numpy())
