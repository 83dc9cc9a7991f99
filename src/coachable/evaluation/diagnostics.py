"""The figures that a report adds to those of its evaluation."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.stats import t as student

from coachable.asking.answers import Answers
from coachable.asking.policies.simple import random
from coachable.asking.rollout import Oracle
from coachable.evaluation.experiment import IMPURITY_CASES, Experiment
from coachable.evaluation.results import Evaluation
from coachable.schema import Concept
from coachable.scoring.metrics import task_metric
from coachable.scoring.trace import Trace

ERROR_RATES = (0.0, 0.05, 0.1, 0.2, 0.3)
FIRST_QUESTIONS = 8
"""Curves by error rate stop here, since each of their steps costs as much as one of the evaluation itself."""
FEWEST_CASES = 30
"""With fewer, no interval and no impurity is stated."""
_IMPURITY_WORK = 50_000_000
"""Cases × slots², beyond which the impurity takes too long to compute unasked."""
_JACKKNIFE_GROUPS = 200
_BINS = 10


def leading_policy(evaluation: Evaluation) -> str:
    """The one that the report follows: the default if it was evaluated, else the first that is no oracle."""
    policies = evaluation.experiment.policies
    return min(policies, key=lambda name: (isinstance(policies[name], Oracle), name != evaluation.default_policy))


def leading_trace(evaluation: Evaluation) -> Trace:
    """Without its questions, where no answer can change anything."""
    trace = evaluation.traces[leading_policy(evaluation)]
    if evaluation.experiment.takes_answers:
        return trace
    return Trace(
        trace.order[:, :0], trace.decision_values[:, :1], trace.labels[:, :1], trace.confidence[:, :1], trace.truth
    )


def distinct_cases(evaluation: Evaluation) -> int:
    return len(set(evaluation.experiment.cases.ids))


def change_interval(evaluation: Evaluation) -> tuple[float, float] | None:
    """A 95% interval for the metric after the last question minus that before the first.

    It is a delete-a-group jackknife, which suits every metric and keeps the ratings of one case together.
    """
    experiment, policy, first = evaluation.experiment, leading_policy(evaluation), leading_trace(evaluation)
    if distinct_cases(evaluation) < FEWEST_CASES:
        return None
    draws = [first, *(experiment.trace(policy, draw) for draw in range(1, experiment.repeats(policy)))]
    decision_values = np.stack([first.decision_values[:, 0], *(draw.decision_values[:, -1] for draw in draws)], 1)

    def change(kept: NDArray[np.bool_] | slice) -> float:
        values = task_metric(evaluation.schema.target, decision_values[kept], first.truth[kept])
        return float((values[1:] - values[0]).mean())

    groups = np.unique(experiment.labelled.seeds, return_inverse=True)[1] % _JACKKNIFE_GROUPS
    without = [change(groups != group) for group in np.unique(groups)]
    margin = float(student.ppf(0.975, len(without) - 1) * np.sqrt((len(without) - 1) * np.var(without)))
    return None if np.isnan(margin) else (change(slice(None)) - margin, change(slice(None)) + margin)


@dataclass(frozen=True)
class WrongAnswers:
    """The leading policy with simulated experts, by their error rate."""

    curves: dict[float, list[float]]
    """Over the first questions, with the model told of the rate."""
    ends: dict[float, float]
    """The same after the last question."""
    trusting_ends: dict[float, float]
    """With the model taking every answer as right. Empty where it always does."""

    @property
    def rows(self) -> dict[str, dict[float, float]]:
        """The ends, under their titles."""
        if not self.trusting_ends:
            return {"Each answer overwrites the model's guess": self.ends}
        return {"The model is told the rate": self.ends, "The model takes every answer as right": self.trusting_ends}

    @classmethod
    def of(cls, evaluation: Evaluation) -> "WrongAnswers":
        experiment, policy = evaluation.experiment, leading_policy(evaluation)
        own_rate, own = experiment.stated_error, evaluation.curves[policy]
        first = replace(experiment, questions=min(len(own) - 1, FIRST_QUESTIONS))
        # Once every concept is asked the order does not matter, so the cheapest one will do.
        asks_all = len(own) > len(evaluation.schema.concepts)
        whole = replace(experiment, policies={policy: random}) if asks_all else experiment

        def curve(base: Experiment, rate: float, told: float) -> list[float]:
            if rate == told == own_rate:
                return own[: None if base.questions is None else base.questions + 1]
            return list(map(float, base.simulating(rate, told).trace(policy).curve(evaluation.schema.target)))

        rates = sorted({*ERROR_RATES, own_rate or 0.0})
        weighs = experiment.evidence and experiment.fitted.choices.answer_weights
        return cls(
            curves={rate: curve(first, rate, told=rate) for rate in rates},
            ends={rate: curve(whole, rate, told=rate)[-1] for rate in rates},
            trusting_ends={rate: curve(whole, rate, told=0.0)[-1] for rate in rates if weighs},
        )


def impurity(evaluation: Evaluation) -> float | str:
    """The Oracle Impurity Score, or why there is none."""
    if not evaluation.experiment.has_probabilities:
        return "It needs concepts that are predicted as probabilities, and this model has none."
    score = evaluation.impurity
    if score is None and distinct_cases(evaluation) >= FEWEST_CASES:
        if min(evaluation.cases, IMPURITY_CASES) * evaluation.schema.slots**2 > _IMPURITY_WORK:
            return "It is slow with so many concepts and cases. Evaluate with --leakage to include it."
        score = evaluation.experiment.impurity
    return "It takes more labelled cases than these." if score is None else score


def confusion_matrix(trace: Trace, step: int, classes: int) -> NDArray[np.intp]:
    """Cases by [true class, predicted class]."""
    return np.bincount(trace.truth * classes + trace.labels[:, step], minlength=classes**2).reshape(classes, classes)


@dataclass(frozen=True)
class Calibration:
    """The stated probability of the label against how often it is right, in the bins that hold any case."""

    stated: NDArray[np.float64]
    right: NDArray[np.float64]
    cases: NDArray[np.intp]

    @classmethod
    def of(cls, trace: Trace, step: int) -> "Calibration":
        stated, right = trace.confidence[:, step], trace.labels[:, step] == trace.truth
        _, bins, cases = np.unique(
            np.searchsorted(np.arange(1, _BINS) / _BINS, stated), return_inverse=True, return_counts=True
        )
        return cls(np.bincount(bins, stated) / cases, np.bincount(bins, right) / cases, cases)

    @property
    def error(self) -> float:
        """The expected calibration error."""
        return float(np.average(np.abs(self.stated - self.right), weights=self.cases))


def commonest_mistakes(evaluation: Evaluation) -> dict[str, tuple[str, int]]:
    """For each concept with values that the model ever gets wrong, the mistake in words and its number of cases."""
    experiment = evaluation.experiment
    if not experiment.network.predicts_concepts:
        return {}
    outcomes, spread, encoded = experiment.fitted.outcomes, experiment.fitted.residual_std, experiment.labelled
    chances = (
        outcomes.probabilities(torch.tensor(encoded.predicted(experiment.network)).to(spread), spread).cpu().numpy()
    )
    true = outcomes.certain(Answers.of(encoded.answers).to(spread.device)).cpu().numpy()
    mistakes = {}
    for concept, span in zip(evaluation.schema.concepts, outcomes.spans, strict=True):
        if concept.values:
            width = 2 if concept.kind == "multilabel" else len(concept.values)
            actual, guessed = (array[:, span].reshape(len(encoded), -1, width) for array in (true, chances))
            counts = np.einsum("nft,nfg->ftg", actual, np.eye(width)[guessed.argmax(2)]) * (1 - np.eye(width))
            if counts.any():
                worst = map(int, np.unravel_index(counts.argmax(), counts.shape))
                mistakes[concept.name] = _mistake_in_words(concept, *worst), int(counts.max())
    return mistakes


def _mistake_in_words(concept: Concept, tick: int, true: int, guessed: int) -> str:
    if concept.kind == "multilabel":
        return f"“{concept.values[tick]}” {'missed' if true else 'added'}"
    return f"“{concept.values[true]}” taken for “{concept.values[guessed]}”"
