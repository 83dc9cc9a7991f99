"""An evaluation's figures, as data, as text and for a notebook."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import pandas as pd

from coachable._utils.notebook import as_html
from coachable._utils.text import aligned, counted
from coachable.asking.stopping import StoppingRule
from coachable.evaluation.experiment import Experiment
from coachable.evaluation.leakage import Reliance
from coachable.evaluation.robustness import Robustness, robustness
from coachable.schema import Schema
from coachable.scoring.classes import ClassScore, Detection
from coachable.scoring.concepts import ConceptScore, mean_over_slots
from coachable.scoring.intervals import Estimate
from coachable.scoring.metrics import METRIC_NAMES, Metric, area
from coachable.scoring.numbers import format_interval, format_metric
from coachable.scoring.stopping import StoppingOutcome
from coachable.scoring.trace import Trace

_MOST_CLASSES = 15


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
        curves: For each policy, the metric after 0, 1, … questions; the mean over draws where chance takes part.
        intervals: For each policy and step, the 95% interval over cases or groups, as `[low, high]`.
        areas: For each policy, the mean height of its curve.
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
    """The standard deviation over draws of chance."""
    asked: dict[str, list[dict[str, float]]]
    """For each policy and step, the share of cases in which each concept is asked."""
    baseline: float
    """Always giving the most frequent class, or the mean, of the training cases."""
    linear: float | None
    """A linear model on the same features. None where the model has none."""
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
    left_out: int = 0
    """Cases without a row in the table of answers."""
    impurity: float | None = None
    stopping_rule: StoppingRule | None = None
    stopping: StoppingOutcome | None = None
    caveat: str | None = None
    """Why the stopping rule's guarantee does not apply to this evaluation."""
    traces: dict[str, Trace] = field(default_factory=dict)
    """Case by case, from the first draw."""
    classes: list[ClassScore] = field(default_factory=list)
    """Under the leading policy, in its first draw, as is `detection`."""
    detection: Detection | None = None
    """Of the positive class; or of the second of two, where none is named."""
    unfamiliar: float | None = None
    """The share of the cases that are flagged. None for a model without a detector."""
    drifted: bool = False
    robustness: list[Robustness] = field(default_factory=list)

    def with_robustness(self) -> "Evaluation":
        """Also measure an image model under mild blur, tint and noise. The backbone runs again for each.

        Returns:
            The same evaluation, whose text, data and report then have a section on it.

        Raises:
            InputError: If the model does not take images.
        """
        policy = self.experiment.leading_policy(self.default_policy)
        return replace(self, robustness=robustness(self.experiment, policy))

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
        names = ["metric", "cases", "left_out", "expert", "reliability", "default_policy", "curves", "deviations"]
        names += ["areas", "baseline", "true_concepts", "concept_means", "impurity", "asked"]
        names += ["intervals", "groups", "rated_cases", "warnings", "unfamiliar", "drifted"]
        figures = {name: getattr(self, name) for name in names}
        figures |= {"concepts": [asdict(score) for score in self.concepts], "reliance": asdict(self.reliance)}
        figures["baselines"] = {"constant": self.baseline, "linear": self.linear, "true_concepts": self.true_concepts}
        figures["rarest_class"] = asdict(self.rarest_class) if self.rarest_class else None
        figures["guarantee"] = {"applies": not self.caveat, "caveat": self.caveat} if self.stopping_rule else None
        figures |= {name: [asdict(entry) for entry in getattr(self, name)] for name in ("classes", "robustness")}
        figures["detection"] = asdict(self.detection) if self.detection else None
        figures["stopping"] = None
        if self.stopping and self.stopping_rule:
            shares = {"share_decided": self.stopping.share_decided, "error": self.stopping.error}
            figures["stopping"] = asdict(self.stopping) | shares | {"rule": self.stopping_rule.model_dump()}
        return without_nan(figures)  # type: ignore[no-any-return]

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
        return counted(self.groups, "case" if self.groups == len(set(self.experiment.cases.ids)) else "group")

    def __repr__(self) -> str:
        sections = ([b if isinstance(b, str) else aligned(b) for b in blocks] for blocks in self._sections())
        return "\n\n".join(text for lines in sections if (text := "\n".join(lines)))

    def _repr_html_(self) -> str:
        return as_html(block for section in self._sections() for block in section)

    def _sections(self) -> list[list[str | list[list[str]]]]:
        header = ["Questions", *(f"{name}*" if name == self.default_policy else name for name in self.curves)]
        steps = shown_steps(len(next(iter(self.curves.values()))) - 1)
        rows = [[str(step), *(self.figure(curve[step]) for curve in self.curves.values())] for step in steps]
        legend = ["* default policy"] if self.default_policy in self.curves else []
        legend += ["skyline knows the true label"] if "skyline" in self.curves else []
        intervals = [[str(step), *(self.interval(name, step) for name in self.curves)] for step in steps]
        title = f"{METRIC_NAMES[self.metric]} of {self.schema.target.name} on {counted(self.cases, 'case')}."
        rarest = self.rarest_class
        return [
            [f"Warning: {warning}" for warning in self.warnings],
            [f"{title} {self.expert}"],
            [[header, *rows, ["Area", *map(self.figure, self.areas.values())]], "; ".join(legend)],
            [f"95% intervals, over {self.sample}:", [header, *intervals]],
            [f"The rarest class, {rarest.name}, has {counted(rarest.cases, 'case')}."] if rarest else [],
            [self._baselines_text()],
            self._detection_table(steps),
            self._classes_table(),
            [self._concepts_table()],
            self._robustness_table(),
            [self._notes_text()],
        ]

    def _baselines_text(self) -> str:
        lines = [f"Always the {'mean' if self.metric == 'rmse' else 'majority class'}: {self.figure(self.baseline)}."]
        if self.linear is not None:
            lines.append(f"A linear model on the same features: {self.figure(self.linear)}.")
        found = f"{self.figure(self.true_concepts)}, on {counted(self.rated_cases, 'rated case')}"
        lines.append(f"True concepts alone: {found if self.rated_cases else 'undefined, since no case is rated'}.")
        return "\n".join(lines)

    def _detection_table(self, steps: list[int]) -> list[str | list[list[str]]]:
        if (found := self.detection) is None:
            return []
        columns = ((found.sensitivity, found.sensitivity_intervals), (found.specificity, found.specificity_intervals))
        rows = [
            [str(n), *(f"{share(values[n])} ({format_interval('accuracy', ends[n])})" for values, ends in columns)]
            for n in steps
        ]
        return [f"Finding {found.positive}:", [["Questions", "Sensitivity", "Specificity"], *rows]]

    @property
    def shown_classes(self) -> list[ClassScore]:
        """All that have cases; or where there are many, those with the lowest recall."""
        present = [score for score in self.classes if score.cases]
        return present if len(present) <= _MOST_CLASSES else sorted(present, key=lambda s: s.recall[0])[:_MOST_CLASSES]

    def _classes_table(self) -> list[str | list[list[str]]]:
        if not (shown := self.shown_classes):
            return []
        rows = [
            [s.name, f"{s.cases:,}", *(f"{share(v[0])} → {share(v[-1])}" for v in (s.recall, s.precision))]
            for s in shown
        ]
        which = "By class" if len(shown) < _MOST_CLASSES else f"The {len(shown)} classes with the lowest recall"
        title = f"{which}, before asking → after {counted(len(shown[0].recall) - 1, 'question')}:"
        return [title, [["Class", "Cases", "Recall", "Precision"], *rows]]

    def _robustness_table(self) -> list[str | list[list[str]]]:
        if not self.robustness:
            return []
        header = ["Change", "Unfamiliar", *(f"After {step}" for step in range(len(self.robustness[0].curve)))]
        rows = [[row.change, share(row.unfamiliar), *map(self.figure, row.curve)] for row in self.robustness]
        return [f"With the pictures changed, on {counted(self.robustness[0].cases, 'case')}:", [header, *rows]]

    def _concepts_table(self) -> str | list[list[str]]:
        titles = {"accuracy": "Accuracy", "majority": "Majority", "auc": "AUC"}
        titles |= {"balanced_accuracy": "Balanced", "rmse": "RMSE/sd"}
        shown = [m for m in titles if any(getattr(score, m) is not None for score in self.concepts)]

        def cells(values: Sequence[float | None]) -> list[str]:
            pairs = zip(shown, values, strict=True)
            return ["" if v is None else f"{v:.3f}" if m == "rmse" else f"{v:.1%}" for m, v in pairs]

        rows = [[score.name, *cells([getattr(score, m) for m in shown])] for score in self.concepts]
        means = ["Mean over slots", *cells([self.concept_means.get(m) for m in shown])]
        return [["Concept", *(titles[m] for m in shown)], *rows, means] if shown else ""

    def _notes_text(self) -> str:
        notes = [f"Unlike the training data: {self.unfamiliar:.1%} of the cases."] if self.unfamiliar else []
        if self.concepts and self.reliance.share:
            notes.append(f"The network's reliance on embeddings and latent units: {self.reliance.share:.0%}.")
        if self.concepts and self.experiment.evidence and self.experiment.model.fitted.bypasses_concepts:
            notes.append("Linear probes on the features also have a say in the label. --no-evidence leaves them out.")
        if self.impurity is not None:
            notes.append(f"Oracle Impurity Score: {self.impurity:.1%}.")
        if self.stopping and self.stopping_rule:
            outcome, error = self.stopping, self.stopping.error
            missed = f" It misses {outcome.missed:,} of {outcome.positives:,} positives." if outcome.positives else ""
            notes.append(
                f"Stopping so that {self.stopping_rule.guarantee.bounds}: {outcome.share_decided:.1%} of "
                f"cases decided, {'none' if error is None else f'{error:.1%}'} of them wrongly, "
                f"with {outcome.mean_questions:.2f} questions a case.{missed}"
            )
        if self.caveat:
            notes.append(self.caveat)
        return "\n".join(notes)


def share(value: float) -> str:
    return format_metric("accuracy", value)


def shown_steps(questions: int) -> list[int]:
    """The numbers of questions that a table has room for."""
    if questions <= 15:
        return list(range(questions + 1))
    return sorted({*range(8), *(questions * eighths // 8 for eighths in range(2, 9))})


def without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_nan(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [without_nan(entry) for entry in value]
    return None if isinstance(value, float) and math.isnan(value) else value
