"""A few cases, question by question, exactly as the evaluation asked them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from coachable.asking.dialogue import Dialogue
from coachable.asking.prediction import Prediction, Shown, in_words, predictions
from coachable.asking.questions import question_of
from coachable.evaluation.results import Evaluation
from coachable.explain.explanation import Explanation
from coachable.inputs.base import Inputs
from coachable.inputs.previews import shown_id
from coachable.schema import Concept
from coachable.scoring.numbers import format_amount
from coachable.scoring.trace import Trace

_NOTABLE = 0.1
"""The change of a numeric target's error, in standard deviations, that counts as better or worse."""
_MOST_CLASSES = 5


@dataclass(frozen=True)
class Turn:
    """A question and the prediction after its answer. The first turn has only the prediction."""

    prediction: Prediction
    concept: str = ""
    guess: str = ""
    answer: str = ""
    label: str = ""
    """The concept's true value, where the answer contradicts it."""


@dataclass(frozen=True)
class Example:
    id: str
    outcome: str
    alike: int
    """The cases with this outcome."""
    row: int
    """Its position among the evaluated cases."""
    inputs: Inputs
    truth: str | float
    turns: list[Turn]
    explanation: Explanation
    """Of the prediction before any answer."""

    def to_dict(self) -> dict[str, Any]:
        names = ("id", "outcome", "alike", "row", "truth", "turns")
        return {name: getattr(self, name) for name in names} | {"explanation": self.explanation.to_dict()}

    @property
    def classes(self) -> list[str]:
        """The true class, then the others by their highest probability at any turn."""
        paths = [turn.prediction.probabilities for turn in self.turns]
        peaks = {name: max(path[name] for path in paths) for name in paths[0]}
        ranked = sorted(peaks, key=lambda name: (name != self.truth, -peaks[name]))
        return [name for name in ranked[:_MOST_CLASSES] if name == self.truth or peaks[name] >= 0.01]

    def position(self, amount: float, least_span: float) -> float:
        """Where a number lies, from 0 to 1, on a scale that holds this case's predictions and its truth."""
        amounts = [float(self.truth), *(float(turn.prediction.label) for turn in self.turns)]
        return 0.5 + (amount - (max(amounts) + min(amounts)) / 2) / max(max(amounts) - min(amounts), least_span)


def outcomes(trace: Trace, target: Concept) -> dict[str, NDArray[np.bool_]]:
    """What asking did to each case. Every case has one outcome."""
    if target.is_numeric:
        before, after = np.abs(trace.decision_values[:, [0, -1]].T - trace.truth)
        closer, further = before - after > _NOTABLE, after - before > _NOTABLE
        return {"Brought closer": closer, "Led further off": further, "Little changed": ~closer & ~further}
    before, after = trace.truth == trace.labels[:, [0, -1]].T
    return {
        "Put right": ~before & after,
        "Led astray": before & ~after,
        "Stayed wrong": ~before & ~after,
        "Stayed right": before & after,
    }


def examples(evaluation: Evaluation) -> list[Example]:
    """One case of each outcome, drawn at random."""
    seeds = np.concatenate([trial.labelled.seeds for trial in evaluation.experiment.trials])
    return [
        _example(evaluation, int(np.flatnonzero(among)[seeds[among].argmin()]), outcome, int(among.sum()))
        for outcome, among in outcomes(evaluation.leading_trace, evaluation.schema.target).items()
        if among.any()
    ]


@torch.no_grad()
def _example(evaluation: Evaluation, row: int, outcome: str, alike: int) -> Example:
    experiment, schema, trace = evaluation.experiment, evaluation.schema, evaluation.leading_trace
    fold = experiment.trial_of[row]
    trial, place = experiment.trials[fold], np.array([(experiment.trial_of[:row] == fold).sum()])
    encoded, labels, case = trial.drawn(experiment.wrong).take(place), experiment.labels[row], trial.cases.take(place)
    state, answers, _ = encoded.opened(trial.belief)
    impact, start = state.impact(answers), next(predictions(state))
    turns, model = [Turn(start)], trial.model
    procedure = replace(model.procedure(1.0, experiment.evidence), belief=trial.belief)
    explanation = model.explainer(case.inputs)(Dialogue(procedure, state))
    names = [name for chosen in trace.order[row].tolist() for name in question_of(schema, chosen).concepts]
    for index in map(schema.index, names):
        state = state.after(torch.tensor([index], device=experiment.network.device), impact)
        concept, span = schema.concepts[index], schema.spans[index]
        said, true = encoded.answers[0, span], labels[span]
        guess = value_in_words(concept, start.concepts[concept.name].value) if start.concepts else ""
        label = said_in_words(concept, true) if (np.abs(said - true) > 1e-4).any() else ""
        turns.append(Turn(next(predictions(state)), concept.name, guess, said_in_words(concept, said), label))
    target, truth = schema.target, trace.truth[row]
    truth = float(truth) * target.std + target.mean if target.is_numeric else target.values[truth]
    return Example(shown_id(case.ids[0]), outcome, alike, row, case.inputs, truth, turns, explanation)


def value_in_words(concept: Concept, value: Shown) -> str:
    return format_amount(value, concept.std) if isinstance(value, float) else in_words(value)


def said_in_words(concept: Concept, slots: NDArray[np.float32]) -> str:
    """The answer behind these slots, which may be partial, or flipped by an adversary."""
    known = np.isfinite(slots)
    if not known.any():
        return "can't tell"
    if concept.kind == "multilabel":
        ticks = in_words(tuple(value for value, slot in zip(concept.values, slots, strict=True) if slot == 1))
        return ticks if known.all() else f"{ticks} (in part)"
    fitting = [
        value
        for position, value in enumerate(concept.values)
        if np.allclose(np.array(concept.encode_position(position))[known], slots[known], atol=1e-4)
    ]
    if concept.is_numeric and not fitting:
        return format_amount(float(slots[0]) * concept.std + concept.mean, concept.std)
    return " or ".join(fitting) or "every slot flipped"
