"""Simulated experts: true labels in, the answers that they would give out. NaN stays NaN."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coachable.asking.seeds import Seeds, reseeded, uniform
from coachable.data.labels import per_slot
from coachable.schema import Schema


def sometimes_wrong(schema: Schema, labels: NDArray[np.float32], rate: ArrayLike, seeds: Seeds) -> NDArray[np.float32]:
    """Each answer wrong at this rate, or at a rate per concept.

    A wrong answer is another value, a flipped tick, or the number of any of these cases.
    """
    if not np.any(rate):
        return labels
    answers = labels.copy()
    errs = uniform(reseeded(seeds, "errs"), schema.slots) < per_slot(
        schema, np.broadcast_to(rate, len(schema.concepts))
    )
    picks = uniform(reseeded(seeds, "picks"), len(schema.concepts))
    for concept, span, pick in zip(schema.concepts, schema.spans, picks.T, strict=True):
        true = labels[:, span]
        if concept.kind == "multilabel":
            answers[:, span] = np.where(errs[:, span], 1 - true, true)
            continue
        if concept.kind == "continuous":
            pool = np.sort(true[np.isfinite(true)])
            wrong = pool[(pick * len(pool)).astype(int), None] if len(pool) else true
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
