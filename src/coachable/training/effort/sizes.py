"""How pictures are shown to a pretrained backbone: at which size, and whether also mirrored. No choice uses a clock."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from coachable._utils.console import log
from coachable.features.building import pooled_patch
from coachable.features.encoder import Encoder, family_of, own_size
from coachable.inputs.base import Inputs
from coachable.inputs.images import Images
from coachable.nn.backbones import timm_config
from coachable.settings import Settings
from coachable.training.effort.probe import ridge_errors, standard_gain
from coachable.training.effort.samples import Sample

TRIAL_CASES, _TRIAL_VALIDATION = 400, 200
_GRIDS = {"quick": (8, 12), "best": (8, 12, 16, 24)}
"""Patches along the side of a picture, by effort."""
_MOST_PATCHES = 5_000_000
"""In all training pictures together, on a CPU. An accelerator takes 20 times as many."""
_SMALLEST, _STEP = 64, 32
"""A ResNet halves a picture five times, so its sizes go in steps of 32."""


def sizes_to_try(inputs: Inputs, settings: Settings, device: torch.device) -> Sequence[int | None]:
    """From the smallest. None is the backbone's own size."""
    name = settings.backbone or inputs.default_backbone
    if not isinstance(inputs, Images) or settings.image_size or family_of(name) != "timm":
        return [settings.image_size]
    side = inputs.typical_side()
    if patch := pooled_patch(inputs, settings):
        affordable = _MOST_PATCHES * (1 if device.type == "cpu" else 20) / len(inputs)
        useful = max(1.1 * side / patch, 16)  # Small pictures gain from finer patches, but only up to a point.
        smallest, *larger = _GRIDS[settings.effort]
        return [patch * smallest, *(patch * grid for grid in larger if grid <= useful and grid**2 <= affordable)]
    small, native = max(round(side / _STEP) * _STEP, _SMALLEST), own_size(name)
    is_worth_it = small <= 0.75 * native and not (settings.finetune or timm_config(name).get("fixed_input_size"))
    return [small, native] if is_worth_it else [None]


def at_best_size(
    smallest: Encoder, larger: Sequence[int | None], make: Callable[[int | None], Encoder], train: Sample, val: Sample
) -> Encoder:
    """The pictures grow for as long as the validation error falls by more than its standard error."""
    train, val = train.first(TRIAL_CASES), val.first(_TRIAL_VALIDATION)

    def errors(encoder: Encoder) -> torch.Tensor:
        found = ridge_errors(train.features(encoder), train.labels, val.features(encoder), val.labels).sum(1)
        log.info("At %d px, the validation error on a sample is %.3f.", encoder.preprocessing.shape[-1], found.mean())
        return found

    best, least = smallest, errors(smallest)
    for encoder in map(make, larger):
        if standard_gain(least, found := errors(encoder)) <= 1:
            break
        best, least = encoder, found
    log.info("Pictures are read at %d px.", best.preprocessing.shape[-1])
    return best


def may_mirror(encoder: Encoder, train: Sample, val: Sample) -> bool:
    """Whether mirrored validation pictures give the target and every concept about as well as they do unmirrored."""
    train, val = train.first(TRIAL_CASES), val.first(_TRIAL_VALIDATION)
    load = encoder.preprocessing.loader(val.inputs)
    mirrored = encoder.encoded(val.inputs, lambda rows, _: load(rows, None)[..., ::-1].copy(), np.arange(len(val)))
    seen, views = train.features(encoder), (torch.tensor(mirrored[:, : encoder.width]), val.features(encoder))
    errors = [ridge_errors(seen, train.labels, view, val.labels) for view in views]
    return bool(standard_gain(*errors).max() < 3)
