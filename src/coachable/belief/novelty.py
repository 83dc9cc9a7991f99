"""Whether inputs are unlike the training data, one by one and as a batch.

Each stage of the backbone gets a Mahalanobis distance of its own (Lee et al., 2018). Early stages see changes of
colour, focus and noise that the last one has learnt to ignore, and one distance over all features would drown them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from coachable.belief.tensors import Tensors

FALSE_ALARMS = 0.005
"""The share of familiar cases that are flagged."""
FEWEST_IN_A_BATCH = 20
_DOUBT_STARTS = 0.8
"""Trust in the input starts to fall at this score, so that nothing jumps at the threshold."""
_MOST_COLUMNS = 1024
"""Of one stage. A wider one is watched at evenly spaced columns."""
_FEWEST_HELD_OUT = 50


@dataclass(frozen=True)
class Novelty(Tensors):
    """Statistics of the training features. Shapes: D columns that are watched, in J stages."""

    columns: Tensor  # [D]
    stage_of: Tensor  # [D]
    powers: Tensor  # [D] ½ for pooled activations, whose roots are nearer to normal; else 1
    mean: Tensor  # [D]
    whitening: Tensor  # [the sum of each stage's width²] their matrices, one after the other
    typical: Tensor  # [J] the median log-distance of held-out cases
    limit: Tensor  # [J] the log-distance from which a case is flagged
    cases: Tensor  # [] behind `mean`

    @cached_property
    def _widths(self) -> list[int]:
        return self.stage_of.bincount().tolist()

    def whitened(self, features: Tensor) -> list[Tensor]:
        """For each stage, [B, its width], with the mean 0 and about the covariance I in training."""
        features = features[:, self.columns]
        centred = features.sign() * features.abs() ** self.powers - self.mean
        widths = self._widths
        matrices = self.whitening.split([width**2 for width in widths])
        stages = zip(centred.split(widths, 1), matrices, widths, strict=True)
        return [stage @ matrix.view(width, width) for stage, matrix, width in stages]

    def log_distances(self, features: Tensor) -> Tensor:
        """[B, J]"""
        return torch.stack([stage.norm(dim=1) for stage in self.whitened(features)], 1).clamp(1e-6, 1e18).log()

    def scores(self, features: Tensor) -> Tensor:
        """About 0 for a typical case, and above 1 for one that is unfamiliar in any stage, [B]."""
        return ((self.log_distances(features) - self.typical) / (self.limit - self.typical)).amax(1)

    def drift(self, features: Tensor) -> str | None:
        """A warning if these cases differ from the training data as a whole, [N, F].

        They do if clearly more than 5% are unfamiliar, or if their mean in some stage is further from the training mean
        than chance explains, by a margin that grows with the stage's width.
        """
        if (count := len(features)) < FEWEST_IN_A_BATCH:
            return None
        from scipy.stats import binom  # Over a second to import, which a single prediction need not pay.

        flagged = int((self.scores(features) > 1).sum())
        is_shifted = binom.sf(flagged - 1, count, 0.05) < 1e-3
        for stage in self.whitened(features):
            variances, share = stage.var(0), 1 / count + 1 / float(self.cases)
            shift = stage.mean(0).square().sum() - share * variances.sum()
            chance = share * (2 * stage.T.cov().square().sum()).sqrt()
            is_shifted |= bool(shift > 0.1 + 0.01 * len(variances) + 5 * chance)
        if not is_shifted:
            return None
        return (
            f"These cases have drifted from the training data: they differ as a whole, and {flagged:,} of {count:,} "
            "are unfamiliar one by one. The cause may be another device or source, or another mix of cases. "
            "Held-out figures and any guarantee may not hold for them."
        )


def familiarity(scores: Tensor) -> Tensor:
    """1 for a typical case, falling to 0 at the threshold."""
    return ((1 - scores) / (1 - _DOUBT_STARTS)).clamp(0, 1)


def fit_novelty(
    stages: Sequence[Sequence[int]],
    train: Tensor,
    val: Tensor,
    is_fixed: bool,
    is_pooled: bool,
    given: Tensor | None = None,
) -> Novelty:
    """From the features of training and validation cases, and the columns of each stage.

    Where the features did not learn from the training cases, each of those counts as held out once its own part is
    taken out of the statistics. `given` says which stages each validation case has, and then each training case.
    """
    watched = [torch.tensor(stage[:: math.ceil(len(stage) / _MOST_COLUMNS)]) for stage in stages]
    powers = [0.5 if is_pooled and train[:, columns].min() >= 0 else 1.0 for columns in watched]
    values = [train[:, columns] ** power for columns, power in zip(watched, powers, strict=True)]
    widths = torch.tensor([len(columns) for columns in watched])
    novelty = Novelty(
        columns=torch.cat(watched),
        stage_of=torch.repeat_interleave(widths),
        powers=torch.tensor(powers).repeat_interleave(widths),
        mean=torch.cat(values, 1).mean(0),
        whitening=torch.cat([_whitening(stage).flatten() for stage in values]),
        typical=torch.zeros(len(stages)),
        limit=torch.ones(len(stages)),
        cases=torch.tensor(float(len(train))),
    )
    held_out = novelty.log_distances(val)
    if is_fixed or len(val) < _FEWEST_HELD_OUT:
        own = novelty.log_distances(train)
        left_out = own - (1 - (2 * own).exp() / len(train)).clamp_min(1e-3).log() / 2  # Sherman and Morrison
        held_out = torch.cat([held_out, left_out])

    measured = held_out if given is None else held_out.where(given[: len(held_out)], torch.nan)
    measured = measured.where(measured.isfinite().any(0), held_out)
    typical = measured.nanmedian(0).values
    spread = (measured.nanquantile(0.9, 0) - typical).clamp_min(0.01)
    scores = ((held_out - typical) / spread).amax(1)
    rank = min(math.ceil((len(scores) + 1) * (1 - FALSE_ALARMS)), len(scores))
    usual = float(scores.quantile(0.97)) / _DOUBT_STARTS  # Where inputs take few values, many cases tie near the top.
    threshold = max(float(scores.kthvalue(rank).values) * 1.001, usual, 1.0)
    return replace(novelty, typical=typical, limit=typical + threshold * spread)


def _whitening(values: Tensor) -> Tensor:
    """A matrix that gives these values the covariance I, after a shrinkage that grows as cases get few."""
    std = values.std(0)
    std = std.clamp_min(0.01 * float(std[std > 0].median()) if std.any() else 1.0)
    standard = ((values - values.mean(0)) / std).double()
    variances, axes = torch.linalg.eigh(standard.T @ standard / len(values))
    ridge = 1e-4 + 0.02 * values.shape[1] / len(values)
    return torch.div((axes / (variances.clamp_min(0) + ridge).sqrt()).float(), std.unsqueeze(1))
