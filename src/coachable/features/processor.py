"""The preprocessing that a transformers model's own image processor does, found by trying it on test pictures."""

from itertools import product
from typing import Any

import numpy as np
from PIL import Image

from coachable.errors import InputError
from coachable.inputs.images import Images
from coachable.nn.transformer import image_processor

_INTERPOLATIONS = {0: "nearest", 2: "bilinear"}
"""By Pillow's number. All others are close to bicubic."""
_TOLERANCE = 0.02
"""Of the mean difference between our pixels and the processor's, from black at 0 to white at 1."""


def image_config(name: str) -> dict[str, Any]:
    """In the keys that timm uses."""
    process, stated = image_processor(name)
    black, white, red = (process(Image.new("RGB", (96, 96), colour)) for colour in ("black", "white", "red"))
    if black.ndim != 3 or len(black) != 3:
        raise InputError(
            f"The backbone {name!r} takes an image as an array of shape {black.shape}. Only models that take "
            "three colour planes can be used. Choose another with --backbone."
        )
    black, white, red = (planes[:, planes.shape[1] // 2, planes.shape[2] // 2] for planes in (black, white, red))
    picture = _test_picture()
    wanted = process(picture)
    size, std = min(wanted.shape[1:]), 1 / (white - black)
    wanted = np.stack([np.asarray(Image.fromarray(plane).resize((size, size))) for plane in wanted])
    shared = {
        "input_size": (3, size, size),
        "interpolation": _INTERPOLATIONS.get(stated.get("resample", 3), "bicubic"),
        "mean": tuple(float(f"{mean:.5g}") for mean in -black * std),
        "std": tuple(float(f"{deviation:.5g}") for deviation in std),
        "is_bgr": bool(np.argmax((red - black) * std) == 2),
    }

    def difference(config: dict[str, Any]) -> float:
        ours = Images([picture]).preprocessing_for(config).loader(Images([picture]))(np.arange(1), None)[0]
        return float((np.abs(ours - wanted).mean((1, 2)) * np.abs(std)).mean())

    resized = stated.get("size") or size
    resized = min(filter(None, resized.values())) if isinstance(resized, dict) else resized
    crops = dict.fromkeys((min(size / resized, 1.0), stated.get("crop_pct") or 1.0, 1.0))
    modes = product(("center", "squash", "border"), crops)
    best = min((shared | {"crop_mode": mode, "crop_pct": crop} for mode, crop in modes), key=difference)
    if difference(best) > _TOLERANCE:
        raise InputError(
            f"The image processor of {name!r} does something that coachable cannot copy: on a test picture, the pixels "
            f"differ by {difference(best):.0%}. Choose another model with --backbone."
        )
    return best


def _test_picture() -> Image.Image:
    """Wide, with smooth waves, so that a wrong crop shows and another resampling filter does not."""
    y, x = np.mgrid[-1:1:400j, -1:1:600j]
    planes = [np.sin(7 * x), np.sin(7 * y), np.cos(5 * x + 3 * y)]
    return Image.fromarray((127.5 + 127.5 * np.stack(planes, 2)).astype(np.uint8))
