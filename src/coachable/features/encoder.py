"""Inputs to features: a backbone together with its preprocessing."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from coachable.errors import InputError, unknown
from coachable.features.cache import cached_features, scratch_array
from coachable.inputs.base import Inputs, Preprocessing
from coachable.inputs.kinds import require_readable
from coachable.nn import transformer
from coachable.nn.backbones import Architecture, Backbone, build, timm_config
from coachable.settings import Settings
from coachable.tables.table import Rows

_PRETRAINED = ("timm", "transformers")
_FROZEN_STAGES = 4
_CUSTOM_IMAGE_SIZE = 224
_TRANSFORMER_CONFIGS = {"image": transformer.image_config, "text": transformer.text_config}
"""By kind of input, how a transformers model wants it preprocessed."""


@dataclass(frozen=True)
class Encoder:
    backbone: Backbone
    preprocessing: Preprocessing
    width: int
    frozen: bool
    """Whether training leaves the backbone as it is. Its features of images and texts are then cached."""
    device: torch.device
    passthrough: int = 0
    """So many input values follow the backbone's features unchanged, for linear models to read."""

    @property
    def pretrained(self) -> bool:
        return self.backbone.architecture.family in _PRETRAINED

    @property
    def stage_widths(self) -> list[int]:
        """How many of the features come from each stage of the backbone."""
        architecture = self.backbone.architecture
        if architecture.family != "timm" or architecture.stages == 1:
            return [self.width]
        stages = list(self.backbone.module.feature_info)  # type: ignore[arg-type]
        return [stage["num_chs"] for stage in stages[-architecture.stages :]]

    def features(self, inputs: Inputs, cache: bool = True) -> NDArray[np.float32]:
        """[cases, width + passthrough], memory-mapped."""
        try:
            return self._features(inputs, cache)
        except InputError:
            if len(inputs) > 1:
                require_readable([inputs])  # It names every bad file, not just the first.
            raise

    def _features(self, inputs: Inputs, cache: bool) -> NDArray[np.float32]:
        load = self.preprocessing.loader(inputs)
        self.backbone.to(self.device).eval()

        @torch.inference_mode()
        def encode(rows: Rows) -> NDArray[np.float32]:
            features = scratch_array(len(rows), self.width + self.passthrough)
            for batch in self._batches(inputs, rows):
                loaded = load(rows[batch], None)
                encoded = self.backbone(torch.from_numpy(loaded).to(self.device))
                if not encoded.isfinite().all():
                    raise InputError("The backbone gives NaN or infinity. Look for extreme values in the inputs.")
                features[batch, : self.width] = encoded.float().cpu().numpy()
                features[batch, self.width :] = loaded.reshape(len(batch), -1)[:, : self.passthrough]
            return features

        if not (cache and self.frozen and inputs.is_costly):
            return encode(np.arange(len(inputs)))
        name = self.backbone.fingerprint() + self.preprocessing.model_dump_json()
        return cached_features(name, inputs.contents(), self.width, encode)

    def _batches(self, inputs: Inputs, rows: Rows) -> Iterator[Rows]:
        """Positions in `rows`."""
        order, size = inputs.batching(rows, self.preprocessing.shape)
        size *= 1 if self.device.type == "cpu" else 8
        return (order[start : start + size] for start in range(0, len(rows), size))


def make_encoder(inputs: Inputs, settings: Settings, own: nn.Module | None, device: torch.device) -> Encoder:
    """Choose the backbone, and fit its preprocessing to the training inputs."""
    if own is not None and settings.backbone is not None:
        raise InputError("Give either your own backbone or the name of one, not both.")
    name = type(own).__name__ if own is not None else settings.backbone or inputs.default_backbone
    family: Any = "custom" if own is not None else _family(name)
    if inputs.needs_transformer and family != "transformers":
        raise InputError(
            f"{inputs.kind.title()} needs a transformers backbone such as {inputs.default_backbone!r}, not {name!r}."
        )
    if family == "transformers" and inputs.kind not in _TRANSFORMER_CONFIGS:
        raise InputError(f"The backbone {name!r} takes image files or text, but the inputs are {inputs.kind}.")
    options: dict[str, Any] = {}
    if family == "transformers":
        options = transformer.model_config(name)
        config = _TRANSFORMER_CONFIGS[inputs.kind](name)
    else:
        config = timm_config(name) if family == "timm" else getattr(own, "pretrained_cfg", {})
    default_size = _CUSTOM_IMAGE_SIZE if family == "custom" and not config else None
    preprocessing = inputs.fit(config, settings.image_size or default_size)

    if family in ("timm", "small-cnn") and len(preprocessing.shape) != 3:
        raise InputError(f"The backbone {name!r} takes images, but the inputs are {inputs.kind}. Use 'mlp'.")
    if family == "timm":
        options["in_chans"] = preprocessing.shape[0]
        options |= {"img_size": preprocessing.shape[1]} if config.get("fixed_input_size") else {}
    architecture = Architecture(family=family, name=name, shape=preprocessing.shape, options=options)
    module = build(architecture, pretrained=True) if own is None else own
    stages = settings.feature_stages or (1 if settings.finetune else _FROZEN_STAGES)
    if family == "transformers":
        architecture = architecture.model_copy(update={"stages": stages})
    elif family == "timm" and hasattr(module, "forward_intermediates"):
        architecture = architecture.model_copy(update={"stages": min(stages, len(module.feature_info))})  # type: ignore[arg-type]
    backbone = Backbone(module, architecture)

    learns = family not in _PRETRAINED and any(parameter.requires_grad for parameter in backbone.parameters())
    if settings.finetune is not None and any(True for _ in backbone.parameters()):
        if not settings.finetune and family in ("small-cnn", "mlp"):
            raise InputError(f"The backbone {name!r} starts from scratch, so it cannot be frozen.")
        learns = settings.finetune
    if learns:
        _choose_layers(backbone.module, settings.frozen_layers)
    passthrough = preprocessing.shape[0] if family == "mlp" and len(preprocessing.shape) == 1 else 0
    return Encoder(backbone, preprocessing, _width(backbone, preprocessing, inputs), not learns, device, passthrough)


def _family(name: str) -> str:
    if name in ("small-cnn", "mlp", "none"):
        return name
    return "transformers" if transformer.is_transformer(name) else "timm"


def _choose_layers(module: nn.Module, frozen: tuple[str, ...]) -> None:
    if not any(parameter.requires_grad for parameter in module.parameters()):
        module.requires_grad_(True)
    for name in frozen:
        try:
            module.get_submodule(name).requires_grad_(False)
        except AttributeError:
            raise unknown("layer", name, dict(module.named_children())) from None


@torch.no_grad()
def _width(backbone: Backbone, preprocessing: Preprocessing, inputs: Inputs) -> int:
    example = torch.from_numpy(preprocessing.loader(inputs.take(np.arange(1)))(np.arange(1), None))
    try:
        return int(backbone.cpu().eval()(example).shape[1])
    except (RuntimeError, AssertionError, ValueError) as error:
        raise InputError(f"The backbone cannot take an input of shape {preprocessing.shape}: {error}") from error
