"""The figures that a report adds to those of its evaluation."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics

from coachable.asking.questions import questions_of
from coachable.belief.answers import Answers
from coachable.evaluation.experiment import IMPURITY_CASES, Experiment
from coachable.evaluation.results import Evaluation
from coachable.schema import Concept
from coachable.scoring.guarantee import THRESHOLDS
from coachable.scoring.stopping import StoppingOutcome, stopping_outcome
from coachable.scoring.trace import Trace

ERROR_RATES = (0.0, 0.05, 0.1, 0.2, 0.3)
FIRST_QUESTIONS = 8
"""Curves by error rate stop here, since each of their steps costs as much as one of the evaluation itself."""
FEWEST_CASES = 30
"""With fewer, no verdict and no impurity is stated."""
_IMPURITY_WORK = 50_000_000
"""Cases × slots², beyond which the impurity takes too long to compute unasked."""
_TABLE_THRESHOLDS = (0.8, 0.9, 0.95, 0.99)
_BINS = 10
MOST_DOTS = 1000
WEAK = 0.25
"""A concept with a lower skill is called weak."""


def leading_trace(evaluation: Evaluation) -> Trace:
    """The leading policy's trace. For a model that takes no answers, only the step before any question."""
    trace = evaluation.traces[evaluation.experiment.policy]
    if evaluation.experiment.takes_answers:
        return trace
    first = {name: getattr(trace, name)[:, :1] for name in ("decision_values", "labels", "confidence", "certainty")}
    return replace(trace, order=trace.order[:, :0], **first)


def change_interval(evaluation: Evaluation) -> tuple[float, float] | None:
    """The 95% interval of the metric after the last question minus that before the first, if there are enough cases."""
    if evaluation.experiment.distinct_cases < FEWEST_CASES:
        return None
    curve = evaluation.leading_estimate
    return curve.at(-1).change_from(curve.at(0))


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
        experiment, policy = evaluation.experiment, evaluation.experiment.policy
        own_rate, own = experiment.stated_error, evaluation.curves[policy]
        first = replace(experiment, questions=min(len(own) - 1, FIRST_QUESTIONS))
        whole = experiment.at_random() if evaluation.asks_all else experiment  # The order then makes no difference.

        def curve(base: Experiment, rate: float, told: float) -> list[float]:
            if rate == told == own_rate:
                return own[: None if base.questions is None else base.questions + 1]
            return list(map(float, base.simulating(rate, told).trace(policy).curve(evaluation.schema.target)))

        rates = sorted({*ERROR_RATES, own_rate or 0.0})
        weighs = experiment.evidence and experiment.model.fitted.joint is not None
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
    if score is None and evaluation.experiment.distinct_cases >= FEWEST_CASES:
        if min(evaluation.cases, IMPURITY_CASES) * evaluation.schema.slots**2 > _IMPURITY_WORK:
            return "It is slow with so many concepts and cases. Evaluate with --leakage to include it."
        score = evaluation.experiment.impurity
    return "It takes more labelled cases than these." if score is None else score


def stopping_table(trace: Trace) -> list[StoppingOutcome]:
    """What stopping at a few round probabilities does."""
    return [stopping_outcome(trace, threshold, trace.order.shape[1]) for threshold in _TABLE_THRESHOLDS]


