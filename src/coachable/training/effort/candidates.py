"""What each effort tries. The list follows from the data, the settings and the kind of device, never from a clock."""

import math
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np

from coachable.data.cases import Data
from coachable.features.encoder import family_of, own_size
from coachable.inputs.images import Images
from coachable.nn.backbones import timm_config
from coachable.settings import Settings
from coachable.training.defaults import finetuning_epochs

_STRONGER = "facebook/dinov2-small"
_SMALLEST, _STEP = 64, 32
"""A ResNet halves a picture five times, so sizes go in steps of 32."""
_PIXELS = {True: 2 * 10**8, False: 10**10}
"""Images × epochs × pixels that one fine-tuning may take, by whether it runs on a CPU. That is minutes on either."""
_FEWEST_EPOCHS = 3


@dataclass(frozen=True)
class Candidate:
    backbone: str
    finetune: bool
    image_size: int | None = None
    epochs: int | None = None

    def __str__(self) -> str:
        size = f" at {self.image_size} px" if self.image_size else ""
        return f"{'fine-tuned' if self.finetune else 'frozen'} {self.backbone}{size}"

    def applied(self, settings: Settings) -> Settings:
        chosen = {name: value for name, value in vars(self).items() if value is not None}
        return Settings.parse(settings.model_dump(exclude_unset=True) | chosen)


def can_choose(data: Data, settings: Settings) -> bool:
    """Whether there is one input, with a pretrained backbone."""
    inputs = data.train.inputs
    is_single = inputs.is_costly and not data.layout.parts
    return is_single and family_of(settings.backbone or inputs.default_backbone) in ("timm", "transformers")


def quick_candidates(data: Data, settings: Settings) -> list[Candidate]:
    """Small pictures as they are, and enlarged to the backbone's own size. For other inputs there is no choice."""
    inputs = data.train.inputs
    name = settings.backbone or inputs.default_backbone
    if not isinstance(inputs, Images) or settings.image_size or settings.finetune or family_of(name) != "timm":
        return []
    small, native = _rounded(inputs.typical_side()), own_size(name)
    is_worth_it = small <= 0.75 * native and not timm_config(name).get("fixed_input_size")
    return [Candidate(name, False, size) for size in (small, native)] if is_worth_it else []


def best_candidates(data: Data, settings: Settings, on_cpu: bool) -> list[Candidate]:
    """The frozen ones and then the fine-tuned ones, each the cheapest first. What the user has set stays."""
    inputs, name = data.train.inputs, settings.backbone or data.train.inputs.default_backbone
    epochs = settings.epochs or finetuning_epochs(len(inputs), inputs.are_files)
    if not isinstance(inputs, Images):
        found = [Candidate(name, False), Candidate(name, True, epochs=epochs)]
    else:
        side, found = _rounded(inputs.typical_side()), []
        names = [name, _STRONGER] if not settings.backbone and find_spec("transformers") else [name]
        for own in names:
            native = own_size(own)
            sizes = [settings.image_size] if settings.image_size else sorted({min(side, native * 3 // 2), native})
            found += [Candidate(own, False, size) for size in sizes]
        pixels = _PIXELS[on_cpu] / len(inputs)
        affordable = int(math.sqrt(pixels / (settings.epochs or _FEWEST_EPOCHS))) // _STEP * _STEP
        largest = max(min(affordable, max(side, 2 * _SMALLEST), own_size(name)), _SMALLEST)
        for size in [settings.image_size] if settings.image_size else sorted({_SMALLEST, largest}):
            fewer = int(np.clip(round(pixels / size**2), min(_FEWEST_EPOCHS, epochs), epochs))
            found.append(Candidate(name, True, size, settings.epochs or fewer))
    return [candidate for candidate in found if settings.finetune in (None, candidate.finetune)]


def _rounded(side: float) -> int:
    return max(round(side / _STEP) * _STEP, _SMALLEST)
