"""`train`: from a data set to a finished model."""

import copy
import math
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
import torch
from torch import nn

from coachable._utils.console import log
from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.policies.simple import random
from coachable.asking.stopping import Guarantee
from coachable.data.cases import Cases, Data
from coachable.data.checks import NO_CONCEPT
from coachable.data.labels import targets
from coachable.errors import InputError
from coachable.features.devices import best_device
from coachable.features.mixed import encoder_for
from coachable.inputs.kinds import require_readable
from coachable.model.model import Model
from coachable.model.provenance import origins
from coachable.nn import ConceptNetwork
from coachable.nn.bottlenecks import LogitBottleneck, bottleneck_named
from coachable.posthoc.costs import stated_costs
from coachable.posthoc.guarantee import calibration_cases, fit_stopping_rule
from coachable.posthoc.linear import baseline_outputs
from coachable.posthoc.maps import map_ratios
from coachable.posthoc.pipeline import fit_posthoc
from coachable.scoring.baselines import validation_warnings
from coachable.scoring.intervals import independent_groups
from coachable.scoring.trace import trace
from coachable.settings import Settings
from coachable.training.probe import features_to_skip
from coachable.training.weights import EncodedSplits, data_to_resume, fit_weights

_DEFAULT_STEPS = 800


def train(
    data: Data,
    settings: Settings | None = None,
    *,
    backbone: nn.Module | None = None,
    guarantee: Guarantee | None = None,
    checkpoint: str | PathLike[str] | None = None,
) -> Model:
    """Train a model, then fit its policies and how answers count. The same seed gives the same model.

    Args:
        data: From `read_table` or `read_task`.
        settings: By default, an IntCEM on a backbone that suits the inputs.
        backbone: Your own module from a batch of inputs to features. A copy of it is trained, unless none
            of its parameters requires a gradient.
        guarantee: Also set a stopping rule, on a calibration split that training never sees.
        checkpoint: A file that keeps the run's progress. If it exists, the run goes on from it.

    Returns:
        The model. If it does no better than its baselines on the validation cases, a warning is logged.

    Raises:
        InputError: If the settings do not fit the data, an input cannot be read, the calibration cases are too few
            for the guarantee, the checkpoint is another run's, or training diverges.

    Example:
        >>> import coachable
        >>> coachable.train(data, coachable.Settings(model="cbm", epochs=2)).settings.bottleneck
        'probability'
    """
    given = settings or Settings()
    preset = {key: value for key, value in data.preset.items() if backbone is None or key != "backbone"}
    settings = given.resolved(preset)
    bottleneck_named(settings.bottleneck)  # A wrong name is refused before any slow work.
    if not data.schema.concepts and settings.bottleneck != "none":
        raise InputError(NO_CONCEPT.format(data.train.table.name))
    data = data_to_resume(data, checkpoint, calibration=guarantee is not None)
    schema = data.schema.with_ordinals_as_numbers() if settings.ordinal == "number" else data.schema
    if guarantee:
        data = data.with_calibration()
        calibration_cases(data, guarantee, settings.positive)
    elif data.calibration is not None:
        log.warning("The calibration split is not used, because no --max-error is given.")
    stated_costs(schema, settings, targets(data.val.table, schema.target))  # Mistakes show before any slow work.
    if len(data.train) < 2 * settings.devices * settings.nodes:
        raise InputError(f"{len(data.train)} training cases are too few: each device needs at least two.")

    require_readable(cases.inputs for cases in data.splits.values())

    device = best_device(settings.accelerator)
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.manual_seed(settings.seed)
        encoder = encoder_for(data.train.inputs, settings, copy.deepcopy(backbone), device)
        splits = EncodedSplits(encoder, schema, data)
        settings = _with_defaults(settings, {*given.model_fields_set, *preset}, splits)
        network = ConceptNetwork(schema, encoder.width, settings)
        history, rank = fit_weights(network, splits, settings, None if checkpoint is None else Path(checkpoint))
        network.to(device).eval().requires_grad_(False)
        if isinstance(network.bottleneck, LogitBottleneck):
            chunks = splits.encoded_splits[0].chunks(network)
            network.bottleneck.set_anchors(torch.cat([chunk.encoding(network).scores for chunk in chunks]))
        torch.manual_seed(settings.seed)
        seen, val = splits.encoded_splits
        val = replace(val, groups=independent_groups(data.val, data.group))
        fitted = fit_posthoc(encoder, network, settings, seen, val)
        ratios = map_ratios(fitted.belief(), encoder, data.val.inputs, val, data.layout.input)
        known = {
            name: {c: r for c, r in own.items() if c not in fitted.unknown_concepts} for name, own in ratios.items()
        }
        fitted = fitted.with_choices(map_ratios=known)
    model = Model(settings, data.layout, encoder, network, fitted, history, origins(data), data.splits, rank > 0)
    if guarantee:
        calibration = model.encode(calibration_cases(data, guarantee, settings.positive))
        rule = fit_stopping_rule(fitted, val, calibration, guarantee)
        model = replace(model, fitted=fitted.with_choices(stopping=rule))
    if not model.is_replica:
        model.warn_of_unknown_concepts()
        _warn_if_weak(model, data.val, splits.encoded_splits[1])
    return model


