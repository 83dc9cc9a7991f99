"""A new encoder for one input: its backbone, how that is pooled, and the preprocessing."""

import math
from typing import Any

import numpy as np
import torch
from torch import nn

from coachable.errors import InputError, unknown
from coachable.features.encoder import PRETRAINED, Encoder, family_of
from coachable.features.processor import image_config
from coachable.features.watching import early_layers
from coachable.inputs.base import Inputs
from coachable.nn import transformer
from coachable.nn.backbones import Architecture, Backbone, build, timm_config
from coachable.nn.pooling import can_pool
from coachable.settings import Settings

_FROZEN_STAGES = 4
_IMAGE_SIZE = 224
"""For a backbone that takes any size, where none is chosen."""
_POOLED_DEPTHS = (2 / 3, 1)
"""Shares of the way through a vision transformer. The earlier block keeps more of colour and texture."""
_FIXED_DEPTH = 2 / 3
"""Fine-tuning leaves a pooled transformer's blocks up to this share as they are."""
_TRANSFORMER_CONFIGS = {"image": image_config, "text": transformer.text_config}
"""By kind of input, how a transformers model wants it preprocessed."""


def make_encoder(inputs: Inputs, settings: Settings, own: nn.Module | None, device: torch.device) -> Encoder:
    """Choose the backbone, and fit its preprocessing to the training inputs. Any attention starts as a plain mean."""
    if own is not None and settings.backbone is not None:
        raise InputError("Give either your own backbone or the name of one, not both.")
    name = type(own).__name__ if own is not None else settings.backbone or inputs.default_backbone
    family: Any = "custom" if own is not None else family_of(name)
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
    size = settings.image_size or (_IMAGE_SIZE if family == "custom" and not config else None)
    if patch := own is None and pooled_patch(inputs, settings):
        size = patch * math.ceil((size or _IMAGE_SIZE) / patch)  # A part of a patch would be cut off.
    preprocessing = inputs.fit(config, size, bool(settings.whole_picture))
    if settings.whole_picture is None and inputs.kind == "image":
        preprocessing = preprocessing.model_copy(update={"mode": "squash", "crop": 1.0})

    if family in ("timm", "small-cnn") and len(preprocessing.shape) != 3:
        raise InputError(f"The backbone {name!r} takes images, but the inputs are {inputs.kind}. Use 'mlp'.")
    options = _timm_options(config, preprocessing.shape) if family == "timm" else options
    architecture = Architecture(family=family, name=name, shape=preprocessing.shape, options=options)
    module = build(architecture, pretrained=True) if own is None else own
    backbone = Backbone(module, architecture.model_copy(update=_pooling(module, family, settings, bool(patch))))
    learns = _set_learning(backbone, settings)
    precision = settings.precision if family in PRETRAINED else "32-true"
    if precision == "auto" and backbone.suits_bfloat16:
        backbone.round_to_bfloat16()

    passthrough = preprocessing.shape[0] if family == "mlp" and len(preprocessing.shape) == 1 else 0
    example = torch.from_numpy(preprocessing.loader(inputs.take(np.arange(1)))(np.arange(1), None))
    has_early_stages = family == "timm" and backbone.architecture.stages > 2
    width = _width(backbone.cpu().eval(), example)
    watched = early_layers(backbone, example, has_early_stages) if example.ndim == 4 else {}
    return Encoder(
        backbone, preprocessing, width, not learns, device, passthrough, watched, precision, settings.workers
    )


def pooled_patch(inputs: Inputs, settings: Settings) -> int | None:
    """The side of a patch in pixels, if these inputs go to a vision transformer that attention will pool."""
    name = settings.backbone or inputs.default_backbone
    if inputs.kind != "image" or settings.feature_stages or family_of(name) != "timm":
        return None
    if not (config := timm_config(name)).get("fixed_input_size"):
        return None
    shape: Any = tuple(config["input_size"])  # type: ignore[arg-type]
    with torch.device("meta"):
        module: Any = build(
            Architecture(family="timm", name=name, shape=shape, options=_timm_options(config, shape)), False
        )
    return int(module.patch_embed.patch_size[0]) if can_pool(module) else None


def _timm_options(config: dict[str, Any], shape: tuple[int, ...]) -> dict[str, Any]:
    options = dict(config.get("model_args") or {}) | {key: config[key] for key in config.keys() & {"architecture"}}
    options.pop("num_classes", None)
    return options | {"in_chans": shape[0]} | ({"img_size": shape[1]} if config.get("fixed_input_size") else {})


def _pooling(module: Any, family: str, settings: Settings, has_attention: bool) -> dict[str, Any]:
    """The fields of an `Architecture` that say what is pooled."""
    if has_attention:
        return {"pooled_blocks": tuple(sorted({math.ceil(depth * len(module.blocks)) for depth in _POOLED_DEPTHS}))}
    stages = settings.feature_stages or (1 if settings.finetune else _FROZEN_STAGES)
    if family == "timm" and hasattr(module, "forward_intermediates"):
        return {"stages": min(stages, len(module.feature_info))}
    return {"stages": stages} if family == "transformers" else {}


def _set_learning(backbone: Backbone, settings: Settings) -> bool:
    """Mark the weights that learn, and say whether any do."""
    architecture, parameters = backbone.architecture, list(backbone.parameters())
    has_gradients = any(parameter.requires_grad for parameter in parameters)
    if settings.finetune is False and architecture.family in ("small-cnn", "mlp"):
        raise InputError(f"The backbone {architecture.name!r} starts from scratch, so it cannot be frozen.")
    by_default = has_gradients and architecture.family not in PRETRAINED
    if not (parameters and (by_default if settings.finetune is None else settings.finetune)):
        return False
    module: Any = backbone.module
    if not has_gradients:
        module.requires_grad_(True)
    if backbone.pooling and not settings.frozen_layers:
        module.requires_grad_(False)
        for part in (*module.blocks[int(_FIXED_DEPTH * len(module.blocks)) :], module.norm, module.pooling):
            part.requires_grad_(True)
    for name in settings.frozen_layers:
        try:
            module.get_submodule(name).requires_grad_(False)
        except AttributeError:
            raise unknown("layer", name, dict(module.named_children())) from None
    return True


@torch.no_grad()
def _width(backbone: Backbone, example: torch.Tensor) -> int:
    try:
        return int(backbone(example).shape[1])
    except (RuntimeError, AssertionError, ValueError) as error:
        raise InputError(f"The backbone cannot take an input of shape {tuple(example.shape[1:])}: {error}") from error
