"""A state in the user's words: the label, and the concept values behind it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from operator import itemgetter
from typing import TypeAlias

import torch
from torch import Tensor

from coachable._utils.notebook import Block, as_html
from coachable.asking.state import State
from coachable.belief.decision import NONE_OF_THESE
from coachable.belief.members import COVERAGE
from coachable.schema import Concept

Shown: TypeAlias = str | float | tuple[str, ...]

UNFAMILIAR = "This input is unlike the training data, so the model's own opinion of it counts for little."
UNKNOWN_CLASS = "This case is probably none of the classes that the model knows."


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
    """What the model holds about one case.

    Attributes:
        label: The class, or the number. Where mistakes have costs, it is the class of least expected cost.
        probability: Of `label`, allowing for `none_of_these`. None for a number.
        probabilities: Of each class if the case is one of them, the likeliest first. They add up to 1.
        concepts: By name, each concept's answer or else its guess.
        id: The case's id, where it has one.
        interval: For a number, the range that holds it in 90% of cases. None under the papers' rule.
        unfamiliar: Whether the input is unlike the training data.
        novelty: The score behind that: about 0 for a typical input, and above 1 for an unfamiliar one. None where
            the model has no such check.
        none_of_these: The probability that the case is of a class that training lacked. It is 0 for a number, for
            two classes, for ordered ones, and under the papers' rule.
    """

    label: str | float
    probability: float | None
    probabilities: dict[str, float]
    concepts: dict[str, ConceptValue]
    id: str = ""
    interval: tuple[float, float] | None = None
    unfamiliar: bool = False
    novelty: float | None = None
    none_of_these: float = 0.0

    @property
    def warnings(self) -> list[str]:
        return [UNFAMILIAR] * self.unfamiliar + [UNKNOWN_CLASS] * (self.none_of_these >= NONE_OF_THESE)

    @property
    def headline(self) -> str:
        if self.interval:
            return f"{in_words(self.label)} ({COVERAGE:.0%} from {' to '.join(map(in_words, self.interval))})"
        if self.none_of_these >= NONE_OF_THESE:
            return f"None of these ({percent(self.none_of_these)}); the nearest is {self.label}"
        return in_words(self.label) + ("" if self.probability is None else f" ({percent(self.probability)})")

    def __str__(self) -> str:
        width = max(map(len, self.concepts), default=0)
        return "\n".join(
            [self.headline, *self.warnings, *(f"  {name:<{width}}  {held}" for name, held in self.concepts.items())]
        )

    def _repr_html_(self) -> str:
        return as_html(blocks_of(self))


def blocks_of(prediction: Prediction) -> list[Block]:
    rows = [[name, str(held)] for name, held in prediction.concepts.items()]
    return [prediction.headline, *prediction.warnings, rows and [["Concept", "Value"], *rows]]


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
        return [(_amount(target, output), None) for output in state.outputs[:, 0].tolist()]
    classes = state.decision[0]
    probabilities = state.outputs.softmax(1).gather(1, classes.unsqueeze(1)).squeeze(1) * (1 - state.none_of_these)
    return [(target.values[c], p) for c, p in zip(classes.tolist(), probabilities.tolist(), strict=True)]


def held_values(state: State) -> tuple[Tensor, Tensor]:
    """The slots, [B, S], and the outcomes' probabilities, [B, O]: as answered where they are, and else as guessed."""
    outcomes, answers = state.belief.outcomes, state.answers
    chances = outcomes.normalised(state.guesses.outcomes.clamp_min(1e-9) * outcomes.possible(answers))
    return state.predicted.clamp(*outcomes.slot_range).lerp(answers.values, answers.known), chances


def intervals(state: State) -> Tensor | None:
    """The ends of a standardised target's interval within its scale, [B, 2], if the belief states one."""
    if (margin := state.posterior.margin(state.sums)) is None:
        return None
    ends = state.outputs + torch.stack([-margin, margin], 1)
    return ends.clamp(*state.belief.outcomes.target_range)


def predictions(state: State) -> Iterator[Prediction]:
    """One for each case of the state."""
    schema, outcomes, target = state.schema, state.belief.outcomes, state.schema.target
    held, chances = held_values(state)
    ends, scores = (
        [None] * len(held) if own is None else own.tolist() for own in (intervals(state), state.posterior.novelty)
    )
    rows = (tensor.cpu().numpy() for tensor in (state.outputs.softmax(1), held, chances, state.answered))
    further = zip(labels(state), ends, scores, state.none_of_these.tolist(), strict=True)
    for *row, ((label, probability), own_ends, novelty, none_of_these) in zip(*rows, further, strict=True):
        by_class, slots, chance, answered = (array.tolist() for array in row)  # Short lists are faster than arrays.
        concepts = {
            concept.name: _concept_value(concept, slots[span], chance[among], was_answered)
            for concept, span, among, was_answered in zip(
                schema.concepts, schema.spans, outcomes.spans, answered, strict=True
            )
            if state.network.predicts_concepts
        }
        ranked = (
            {}
            if target.is_numeric
            else dict(sorted(zip(target.values, by_class, strict=True), key=itemgetter(1), reverse=True))
        )
        interval = own_ends and (_amount(target, own_ends[0]), _amount(target, own_ends[1]))
        yield Prediction(label, probability, ranked, concepts, "", interval, (novelty or 0) > 1, novelty, none_of_these)


def _amount(concept: Concept, standardised: float) -> float:
    """In the concept's own unit. An end of the scale is given exactly, whatever single precision has made of it."""
    amount = standardised * concept.std + concept.mean
    ends = (concept.scale.lowest, concept.scale.highest) if concept.scale else ()
    return next((end for end in ends if abs(amount - end) < 1e-5 * concept.std), amount)


def _concept_value(concept: Concept, slots: list[float], chances: list[float], answered: bool) -> ConceptValue:
    if concept.kind == "continuous":
        return ConceptValue(_amount(concept, slots[0]), None, {}, answered)
    if concept.kind == "multilabel":
        ticks = dict(zip(concept.values, chances[1::2], strict=True))
        probability = math.prod(map(max, chances[::2], chances[1::2]))
        return ConceptValue(tuple(value for value, p in ticks.items() if p > 0.5), probability, ticks, answered)
    probabilities = dict(zip(concept.values, chances, strict=True))
    return ConceptValue(*max(probabilities.items(), key=itemgetter(1)), probabilities, answered)
