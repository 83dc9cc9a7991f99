"""The Oracle Impurity Score (Espinosa Zarlenga et al., 2023; IntCEM §6.10)."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from coachable.belief.answers import Answers
from coachable.nn import ConceptNetwork, Encoding
from coachable.scoring.metrics import auc

_HIDDEN, _EPOCHS, _BATCH = 32, 50, 2048
_HELPER_NUMBERS = 2**21


def oracle_impurity(vectors: Tensor, labels: NDArray[np.float32]) -> float | None:
    """How much more, or less, each slot's vector tells of the other slots than its true label does.

    From vectors [N, S, m] and 0/1 labels [N, S]: (2/S)·‖P − O‖, where P and O hold the held-out AUC of
    predicting slot j from slot i's vector and from slot i's label. Pairs without an AUC are left out.
    """
    generator = torch.Generator().manual_seed(0)
    truth = Answers.of(labels)
    order = torch.randperm(len(labels), generator=generator)
    train, held_out = order.tensor_split([int(0.8 * len(order))])
    label_vectors = torch.where(truth.known > 0, truth.values, 0.5).unsqueeze(2)
    matrices = [
        auc(_helpers(sources, truth, train, held_out, generator).numpy(), labels[held_out.numpy(), None])
        for sources in (vectors.cpu(), label_vectors)
    ]
    gaps = (matrices[0] - matrices[1])[np.isfinite(matrices[0])]
    return 2 * math.sqrt(np.square(gaps).mean()) if gaps.size else None


def _helpers(sources: Tensor, truth: Answers, train: Tensor, held_out: Tensor, generator: torch.Generator) -> Tensor:
    """Train one small network per source slot, all as one batch. Returns held-out logits [n, source, slot]."""
    _, slots, size = sources.shape
    sources = sources.transpose(0, 1).contiguous()

    def glorot(inputs: int, outputs: int) -> Tensor:
        return (torch.rand(slots, inputs, outputs, generator=generator) * 2 - 1) * math.sqrt(6 / (inputs + outputs))

    weights = [
        glorot(size, _HIDDEN),
        torch.zeros(slots, 1, _HIDDEN),
        glorot(_HIDDEN, slots),
        torch.zeros(slots, 1, slots),
    ]
    optimizer = torch.optim.Adam([weight.requires_grad_() for weight in weights], lr=1e-3, eps=1e-7)

    def logits(helpers: slice, rows: Tensor) -> Tensor:
        first, first_bias, second, second_bias = (weight[helpers] for weight in weights)
        return torch.baddbmm(second_bias, F.relu(torch.baddbmm(first_bias, sources[helpers, rows], first)), second)

    block = max(1, _HELPER_NUMBERS // (min(_BATCH, len(train)) * slots))  # Blocks that stay in the cache.
    with torch.enable_grad():
        for _ in range(_EPOCHS):
            for rows in train[torch.randperm(len(train), generator=generator)].split(_BATCH):
                optimizer.zero_grad()
                labels, scale = truth.values[rows], truth.known[rows] / (len(rows) * slots)
                for start in range(0, slots, block):
                    outputs = logits(slice(start, start + block), rows)
                    # The gradient of the cross-entropy, without the cost of the loss itself.
                    outputs.backward(outputs.detach().sigmoid().sub_(labels).mul_(scale))
                optimizer.step()
    with torch.no_grad():
        return logits(slice(None), held_out).transpose(0, 1)


@dataclass(frozen=True)
class Reliance:
    """How far the prediction moves when a case gets one part of another case's bottleneck.

    The distance is total variation between class distributions, or standard deviations of a numeric target.
    It is measured on behaviour, so no rescaling of weights changes it.
    """

    concepts: float
    side_channels: float
    share: float
    """The side channels' part of the two: 0 in a plain CBM, 1 in a black box."""


@torch.no_grad()
def reliance(network: ConceptNetwork, encoding: Encoding) -> Reliance:
    def predict(bottleneck: Encoding) -> torch.Tensor:
        outputs: torch.Tensor = network.head(bottleneck.vectors(), bottleneck.latent)
        return outputs if network.schema.target.is_numeric else outputs.softmax(1) / 2

    other = encoding[torch.randperm(len(encoding), generator=torch.Generator().manual_seed(0))]
    swaps = (replace(encoding, position=other.position), replace(other, position=encoding.position))
    concepts, side = (float((predict(swap) - predict(encoding)).abs().sum(1).mean()) for swap in swaps)
    return Reliance(concepts, side, side / (concepts + side) if concepts + side else 0.0)
