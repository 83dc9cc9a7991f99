"""The standardised features that linear models read."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional as F

from coachable.asking.encoded_cases import EncodedCases
from coachable.belief.linear import Clipping, Linear, Probe, Splines, logistic_path, regressors, ridge_path
from coachable.belief.stacking import losses
from coachable.features.encoder import Encoder

_FARTHEST = 2.5
"""In standard deviations, of a pooled activation."""
_KNOTS, _MOST_RAMPS = 7, 1000
"""Of a measurement's spline. A wide table gets fewer."""


@dataclass(frozen=True)
class Design:
    """It is on the CPU."""

    clipping: Clipping
    mean: Tensor
    scale: Tensor
    """Zero for a feature that is not read."""
    are_measurements: bool
    splines: Splines | None = None

    @classmethod
    def of(cls, encoder: Encoder, train: EncodedCases) -> Self:
        """A table's measurements themselves. Else the features, with an equal say for each stage or input."""
        features = torch.tensor(train.sample(5000).features)
        is_root = torch.tensor(encoder.frozen and encoder.pretrained and bool(features.min() >= 0))
        clipping = Clipping(features.amin(0), features.amax(0), is_root)
        if is_root:
            std, mean = torch.std_mean(features.sqrt(), 0)
            clipping = Clipping(mean - _FARTHEST * std, mean + _FARTHEST * std, is_root)
        std, mean = torch.std_mean(clipping(features), 0)
        floor = 0.1 * float(std[std > 0].median()) if std.any() and not encoder.passthrough else 0.0
        read = torch.zeros_like(std)
        if encoder.passthrough:
            read[encoder.width :] = 1
        else:
            widths = torch.tensor(encoder.stage_widths)
            read[: encoder.width] = (widths.float().mean() / widths).sqrt().repeat_interleave(widths)
        return cls(clipping, mean, read / torch.where(std > 0, std.clamp_min(floor), 1), bool(encoder.passthrough))

    def __call__(self, cases: EncodedCases) -> Tensor:
        read = regressors(torch.tensor(cases.features), self.clipping, self.splines)
        return ((read - self.mean) * self.scale)[:, self.scale > 0]

    def reaching(self, cases: EncodedCases) -> Self:
        """With a range that holds these cases too."""
        unclipped = replace(self.clipping, low=torch.tensor(-torch.inf), high=torch.tensor(torch.inf))
        features, (low, high, is_root) = unclipped(torch.tensor(cases.features)), vars(self.clipping).values()
        return replace(self, clipping=Clipping(low.minimum(features.amin(0)), high.maximum(features.amax(0)), is_root))

    def with_splines(self, train: EncodedCases) -> Self:
        """With a ramp between each two neighbouring quantiles of each measurement, so that its effect can bend."""
        features, columns = torch.tensor(train.sample(5000).features), self.scale.nonzero().squeeze(1)
        levels = torch.linspace(0.02, 0.98, min(_KNOTS, 2 + _MOST_RAMPS // len(columns)))
        knots = features[:, columns].quantile(levels, 0)
        is_ramp = knots.diff(dim=0) > 1e-4
        low, high, columns = knots[:-1][is_ramp], knots[1:][is_ramp], columns.expand_as(is_ramp)[is_ramp]
        splines = Splines(columns[:, None], 1 / (high - low)[:, None], (low / (low - high))[:, None])
        mean, scale = torch.cat([self.mean, splines(features).mean(0)]), F.pad(self.scale, (0, len(low)), value=1)
        return replace(self, splines=splines, mean=mean, scale=scale)

    def on_features(self, model: Linear) -> Probe:
        """The same model, reading all of the features as the encoder gives them."""
        weight = torch.zeros(len(self.scale), len(model.bias))
        weight[self.scale > 0] = model.weight * self.scale[self.scale > 0].unsqueeze(1)
        return Probe(weight, model.bias - self.mean @ weight, self.clipping, self.splines)


def as_columns(target: Tensor, outputs: int) -> Tensor:
    """The number, or the class one-hot, [N, K]."""
    return target.unsqueeze(1) if target.is_floating_point() else F.one_hot(target, outputs).float()


def linear_path(inputs: Tensor, target: Tensor, outputs: int) -> list[Linear]:
    """Ridge regressions for a number, else logistic regressions."""
    return ridge_path(inputs, target[:, None]) if target.is_floating_point() else logistic_path(inputs, target, outputs)


def fit_baseline(design: Design, train: EncodedCases, val: EncodedCases, outputs: int) -> Probe:
    """The linear model that does best on the validation cases."""
    path, inputs, target = (
        linear_path(design(train), torch.tensor(train.target), outputs),
        design(val),
        torch.tensor(val.target),
    )
    return design.on_features(min(path, key=lambda model: float(losses(model(inputs)[:, None], target).sum())))
