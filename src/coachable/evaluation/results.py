"""An evaluation's figures, as data, as text and for a notebook."""

import json
import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd
import pydantic_core

from coachable._utils.notebook import as_html
from coachable._utils.text import aligned, counted
from coachable.asking.questions import questions_of
from coachable.asking.stopping import StoppingRule
from coachable.evaluation import tables
from coachable.evaluation.experiment import Experiment
from coachable.evaluation.leakage import Reliance
from coachable.evaluation.rivals import rivals
from coachable.evaluation.spending import SpendPoint, spend_points
from coachable.schema import Schema
from coachable.scoring.baselines import Baselines
from coachable.scoring.classes import ClassScore, Detection
from coachable.scoring.concepts import ConceptScore, mean_over_slots
from coachable.scoring.intervals import Estimate
from coachable.scoring.metrics import Metric, area
from coachable.scoring.numbers import format_interval, format_metric
from coachable.scoring.stopping import StoppingOutcome
from coachable.scoring.trace import Trace


@dataclass(frozen=True)
class FoldScore:
    """One fold's or site's own figures, under the leading policy."""

    name: str
    cases: int
    curve: list[float]
    intervals: list[list[float]]
    detection: Detection | None


@dataclass(frozen=True)
class ClassCount:
    name: str
    cases: int


