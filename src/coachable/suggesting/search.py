"""The search for directions in the features, on arrays alone.

    r = y − E[y | c]      what the concepts leave of the target, which is one-hot or a standardised number
    u = x − E[x | c]      what they leave of the features
    r ≈ (u·w) b(c)        one direction w, whose effect b on the target may depend on the concepts

A direction sets one class against those that it is confused with. It then has two sides, as a yes/no concept has; the
leading singular direction has a class at each end and the rest in between. Each further direction is fitted to what
the earlier ones leave of r. Cross-validation repeats the whole search.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics.pairwise import cosine_similarity, rbf_kernel

from coachable.suggesting.ridge import Floats, Linear, Ridge, folds_of

_LANDMARKS = 300
_CLASSES = 10
"""Only so many classes are tried, those of which the concepts leave most open."""
_PARTNER_GAIN = 1.5
"""A direction is said to depend on a concept if it then tells so many times as much."""


@dataclass(frozen=True)
class Sample:
    features: Floats  # [N, F]
    concepts: Floats  # [N, S] standardised, without blanks
    target: Floats  # [N, K]
    groups: NDArray[np.intp]  # [N]

    def take(self, rows: NDArray[np.bool_]) -> "Sample":
        return Sample(self.features[rows], self.concepts[rows], self.target[rows], self.groups[rows])


@dataclass(frozen=True)
class Direction:
    score: Linear  # u → [N, 1]
    effect: Linear  # the score times 1 and times each slot → [N, K]
    contrast: Floats  # [K] positive for the classes at the high end
    partner: int | None
    """The slot whose value decides which class is at which end, if there is one."""


class Search:
    """So many directions, the most telling first."""

    def __init__(self, sample: Sample, count: int) -> None:
        patterns = np.unique(sample.concepts, axis=0)
        self._landmarks = np.random.default_rng(0).permutation(patterns)[:_LANDMARKS]
        self._on_concepts = Ridge(self._basis(sample.concepts), sample.groups)
        self._target, expected = self._on_concepts.fit(sample.target)
        self._features, explained = self._on_concepts.fit(sample.features)
        self._residual = sample.features - explained
        residual: Floats = sample.target - expected
        on_features = Ridge(self._residual, sample.groups)
        self.directions: list[Direction] = []
        for _ in range(count):
            direction, residual = _best_direction(on_features, residual, sample)
            self.directions.append(direction)

    def unexplained(self, values: Floats) -> Floats:
        """What the concepts leave of any values of the sample's own cases, [N, ·]."""
        return values - self._on_concepts.fit(values)[1]

    def correlations(self) -> Floats:
        """The absolute correlations between the directions' scores, [directions, directions]."""
        scores = [self._residual @ own.score.weights[:, 0] for own in self.directions]
        return np.asarray(np.abs(cosine_similarity(scores)))

    def predictions(self, sample: Sample) -> Floats:
        """From the concepts and 0, 1, … of the directions, [1 + directions, N, K]."""
        basis, factors = self._basis(sample.concepts), _with_one(sample.concepts)
        residual = sample.features - self._features(basis)  # u, [N, F]
        steps = [direction.effect(direction.score(residual) * factors) for direction in self.directions]
        return np.cumsum([self._target(basis), *steps], axis=0)

    def _basis(self, concepts: Floats) -> Floats:
        """The slots, and the similarity to patterns of them, so that a ridge regression can learn interactions."""
        return np.hstack([concepts, 4 * rbf_kernel(concepts, self._landmarks)])


def out_of_fold(sample: Sample, count: int) -> Floats:
    """As `Search.predictions`, each by a search that saw neither the case nor its group."""
    predictions = np.empty((1 + count, *sample.target.shape))
    for fold in folds_of(sample.groups):
        predictions[:, fold] = Search(sample.take(~fold), count).predictions(sample.take(fold))
    return predictions


def _best_direction(on_features: Ridge, residual: Floats, sample: Sample) -> tuple[Direction, Floats]:
    """With what it leaves of the residual. A candidate predicts one class's residual, times 1 or times a slot."""
    factors = _with_one(sample.concepts)  # [N, 1 + S]
    classes = [1] if residual.shape[1] == 2 else np.argsort(-residual.var(0))[:_CLASSES].tolist()
    candidates = [_weighted(residual[:, [own]], factors) for own in classes]
    chosen = np.argmax([on_features.explained_squares(own) for own in candidates], axis=0)
    targets = np.stack([candidates[own][:, factor] for factor, own in enumerate(chosen)], 1)  # [N, 1 + S]
    fit, scores = on_features.fit(targets)
    gains = np.square(targets).sum(0) - np.square(targets - scores).sum(0)
    best = int(gains.argmax()) if gains.max() > _PARTNER_GAIN * gains[0] else 0
    effect, explained = Ridge(scores[:, [best]] * factors, sample.groups).fit(residual)
    score, contrast = Linear(fit.weights[:, [best]], fit.bias[[best]]), scores[:, best] * factors[:, best] @ residual
    return Direction(score, effect, contrast, best - 1 if best else None), residual - explained


def _weighted(residual: Floats, factors: Floats) -> Floats:
    """[N, 1] times each factor, at its own norm, so that a rare slot does not seem to tell more."""
    products = residual * factors
    return np.asarray(products * np.linalg.norm(residual) / np.linalg.norm(products, axis=0).clip(min=1e-9))


def _with_one(concepts: Floats) -> Floats:
    return np.pad(concepts, ((0, 0), (1, 0)), constant_values=1)
