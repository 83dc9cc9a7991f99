"""How well each concept is predicted."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coachable.asking.fitted import Fitted
from coachable.belief import Guesses
from coachable.belief.answers import Answers
from coachable.schema import Concept, Kind, Schema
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
    skill: float | None = None
    """The share of the error that is saved, against always giving the most frequent value or the mean."""
    mistake: str | None = None
    """The most frequent one, in words."""
    mistake_cases: int = 0


def concept_scores(fitted: Fitted, guesses: Guesses, labels: NDArray[np.float32]) -> list[ConceptScore]:
    schema, outcomes, device = fitted.network.schema, fitted.outcomes, fitted.network.device
    predicted, probabilities = guesses.slots.numpy(), guesses.outcomes.numpy()
    true = outcomes.certain(Answers.of(labels).to(device)).cpu().numpy()
    frequent = fitted.counts.sum(0, keepdim=True).cpu().numpy()
    aucs, balanced = auc(predicted, labels), balanced_accuracy(predicted, labels)

    scores = []
    for concept, span, among in zip(schema.concepts, schema.spans, outcomes.spans, strict=True):
        measures: dict[str, Any] = {}
        if concept.kind != "continuous":
            measures = _of_values(concept, true[:, among], probabilities[:, among], frequent[:, among])
        if not concept.is_numeric:
            measures |= {"auc": _mean(aucs[span]), "balanced_accuracy": _mean(balanced[span])}
        elif (squared := _mean(np.square(predicted[:, span] - labels[:, span]))) is not None:
            spread = max(float(np.nanmean(np.square(labels[:, span]))), 1e-12)
            measures |= {"rmse": squared**0.5, "skill": 1 - (squared / spread) ** 0.5}
        labelled = int(np.isfinite(labels[:, span]).any(1).sum())
        scores.append(ConceptScore(concept.name, concept.kind, labelled, **measures))
    return scores


def _of_values(concept: Concept, true: NDArray[Any], guessed: NDArray[Any], frequent: NDArray[Any]) -> dict[str, Any]:
    """From the one-hot true outcomes, their guessed probabilities, each [N, O], and their training counts, [1, O]."""
    width = 2 if concept.kind == "multilabel" else len(concept.values)
    true, guessed, frequent = (array.reshape(len(array), -1, width) for array in (true, guessed, frequent))
    if not (rated := true.sum(dtype=np.float64)):
        return {}
    confusions = np.einsum("nft,nfg->ftg", true, np.eye(width)[guessed.argmax(2)])  # [tick, true value, guessed value]
    accuracy = float(np.einsum("ftt->", confusions) / rated)
    majority = float((true * np.eye(width)[frequent.argmax(2)]).sum() / rated)
    measures: dict[str, Any] = {"accuracy": accuracy, "majority": majority}
    measures["skill"] = (accuracy - majority) / (1 - majority) if majority < 1 else None
    if (mistakes := confusions * (1 - np.eye(width))).any():
        tick, right, wrong = map(int, np.unravel_index(mistakes.argmax(), mistakes.shape))
        if concept.kind == "multilabel":
            measures["mistake"] = f"“{concept.values[tick]}” {'missed' if right else 'added'}"
        else:
            measures["mistake"] = f"“{concept.values[right]}” taken for “{concept.values[wrong]}”"
        measures["mistake_cases"] = int(mistakes.max())
    return measures


def mean_over_slots(schema: Schema, scores: list[ConceptScore], measure: str) -> float | None:
    """The papers' summaries: mean concept AUC, mean balanced accuracy and C RMSE."""
    values = [getattr(score, measure) for score in scores]
    return _mean(np.repeat(np.array(values, dtype=float), [concept.slots for concept in schema.concepts]))


def _mean(values: NDArray[np.floating]) -> float | None:
    defined = values[np.isfinite(values)]
    return float(defined.mean()) if defined.size else None