@dataclass(frozen=True, repr=False)
class Evaluation:
    """What `evaluate` found. It prints as tables, in a terminal and in a notebook.

    An undefined figure, such as the AUC of one class, is NaN.

    Attributes:
        metric: "accuracy", "auc" for two classes, or "rmse" in the target's own units.
        cases: How many were evaluated. With a table of answers, each rating counts as one.
        default_policy: The policy that training chose on validation cases.
        curves: For each policy, the metric after 0, 1, … questions; the mean over any random draws.
        intervals: For each policy and step, the 95% interval over cases or groups, as `[low, high]`.
        areas: For each policy, the mean height of its curve.
        spend: Points of the metric against spend when asking stops by price: each has a `mistake_cost`, and the
            mean `spend` and the `value` that it gives. They are worked out when first read.
        folds: After cross-validation, each fold's or site's `name`, `cases`, `curve` and `intervals`.
        concepts: How well each concept is predicted.
        warnings: Reasons to distrust the model or these figures, in plain words.
    """

    schema: Schema
    metric: Metric
    cases: int
    groups: int
    """The independent units among the cases."""
    rarest_class: ClassCount | None
    default_policy: str
    curves: dict[str, list[float]]
    intervals: dict[str, list[list[float]]]
    deviations: dict[str, list[float]]
    """The standard deviation over random draws."""
    asked: dict[str, list[dict[str, float]]]
    """For each policy and step, the share of cases in which each concept or panel is asked."""
    baselines: Baselines = field(compare=False)
    true_concepts: float
    """A small network that is given the true concepts and no input, on the rated cases."""
    rated_cases: int
    """The cases with a label for at least one concept."""
    warnings: list[str]
    concepts: list[ConceptScore]
    reliance: Reliance
    expert: str
    """Who answered, and how the answers counted, in words."""
    reliability: dict[str, float]
    """What the model was told, or estimated, of each concept's answers."""
    experiment: Experiment = field(compare=False)
    """The model, cases and answers behind these figures, for `coachable.report`. Not part of the public interface."""
    estimates: dict[str, Estimate] = field(compare=False)
    """The curves with their sampling errors, for paired comparisons."""
    left_out: int
    """Cases without a row in the table of answers."""
    impurity: float | None
    stopping_rule: StoppingRule | None
    stopping: StoppingOutcome | None
    caveat: str | None
    """Why the stopping rule's guarantee does not apply to this evaluation."""
    traces: dict[str, Trace]
    """Case by case, from the first draw."""
    classes: list[ClassScore]
    """Under the leading policy, in its first draw, as is `detection`."""
    detection: Detection | None
    """Of the positive class; or of the second of two, where none is named."""
    unfamiliar: float | None
    """The share of the cases that are flagged. None for a model without a detector."""
    drifted: bool
    none_of_these: list[int]
    """At each step, the cases that are called none of the classes. Empty where the model has no such outcome."""
    folds: list[FoldScore]

    @property
    def questions(self) -> int:
        return len(next(iter(self.curves.values()))) - 1

    @property
    def asks_all(self) -> bool:
        return 0 < self.questions == len(questions_of(self.schema))

    @property
    def leading_estimate(self) -> Estimate:
        return self.estimates[self.experiment.policy]

    @property
    def leading_trace(self) -> Trace:
        """For a model that takes no answers, only the step before any question."""
        trace = self.traces[self.experiment.policy]
        if self.experiment.takes_answers:
            return trace
        steps = ("decision_values", "labels", "confidence", "certainty")
        return replace(trace, order=trace.order[:, :0], **{name: getattr(trace, name)[:, :1] for name in steps})

    @property
    def concepts_by_skill(self) -> list[ConceptScore]:
        """The weakest first."""
        return sorted(self.concepts, key=lambda score: math.inf if score.skill is None else score.skill)

    @property
    def baseline(self) -> float:
        """Always giving the most frequent class, or the mean, of the training cases."""
        return self.baselines.constant.values.item()

    @property
    def linear(self) -> float | None:
        """A linear model on the same features. None where the model has none."""
        return self.baselines.linear.values.item() if self.baselines.linear else None

    @cached_property
    def unanswered_rivals(self) -> dict[str, Estimate]:
        linear = {"linear": self.baselines.linear} if self.baselines.linear else {}
        return linear | rivals(self.experiment, with_answers=False)

    @cached_property
    def answered_rivals(self) -> dict[str, Estimate]:
        return rivals(self.experiment, with_answers=True) if self.asks_all and self.rated_cases else {}

    @cached_property
    def spend(self) -> list[SpendPoint]:
        if not (self.questions and self.experiment.takes_answers):
            return []
        positive = self.schema.target.position(self.detection.positive) if self.detection else None
        return spend_points(self.experiment, positive)

    @property
    def areas(self) -> dict[str, float]:
        return {policy: area(curve) for policy, curve in self.curves.items()}

    @property
    def concept_means(self) -> dict[str, float | None]:
        measures = ("auc", "balanced_accuracy", "rmse") if self.concepts else ()
        return {measure: mean_over_slots(self.schema, self.concepts, measure) for measure in measures}

    def to_dict(self) -> dict[str, Any]:
        """The figures as `coachable evaluate --json` gives them, but for those that only the report has.

        Returns:
            Plain data, ready for JSON. An undefined figure is None.
        """
        names = (
            "metric cases groups rated_cases rarest_class left_out expert reliability default_policy curves intervals "
            "deviations areas asked baseline true_concepts concepts concept_means reliance impurity classes detection "
            "none_of_these spend folds unfamiliar drifted warnings"
        )
        baselines = {"constant": self.baseline, "linear": self.linear, "true_concepts": self.true_concepts}
        rule, outcome = self.stopping_rule, self.stopping
        return as_plain_data(
            {name: getattr(self, name) for name in names.split()}
            | {
                "baselines": baselines
                | _values(self.unanswered_rivals)
                | {"with_answers": _values(self.answered_rivals)},
                "guarantee": rule and {"applies": not self.caveat, "caveat": self.caveat},
                "stopping": rule and outcome and outcome.to_dict() | {"rule": rule.model_dump()},
            }
        )

    def to_frame(self) -> pd.DataFrame:
        """The curves as a tidy frame.

        Returns:
            A row per `policy` and number of `questions`: the `metric`, its `value`, and its 95% `low` and `high`.
        """
        rows = [
            (policy, step, self.metric, value, *self.intervals[policy][step])
            for policy, curve in self.curves.items()
            for step, value in enumerate(curve)
        ]
        return pd.DataFrame(rows, columns=["policy", "questions", "metric", "value", "low", "high"])

    def figure(self, value: float) -> str:
        """A value of the metric as it is shown."""
        return format_metric(self.metric, value)

    def interval(self, policy: str, step: int) -> str:
        """A step's interval as it is shown."""
        return format_interval(self.metric, self.intervals[policy][step])

    @property
    def sample(self) -> str:
        """What the intervals are over, in words."""
        return counted(self.groups, "case" if self.groups == self.experiment.distinct_cases else "group")

    def __repr__(self) -> str:
        each = ([b if isinstance(b, str) else aligned(b) for b in blocks if b] for blocks in tables.sections(self))
        return "\n\n".join("\n".join(lines) for lines in each if lines)

    def _repr_html_(self) -> str:
        return as_html(block for section in tables.sections(self) for block in section)


def _values(estimates: dict[str, Estimate]) -> dict[str, float]:
    return {name: estimate.values.item() for name, estimate in estimates.items()}


def as_plain_data(figures: dict[str, Any]) -> dict[str, Any]:
    """With dataclasses as dictionaries, arrays as lists, and None for NaN."""
    text = pydantic_core.to_json(figures, inf_nan_mode="null", fallback=lambda array: array.tolist())
    return dict(json.loads(text))
