"""One candidate on a sample: it is fine-tuned if it is of that kind, and a linear model then reads its features."""

import hashlib
import io
import time
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from coachable._utils.files import atomically, cache_folder
from coachable.asking.seeds import content_seeds, reseeded
from coachable.data.cases import Cases, Data
from coachable.errors import InputError
from coachable.features.devices import best_device
from coachable.learning.linear import Design, fit_baseline
from coachable.settings import Settings
from coachable.training.effort.candidates import Candidate
from coachable.training.weights import FREE_TO_CHANGE, fit_weights, untrained

_FOLDER = "trials-v1"


@dataclass(frozen=True)
class Trial:
    candidate: Candidate
    losses: Tensor  # [validation cases]
    seconds: float

    @property
    def loss(self) -> float:
        return float(self.losses.mean())


def squared_errors(outputs: Tensor, target: Tensor) -> Tensor:
    """Per case: Brier's score of class logits, [N, K], or the squared error of a standardised number."""
    if target.is_floating_point():
        return (outputs[:, 0] - target).square()
    return (outputs.softmax(1) - F.one_hot(target, outputs.shape[1])).square().sum(1)


def sampled(data: Data, cases: int) -> Data:
    """With so many training cases, and half as many for validation. A larger sample holds each smaller one."""

    def first(split: Cases, count: int) -> Cases:
        return split.take(np.sort(np.argsort(reseeded(content_seeds(split.digests), "trial"), kind="stable")[:count]))

    return replace(data, train=first(data.train, cases), val=first(data.val, cases // 2))


def trial(candidate: Candidate, sample: Data, settings: Settings) -> Trial:
    """A fine-tuning's result is kept in the cache, as a frozen backbone's features are, so that a search resumes."""
    settings = candidate.applied(settings).model_copy(update={"logger": None})
    if not candidate.finetune:
        return _run(candidate, sample, settings)
    key = [settings.identity(FREE_TO_CHANGE), sample.schema.identity(), sample.train.fingerprint()]
    key += [sample.val.fingerprint(), repr(sample.preset), best_device(settings.accelerator).type]
    path = cache_folder() / _FOLDER / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.npy"
    with suppress(OSError, ValueError, EOFError):
        seconds, *losses = np.load(path).tolist()
        return Trial(candidate, torch.tensor(losses), seconds)
    found = _run(candidate, sample, settings)
    np.save(file := io.BytesIO(), np.array([found.seconds, *found.losses.tolist()]))
    with suppress(InputError), atomically(path) as scratch:  # A cache that cannot be written only costs time.
        scratch.write_bytes(file.getvalue())
    return found


def _run(candidate: Candidate, sample: Data, given: Settings) -> Trial:
    started = time.perf_counter()
    with untrained(sample, given, None) as (network, splits, settings):
        if candidate.finetune:
            fit_weights(network, splits, settings, None)
        train, val = splits.encoded_splits
        probe = fit_baseline(Design.of(splits.encoder, network, train), train, val, network.schema.outputs)
    losses = squared_errors(probe(torch.tensor(val.features)), torch.tensor(val.target))
    return Trial(candidate, losses, time.perf_counter() - started)