def stopping_sweeps(trace: Trace) -> dict[int, list[StoppingOutcome]]:
    """What every threshold does, for a budget of all the questions, a quarter of them, and none."""
    questions = trace.order.shape[1]
    budgets = sorted({0, min(questions, max(1, questions // 4)), questions}, reverse=True)
    return {budget: [stopping_outcome(trace, threshold, budget) for threshold in THRESHOLDS] for budget in budgets}


def confusion_matrix(trace: Trace, step: int, classes: int) -> NDArray[np.intp]:
    """Cases by [true class, predicted class]."""
    return np.asarray(metrics.confusion_matrix(trace.truth, trace.labels[:, step], labels=np.arange(classes)))


def commonest_confusions(trace: Trace, steps: list[int], classes: int, most: int) -> dict[tuple[int, int], list[int]]:
    """For the commonest pairs of a true and a wrongly predicted class, their cases at each of the steps."""
    counts = np.stack([confusion_matrix(trace, step, classes) for step in steps], -1)
    counts[np.diag_indices(classes)] = 0
    ranked = np.argsort(-counts.max(-1), axis=None, kind="stable")[:most]
    pairs = [divmod(index, classes) for index in ranked.tolist()]
    return {pair: counts[pair].tolist() for pair in pairs if counts[pair].any()}


def predicted_and_true(trace: Trace, step: int, target: Concept, most: int) -> NDArray[np.float64]:
    """A numeric target in its own units, for a sample of the cases, [2, cases]."""
    rows = np.random.default_rng(0).permutation(len(trace.truth))[:most]
    standardised = np.array([trace.decision_values[rows, step], trace.truth[rows]], dtype=np.float64)
    return standardised * target.std + target.mean


def asked_shares(evaluation: Evaluation) -> dict[str, list[float]]:
    """For each question, the share of cases in which it is asked at each step. The earliest come first."""
    asked = evaluation.asked[evaluation.experiment.policy]
    shares = {
        name: [step.get(name, 0.0) for step in asked] for name in (own.name for own in questions_of(evaluation.schema))
    }
    return dict(sorted(shares.items(), key=lambda item: -np.cumsum(item[1]).sum()))


def accuracy_and_confidence(trace: Trace) -> tuple[NDArray[np.float64], NDArray[np.float32]]:
    """At each step, how often the label is right, and the mean of its stated probability."""
    return (trace.labels == trace.truth[:, None]).mean(0), trace.confidence.mean(0)


@dataclass(frozen=True)
class Calibration:
    """The stated probability of the label against how often it is right, in the bins that hold any case."""

    stated: NDArray[np.float64]
    right: NDArray[np.float64]
    cases: NDArray[np.intp]

    @classmethod
    def of(cls, trace: Trace, step: int) -> "Calibration":
        stated, right = trace.confidence[:, step], trace.labels[:, step] == trace.truth
        tenths = np.searchsorted(np.arange(1, _BINS) / _BINS, stated)
        _, bins, cases = np.unique(tenths, return_inverse=True, return_counts=True)
        return cls(np.bincount(bins, stated) / cases, np.bincount(bins, right) / cases, cases)

    @property
    def error(self) -> float:
        """The expected calibration error."""
        return float(np.average(np.abs(self.stated - self.right), weights=self.cases))


def skills(evaluation: Evaluation) -> dict[str, float | None]:
    """By concept, the weakest first: the share of the error saved against the commonest value or the mean."""
    schema, answers, found = evaluation.schema, evaluation.experiment.labels, dict[str, float | None]()
    for score, span in zip(evaluation.concepts, schema.spans, strict=False):
        if score.rmse is not None:
            found[score.name] = 1 - score.rmse / max(float(np.sqrt(np.nanmean(np.square(answers[:, span])))), 1e-6)
        elif score.accuracy is not None and score.majority is not None and score.majority < 1:
            found[score.name] = (score.accuracy - score.majority) / (1 - score.majority)
        else:
            found[score.name] = None
    return dict(sorted(found.items(), key=lambda item: np.inf if item[1] is None else item[1]))


def commonest_mistakes(evaluation: Evaluation) -> dict[str, tuple[str, int]]:
    """For each concept with values that the model ever gets wrong, the mistake in words and its number of cases."""
    experiment = evaluation.experiment
    if not experiment.network.predicts_concepts:
        return {}
    outcomes, labels = experiment.model.fitted.outcomes, experiment.labels
    chances = experiment.guesses.outcomes.numpy()
    true = outcomes.certain(Answers.of(labels).to(experiment.network.device)).cpu().numpy()
    mistakes = {}
    for concept, span in zip(evaluation.schema.concepts, outcomes.spans, strict=True):
        if concept.values:
            width = 2 if concept.kind == "multilabel" else len(concept.values)
            actual, guessed = (array[:, span].reshape(len(labels), -1, width) for array in (true, chances))
            # [tick, true value, guessed value], without the right guesses
            counts = np.einsum("nft,nfg->ftg", actual, np.eye(width)[guessed.argmax(2)]) * (1 - np.eye(width))
            if counts.any():
                worst = map(int, np.unravel_index(counts.argmax(), counts.shape))
                mistakes[concept.name] = _mistake_in_words(concept, *worst), int(counts.max())
    return mistakes


def _mistake_in_words(concept: Concept, tick: int, true: int, guessed: int) -> str:
    if concept.kind == "multilabel":
        return f"“{concept.values[tick]}” {'missed' if true else 'added'}"
    return f"“{concept.values[true]}” taken for “{concept.values[guessed]}”"
