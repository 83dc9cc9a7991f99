"""How well each concept is predicted."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from coachable.asking.fitted import Fitted
from coachable.belief import Guesses
from coachable.belief.answers import Answers
from coachable.schema import Kind, Schema
from coachable.scoring.metrics import auc, balanced_accuracy


@dataclass(frozen=True)
class ConceptScore:
    """A measure is None where it has no meaning, or where the labels leave it undefined."""

    name: str
    kind: Kind
    cases: int
    accuracy: float | None = None
    """Of the likeliest value; for a multilabel concept, of each tick."""
    majority: float | None = None
    """The accuracy of always giving the value that is most frequent in training."""
    auc: float | None = None
    balanced_accuracy: float | None = None
    """With `auc`, the mean over the concept's slots."""
    rmse: float | None = None
    """In standard deviations of the training labels."""


def concept_scores(fitted: Fitted, guesses: Guesses, labels: NDArray[np.float32]) -> list[ConceptScore]:
    schema, outcomes, device = fitted.network.schema, fitted.outcomes, fitted.network.device
    predicted, chances = guesses.slots.numpy(), guesses.outcomes.numpy()
    true = outcomes.certain(Answers.of(labels).to(device)).cpu().numpy()
    frequent = fitted.counts.sum(0, keepdim=True).cpu().numpy()
    aucs, balanced = auc(predicted, labels), balanced_accuracy(predicted, labels)

    scores = []
    for concept, span, among in zip(schema.concepts, schema.spans, outcomes.spans, strict=True):
        measures: dict[str, float | None] = {}
        if concept.is_numeric:
            squared = _mean(np.square(predicted[:, span] - labels[:, span]))
            measures["rmse"] = None if squared is None else squared**0.5
        else:
            measures |= {"auc": _mean(aucs[span]), "balanced_accuracy": _mean(balanced[span])}
        if concept.kind != "continuous":
            width = 2 if concept.kind == "multilabel" else len(concept.values)
            actual = true[:, among].reshape(len(true), -1, width)
            for name, ranked in (("accuracy", chances), ("majority", frequent)):
                hits = ranked[:, among].reshape(len(ranked), -1, width).argmax(2) == actual.argmax(2)
                measures[name] = _mean(np.where(actual.any(2), hits, np.nan))
        labelled = int(np.isfinite(labels[:, span]).any(1).sum())
        scores.append(ConceptScore(concept.name, concept.kind, labelled, **measures))
    return scores


def mean_over_slots(schema: Schema, scores: list[ConceptScore], measure: str) -> float | None:
    """The papers' summaries: mean concept AUC, mean balanced accuracy and C RMSE."""
    values = [getattr(score, measure) for score in scores]
    return _mean(np.repeat(np.array(values, dtype=float), [concept.slots for concept in schema.concepts]))


def _mean(values: NDArray[np.floating]) -> float | None:
    defined = values[np.isfinite(values)]
    return float(defined.mean()) if defined.size else None
