"""Learning where to look: attention queries are fitted on a sample of the training cases and changed copies of them."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from coachable._utils.console import log, progress
from coachable.features.cache import cached_features, remembered
from coachable.features.encoder import Encoder
from coachable.features.watching import watching
from coachable.inputs.base import Load
from coachable.inputs.framing import Framing
from coachable.nn.pooling import AttentionPooling
from coachable.tables.table import Rows
from coachable.training.effort.probe import Labels, ridge_errors, standard_gain
from coachable.training.effort.samples import Sample
from coachable.training.effort.sizes import may_mirror

MOST_CASES = 1500
_MOST_TOKENS = 250_000
"""Of the sample. They are held in memory, with as many of its copies."""
_VALIDATION_CASES = 400
_QUERIES = 2
_STEPS, _MOST_EPOCHS, _BATCH = 300, 20, 64
_QUERY_RATE, _HEAD_RATE = 3e-3, 2e-3


def learn_pooling(encoder: Encoder, train: Sample, val: Sample) -> tuple[Encoder, Sample, NDArray[np.float32] | None]:
    """The encoder with its queries, the cases that they learnt from, and the features of a copy of each, if those help.

    At least half of the training cases stay unseen.
    """
    module: Any = encoder.backbone.module
    count = min(MOST_CASES, _MOST_TOKENS // module.patch_embed.num_patches, len(train) // 2)
    seen = train.first(int((train.groups == train.groups[count]).argmax()) or count)  # It ends with a whole group.
    val = val.first(_VALIDATION_CASES)
    key = encoder.identity().encode() + seen.identity() + val.identity()
    fitted = remembered(key, lambda: _fitted(encoder, seen, val, may_mirror(encoder, train, val)))
    copies = fitted["copies"] if len(fitted["copies"]) else None
    return _with_queries(encoder, torch.from_numpy(fitted["queries"])), seen, copies


def _with_queries(encoder: Encoder, queries: Tensor) -> Encoder:
    backbone = encoder.backbone.with_queries(queries)
    assert backbone.pooling
    return replace(encoder, backbone=backbone, width=sum(backbone.pooling.widths))


def _fitted(encoder: Encoder, seen: Sample, val: Sample, mirrors: bool) -> dict[str, NDArray[Any]]:
    loads = [encoder.preprocessing.loader(seen.inputs), _copies(encoder, seen, mirrors)]
    tokens, early = _tokens(encoder, [seen, seen, val], [*loads, encoder.preprocessing.loader(val.inputs)])
    count, both = len(seen), seen.labels[np.tile(np.arange(len(seen)), 2)]
    plain, learnt = encoder.backbone.pooling, _trained(tokens[: 2 * count], both)
    assert plain

    with torch.no_grad():
        pooled = [torch.cat([own(part).cpu() for part in tokens.split(_BATCH)]) for own in (plain, learnt)]
    errors = [ridge_errors(own[:count], seen.labels, own[2 * count :], val.labels) for own in pooled]
    is_learnt = bool(errors[1].sum() < errors[0].sum())
    features, without = pooled[is_learnt], errors[is_learnt]
    with_copies = ridge_errors(features[: 2 * count], both, features[2 * count :], val.labels)
    outputs = seen.labels.outputs
    copies_help = bool(standard_gain(with_copies[:, :outputs].sum(1), without[:, :outputs].sum(1)) < 3)
    log.info(
        "Validation cases prefer %s, %s changed copies of the pictures.",
        "learnt attention" if is_learnt else "a plain mean over each picture",
        "without" if not copies_help else "with" if mirrors else "with unmirrored",
    )

    queries = (learnt if is_learnt else plain).queries.detach().cpu()
    own, copies, held_out = torch.cat([features, early], 1).split([count, count, len(val)])
    final = _with_queries(encoder, queries)
    for sample, known in ((seen, own.numpy()), (val, held_out.numpy())):  # These need not be read again.
        cached_features(final.identity(), sample.inputs.contents(), final.total_width, partial(map, known.__getitem__))
    return {"queries": queries.numpy(), "copies": copies[: count * copies_help].numpy()}


def _copies(encoder: Encoder, sample: Sample, mirrors: bool) -> Load:
    from coachable.features.augmentation import changed_copy  # Importing torchvision takes seconds.

    framing, load = encoder.preprocessing, encoder.preprocessing.loader(sample.inputs)
    assert isinstance(framing, Framing)
    mean, std = (np.array(values, dtype=np.float32)[:, None, None] for values in (framing.mean, framing.std))

    def changed(rows: Rows, _: object) -> NDArray[np.float32]:
        each = zip(load(rows, None) * std + mean, map(np.random.default_rng, sample.seeds[rows]), strict=True)
        return (np.stack([changed_copy(picture, rng, mirrors) for picture, rng in each]) - mean) / std

    return changed


def _tokens(encoder: Encoder, samples: list[Sample], loads: list[Load]) -> tuple[Tensor, Tensor]:
    """Of all samples in turn: the tokens, in half precision on the device, and the watched layers' features."""
    total, done = sum(map(len, samples)), 0
    tokens, early = torch.empty(0), torch.empty(total, encoder.total_width - encoder.width)
    with progress("Learning where to look", total, shown=total > _VALIDATION_CASES) as update:
        for sample, load in zip(samples, loads, strict=True):
            batches = list(encoder.batches(sample.inputs, np.arange(len(sample))))
            for batch in encoder.loaded(sample.inputs, load, batches):
                with encoder.running(batch) as pictures, watching(encoder.backbone, list(encoder.watched)) as layers:
                    own = encoder.backbone.tokens(pictures)
                if not done:
                    tokens = torch.empty(total, *own.shape[1:], dtype=torch.float16, device=encoder.device)
                rows = slice(done, done := done + len(batch))
                tokens[rows] = own
                early[rows] = torch.cat([own[:, 0, 0, :0], *map(layers.__getitem__, encoder.watched)], 1).cpu()
                update(done, "")
    return tokens, early


