"""Which training cases to rate first."""

import numpy as np
import torch
from torch import Tensor

from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.seeds import reseeded
from coachable.posthoc.linear import Design
from coachable.tables.table import Rows

_TYPICAL = 40
"""In each class, so many cases are chosen to be typical. Any later ones come in a random order."""
_CANDIDATES = 5000
_RANGES = 5
"""A numeric target is cut into this many ranges, which stand for classes."""


def random_order(cases: EncodedCases) -> Rows:
    return np.argsort(reseeded(cases.seeds, "rating"), kind="stable")


def teaching_order(cases: EncodedCases, design: Design) -> Rows:
    """The classes take turns, each with its typical cases first. Within a turn their order is random."""
    shuffled = random_order(cases)
    classes = cases.target[shuffled]
    if classes.dtype.kind == "f":
        classes = classes.argsort(kind="stable").argsort() * _RANGES // len(classes)
    turns = np.empty(len(cases), dtype=np.intp)
    for own in np.unique(classes):
        rows = np.flatnonzero(classes == own)
        first = _herded(design(cases.take(shuffled[rows[:_CANDIDATES]])))
        turns[rows[[*first, *np.delete(np.arange(len(rows)), first)]]] = np.arange(len(rows))
    return shuffled[np.lexsort((reseeded(cases.seeds[shuffled], "turn"), turns))]


def _herded(features: Tensor) -> list[int]:
    """Herding (Welling, 2009): each next case brings the mean of those chosen nearest to the mean of all."""
    centred = features - features.mean(0)
    distances, chosen = centred.square().sum(1), list[int]()
    for _ in range(min(_TYPICAL, len(centred))):
        chosen.append(row := int(distances.argmin()))
        distances += 2 * centred @ centred[row]
        distances[row] = torch.inf
    return chosen
