"""The settings whose defaults depend on the backbone and on the data."""

import math
from collections.abc import Callable

import numpy as np
from torch import nn

from coachable.asking.encoded_cases import EncodedCases
from coachable.data.cases import Data
from coachable.errors import InputError
from coachable.schema import Schema
from coachable.settings import Settings
from coachable.training.effort.adapting import Adapted
from coachable.training.effort.probe import features_to_skip

_DEFAULT_STEPS = 800
_FINETUNING_BATCH = 32


def finetuning_epochs(cases: int, are_images: bool, batch_size: int = _FINETUNING_BATCH) -> int:
    """Augmented pictures go on teaching for longer than texts, which are soon known by heart."""
    steps, fewest, most = (2 * _DEFAULT_STEPS, 3, 30) if are_images else (_DEFAULT_STEPS, 2, 4)
    return int(np.clip(steps // math.ceil(cases / batch_size), fewest, most))


def with_defaults(
    settings: Settings, chosen: set[str], adapted: Adapted, data: Data, encoded: Callable[[], tuple[EncodedCases, ...]]
) -> Settings:
    """`chosen` names the settings that stay. `encoded` gives the training and validation cases."""
    encoder, crop = adapted.encoder, "crop" if adapted.mirrors else "zoom"
    finetuning = encoder.pretrained and not encoder.frozen
    # Batch norm makes a layer indifferent to the scale of its weights. Without it, large steps undo the pretraining.
    is_fragile = finetuning and not any(isinstance(layer, nn.BatchNorm2d) for layer in encoder.backbone.modules())
    augments = encoder.has_images and not encoder.frozen
    batch_size = _FINETUNING_BATCH if finetuning and "batch_size" not in chosen else settings.batch_size
    epochs = int(np.clip(_DEFAULT_STEPS // math.ceil(len(data.train) / batch_size), 5, 100))
    if finetuning:
        epochs = finetuning_epochs(len(data.train), encoder.has_images, batch_size)
    defaults: dict[str, object] = {
        "batch_size": batch_size,
        "epochs": epochs,
        "augmentation": "none" if not augments else crop if finetuning else "shift",
        "backbone_rate": settings.learning_rate / (20 if is_fragile and "learning_rate" not in chosen else 1),
        "skipped_features": 0,
    }
    if encoder.frozen and not chosen & {"skipped_features", "feature_stages"}:
        defaults["skipped_features"] = features_to_skip(encoder, data.schema.outputs, *encoded())
    if data.train.inputs.kind == "image":
        defaults["image_size"] = encoder.preprocessing.shape[-1]
    if settings.optimizer == "adamw":
        defaults["weight_decay"] = _frozen_decay(settings, data) if encoder.frozen else 0.05
    if (settings.skipped_features or 0) >= encoder.width:
        raise InputError(f"skipped_features must leave some of the backbone's {encoder.width} features.")
    filled = {name: value for name, value in defaults.items() if name not in chosen or getattr(settings, name) is None}
    return settings.model_copy(update=filled | {"finetune": not encoder.frozen})


def _frozen_decay(settings: Settings, data: Data) -> float:
    """From few cases, numbers are overfitted until they are predicted worse than by their mean."""
    has_numbers = any(concept.is_numeric for concept in schema_for(data, settings).concepts)
    return float(np.clip(7000 / len(data.train), 1, 10)) if has_numbers else 1.0


def schema_for(data: Data, settings: Settings) -> Schema:
    return data.schema.with_ordinals_as_numbers() if settings.ordinal == "number" else data.schema