@torch.random.fork_rng(devices=[])
def _trained(tokens: Tensor, labels: Labels) -> AttentionPooling:
    """Through a linear head for the target and the slots, which is then dropped."""
    torch.default_generator.manual_seed(0)
    device, outputs = tokens.device, labels.outputs
    target, slots = labels.target.to(device), labels.columns(labels)[:, outputs:].to(device)
    pooling = AttentionPooling(tokens.shape[1], tokens.shape[3], _QUERIES)
    nn.init.normal_(pooling.queries, std=0.002)
    width = sum(pooling.widths)
    head = nn.Sequential(nn.BatchNorm1d(width, affine=False), nn.Linear(width, outputs + slots.shape[1]))
    groups: Any = [
        {"params": pooling.to(device).parameters(), "lr": _QUERY_RATE},
        {"params": head.to(device).parameters()},
    ]
    optimizer = torch.optim.AdamW(groups, lr=_HEAD_RATE)
    steps = min(_STEPS, _MOST_EPOCHS * math.ceil(len(tokens) / _BATCH))
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
    for _ in range(steps):
        rows = torch.randperm(len(tokens))[:_BATCH].to(device)
        guess, slot_guesses = head(pooling(tokens[rows])).split([outputs, slots.shape[1]], 1)
        is_number = target.is_floating_point()
        loss = F.mse_loss(guess[:, 0], target[rows]) if is_number else F.cross_entropy(guess, target[rows])
        wanted = slots[rows]
        slot_errors = (slot_guesses - wanted.nan_to_num()).square() * wanted.isfinite()
        optimizer.zero_grad()
        (loss + slot_errors.sum(1).mean()).backward()
        optimizer.step()
        schedule.step()
    return pooling
