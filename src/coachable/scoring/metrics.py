"""Metrics over whole data sets, many columns at once."""

from typing import Any, Literal, TypeAlias

import numpy as np
import scipy  # Its parts load on first use, which spares `predict` a second.
from numpy.typing import NDArray

from coachable.schema import Concept

Metric: TypeAlias = Literal["accuracy", "auc", "rmse"]
METRIC_NAMES = {"accuracy": "Accuracy", "auc": "AUC", "rmse": "RMSE"}


def metric_of(target: Concept) -> Metric:
    return "rmse" if target.is_numeric else "auc" if len(target.values) == 2 else "accuracy"


def auc(scores: NDArray[Any], labels: NDArray[Any]) -> NDArray[np.float64]:
    """ROC AUC along the first axis. NaN labels are left out, and one class alone gives NaN."""
    scores, labels = np.broadcast_arrays(scores, labels)
    positive, negative = labels == 1, labels == 0
    ranks = scipy.stats.rankdata(np.where(positive | negative, scores, np.inf), axis=0)
    positives, negatives = positive.sum(0), negative.sum(0)
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.asarray(((ranks * positive).sum(0) - positives * (positives + 1) / 2) / (positives * negatives))


def balanced_accuracy(predicted: NDArray[Any], labels: NDArray[Any]) -> NDArray[np.float64]:
    """The mean of the true positive and true negative rates along the first axis, at a threshold of ½."""
    said, positive, negative = predicted > 0.5, labels == 1, labels == 0
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.asarray(
            ((said & positive).sum(0) / positive.sum(0) + (~said & negative).sum(0) / negative.sum(0)) / 2
        )


def task_metric(target: Concept, decision_values: NDArray[Any], truth: NDArray[Any]) -> NDArray[np.float64]:
    """The target's metric for each column of decision values, [N, columns]. RMSE is in the target's own units."""
    truth = truth[:, None]
    match metric_of(target):
        case "rmse":
            return np.asarray(np.sqrt(np.square(decision_values - truth, dtype=np.float64).mean(0)) * target.std)
        case "auc":
            return auc(decision_values, truth)
        case "accuracy":
            return np.asarray((decision_values == truth).mean(0))


def area(curve: NDArray[np.float64] | list[float]) -> float:
    """Under a curve, by trapezoids, with the number of questions scaled to run from 0 to 1."""
    values = np.asarray(curve)
    return float((values[1:] + values[:-1]).mean() / 2 if len(values) > 1 else values[0])


def as_gain(target: Concept, value: float) -> float:
    """A metric with its sign set so that more is better. An undefined one is worst."""
    return -np.inf if np.isnan(value) else -value if target.is_numeric else value
