"""Training cases for an expert to look at: pairs that differ along a direction alone, and cases to rate."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics.pairwise import euclidean_distances

from coachable.asking.prediction import in_words
from coachable.data.cases import Cases
from coachable.explain.cards import Card
from coachable.explain.maps import Map
from coachable.features.places import places_of
from coachable.inputs.previews import Preview, preview, shown_id
from coachable.model.model import Model
from coachable.suggesting.ridge import Floats
from coachable.suggesting.sample import RatedCases
from coachable.tables.table import Rows

_PAIRS, _CANDIDATES, _SIDE = 4, 300, 240
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class End:
    """A training case at one end of a direction.

    Attributes:
        id: The case's id.
        label: Its class or number.
        score: Where it lies, in standard deviations from the mean.
        preview: Its input.
        maps: For each input, what puts it there: a `picture` with a map or columns in `parts`, and the `peak` in words.
    """

    id: str
    label: str
    score: float
    preview: Preview
    maps: list[Card]


@dataclass(frozen=True)
class Pair:
    """A `low` and a `high` case. They have the same ratings, except for the concepts in `differs`."""

    low: End
    high: End
    differs: list[str]


def pairs_of(
    model: Model, known: RatedCases, cases: Cases, score: Callable[[Floats], Floats], residual: Floats
) -> list[Pair]:
    """`cases` is the training split, and `residual` is what the concepts leave of each known case's score."""
    schema, target = model.schema, model.schema.target

    def end(index: int, side: int) -> End:
        row, features, value = int(known.rows[index]), known.cases.features[index], known.cases.target[index]
        own, maps = float(score(features[None])[0]), []
        for places in places_of(model.encoder, cases.inputs.take(np.array([row])), features, model.layout.input):
            heat = (side * (own - score(places.features))).astype(np.float32)
            maps.append(Card.of(Map.of(places, {places.input: heat}), places.input, ""))
        label = in_words(float(value) * target.std + target.mean) if target.is_numeric else target.values[value]
        return End(shown_id(cases.ids[row]), label, own, preview(cases.inputs, row, _SIDE), maps)

    def differs(low: int, high: int) -> list[str]:
        same = np.isclose(known.cases.answers[low], known.cases.answers[high], equal_nan=True)
        return [name for name, span in zip(schema.names, schema.spans, strict=True) if not same[span].all()]

    return [Pair(end(low, -1), end(high, 1), differs(low, high)) for low, high in _matched(known, residual)]


def _matched(known: RatedCases, residual: Floats) -> list[tuple[int, int]]:
    """Equal ratings count most, then a wide gap in the score and different labels."""
    training, sample = np.flatnonzero(known.is_training), known.sample
    ranked, count = training[np.argsort(residual[training])], min(len(training) // 3, _CANDIDATES)
    if not count:
        return []
    low, high = ranked[:count], ranked[-count:]
    gaps = (residual[high] - residual[low, None]) / max(float(residual.std()), 1e-9)
    costs = euclidean_distances(sample.concepts[low], sample.concepts[high], squared=True)  # At least 4 for a yes/no.
    costs -= 2 * np.tanh(gaps / 4) + euclidean_distances(sample.target[low], sample.target[high]).clip(max=1)
    pairs = []
    for _ in range(min(_PAIRS, count)):
        first, second = np.unravel_index(costs.argmin(), costs.shape)
        pairs.append((int(low[first]), int(high[second])))
        costs[first], costs[:, second] = np.inf, np.inf
    return pairs


def rating_order(scores: Floats, classes: Rows, is_separated: NDArray[np.bool_]) -> Rows:
    """Any first few cases cover the scores of each class evenly, and two thirds are of the separated classes."""
    turns = np.empty(len(scores))
    for own in np.unique(classes):
        rows = np.flatnonzero(classes == own)
        spread = rows[np.argsort(scores[rows])][np.argsort(np.argsort((0.5 + np.arange(len(rows)) * _GOLDEN) % 1))]
        share = 2 / is_separated.sum() if is_separated[own] else 1 / (~is_separated).sum()
        turns[spread] = (np.arange(len(rows)) + 0.5) / share
    return np.argsort(turns, kind="stable")
