"""Optimisers, and the learning rate as a function of how far training has come."""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import nn

from coachable.settings import Settings

_WARM_UP = 0.15


def make_optimizer(
    settings: Settings, network: Iterable[nn.Parameter], backbone: Iterable[nn.Parameter] = ()
) -> torch.optim.Optimizer:
    rates = ((network, settings.learning_rate), (backbone, settings.backbone_rate or settings.learning_rate))
    groups = [{"params": ps, "lr": rate, "peak": rate} for params, rate in rates if (ps := list(params))]
    if settings.optimizer == "sgd":
        return torch.optim.SGD(groups, momentum=0.9, weight_decay=settings.weight_decay)
    adam = torch.optim.AdamW if settings.optimizer == "adamw" else torch.optim.Adam
    # A fused step cannot be combined with Lightning's clipping in mixed precision.
    return adam(groups, weight_decay=settings.weight_decay, fused=settings.precision == "32-true")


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
