"""The figures that the report adds to an evaluation's own, worked out once for the page and for JSON."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from coachable.evaluation import diagnostics
from coachable.evaluation.answer_effects import AnswerEffects, answer_effects
from coachable.evaluation.diagnostics import Calibration, WrongAnswers
from coachable.evaluation.examples import Example, examples, outcomes
from coachable.evaluation.results import Evaluation, without_nan
from coachable.evaluation.summary import Summary, summarise
from coachable.scoring.stopping import StoppingOutcome
from coachable.scoring.trace import Trace


@dataclass(frozen=True)
class PageFigures:
    evaluation: Evaluation
    has_examples: bool = False
    """Whether single cases are shown, with their inputs and ids."""
    name: str = ""
    """What the user calls the model."""

    @cached_property
    def trace(self) -> Trace:
        return diagnostics.leading_trace(self.evaluation)

    @property
    def questions(self) -> int:
        return int(self.trace.order.shape[1])

    @property
    def has_classes(self) -> bool:
        return not self.evaluation.schema.target.is_numeric

    @cached_property
    def summary(self) -> Summary:
        return summarise(self.evaluation, self.wrong_answers)

    @cached_property
    def wrong_answers(self) -> WrongAnswers | None:
        return WrongAnswers.of(self.evaluation) if self.questions else None

    @cached_property
    def outcomes(self) -> dict[str, int]:
        return {name: int(among.sum()) for name, among in outcomes(self.trace, self.evaluation.schema.target).items()}

    @cached_property
    def mistakes(self) -> dict[str, tuple[str, int]]:
        return diagnostics.commonest_mistakes(self.evaluation)

    @cached_property
    def impurity(self) -> float | str:
        return diagnostics.impurity(self.evaluation)

    @cached_property
    def effects(self) -> AnswerEffects | None:
        return answer_effects(self.evaluation.experiment) if self.questions else None

    @cached_property
    def examples(self) -> list[Example]:
        return examples(self.evaluation) if self.has_examples and self.questions else []

    @cached_property
    def thresholds(self) -> list[StoppingOutcome]:
        return diagnostics.stopping_table(self.trace) if self.has_classes else []

    @cached_property
    def calibration(self) -> list[Calibration]:
        """Before the first question, and after the last."""
        return [Calibration.of(self.trace, step) for step in (0, self.questions) if self.has_classes]

    def to_dict(self) -> dict[str, Any]:
        evaluation, trace, ends = self.evaluation, self.trace, (0, self.questions)
        target = evaluation.schema.target
        figures: dict[str, Any] = {
            "policy": evaluation.experiment.policy,
            "summary": asdict(self.summary),
            "change_interval": diagnostics.change_interval(evaluation) if self.questions else None,
            "wrong_answers": self.wrong_answers and asdict(self.wrong_answers),
            "outcomes": self.outcomes,
            "concept_skills": diagnostics.skills(evaluation),
            "concept_mistakes": {name: {"mistake": words, "cases": n} for name, (words, n) in self.mistakes.items()},
            "impurity": None if isinstance(self.impurity, str) else self.impurity,
            "speaking": self.effects and asdict(self.effects),
            "cases": [example.to_dict() for example in self.examples],
            "thresholds": list(map(_stopping, self.thresholds)),
            "calibration": [
                {k: v.tolist() for k, v in vars(own).items()} | {"error": own.error} for own in self.calibration
            ],
        }
        if not self.has_classes:
            dots = [diagnostics.predicted_and_true(trace, step, target, diagnostics.MOST_DOTS) for step in ends]
            return without_nan(figures | {"predicted_and_true": [own.tolist() for own in dots]})  # type: ignore[no-any-return]
        right, stated = diagnostics.accuracy_and_confidence(trace)
        pairs = diagnostics.commonest_confusions(trace, list(ends), len(target.values), len(trace.truth))
        sweeps = diagnostics.stopping_sweeps(trace)
        figures |= {"right": right.tolist(), "stated": stated.tolist()}
        figures["confusions"] = [
            {"true": target.values[t], "predicted": target.values[p], "cases": n} for (t, p), n in pairs.items()
        ]
        figures["stopping_sweeps"] = {budget: list(map(_stopping, swept)) for budget, swept in sweeps.items()}
        return without_nan(figures)  # type: ignore[no-any-return]


def _stopping(outcome: StoppingOutcome) -> dict[str, Any]:
    return asdict(outcome) | {"share_decided": outcome.share_decided, "error": outcome.error}
