"""Optimisers, and the learning rate as a function of how far training has come."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import nn

from coachable.settings import Settings

_WARM_UP = 0.15
_HEAD_BOOST = 10
_SCORER_BOOST, _BIAS_BOOST = 20, 50
_TETHER_START, _TETHER_RAMP = 0.4, 0.15
"""When the tether starts and how long it takes to reach full strength, as shares of the run.

An earlier start shrinks the gradients of a backbone that has not learnt the concepts yet.
"""


class _Rates(NamedTuple):
    rate: float
    decay: float


def make_optimizer(settings: Settings, parameters: Iterable[tuple[str, nn.Parameter]]) -> torch.optim.Optimizer:
    """The parameters' names start with `backbone.` or `network.`."""
    alike: dict[tuple[_Rates, _Rates], list[nn.Parameter]] = {}
    for name, parameter in parameters:
        rates = _rates(settings, name)
        alike.setdefault((rates, _tethered(settings, name) or rates), []).append(parameter)
    groups = [
        {"params": members, "lr": first.rate, "weight_decay": first.decay, "rates": (first, last)}
        for (first, last), members in alike.items()
    ]
    if settings.optimizer == "sgd":
        return torch.optim.SGD(groups, momentum=0.9)
    adam = torch.optim.AdamW if settings.optimizer == "adamw" else torch.optim.Adam
    # A fused step cannot be combined with Lightning's clipping in mixed precision.
    return adam(groups, fused=settings.precision in ("auto", "32-true"))


def _rates(settings: Settings, name: str) -> _Rates:
    rate, decay = settings.learning_rate, settings.weight_decay
    if name.startswith("backbone."):
        return _Rates(settings.backbone_rate or rate, decay)
    # A head that reads one probability per slot needs large weights, which AdamW's small steps and decay forbid.
    needs_room = settings.optimizer == "adamw" and settings.bottleneck == "probability" and not settings.head_layers
    return _Rates(_HEAD_BOOST * rate, 0.0) if needs_room and name.startswith("network.head.") else _Rates(rate, decay)


def _tethered(settings: Settings, name: str) -> _Rates | None:
    """A bottleneck parameter's rates under the full tether, or None for any other parameter.

    The tether decays the embeddings' weights. The biases and the scorer learn faster to make up for that.
    """
    if not (settings.tether and name.startswith("network.bottleneck.")):
        return None
    if ".scorer." in name:
        return _Rates(_SCORER_BOOST * settings.learning_rate, 0.0)
    if name.endswith(".bias"):
        return _Rates(_BIAS_BOOST * settings.learning_rate, 0.0)
    return _Rates(settings.learning_rate, settings.tether)


def set_rates(optimizer: torch.optim.Optimizer, factor: float, share_done: float) -> None:
    """Set each group to this factor of its peak rate, with the tether at its strength for this point of the run."""
    tether_share = min(max((share_done - _TETHER_START) / _TETHER_RAMP, 0.0), 1.0)
    for group in optimizer.param_groups:
        rate, decay = (first + tether_share * (last - first) for first, last in zip(*group["rates"], strict=True))
        group["lr"], group["weight_decay"] = rate * factor, decay


def first_epoch_to_keep(settings: Settings, epochs: int) -> int:
    """The first epoch, counted from 0, that can be the best one. A tether must have reached full strength by then."""
    return math.ceil((_TETHER_START + _TETHER_RAMP) * epochs) - 1 if settings.tether else 0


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
