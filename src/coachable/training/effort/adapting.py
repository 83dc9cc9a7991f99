"""The encoder for a data set, adapted to it: the picture size, the pooling, and whether they may be mirrored."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from time import perf_counter

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from coachable._utils.console import log
from coachable._utils.text import counted
from coachable.data.cases import Data
from coachable.errors import InputError
from coachable.features.building import make_encoder
from coachable.features.cache import is_cached
from coachable.features.encoder import PRETRAINED, Encoder, family_of
from coachable.features.mixed import combined, parts_of, with_own_settings
from coachable.inputs.base import Inputs
from coachable.schema import Schema
from coachable.settings import Settings
from coachable.tables.table import Rows
from coachable.training.effort.pooling import MOST_CASES, learn_pooling
from coachable.training.effort.samples import Sample
from coachable.training.effort.sizes import TRIAL_CASES, at_best_size, may_mirror, sizes_to_try

_FEWEST_CASES = 4
"""With fewer training or validation cases, nothing is chosen or learnt."""


@dataclass(frozen=True)
class Adapted:
    encoder: Encoder
    seen: Rows = field(default_factory=lambda: np.arange(0))
    """The training cases that a pooling learnt from, with the others of their groups."""
    copies: tuple[tuple[Rows, slice, NDArray[np.float32]], ...] = ()
    """For an input of pictures: training cases, the input's columns, and there the features of changed copies."""
    mirrors: bool = True
    """Whether fine-tuning may mirror the pictures."""


def adapted(data: Data, schema: Schema, settings: Settings, own: nn.Module | None, device: torch.device) -> Adapted:
    """Each input is adapted by itself. What the settings state stays as it is."""
    each = with_own_settings(data.train.inputs, settings)
    is_alone = len(each) == 1
    if is_alone and (own is not None or not has_pretrained(data, settings)):
        return Adapted(make_encoder(data.train.inputs, settings, own, device))
    if own is not None:
        raise InputError("Your own backbone takes one input. For several, name the backbones in the settings.")
    train, val = (Sample.by_input(cases, schema, data.group) for cases in (data.train, data.val))
    parts = [_of_input(*each[at], device, train[at], val[at], watched=is_alone) for at in range(len(each))]
    encoder = combined(data.train.inputs, [part.encoder for part in parts], settings)
    groups = data.train.group_numbers(data.group)
    seen = np.flatnonzero(np.isin(groups, groups[np.concatenate([part.seen for part in parts])]))
    copies = tuple(
        (rows, slice(span.start, span.stop), features)
        for part, (_, span) in zip(parts, parts_of(encoder), strict=True)
        for rows, _, features in part.copies
    )
    return Adapted(encoder, seen, copies, all(part.mirrors for part in parts))


def has_pretrained(data: Data, settings: Settings) -> bool:
    """Whether any input has a pretrained backbone."""
    return any(
        inputs.is_costly and family_of(own.backbone or inputs.default_backbone) in PRETRAINED
        for inputs, own in with_own_settings(data.train.inputs, settings)
    )


def _of_input(
    inputs: Inputs, settings: Settings, device: torch.device, train: Sample, val: Sample, watched: bool
) -> Adapted:
    def make(size: int | None) -> Encoder:
        """The trials read even a backbone that will learn as a frozen one."""
        encoder = make_encoder(inputs, settings.model_copy(update={"image_size": size}), None, device)
        return replace(encoder, frozen=encoder.frozen or encoder.pretrained, watched=encoder.watched if watched else {})

    sizes = sizes_to_try(inputs, settings, device)
    found = Adapted(encoder := make(sizes[0]))
    if encoder.pretrained and min(len(train), len(val)) >= _FEWEST_CASES:
        _forecast(encoder, sizes, train, len(val), bool(settings.finetune))
        if len(sizes) > 1:
            found = Adapted(encoder := at_best_size(encoder, sizes[1:], make, train, val))
        if encoder.has_images and settings.finetune and settings.augmentation is None:
            found = replace(found, mirrors=may_mirror(encoder, train, val))
        if encoder.backbone.pooling:
            encoder, sample, copies = learn_pooling(encoder, train, val)
            found = replace(found, seen=sample.rows)
            if copies is not None:
                found = replace(found, copies=((sample.rows, slice(None), copies),))
    return replace(
        found, encoder=replace(encoder, frozen=False) if settings.finetune and encoder.pretrained else encoder
    )


def _forecast(encoder: Encoder, sizes: Sequence[int | None], train: Sample, others: int, learns: bool) -> None:
    """Say how long the backbone will need, unless an earlier run has cached its features."""
    first = train.first(16 if encoder.has_images else 64).inputs
    if learns or len(train) < TRIAL_CASES or is_cached(encoder.identity(), next(first.contents()), encoder.total_width):
        return
    load, rows = encoder.preprocessing.loader(first), np.arange(len(first))
    encoder.encoded(first, load, rows)  # The first batch is slow.
    started = perf_counter()
    encoder.encoded(first, load, rows)
    seconds = (perf_counter() - started) / len(first)
    costs = [((size or 1) / (sizes[0] or 1)) ** 2 for size in sizes]
    cases = len(train) + others + min(MOST_CASES, len(train) // 2) * bool(encoder.backbone.pooling)
    if minutes := round(seconds * (cases * costs[-1] + 1.5 * TRIAL_CASES * sum(costs) * (len(costs) > 1)) / 60):
        log.info("Reading the inputs takes up to about %s here. Later runs use the cache.", counted(minutes, "minute"))
