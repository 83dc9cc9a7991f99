"""Simulated experts: true labels in, the answers that they would give out. NaN stays NaN."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from coachable.asking.seeds import Seeds, reseeded, uniform
from coachable.schema import Schema


def sample_amounts(schema: Schema, labels: NDArray[np.float32], most: int = 256) -> dict[str, list[float]]:
    """For each continuous concept, values of training cases at evenly spaced ranks."""
    amounts = {}
    for concept, span in zip(schema.concepts, schema.spans, strict=True):
        if concept.kind == "continuous":
            seen = np.sort(labels[:, span][np.isfinite(labels[:, span])])
            if not len(seen) and concept.scale:  # Nothing is rated, so the declared range stands in.
                ends = concept.encode(concept.scale.lowest), concept.encode(concept.scale.highest)
                seen = np.linspace(*ends, 11, dtype=np.float32).ravel()
            amounts[concept.name] = seen[np.linspace(0, len(seen) - 1, min(most, len(seen)), dtype=int)].tolist()
    return amounts


def sometimes_wrong(
    schema: Schema,
    labels: NDArray[np.float32],
    rate: float,
    seeds: Seeds,
    amounts: Mapping[str, Sequence[float]],
) -> NDArray[np.float32]:
    """Each answer wrong with this probability: another value, or in a multilabel concept each tick flipped."""
    if rate == 0:
        return labels
    answers = labels.copy()
    errs = uniform(reseeded(seeds, "errs"), schema.slots) < rate
    picks = uniform(reseeded(seeds, "picks"), len(schema.concepts))
    for concept, span, pick in zip(schema.concepts, schema.spans, picks.T, strict=True):
        true = labels[:, span]
        if concept.kind == "multilabel":
            answers[:, span] = np.where(errs[:, span], 1 - true, true)
            continue
        if concept.kind == "continuous":
            pool = np.array(amounts[concept.name])
            wrong = pool[(pick * len(pool)).astype(int), None]
        else:
            values = np.array([concept.encode_position(position) for position in range(len(concept.values))])
            position = (np.nan_to_num(true) @ values.T - (values**2).sum(1) / 2).argmax(1)  # The nearest.
            wrong = values[(position + 1 + (pick * (len(values) - 1)).astype(int)) % len(values)]
        rows = errs[:, span.start] & np.isfinite(true).all(1)
        answers[rows, span] = wrong[rows]
    return answers


def adversary(schema: Schema, labels: NDArray[np.float32]) -> NDArray[np.float32]:
    """IntCEM §6.9: every slot flipped. A number is mirrored about its mean."""
    numeric = np.repeat([c.is_numeric for c in schema.concepts], [c.slots for c in schema.concepts])
    return np.where(numeric, -labels, 1 - labels)
