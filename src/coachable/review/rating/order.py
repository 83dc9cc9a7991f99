"""Which training cases to rate first."""

from itertools import chain

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.seeds import reseeded
from coachable.learning.linear import Design, as_columns, ridge
from coachable.tables.table import Rows

_FIRST, _TURNS = 5, 40
"""A class starts with a few typical cases. Then a doubtful and a typical one alternate, and the rest follows."""
_CANDIDATES = 5000
_RANGES = 5
"""A numeric target is cut into this many ranges, which stand for classes."""


def random_order(cases: EncodedCases) -> Rows:
    return np.argsort(reseeded(cases.seeds, "rating"), kind="stable")


def teaching_order(cases: EncodedCases, design: Design, outputs: int) -> Rows:
    """All rows. The classes take turns, in a random order.

    Typical cases teach what a class looks like. Doubtful ones show which answers mend the model's mistakes.
    """
    shuffled = random_order(cases)
    classes, doubts = cases.target[shuffled], _doubts(cases.take(shuffled), design, outputs)
    if classes.dtype.kind == "f":
        classes = classes.argsort(kind="stable").argsort() * _RANGES // len(classes)
    turns = np.empty(len(cases), dtype=np.intp)
    for own in np.unique(classes):
        rows = np.flatnonzero(classes == own)
        typical = _herded(design(cases.take(shuffled[rows[:_CANDIDATES]])))
        doubtful = np.argsort(-doubts[rows], kind="stable").tolist()
        first = list(dict.fromkeys(chain(typical[:_FIRST], *zip(doubtful, typical[_FIRST:], strict=False))))
        turns[rows[[*first, *np.delete(np.arange(len(rows)), first)]]] = np.arange(len(rows))
    return shuffled[np.lexsort((reseeded(cases.seeds[shuffled], "turn"), turns))]


def _doubts(cases: EncodedCases, design: Design, outputs: int) -> NDArray[np.float32]:
    """A ridge regression's error at each case when it is left out. Cases past the first few thousand get none."""
    sample = cases.take(np.arange(min(len(cases), 2 * _CANDIDATES)))
    target = as_columns(torch.tensor(sample.target), outputs)
    errors = (ridge(design(sample), target)[1] - target).square().sum(1)
    return np.pad(errors.numpy(), (0, len(cases) - len(sample)))


def _herded(features: Tensor) -> list[int]:
    """Herding (Welling, 2009): each next case brings the mean of those chosen nearest to the mean of all."""
    centred = features - features.mean(0)
    distances, chosen = centred.square().sum(1), list[int]()
    for _ in range(min(_TURNS, len(centred))):
        chosen.append(row := int(distances.argmin()))
        distances += 2 * centred @ centred[row]
        distances[row] = torch.inf
    return chosen
