"""What experts said of a batch of cases."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from coachable.schema import Schema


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


def consensus(schema: Schema, slots: NDArray[np.float32], case_of: NDArray[np.intp], cases: int) -> NDArray[np.float32]:
    """Of each case's ratings: the mean of numbers, and else what most raters say. NaN where there is no majority."""
    said, zeros, rows = Answers.of(slots), torch.zeros(cases, schema.slots), torch.tensor(case_of)
    means = (zeros.index_add(0, rows, said.values) / zeros.index_add(0, rows, said.known)).numpy()
    agreed = np.where(means == 0.5, np.float32("nan"), means.round())
    for concept, span in zip(schema.concepts, schema.spans, strict=True):
        if concept.is_numeric:
            agreed[:, span] = means[:, span]
        elif concept.kind == "categorical":
            agreed[(agreed[:, span] == 0).all(1), span] = np.nan
    return agreed
