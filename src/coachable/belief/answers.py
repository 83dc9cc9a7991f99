"""What experts said of a batch of cases."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor


@dataclass(frozen=True)
class Answers:
    """What is said of each slot, for a batch of cases."""

    values: Tensor  # [B, S], 0 where not known
    known: Tensor  # [B, S], 1 or 0

    @classmethod
    def of(cls, slots: ArrayLike) -> "Answers":
        """From slots that are NaN where nothing is known."""
        values = torch.from_numpy(np.asarray(slots, dtype=np.float32))
        return cls(values.nan_to_num(0.0), values.isfinite().float())

    def __getitem__(self, rows: slice | Tensor) -> "Answers":
        return Answers(self.values[rows], self.known[rows])

    def to(self, device: torch.device) -> "Answers":
        return Answers(self.values.to(device), self.known.to(device))
