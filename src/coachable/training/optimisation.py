"""Optimisers, and the learning rate as a function of how far training has come."""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import nn

from coachable.settings import Settings

_WARM_UP = 0.15
_HEAD_BOOST = 10
_SCORER_BOOST = 20


def make_optimizer(settings: Settings, parameters: Iterable[tuple[str, nn.Parameter]]) -> torch.optim.Optimizer:
    """The parameters' names start with `backbone.` or `network.`."""
    alike: dict[tuple[float, float], list[nn.Parameter]] = {}
    for name, parameter in parameters:
        alike.setdefault(_rate_and_decay(settings, name), []).append(parameter)
    groups = [{"params": ps, "lr": rate, "peak": rate, "weight_decay": decay} for (rate, decay), ps in alike.items()]
    if settings.optimizer == "sgd":
        return torch.optim.SGD(groups, momentum=0.9)
    adam = torch.optim.AdamW if settings.optimizer == "adamw" else torch.optim.Adam
    # A fused step cannot be combined with Lightning's clipping in mixed precision.
    return adam(groups, fused=settings.precision == "32-true")


def _rate_and_decay(settings: Settings, name: str) -> tuple[float, float]:
    rate, decay = settings.learning_rate, settings.weight_decay
    if name.startswith("backbone."):
        return settings.backbone_rate or rate, decay
    # A head that reads one probability per slot needs large weights, which AdamW's small steps and decay forbid.
    needs_room = settings.optimizer == "adamw" and settings.bottleneck == "probability" and not settings.head_layers
    if needs_room and name.startswith("network.head."):
        return _HEAD_BOOST * rate, 0.0
    # Tethered embeddings stay near their biases, so their scorer must be able to read small differences.
    if settings.tether and name.startswith("network.bottleneck.scorer."):
        return _SCORER_BOOST * rate, 0.0
    if settings.tether and name.startswith("network.bottleneck."):
        return rate, settings.tether if name.endswith(".weight") else 0.0
    return rate, decay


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
