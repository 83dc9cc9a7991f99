"""How far each concept value moves each class's probability, when it is given as the only answer."""

from dataclasses import dataclass

import numpy as np
import torch

from coachable.belief.answers import Answers
from coachable.evaluation.experiment import Experiment
from coachable.schema import Concept, Value

CASES, MOST_VALUES, MOST_CLASSES = 100, 40, 12
_MOST_TRIED = 400


@dataclass(frozen=True)
class AnswerEffects:
    values: list[str]
    classes: list[str]
    """For a number, only its name."""
    effects: list[list[float]]
    """By value and class, the mean change of the probability, or of the number."""
    is_whole: bool
    """False if only the strongest values or classes are kept."""


@torch.no_grad()
def answer_effects(experiment: Experiment) -> AnswerEffects:
    schema, trial = experiment.model.schema, experiment.trials[0]
    state, target = trial.labelled.sample(CASES).opened(trial.model.belief(1.0, experiment.evidence))[0], schema.target
    tried = [(index, *option) for index, concept in enumerate(schema.concepts) for option in _values(concept)]

    def mean(outputs: torch.Tensor) -> torch.Tensor:
        return (outputs * target.std if target.is_numeric else outputs.softmax(1)).mean(0).cpu()

    # One set of answers holds a value of every concept, so all first values take one call, all second values another.
    effects, tried = torch.zeros(min(len(tried), _MOST_TRIED), schema.outputs), tried[:_MOST_TRIED]
    ranks = [sum(other == index for other, *_ in tried[:row]) for row, (index, *_) in enumerate(tried)]
    for rank in range(max(ranks) + 1):
        slots, rows = np.full((len(state.asked), schema.slots), np.nan), np.flatnonzero(np.equal(ranks, rank))
        for index, _, value in (tried[row] for row in rows):
            slots[:, schema.spans[index]] = schema.concepts[index].encode(value)
        impact = state.impact(Answers.of(slots).to(state.asked.device))
        for row in rows:
            concept = torch.full((len(slots),), tried[row][0], device=state.asked.device)
            effects[row] = mean(state.after(concept, impact).outputs) - mean(state.outputs)

    classes = effects.amax(0).argsort(descending=True)[:MOST_CLASSES].sort().values
    values = effects[:, classes].abs().amax(1).argsort(descending=True)[:MOST_VALUES].sort().values
    names = [target.name] if target.is_numeric else [target.values[index] for index in classes.tolist()]
    shown = effects[values][:, classes]
    titles = [tried[row][1] for row in values.tolist()]
    return AnswerEffects(titles, names, shown.tolist(), is_whole=shown.shape == effects.shape)


def _values(concept: Concept) -> list[tuple[str, Value]]:
    if concept.kind == "continuous":
        return [(f"{concept.name}: {word}", concept.mean + z * concept.std) for word, z in (("low", -1), ("high", 1))]
    return [(f"{concept.name}: {value}", {value: True}) for value in concept.values]