def _warn_if_weak(model: Model, cases: Cases, encoded: EncodedCases, most: int = 2000) -> None:
    """Set the model beside its baselines, on a sample of the validation cases."""
    rows = np.argsort(encoded.seeds)[:most]
    encoded, groups = encoded.take(rows), independent_groups(cases, model.layout.group)[rows]
    traced, linear = trace(model.network, model.belief(), random, encoded), baseline_outputs(model, encoded)
    for warning in validation_warnings(model.schema.target, traced, groups, model.fitted.choices.baseline, linear):
        log.warning("%s", warning)


def _with_defaults(settings: Settings, chosen: set[str], splits: EncodedSplits) -> Settings:
    """Fill in the settings whose defaults depend on the backbone and on the data."""
    encoder = splits.encoder
    finetuning = encoder.pretrained and not encoder.frozen
    # Batch norm makes a layer indifferent to the scale of its weights. Without it, large steps undo the pretraining.
    is_fragile = finetuning and not any(isinstance(layer, nn.BatchNorm2d) for layer in encoder.backbone.modules())
    augments = encoder.has_images and not encoder.frozen
    batch_size = 32 if finetuning and "batch_size" not in chosen else settings.batch_size
    steps_per_epoch = math.ceil(len(splits.data.train) / batch_size)
    defaults: dict[str, object] = {
        "batch_size": batch_size,
        "epochs": int(np.clip(_DEFAULT_STEPS // steps_per_epoch, 5, 30 if finetuning else 100)),
        "augmentation": "none" if not augments else "crop" if finetuning else "shift",
        "backbone_rate": settings.learning_rate / (20 if is_fragile and "learning_rate" not in chosen else 1),
        "skipped_features": 0,
    }
    if encoder.frozen and not chosen & {"skipped_features", "feature_stages"}:
        defaults["skipped_features"] = features_to_skip(encoder, *splits.encoded_splits)
    if settings.optimizer == "adamw":
        defaults["weight_decay"] = _frozen_decay(splits) if encoder.frozen else 0.05
    if (settings.skipped_features or 0) >= encoder.width:
        raise InputError(f"skipped_features must leave some of the backbone's {encoder.width} features.")
    filled = {name: value for name, value in defaults.items() if name not in chosen or getattr(settings, name) is None}
    return settings.model_copy(update=filled | {"finetune": not encoder.frozen})


def _frozen_decay(splits: EncodedSplits) -> float:
    """From few cases, numbers are overfitted until they are predicted worse than by their mean."""
    has_numbers = any(concept.is_numeric for concept in splits.schema.concepts)
    return float(np.clip(7000 / len(splits.data.train), 1, 10)) if has_numbers else 1.0
