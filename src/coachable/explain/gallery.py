"""Training cases to look at: typical ones of each value, and those most like a given case."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.prediction import in_words
from coachable.belief import Belief
from coachable.belief.answers import Answers
from coachable.data.cases import Cases
from coachable.inputs.previews import Preview, preview, shown_id
from coachable.schema import Concept, Record
from coachable.tables.table import Rows

PER_VALUE = 3
_SIDE = 160
_Standardiser = Callable[[NDArray[np.float32]], NDArray[np.float32]]


@dataclass(frozen=True)
class Example:
    """A training case: its `id`, its `label`, and a `preview` of its input."""

    id: str
    label: str
    preview: Preview


class StoredExamples(Record):
    """The typical cases, as a model folder holds them on request."""

    examples: tuple[Example, ...]
    features: tuple[tuple[float, ...], ...]
    typical: dict[str, dict[str, tuple[int, ...]]]


@dataclass(frozen=True)
class Gallery:
    features: NDArray[np.float32]
    example: Callable[[int], Example]
    rows: Mapping[str, Mapping[str, Sequence[int]]]
    """By concept and value, the typical cases. A continuous concept's values are a low, a middle and a high one."""

    @classmethod
    def of(cls, cases: Cases, encoded: EncodedCases, belief: Belief) -> Self:
        schema, outcomes = belief.network.schema, belief.outcomes
        labels = cases.table.values(schema.target.name).cells()

        def example(row: int) -> Example:
            label = in_words(float(labels[row])) if schema.target.is_numeric else labels[row]
            return Example(shown_id(cases.ids[row]), label, preview(cases.inputs, row, _SIDE))

        rated = outcomes.certain(Answers.of(encoded.answers).to(belief.network.device)).cpu().numpy() > 0
        probabilities = encoded.guesses(belief).outcomes.numpy()
        directions = _standardiser(encoded.features)(encoded.features)
        rows: dict[str, Mapping[str, Sequence[int]]] = {}
        for concept, slots, span in zip(schema.concepts, schema.spans, outcomes.spans, strict=True):
            columns = range(span.start, span.stop)
            pairs = zip(concept.values, columns[1::2] if concept.kind == "multilabel" else columns, strict=False)
            found = {v: _typical(np.flatnonzero(rated[:, c]), probabilities[:, c], directions) for v, c in pairs}
            rows[concept.name] = found or _along_the_scale(concept, encoded.answers[:, slots.start])
        return cls(encoded.features, example, rows)

    @classmethod
    def restored(cls, stored: StoredExamples) -> Self:
        return cls(np.array(stored.features, dtype=np.float32), stored.examples.__getitem__, stored.typical)

    def kept(self) -> StoredExamples:
        rows = sorted({row for by_value in self.rows.values() for cases in by_value.values() for row in cases})
        typical = {
            name: {value: tuple(map(rows.index, cases)) for value, cases in by_value.items()}
            for name, by_value in self.rows.items()
        }
        features = tuple(tuple(float(f"{entry:.4g}") for entry in self.features[row]) for row in rows)
        return StoredExamples(examples=tuple(map(self.example, rows)), features=features, typical=typical)

    @cached_property
    def typical(self) -> dict[str, dict[str, list[Example]]]:
        return {
            name: {value: [*map(self.example, cases)] for value, cases in by_value.items()}
            for name, by_value in self.rows.items()
        }

    def similar(self, features: NDArray[np.float32], count: int) -> list[Example]:
        """By the cosine of the standardised features, the nearest first."""
        if not len(self.features):
            return []
        standardise, directions = self._index
        nearest = np.argsort(-directions @ standardise(features[None])[0], kind="stable")
        return [self.example(row) for row in nearest[:count].tolist()]

    @cached_property
    def _index(self) -> tuple[_Standardiser, NDArray[np.float32]]:
        standardise = _standardiser(self.features)
        return standardise, standardise(self.features)


def _standardiser(features: NDArray[np.float32]) -> _Standardiser:
    """A function that standardises rows and scales them to length 1. Nearly constant columns are scaled up less."""
    mean, std = features.mean(0), features.std(0)
    scale = np.maximum(std, 0.1 * np.median(std[std > 0]) if std.any() else 1)

    def standardise(rows: NDArray[np.float32]) -> NDArray[np.float32]:
        standard = (rows - mean) / scale
        return np.asarray(standard / np.maximum(np.linalg.norm(standard, axis=1, keepdims=True), 1e-9))

    return standardise


def _typical(rated: Rows, probabilities: NDArray[np.float32], directions: NDArray[np.float32]) -> list[int]:
    """Take the half of the rated cases with the highest probability of the value, and of those the most central."""
    clear = rated[np.argsort(-probabilities[rated], kind="stable")[: max(len(rated) // 2, PER_VALUE)]]
    central = np.argsort(-directions[clear] @ directions[clear].sum(0), kind="stable")
    return list(map(int, clear[central[:PER_VALUE]]))


def _along_the_scale(concept: Concept, amounts: NDArray[np.float32]) -> dict[str, Sequence[int]]:
    ranked = np.argsort(amounts, kind="stable")[: np.isfinite(amounts).sum()]
    rows = [int(ranked[int(share * len(ranked))]) for share in (0.05, 0.5, 0.95) if len(ranked)]
    return {in_words(float(amounts[row]) * concept.std + concept.mean): [row] for row in rows}
