"""Running an objective's stages over a data set."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from coachable._utils.console import log
from coachable.asking.encoded_cases import EncodedCases
from coachable.belief.answers import Answers
from coachable.data.cases import Cases, Data
from coachable.data.identity import hashes
from coachable.data.labels import concept_slots, targets
from coachable.data.textbook import with_textbook
from coachable.features.cache import scratch_array
from coachable.features.devices import best_device
from coachable.features.encoder import Encoder
from coachable.features.preprocessing import Loader, training_loader
from coachable.inputs.kinds import require_readable
from coachable.inputs.mixed import Mixed
from coachable.migrations.weight_names import with_current_names
from coachable.model.provenance import Epoch
from coachable.nn import ConceptNetwork
from coachable.schema import Schema
from coachable.settings import Settings
from coachable.tables.table import Rows
from coachable.training.batches import Examples
from coachable.training.checkpoints import Checkpoint, Progress
from coachable.training.defaults import schema_for, with_defaults
from coachable.training.effort.adapting import Adapted, adapted
from coachable.training.losses import Losses
from coachable.training.stages import stages


@dataclass(frozen=True)
class EncodedSplits:
    """The training and validation splits, raw for a backbone that learns and encoded once it is fixed."""

    adapted: Adapted
    schema: Schema
    data: Data
    settings: Settings

    @property
    def encoder(self) -> Encoder:
        return self.adapted.encoder

    @property
    def seen_by_encoder(self) -> NDArray[np.bool_]:
        """For each training case, whether the pooling or the backbone learnt from it or from another of its group."""
        return np.isin(np.arange(len(self.data.train)), self.adapted.seen) | (not self.encoder.frozen)

    @cached_property
    def copies(self) -> tuple[Rows, NDArray[np.float32]] | None:
        """Some training cases, and the features of a copy of each with changed pictures."""
        if not (self.adapted.copies and self.encoder.frozen):
            return None
        rows = np.unique(np.concatenate([own for own, _, _ in self.adapted.copies]))
        features = self.encoded_splits[0].features[rows]
        for own, columns, changed in self.adapted.copies:
            features[np.searchsorted(rows, own), columns] = changed
        return rows, features

    @cached_property
    def encoded_splits(self) -> tuple[EncodedCases, EncodedCases]:
        train, val = (EncodedCases.of(c, self.schema, self._features(c)) for c in (self.data.train, self.data.val))
        return train, val

    def _features(self, cases: Cases) -> NDArray[np.float32]:
        """Each of several ranks encodes its share for a frozen backbone, and gets the others'."""
        if not self.encoder.frozen or self.settings.devices * self.settings.nodes == 1:
            return self.encoder.features(cases.inputs)
        from coachable.training.lightning_setup import start_ranks

        rank, ranks = start_ranks(self.settings)
        own = self.encoder.features(cases.inputs.take(np.arange(rank, len(cases), ranks)))
        torch.distributed.all_gather_object(shares := [own] * ranks, own)
        features = scratch_array(len(cases), self.encoder.total_width)
        for other, share in enumerate(shares):
            features[other::ranks] = share
        return features

    def encoded(self) -> list[Examples]:
        filled = (split.with_textbook(self.schema) for split in self.encoded_splits)
        return [Examples(_rows_of(cases.features), cases.answers, cases.target, cases.seeds) for cases in filled]

    def raw(self, augmentation: str) -> list[Examples]:
        def examples(cases: Cases) -> Examples:
            labels, target = concept_slots(cases.table, self.schema), targets(cases.table, self.schema.target)
            load = training_loader(self.encoder.preprocessing, cases.inputs, augmentation)
            return Examples(load, with_textbook(self.schema, labels, target), target, hashes(cases.ids))

        return [examples(self.data.train), examples(self.data.val)]


def _rows_of(features: NDArray[np.float32]) -> Loader:
    return lambda rows, _: features[rows]


