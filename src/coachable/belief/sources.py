"""What decided cases have taught: a correction of the prediction for each source of cases, such as a lab.

The training data is source 0, home. A case belongs to exactly one source, so no correction touches another's cases.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from coachable.belief.linear import Probe
from coachable.belief.tensors import Tensors

_FEWEST_LABELS = 10
_HOME_REACH = 12.0
"""In standard deviations. Home ends halfway to another source, and no farther out than this.

Pooled features have heavy tails: some validation cells lie 10 out.
"""


@dataclass(frozen=True)
class Sources(Tensors):
    """Shapes: S sources, D whitened features in J stages (see `Novelty`), K outputs."""

    centres: Tensor  # [S, D]
    typical: Tensor  # [S, J] the median log-distance from the centre
    limit: Tensor  # [S, J] the log-distance from which a case is unfamiliar there too
    labels: Tensor  # [S] how many its correction was tested on
    errors: Tensor  # [S] the variance of a number's held-out errors
    keep: Tensor  # [S, K, K] what stays of the outputs
    probe: Probe  # to [S·K] what is added

    @property
    def corrects_home(self) -> bool:
        return bool(self.probe.weight[:, : self.keep.shape[1]].any())

    def corrected(self, source: Tensor, features: Tensor, outputs: Tensor) -> Tensor:
        """[B], [B, F], [B, K] → [B, K]"""
        each: Tensor = torch.einsum("bk,skj->bsj", normalised(outputs), self.keep) + self.probe(features).unflatten(
            1, self.keep.shape[:2]
        )
        return each[torch.arange(len(source), device=source.device), source]

    def scores(self, source: Tensor, stages: list[Tensor]) -> Tensor:
        """As `Novelty.scores`, within each case's own source, [B]. It is infinite until that has enough labels."""
        distances = log_distances(stages, self.centres[source])
        scores = ((distances - self.typical[source]) / (self.limit - self.typical)[source]).amax(1)
        return scores.where(self.labels[source] >= _FEWEST_LABELS, torch.inf)


def source_of(centres: Tensor, whitened: Tensor) -> Tensor:
    """The source with the nearest centre, among those whose side of home the case lies on: [B, D] → [B]."""
    lengths, along = centres.square().sum(1).sqrt(), whitened @ centres.T
    is_away = along > lengths * (lengths / 2).clamp(max=_HOME_REACH)
    return (along - lengths.square() / 2).where(is_away, -1e30).argmax(1)


def log_distances(stages: list[Tensor], centres: Tensor) -> Tensor:
    """Of each stage's whitened features from these centres, [B, D] → [B, J]."""
    each = zip(stages, centres.split([stage.shape[1] for stage in stages], 1), strict=True)
    return torch.stack([(stage - centre).norm(dim=1) for stage, centre in each], 1).clamp(1e-6, 1e18).log()


def normalised(outputs: Tensor) -> Tensor:
    """A number as it is, and class logits as log-probabilities."""
    return outputs if outputs.shape[1] == 1 else outputs.log_softmax(1)
