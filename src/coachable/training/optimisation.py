"""Optimisers, and the learning rate as a function of how far training has come."""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import nn

from coachable.settings import Settings

_WARM_UP = 0.15
_HEAD_BOOST = 10


def make_optimizer(
    settings: Settings,
    network: Iterable[nn.Parameter],
    backbone: Iterable[nn.Parameter] = (),
    head: Iterable[nn.Parameter] = (),
) -> torch.optim.Optimizer:
    rate, decay = settings.learning_rate, settings.weight_decay
    # A head that reads one probability per slot needs large weights, which AdamW's small steps and decay forbid.
    needs_room = settings.optimizer == "adamw" and settings.bottleneck == "probability" and not settings.head_layers
    parts = [(network, rate, decay), (backbone, settings.backbone_rate or rate, decay)]
    parts.append((head, _HEAD_BOOST * rate, 0.0) if needs_room else (head, rate, decay))
    groups = [{"params": ps, "lr": r, "peak": r, "weight_decay": d} for part, r, d in parts if (ps := list(part))]
    if settings.optimizer == "sgd":
        return torch.optim.SGD(groups, momentum=0.9)
    adam = torch.optim.AdamW if settings.optimizer == "adamw" else torch.optim.Adam
    # A fused step cannot be combined with Lightning's clipping in mixed precision.
    return adam(groups, fused=settings.precision == "32-true")


def rate_factor(schedule: str, epochs_done: float, epochs: int, training_losses: Sequence[float]) -> float:
    """The share of the peak rate. It keeps no state, so a resumed run follows the same course."""
    if schedule == "halving":  # Gao and Ah Chuen §IV
        return 0.5 ** (int(epochs_done) // 10)
    if schedule == "one-cycle":
        done = epochs_done / epochs
        if done < _WARM_UP:
            return 0.04 + 0.96 * done / _WARM_UP
        return (1 + math.cos(math.pi * (done - _WARM_UP) / (1 - _WARM_UP))) / 2
    # IntCEM §6.4.2: a tenth whenever the training loss has not fallen for ten epochs.
    factor, best, waited = 1.0, math.inf, 0
    for loss in training_losses:
        best, waited = (loss, 0) if loss < best * (1 - 1e-4) else (best, waited + 1)
        if waited > 10:
            factor, waited = factor / 10, 0
    return factor
