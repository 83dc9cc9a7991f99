"""Ridge regression for many targets at once, with its out-of-fold predictions.

scikit-learn's `RidgeCV` refits for every fold and penalty once it is given groups. Here a fold takes one
eigendecomposition, which all penalties and targets share.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating]

_FOLDS = 5
_PENALTIES = np.logspace(-4, 2, 7)
"""As multiples of a column's mean sum of squares."""


def folds_of(groups: NDArray[np.intp]) -> list[NDArray[np.bool_]]:
    """The held-out rows of each fold. A group stays together."""
    distinct, group_of = np.unique(groups, return_inverse=True)
    fold_of = np.random.default_rng(0).permutation(len(distinct))[group_of] % _FOLDS
    return [fold_of == fold for fold in np.unique(fold_of)]


@dataclass(frozen=True)
class Linear:
    weights: Floats  # [F, T]
    bias: Floats  # [T]

    def __call__(self, inputs: Floats) -> Floats:
        return inputs @ self.weights + self.bias


class Ridge:
    """Regressions on one matrix of inputs, [N, F]."""

    def __init__(self, inputs: Floats, groups: NDArray[np.intp]) -> None:
        self._mean, self._folds = inputs.mean(0), folds_of(groups)
        self._centred = inputs - self._mean
        parts = [self._centred[fold] for fold in self._folds]
        grams = [(part.T @ part).astype(float) for part in parts]
        gram = np.sum(grams, axis=0)
        self._penalties = _PENALTIES * max(gram.diagonal().mean(), 1e-6)
        self._values, self._vectors = np.linalg.eigh(gram)
        self._others = [np.linalg.eigh(gram - own) for own in grams]

    def fit(self, targets: Floats) -> tuple[Linear, Floats]:
        """The fit to all rows, and the out-of-fold predictions, [N, T]. Each target gets its own best penalty."""
        mean = targets.mean(0)
        centred, kind = targets - mean, self._centred.dtype
        moments = self._centred.T @ centred  # [F, T]
        predicted = np.empty((len(self._penalties), *targets.shape), kind)
        for fold, (values, vectors) in zip(self._folds, self._others, strict=True):
            inputs = self._centred[fold]
            rotated = vectors.T @ (moments - inputs.T @ centred[fold])
            weights = rotated / (values[:, None] + self._penalties[:, None, None])  # [penalties, F, T]
            predicted[:, fold] = (inputs @ vectors.astype(kind)) @ weights.astype(kind)
        best = np.argmin([np.square(own - centred).sum(0) for own in predicted], axis=0)  # [T]
        weights = self._vectors @ (self._vectors.T @ moments / (self._values[:, None] + self._penalties[best]))
        out_of_fold = np.take_along_axis(predicted, best[None, None], 0)[0] + mean
        return Linear(weights.astype(kind), (mean - self._mean @ weights).astype(kind)), out_of_fold

    def explained_squares(self, targets: Floats) -> Floats:
        """A quick estimate of the sum of squares that the inputs explain, less what they would of noise, [T]."""
        shrunk = self._values + self._penalties[-3]
        explained = np.square(self._vectors.T @ (self._centred.T @ targets)).T @ (1 / shrunk)
        return np.asarray(explained - targets.var(0) * (self._values / shrunk).sum())
