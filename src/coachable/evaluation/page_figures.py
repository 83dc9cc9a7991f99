"""The figures that the report adds to an evaluation's own. The page, its plots and the JSON all read them here."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import confusion_matrix

from coachable.evaluation.answer_effects import AnswerEffects, answer_effects
from coachable.evaluation.examples import Example, examples, outcomes
from coachable.evaluation.experiment import IMPURITY_CASES
from coachable.evaluation.results import Evaluation, as_plain_data
from coachable.evaluation.summary import FEWEST_CASES, Summary, change_interval, summarise
from coachable.evaluation.wrong_answers import WrongAnswers
from coachable.scoring.guarantee import THRESHOLDS
from coachable.scoring.stopping import StoppingOutcome, stopping_outcome

MOST_DOTS = 1000
_IMPURITY_WORK = 50_000_000
"""Cases × slots², beyond which the impurity is computed only on request."""
_TABLE_THRESHOLDS = (0.8, 0.9, 0.95, 0.99)
_BINS = 10


@dataclass(frozen=True)
class Calibration:
    """The stated probability of the label against how often it is right, in the bins that hold any case."""

    stated: NDArray[np.float64]
    right: NDArray[np.float64]
    cases: NDArray[np.intp]
    error: float
    """The expected calibration error."""

    @classmethod
    def of(cls, probabilities: NDArray[np.float32], is_right: NDArray[np.bool_]) -> "Calibration":
        tenths = np.searchsorted(np.arange(1, _BINS) / _BINS, probabilities)
        _, bins, cases = np.unique(tenths, return_inverse=True, return_counts=True)
        stated, right = np.bincount(bins, probabilities) / cases, np.bincount(bins, is_right) / cases
        return cls(stated, right, cases, float(np.average(np.abs(stated - right), weights=cases)))


class PageFigures:
    """All follow the leading policy. `has_examples` shows single cases, and `name` is what the user calls the model."""

    def __init__(self, evaluation: Evaluation, has_examples: bool = False, name: str = "") -> None:
        self.evaluation, self.has_examples, self.name = evaluation, has_examples, name
        self.trace, self.target = evaluation.leading_trace, evaluation.schema.target
        self.questions: int = self.trace.order.shape[1]
        self.ends = sorted({0, self.questions})
        """The steps before the first question and after the last."""

    @cached_property
    def summary(self) -> Summary:
        return summarise(self.evaluation, self.wrong_answers)

    @cached_property
    def wrong_answers(self) -> WrongAnswers | None:
        return WrongAnswers.of(self.evaluation) if self.questions else None

    @cached_property
    def effects(self) -> AnswerEffects | None:
        return answer_effects(self.evaluation.experiment) if self.questions else None

    @cached_property
    def examples(self) -> list[Example]:
        return examples(self.evaluation) if self.has_examples and self.questions else []

    @property
    def outcomes(self) -> dict[str, int]:
        return {name: int(among.sum()) for name, among in outcomes(self.trace, self.target).items()}

    @property
    def impurity(self) -> float | str:
        """The Oracle Impurity Score, or why there is none."""
        evaluation, experiment, score = self.evaluation, self.evaluation.experiment, self.evaluation.impurity
        if not experiment.has_probabilities:
            return "It needs concepts that are predicted as probabilities, and this model has none."
        if score is None and experiment.distinct_cases >= FEWEST_CASES:
            if min(evaluation.cases, IMPURITY_CASES) * evaluation.schema.slots**2 > _IMPURITY_WORK:
                return "It is slow with so many concepts and cases. Evaluate with --leakage to include it."
            score = experiment.impurity
        return "It takes more labelled cases than these." if score is None else score

    @property
    def predicted_and_true(self) -> NDArray[np.float64]:
        """A numeric target in its own units, for a sample of the cases, [ends, 2, cases]."""
        trace = self.trace.take(np.random.default_rng(0).permutation(len(self.trace.truth))[:MOST_DOTS])
        standardised = np.array([[trace.decision_values[:, step], trace.truth] for step in self.ends], dtype=np.float64)
        return standardised * self.target.std + self.target.mean

    # The rest need a class target.

    @property
    def thresholds(self) -> list[StoppingOutcome]:
        """What stopping at a few round probabilities does."""
        return [stopping_outcome(self.trace, threshold, self.questions) for threshold in _TABLE_THRESHOLDS]

    @cached_property
    def stopping_sweeps(self) -> dict[int, list[StoppingOutcome]]:
        """What every threshold does, for a budget of all the questions, a quarter of them, and none."""
        budgets = sorted({*self.ends, min(self.questions, max(1, self.questions // 4))}, reverse=True)
        return {budget: [stopping_outcome(self.trace, t, budget) for t in THRESHOLDS] for budget in budgets}

    @cached_property
    def calibration(self) -> list[Calibration]:
        """At each of `ends`."""
        trace = self.trace
        return [Calibration.of(trace.confidence[:, step], trace.labels[:, step] == trace.truth) for step in self.ends]

    @cached_property
    def confusion_matrices(self) -> NDArray[np.intp]:
        """Cases by [end, true class, predicted class]."""
        truth, classes = self.trace.truth, np.arange(len(self.target.values))
        return np.array([confusion_matrix(truth, self.trace.labels[:, step], labels=classes) for step in self.ends])

    @property
    def confusions(self) -> list[dict[str, Any]]:
        """Each `true` and wrongly `predicted` class with its `cases` at each end, the commonest first."""
        names, counts = self.target.values, self.confusion_matrices
        pairs = [(true, predicted) for true, predicted in np.argwhere(counts.any(0)) if true != predicted]
        found = [{"true": names[t], "predicted": names[p], "cases": counts[:, t, p].tolist()} for t, p in pairs]
        return sorted(found, key=lambda pair: -max(pair["cases"]))

    def to_dict(self) -> dict[str, Any]:
        scores = self.evaluation.concepts_by_skill
        figures = {
            "policy": self.evaluation.experiment.policy,
            "summary": self.summary,
            "change_interval": change_interval(self.evaluation) if self.questions else None,
            "wrong_answers": self.wrong_answers,
            "outcomes": self.outcomes,
            "concept_skills": {score.name: score.skill for score in scores},
            "concept_mistakes": {s.name: {"mistake": s.mistake, "cases": s.mistake_cases} for s in scores if s.mistake},
            "impurity": None if isinstance(self.impurity, str) else self.impurity,
            "speaking": self.effects,
            "cases": [example.to_dict() for example in self.examples],
        }
        if self.target.is_numeric:
            figures |= {"predicted_and_true": self.predicted_and_true, "thresholds": [], "calibration": []}
        else:
            sweeps = {budget: [o.to_dict() for o in sweep] for budget, sweep in self.stopping_sweeps.items()}
            figures |= {"thresholds": [outcome.to_dict() for outcome in self.thresholds], "stopping_sweeps": sweeps}
            figures |= {"calibration": self.calibration, "confusions": self.confusions}
        return as_plain_data(figures)
