"""The metric against mean spend, when each case is asked about while a question is worth its price."""

from dataclasses import dataclass

import numpy as np

from coachable.asking.questions import is_priced, questions_of
from coachable.evaluation.experiment import Experiment
from coachable.scoring.intervals import Estimate
from coachable.scoring.spend import Stopped, mistake_costs, stop_by_price

_MOST_WORK = 40_000
"""Cases × questions². Looking ahead takes milliseconds for each case and question, so larger data give a sample."""
_FEWEST_CASES, _UNPRICED_CASES = 500, 300
_ENOUGH = 0.95
"""The share of the greatest gain at which it is advised to stop."""


@dataclass(frozen=True)
class SpendPoint:
    mistake_cost: float
    spend: float
    """The mean over cases: in the unit of the prices, or else in questions."""
    value: float
    interval: list[float]
    questions: float
    first: dict[str, float]
    """The share of cases in which each question is the first, the commonest first."""
    sensitivity: float | None
    specificity: float | None
    cases: int


def spend_points(experiment: Experiment, positive: int | None) -> list[SpendPoint]:
    """By rising cost of a mistake. A point that repeats the one before is left out, unless it is the model's own."""
    schema, own_cost = experiment.model.schema, experiment.model.settings.mistake_cost
    costs = sorted({*mistake_costs(experiment.trials[0].belief), *([own_cost] if own_cost else [])})
    names = [question.name for question in questions_of(schema)]
    most = max(_MOST_WORK // len(names) ** 2, _FEWEST_CASES) if own_cost or is_priced(schema) else _UNPRICED_CASES
    seeds = np.concatenate([trial.labelled.seeds for trial in experiment.trials])
    is_sampled, parts = seeds.argsort(kind="stable").argsort() < most, []
    for index, trial in enumerate(experiment.trials):
        if len(cases := trial.drawn(experiment.wrong).take(np.flatnonzero(is_sampled[experiment.trial_of == index]))):
            parts.append(stop_by_price(trial.belief, trial.model.fitted.copula, cases, costs, experiment.questions))
    ended = Stopped(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))
    truth = np.concatenate([trial.labelled.target for trial in experiment.trials])[is_sampled]
    estimate = Estimate.of(schema.target, ended.decision_values, truth, experiment.groups[is_sampled])

    def share_right(column: int, is_positive: bool) -> float | None:
        if positive is None or not (rows := (truth == positive) == is_positive).any():
            return None
        return float(((ended.labels[rows, column] == positive) == is_positive).mean())

    def point(column: int) -> SpendPoint:
        counts = np.bincount(ended.first[:, column] + 1, minlength=len(names) + 1)[1:]
        return SpendPoint(
            mistake_cost=costs[column],
            spend=float(ended.spend[:, column].mean()),
            value=float(estimate.values[column]),
            interval=estimate.intervals()[column].tolist(),
            questions=float(ended.questions[:, column].mean()),
            first={names[i]: int(counts[i]) / len(truth) for i in np.argsort(-counts, kind="stable") if counts[i]},
            sensitivity=share_right(column, True),
            specificity=share_right(column, False),
            cases=len(truth),
        )

    is_new = np.r_[True, (np.diff(ended.spend) != 0).any(0)]
    return [point(column) for column, cost in enumerate(costs) if is_new[column] or cost == own_cost]


def advised_point(points: list[SpendPoint], own_cost: float | None, lower_is_better: bool) -> SpendPoint | None:
    """That of the model's own cost of a mistake. Else the cheapest that brings nearly all of the gain, if any."""
    if own_cost or not points:
        return next((point for point in points if point.mistake_cost == own_cost), None)
    gains = [(point.value - points[0].value) * (-1 if lower_is_better else 1) for point in points]
    enough = [point for point, gain in zip(points, gains, strict=True) if 0 < _ENOUGH * max(gains) <= gain]
    return min(enough, key=lambda point: point.spend, default=None)