@contextmanager
def untrained(
    data: Data, given: Settings, backbone: nn.Module | None
) -> Iterator[tuple[ConceptNetwork, EncodedSplits, Settings]]:
    """A new network, its data, and the settings with every default filled in. In the block, chance follows the seed."""
    preset = preset_for(data, backbone)
    settings = given.resolved(preset)
    device = best_device(settings.accelerator)
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.manual_seed(settings.seed)
        schema = schema_for(data, settings)
        splits = EncodedSplits(adapted(data, schema, settings, copy.deepcopy(backbone), device), schema, data, settings)
        encoder = splits.encoder
        if encoder.pretrained:  # The network starts alike, however many backbones were tried.
            torch.manual_seed(settings.seed)
        if not encoder.frozen:  # Otherwise extraction meets every file before any training.
            require_readable([data.train.inputs, data.val.inputs])
        chosen = {*given.model_fields_set, *preset}
        settings = with_defaults(settings, chosen, splits.adapted, data, lambda: splits.encoded_splits)
        yield ConceptNetwork(splits.schema, encoder.width, settings), splits, settings


def preset_for(data: Data, backbone: nn.Module | None) -> dict[str, object]:
    return {key: value for key, value in data.preset.items() if backbone is None or key != "backbone"}


def fit_weights(
    network: ConceptNetwork, splits: EncodedSplits, settings: Settings, checkpoint: Checkpoint | None
) -> tuple[tuple[Epoch, ...], int]:
    """Train the network, and the backbone unless it is frozen. Returns the history and this process's rank."""
    encoder = splits.encoder
    checkpoint = checkpoint and checkpoint.describing(splits.data, _with_backbone_named(settings, splits))
    progress = checkpoint.read() if checkpoint and checkpoint.is_resumed else Progress()

    examples = splits.encoded() if encoder.frozen else splits.raw(settings.augmentation or "none")
    if encoder.frozen:  # A backbone that learns leaves its first statistics behind within a few steps.
        _standardise(network, splits.encoded_splits[0].sample(20_000).features)
    losses = Losses(splits.schema, settings, Answers.of(examples[0].labels), torch.from_numpy(examples[0].target))
    weights = nn.ModuleDict({"network": network} | ({} if encoder.frozen else {"backbone": encoder.backbone}))
    if checkpoint and progress.history:
        tensors = with_current_names(progress.weights, progress.best, progress.optimizer, encoder.backbone)
        progress = Progress(progress.history, *tensors)
        if encoder.frozen and not _has_same_features(network, progress):
            checkpoint.refuse(": its backbone gave other features")
        weights.load_state_dict(progress.weights)
        log.info("Going on after epoch %d.", len(progress.history))

    # Imported late, because importing Lightning takes seconds.
    from coachable.training import lightning_loop, lightning_setup

    run = lightning_loop.Run(network, losses, settings, settings.epochs or 1, progress, checkpoint, weights)
    for index, stage in enumerate(stages(network, losses)):
        if progress.epochs(index + 1):
            continue
        if stage.trains_backbone and not encoder.frozen:
            lightning_loop.fit_stage(run, index, stage, encoder.backbone, *examples)
        else:
            lightning_loop.fit_stage(run, index, stage, nn.Identity(), *splits.encoded())
    return tuple(progress.history), lightning_setup.global_rank(settings)


def _with_backbone_named(settings: Settings, splits: EncodedSplits) -> Settings:
    """With the backbones that were taken by default."""
    inputs, architecture = splits.data.train.inputs, splits.encoder.backbone.architecture
    name = None if architecture.family == "custom" else architecture.name
    if isinstance(inputs, Mixed):
        parts = zip(inputs.members, architecture.branches, strict=True)
        named = [f"{m.name}={b.architecture.name}" for m, b in parts if not m.inputs.are_values and "," not in m.name]
        name = ",".join(filter(None, [settings.backbone, *named]))
    return settings.model_copy(update={"backbone": name})


def _has_same_features(network: ConceptNetwork, progress: Progress) -> bool:
    """Whether the training features have the mean that they had. Another precision moves it far less than this."""
    then, now = progress.weights["network.feature_mean"], network.feature_mean
    return then.shape == now.shape and bool(((then - now) / network.feature_std).abs().mean() < 0.05)


def _standardise(network: ConceptNetwork, features: NDArray[np.float32]) -> None:
    """The floor keeps a feature that hardly varies in training from exploding later."""
    features = features[:, network.used]
    std = features.std(0)
    network.feature_mean.copy_(torch.from_numpy(features.mean(0)))
    network.feature_std.copy_(torch.from_numpy(np.maximum(std, 0.1 * np.median(std[std > 0]) if std.any() else 1)))
