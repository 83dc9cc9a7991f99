"""Checkpoints of format versions 1 and 2.

Of their run they hold only a hash of its settings, schema and cases. The settings that were left to their defaults
are found by trying each value that those could take. A match also proves that the splits are the run's own.
"""

import hashlib
import json
import math
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

from coachable.data.cases import Data
from coachable.features.encoder import family_of, own_size
from coachable.migrations import runs
from coachable.settings import Settings

_DEFAULTS: dict[str, Any] = json.loads("""{
    "model": "intcem", "seed": 0, "effort": "quick", "backbone": null, "image_size": null, "whole_picture": false,
    "finetune": null, "feature_stages": null, "skipped_features": null, "augmentation": null, "frozen_layers": [],
    "dropout": 0.2, "bottleneck": "embedding", "embedding_size": 16, "tether": 0.0, "categorical": "softmax",
    "ordinal": "thresholds", "latent_units": 0, "head_layers": [], "activation": "leaky-relu",
    "objective": "intervention-aware", "concept_weight": 5.0, "concept_weighting": "none", "class_weighting": false,
    "average_terms": false, "latent_penalty": 0.005, "answer_rate": 0.25, "start_mask": "uniform",
    "learn_policy": true, "policy_layers": [128, 128, 64, 64], "rollout_weight": 1.0, "gamma": 1.1, "max_horizon": 6,
    "wrong_answers": 0.0, "optimizer": "adamw", "schedule": "one-cycle", "learning_rate": 0.002, "backbone_rate": null,
    "weight_decay": 0.0, "clip_norm": 100.0, "batch_size": 128, "epochs": null, "patience": 15, "cloning_epochs": 20,
    "evidence": true, "devices": 1, "nodes": 1, "precision": "32-true"
}""")
"""The hashed settings, of which the hash left out those at these values."""
_SEARCHED_BACKBONES = {
    "image": (runs.IMAGE_BACKBONE, "facebook/dinov2-small"),
    "mixed": (runs.IMAGE_BACKBONE,),
    "text": ("sentence-transformers/all-MiniLM-L6-v2",),
}
_MOST_SKIPPED = 4096


def recovered(
    version: int, run: str, data: Data, given: Settings, frozen: bool, calibration: bool, own_backbone: bool
) -> tuple[Data, dict[str, Any]] | None:
    """The run's data and all its settings, or None if it was not made from these. `given` includes the presets."""
    if version > 1:
        began = data.with_calibration() if calibration else data
    elif (began := runs.in_version_1_splits(data, calibration)) is None:  # type: ignore[assignment]
        return None
    chosen = given.model_dump(mode="json", exclude_unset=True, exclude_none=True, include=set(_DEFAULTS))
    if chosen.get("backbone") == runs.IMAGE_BACKBONE:  # A converted comparison names it where the run did not.
        del chosen["backbone"]
    schema = began.schema.with_ordinals_as_numbers() if given.ordinal == "number" else began.schema
    others = (runs.schema_text(schema), runs.fingerprint(began.train, version), runs.fingerprint(began.val, version))
    ending = f", {repr(others)[1:]}".encode()
    finetuned = given.finetune or (given.effort == "best" and not frozen and not data.layout.parts)
    for filled in _possible_defaults(began, chosen, frozen):
        settings = filled | chosen | {"finetune": not frozen}
        text = json.dumps({name: own for name, own in settings.items() if own != _DEFAULTS[name]}, sort_keys=True)
        if hashlib.sha256(f"({text!r}".encode() + ending).hexdigest() == run:
            settings["feature_stages"] = given.feature_stages or (1 if finetuned else 4)
            return began, _stated(runs.former_defaults(data) | _DEFAULTS | settings, began, own_backbone)
    return None


def _possible_defaults(data: Data, chosen: Mapping[str, Any], frozen: bool) -> Iterator[dict[str, Any]]:
    """Those that depended on the data, on the backbone or on a trial."""
    known, count = _DEFAULTS | dict(chosen), len(data.train)
    is_image, rate = data.layout.input_kind == "image", known["learning_rate"]
    options: dict[str, Any] = {"backbone": [None], "image_size": [None], "skipped_features": [0]}
    options["backbone"] += _SEARCHED_BACKBONES.get(data.layout.input_kind, ())[: 2 if known["effort"] == "best" else 1]
    if is_image:
        options["image_size"] += [*range(64, 801, 32), *filter(None, [_own_size(known["backbone"])])]
    if frozen:
        options["epochs"] = [min(max(800 // math.ceil(count / known["batch_size"]), 5), 100)]
        options |= {"augmentation": ["none"], "backbone_rate": [rate]}
        decays = [1.0, min(max(7000 / count, 1.0), 10.0)]
        options["skipped_features"] = range(_MOST_SKIPPED if is_image else 1)
    else:
        options |= {"epochs": range(1, 101), "batch_size": [128, 32], "backbone_rate": [rate, rate / 20]}
        options["augmentation"], decays = ["none", "shift", "crop"], [0.05]
    options["weight_decay"] = decays if known["optimizer"] == "adamw" else [0.0]
    open_options = {name: values for name, values in options.items() if name not in chosen}
    return (dict(zip(open_options, values, strict=True)) for values in product(*open_options.values()))


def _stated(settings: dict[str, Any], data: Data, own_backbone: bool) -> dict[str, Any]:
    """With values for what those versions left open, and what today would be filled in differently."""
    if own_backbone or not runs.has_images(data):
        return settings
    named = settings["backbone"]
    if data.layout.parts:  # The first name without a column counts for the images.
        return settings | {"backbone": ",".join(filter(None, (named, runs.IMAGE_BACKBONE)))}
    return settings | {
        "backbone": named or runs.IMAGE_BACKBONE,
        "image_size": settings["image_size"] or _own_size(named),
    }


def _own_size(backbone: str | None) -> int | None:
    name = backbone or runs.IMAGE_BACKBONE
    return own_size(name) if family_of(name) in ("timm", "transformers") else None
