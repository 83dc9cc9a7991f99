"""Fitting the detector of unfamiliar inputs. Its threshold comes from cases that its statistics leave out."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from coachable.belief.novelty import FALSE_ALARMS, Novelty

_MOST_COLUMNS = 1024
"""Of one stage. A wider one is watched at evenly spaced columns."""
_FEWEST_HELD_OUT = 50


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
    threshold = max(float(scores.kthvalue(rank).values) * 1.001, 1.0)
    return replace(novelty, typical=typical, limit=typical + threshold * spread)


def _whitening(values: Tensor) -> Tensor:
    """A matrix that gives these values the covariance I, after a shrinkage that grows as cases get few."""
    std = values.std(0)
    std = std.clamp_min(0.01 * float(std[std > 0].median()) if std.any() else 1.0)
    standard = ((values - values.mean(0)) / std).double()
    variances, axes = torch.linalg.eigh(standard.T @ standard / len(values))
    ridge = 1e-4 + 0.02 * values.shape[1] / len(values)
    return torch.div((axes / (variances.clamp_min(0) + ridge).sqrt()).float(), std.unsqueeze(1))
