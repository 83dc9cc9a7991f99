"""95% intervals over cases, for a metric and for a paired difference. Groups of cases count as the independent units.

Variances come from each case's influence on the metric, summed by group. For the AUC that is the method of DeLong
et al. (1988), clustered as by Obuchowski (1997). A sample without any error would have no variance, so the
variance of one more, unseen group is always added.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from coachable._utils.text import counted
from coachable.data.cases import Cases
from coachable.schema import Concept
from coachable.scoring.metrics import Metric, metric_of, task_metric

_TAILS = np.array([0.025, 0.975])
_FEWEST_UNITS = 100
"""With fewer independent cases, the interval of an accuracy of 90% is over 12 points wide."""


def small_split_warning(test: Cases, group: str | None) -> str | None:
    """For a test split that is too small to decide anything."""
    if (units := len(np.unique(test.group_numbers(group)))) >= _FEWEST_UNITS:
        return None
    return (
        f"The test split has only {counted(units, 'case' if units == len(test) else 'group')}, which is too few to "
        "decide anything. To score every case by cross-validation, run `coachable evaluate DIR --folds 5`."
    )


@dataclass(frozen=True, eq=False)
class Estimate:
    """A metric for each of C columns of predictions, such as the steps of a curve, with its sampling error."""

    metric: Metric
    values: NDArray[np.float64]  # [C]
    influence: NDArray[np.float64]  # [groups, C] how far each group moves the value, to first order
    units: float
    """The effective number of groups. For an AUC, of those that hold the rarer class."""

    @classmethod
    def of(
        cls, target: Concept, decision_values: NDArray[Any], truth: NDArray[Any], groups: NDArray[np.intp]
    ) -> "Estimate":
        """From decision values [N, C], the truth [N], and each row's group [N]."""
        metric, values = metric_of(target), task_metric(target, decision_values, truth)
        distinct, groups = np.unique(groups, return_inverse=True)
        influence = np.zeros((len(distinct), len(values)))
        if np.isnan(values).all():
            return cls(metric, values, influence, 1.0)
        np.add.at(influence, groups, _influence(target, decision_values, truth, values))
        parts = (groups[truth == 0], groups[truth == 1]) if metric == "auc" else (groups,)
        return cls(metric, values, influence, min(map(_effective_number, parts)))

    @classmethod
    def of_share(cls, is_right: NDArray[np.bool_], groups: NDArray[np.intp]) -> "Estimate":
        """The share of true entries in each column, [N, C]."""
        classes = Concept(name="right", kind="categorical", values=("no", "yes", "never"))  # Three give an accuracy.
        return cls.of(classes, is_right.astype(int), np.ones(len(groups), dtype=int), groups)

    @classmethod
    def mean(cls, draws: Sequence["Estimate"]) -> "Estimate":
        """Of several random draws on the same cases."""
        values = np.mean([draw.values for draw in draws], 0)
        return replace(draws[0], values=values, influence=np.mean([draw.influence for draw in draws], 0))

    def at(self, column: int) -> "Estimate":
        """One column alone."""
        return replace(self, values=self.values[[column]], influence=self.influence[:, [column]])

    def intervals(self) -> NDArray[np.float64]:
        """The low and the high end for each column, [C, 2]. NaN where the metric is undefined."""
        values, variance = self.values[:, None], np.square(self.influence).sum(0)[:, None]
        if self.metric == "rmse":
            return _rmse_interval(values, variance, self.units)
        return _share_interval(values, variance, self.units)

    def change_from(self, other: "Estimate") -> tuple[float, float]:
        """The interval of this single column minus another on the same cases."""
        largest = max(self.values.item(), other.values.item())
        # An unseen group could be wholly wrong, be ranked by chance, or have twice the mean squared error.
        unseen = {"accuracy": 1.0, "auc": 0.5, "rmse": largest / 2}[self.metric] / self.units
        variance = np.square(self.influence - other.influence).sum()
        margin = _student(self.units) * np.sqrt(variance + unseen**2)
        change, most = self.values.item() - other.values.item(), np.inf if self.metric == "rmse" else 1.0
        return float(np.maximum(change - margin, -most)), float(np.minimum(change + margin, most))

    def clearly_beats(self, other: "Estimate") -> bool:
        """Whether the whole interval of the difference is a gain."""
        low, high = self.change_from(other)
        return high < 0 if self.metric == "rmse" else low > 0


def _influence(
    target: Concept, decision_values: NDArray[Any], truth: NDArray[Any], values: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Of each row on each column's metric, [N, C]."""
    match metric_of(target):
        case "accuracy":
            return np.asarray(((decision_values == truth[:, None]) - values) / len(truth))
        case "rmse":
            squares = np.square(decision_values - truth[:, None], dtype=np.float64) * target.std**2
            return np.asarray((squares - values**2) / (2 * len(truth) * np.where(values > 0, values, 1)))
        case "auc":
            influence = stats.rankdata(decision_values, axis=0).astype(np.float64)
            for rows, sign in ((truth == 1, 1), (truth == 0, -1)):
                # The share of the other class that each case outranks.
                outranked = (influence[rows] - stats.rankdata(decision_values[rows], axis=0)) / (~rows).sum()
                influence[rows] = sign * (outranked - outranked.mean(0)) / rows.sum()
            return np.asarray(influence)


def _effective_number(groups: NDArray[np.intp]) -> float:
    """Kish's effective sample size: the number of groups if they are of one size, and else fewer."""
    sizes = np.bincount(groups)
    return float(sizes.sum() ** 2 / np.square(sizes).sum())


def _student(units: float) -> float:
    """The standard errors in half an interval, with the correction for a variance taken about the sample's mean."""
    freedom = max(units - 1, 1)
    return float(stats.t.ppf(_TAILS[1], freedom) * np.sqrt((freedom + 1) / freedom))


def _share_interval(share: NDArray[np.float64], variance: NDArray[np.float64], units: float) -> NDArray[np.float64]:
    """Clopper–Pearson at the effective sample size (Korn and Graubard, 1998). Exact for independent cases' accuracy."""
    size = (share * (1 - share) + 1 / units) / (variance + 1 / units**2)
    right, wrong = size * share, size * (1 - share)
    low = np.where(share == 0, 0, stats.beta.ppf(_TAILS[0], right, wrong + 1))
    high = np.where(share == 1, 1, stats.beta.ppf(_TAILS[1], right + 1, wrong))
    return np.hstack([low, high])


def _rmse_interval(rmse: NDArray[np.float64], variance: NDArray[np.float64], units: float) -> NDArray[np.float64]:
    """The chi-squared interval, with degrees of freedom that match the variance (Satterthwaite, 1946)."""
    widening = (_student(units) / stats.norm.ppf(_TAILS[1])) ** 2
    relative_variance = widening * variance / np.where(rmse > 0, rmse, 1) ** 2 + 1 / units**2
    freedom = np.maximum(1 / (2 * relative_variance), 1)
    return np.asarray(rmse * np.sqrt(freedom / stats.chi2.ppf(_TAILS[::-1], freedom)))
