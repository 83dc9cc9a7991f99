"""A state in the user's words: the label, and the concept values behind it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from operator import itemgetter
from typing import TypeAlias

from coachable.asking.belief.joint import COVERAGE
from coachable.asking.state import State
from coachable.schema import Concept

Shown: TypeAlias = str | float | tuple[str, ...]


@dataclass(frozen=True)
class ConceptValue:
    """What the model holds about one concept: the expert's answer where there is one, else its own guess."""

    value: Shown
    probability: float | None
    """Of `value`. None for a number."""
    probabilities: dict[str, float]
    """Of each value, or of each tick."""
    answered: bool = False

    def __str__(self) -> str:
        note = "answered" if self.answered else None if self.probability is None else percent(self.probability)
        return f"{in_words(self.value)} ({note})" if note else in_words(self.value)


@dataclass(frozen=True)
class Prediction:
    label: str | float
    probability: float | None
    """Of `label`. None for a numeric target."""
    probabilities: dict[str, float]
    """Of each class, the likeliest first."""
    concepts: dict[str, ConceptValue]
    id: str = ""
    """The case's id, where it has one."""
    interval: tuple[float, float] | None = None
    """For a numeric target, the range that holds it in 90% of cases. None under the papers' rule."""

    @property
    def headline(self) -> str:
        if self.interval:
            return f"{in_words(self.label)} ({COVERAGE:.0%} from {' to '.join(map(in_words, self.interval))})"
        return in_words(self.label) + ("" if self.probability is None else f" ({percent(self.probability)})")

    def __str__(self) -> str:
        width = max(map(len, self.concepts), default=0)
        return "\n".join([self.headline, *(f"  {name:<{width}}  {held}" for name, held in self.concepts.items())])


def percent(probability: float) -> str:
    return ">99.9%" if probability > 0.999 else f"{probability:.1%}"


def in_words(value: Shown) -> str:
    if isinstance(value, tuple):
        return ", ".join(value) or "none"
    if isinstance(value, str):
        return value
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e16 else f"{value:.4g}"  # No digit before the point is dropped.


def labels(state: State) -> list[tuple[str | float, float | None]]:
    """Only the label and its probability, for each case of the state."""
    target = state.schema.target
    if target.is_numeric:
        return [(output * target.std + target.mean, None) for output in state.outputs[:, 0].tolist()]
    probabilities, classes = state.outputs.softmax(1).max(1)
    return [(target.values[c], p) for c, p in zip(classes.tolist(), probabilities.tolist(), strict=True)]


def predictions(state: State) -> Iterator[Prediction]:
    """One for each case of the state."""
    schema, outcomes, target = state.schema, state.belief.outcomes, state.schema.target
    held = state.predicted.lerp(state.answers.values, state.answers.known)
    chances = outcomes.normalised(state.guesses.outcomes.clamp_min(1e-9) * outcomes.possible(state.answers))
    margin = state.posterior.margin(state.sums)
    margins = [None] * len(held) if margin is None else (margin * target.std).tolist()
    answered = state.network.slots.sum(state.answers.known) > 0
    outputs = state.outputs if target.is_numeric else state.outputs.softmax(1)
    rows = (tensor.cpu().numpy() for tensor in (outputs, held, chances, answered))
    for *row, half_width in zip(*rows, margins, strict=True):
        output, slots, chance, is_answered = (array.tolist() for array in row)  # Short lists are faster than arrays.
        concepts = {
            concept.name: _concept_value(concept, slots[span], chance[among], was_answered)
            for concept, span, among, was_answered in zip(
                schema.concepts, schema.spans, outcomes.spans, is_answered, strict=True
            )
            if state.network.predicts_concepts
        }
        if target.is_numeric:
            label = output[0] * target.std + target.mean
            interval = None if half_width is None else (label - half_width, label + half_width)
            yield Prediction(label, None, {}, concepts, interval=interval)
        else:
            ranked = dict(sorted(zip(target.values, output, strict=True), key=itemgetter(1), reverse=True))
            yield Prediction(*next(iter(ranked.items())), ranked, concepts)


def _concept_value(concept: Concept, slots: list[float], chances: list[float], answered: bool) -> ConceptValue:
    if concept.kind == "continuous":
        return ConceptValue(slots[0] * concept.std + concept.mean, None, {}, answered)
    if concept.kind == "multilabel":
        ticks = dict(zip(concept.values, chances[1::2], strict=True))
        probability = math.prod(map(max, chances[::2], chances[1::2]))
        return ConceptValue(tuple(value for value, p in ticks.items() if p > 0.5), probability, ticks, answered)
    probabilities = dict(zip(concept.values, chances, strict=True))
    return ConceptValue(*max(probabilities.items(), key=itemgetter(1)), probabilities, answered)
