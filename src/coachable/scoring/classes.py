"""Recall and precision per class, and sensitivity and specificity by number of questions."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from coachable.schema import Concept
from coachable.scoring.intervals import Estimate
from coachable.scoring.trace import Trace


@dataclass(frozen=True)
class ClassScore:
    """After 0, 1, … questions. NaN where no case has the class, or none is given its label."""

    name: str
    cases: int
    recall: list[float]
    precision: list[float]


@dataclass(frozen=True)
class Detection:
    """Of one class against all others, after 0, 1, … questions, with 95% intervals."""

    positive: str
    sensitivity: list[float]
    specificity: list[float]
    sensitivity_intervals: list[list[float]]
    specificity_intervals: list[list[float]]


def class_scores(target: Concept, traced: Trace) -> list[ClassScore]:
    from sklearn.metrics import precision_recall_fscore_support

    options = {"labels": range(len(target.values)), "zero_division": np.nan}
    by_step = [precision_recall_fscore_support(traced.truth, labels, **options) for labels in traced.labels.T]
    precision, recall, _, cases = np.array(by_step).transpose(1, 2, 0)
    return [
        ClassScore(name, int(cases[index, 0]), recall[index].tolist(), precision[index].tolist())
        for index, name in enumerate(target.values)
    ]


def detection(target: Concept, positive: int, traced: Trace, groups: NDArray[np.intp]) -> Detection:
    is_right = (traced.labels == positive) == (traced.truth == positive)[:, None]

    def share_right(rows: NDArray[np.bool_]) -> tuple[list[float], list[list[float]]]:
        if not rows.any():
            return [np.nan] * is_right.shape[1], [[np.nan, np.nan]] * is_right.shape[1]
        estimate = Estimate.of_share(is_right[rows], groups[rows])
        return estimate.values.tolist(), estimate.intervals().tolist()

    (sensitivity, of_sensitivity), (specificity, of_specificity) = (
        share_right((traced.truth == positive) == side) for side in (True, False)
    )
    return Detection(target.values[positive], sensitivity, specificity, of_sensitivity, of_specificity)
