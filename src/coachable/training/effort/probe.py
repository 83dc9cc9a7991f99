"""Ridge regression from features to the target and the concepts. Its validation errors make the cheap choices."""

import math
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from coachable.asking.encoded_cases import EncodedCases
from coachable.features.encoder import Encoder

_PENALTIES = (0.02, 0.1, 0.5, 2.5)
"""Per training case, on standardised features."""


@dataclass(frozen=True)
class Labels:
    """Of N cases, for K outputs and S slots."""

    target: Tensor  # [N] a class, or a standardised number
    slots: Tensor  # [N, S], NaN where missing
    outputs: int

    @classmethod
    def of(cls, target: NDArray[np.generic], slots: NDArray[np.float32], outputs: int) -> Self:
        return cls(torch.tensor(target), torch.tensor(slots), outputs)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(self.target[rows], self.slots[rows], self.outputs)

    def columns(self, reference: Self) -> Tensor:
        """[N, K + S], NaN where missing. In `reference` the mean is 0, and target and slots each have variance 1."""
        scaled = []
        for own, known in zip(self._parts(), reference._parts(), strict=True):
            mean = known.nanmean(0)
            scaled.append((own - mean) / (known - mean).square().nanmean(0).nansum().sqrt().clamp_min(1e-3))
        return torch.cat(scaled, 1)

    def _parts(self) -> tuple[Tensor, Tensor]:
        is_number = self.target.is_floating_point()
        return self.target[:, None] if is_number else F.one_hot(self.target, self.outputs).float(), self.slots


def ridge_errors(features: Tensor, labels: Labels, val_features: Tensor, val_labels: Labels) -> Tensor:
    """The squared errors on validation cases, [cases, K + S], at the best penalty. A missing label has none."""
    std, mean = torch.std_mean(features, 0, correction=0)
    seen, held_out = (((own - mean) / (std + 1e-6)).double() for own in (features, val_features))
    wanted, truth = labels.columns(labels).nan_to_num().double(), val_labels.columns(labels)
    if len(seen) < seen.shape[1]:  # The same solution, from the smaller matrix.
        gram, moments, held_out = seen @ seen.T, wanted, held_out @ seen.T
    else:
        gram, moments = seen.T @ seen, seen.T @ wanted
    penalties = (penalty * len(seen) * torch.eye(len(gram)) for penalty in _PENALTIES)
    errors: list[Tensor] = [
        (held_out @ torch.linalg.solve(gram + own, moments) - truth).square().nan_to_num() for own in penalties
    ]
    return min(errors, key=lambda own: float(own.sum()))


def standard_gain(before: Tensor, after: Tensor) -> Tensor:
    """By how many standard errors these errors fall, case by case, [cases, …] → […]."""
    saved = before - after
    return (saved.mean(0) * math.sqrt(len(saved)) / saved.std(0, correction=0)).nan_to_num()


def features_to_skip(encoder: Encoder, outputs: int, train: EncodedCases, val: EncodedCases) -> int:
    """The features of those first stages without which the probe does best.

    Early stages carry colour and texture. They help where those decide the label, and distract where shape does.
    """
    starts = list(accumulate(encoder.stage_widths[:-1], initial=0))
    if len(starts) == 1 or encoder.backbone.architecture.branches:  # Whole inputs are never skipped.
        return 0
    samples = train.sample(5000), val.sample(2000)
    seen, held_out = (torch.tensor(cases.features[:, : encoder.width]) for cases in samples)
    labels, val_labels = (Labels.of(cases.target, cases.answers, outputs) for cases in samples)
    return min(starts, key=lambda at: float(ridge_errors(seen[:, at:], labels, held_out[:, at:], val_labels).sum()))
