"""Which training cases to rate first."""

from itertools import chain

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import scale

from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.seeds import reseeded
from coachable.tables.table import Rows

_FIRST, _TURNS = 5, 40
"""A class starts with a few typical cases. Then a hard and a typical one alternate, and the rest follows."""
_CANDIDATES = 5000
_RANGES = 5
"""A numeric target is cut into this many ranges, which stand for classes."""


def random_order(cases: EncodedCases) -> Rows:
    return np.argsort(reseeded(cases.seeds, "rating"), kind="stable")


def teaching_order(cases: EncodedCases) -> Rows:
    """All rows. The classes take turns, in a random order.

    Typical cases teach what a class looks like. Hard ones show which answers mend the model's mistakes.
    """
    shuffled = random_order(cases)
    classes, features = cases.target[shuffled], scale(cases.features[shuffled].astype(np.float64))
    errors = _leave_one_out_errors(features, classes)
    if classes.dtype.kind == "f":
        classes = classes.argsort(kind="stable").argsort() * _RANGES // len(classes)
    turns = np.empty(len(cases), dtype=np.intp)
    for label in np.unique(classes):
        rows = np.flatnonzero(classes == label)
        typical = _herded(features[rows[:_CANDIDATES]])
        hard = np.argsort(-errors[rows], kind="stable").tolist()
        first = list(dict.fromkeys(chain(typical[:_FIRST], *zip(hard, typical[_FIRST:], strict=False))))
        turns[rows[[*first, *np.delete(np.arange(len(rows)), first)]]] = np.arange(len(rows))
    return shuffled[np.lexsort((reseeded(cases.seeds[shuffled], "turn"), turns))]


def _leave_one_out_errors(features: NDArray[np.float64], target: np.ndarray) -> NDArray[np.float64]:
    """A ridge regression's error at each case when it is left out. Cases past the first few thousand get none."""
    sample = target[:_CANDIDATES, None]
    wanted = sample if target.dtype.kind == "f" else (sample == np.unique(sample)).astype(float)
    ridge = RidgeCV(np.logspace(-2, 6, 9), store_cv_results=True).fit(features[:_CANDIDATES], wanted)
    errors = ridge.cv_results_.reshape(len(sample), wanted.shape[1], -1).sum(1)  # [cases, penalties]
    return np.pad(errors[:, errors.sum(0).argmin()], (0, len(target) - len(sample)))


def _herded(features: NDArray[np.float64]) -> list[int]:
    """Herding (Welling, 2009): each next case brings the mean of those chosen nearest to the mean of all."""
    centred = features - features.mean(0)
    distances, chosen = np.square(centred).sum(1), list[int]()
    for _ in range(min(_TURNS, len(centred))):
        chosen.append(row := int(distances.argmin()))
        distances += 2 * (centred @ centred[row])
        distances[row] = np.inf
    return chosen
