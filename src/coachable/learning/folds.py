"""The cases that a belief is fitted from, in folds of whole groups. Each case is held out in exactly one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.seeds import reseeded
from coachable.data.labels import is_rated, per_slot
from coachable.schema import Schema

T = TypeVar("T")

_FOLDS = 3
_MOST_CASES = 20_000
SEEN_WEIGHT = 1e-3
"""Of a case that the features have learnt from. It then decides a weight only where no held-out case does."""


class Fold(NamedTuple):
    seen: Tensor
    held_out: Tensor


@dataclass(frozen=True)
class Folds:
    """Some folds hold out training cases. The last sees them all, and holds out the validation cases."""

    cases: EncodedCases
    each: list[Fold]
    weights: Tensor  # [N] 1, or `SEEN_WEIGHT`
    teaches_target: Tensor  # [N] False for a case that only lends its ratings
    copies: EncodedCases
    """Changed copies of some cases' inputs, for the linear models to learn from."""
    copy_of: Tensor

    @classmethod
    def of(
        cls,
        train: EncodedCases,
        val: EncodedCases,
        is_seen: np.ndarray,
        copies: tuple[np.ndarray, np.ndarray] | None,
        rated: EncodedCases,
    ) -> Self:
        """`copies` are training rows with other features. The `rated` cases teach only the concepts."""
        cases = EncodedCases.joined([train, rated, val])
        is_val = np.arange(len(cases)) >= len(train) + len(rated)
        is_seen, is_train = np.pad(is_seen, (0, len(cases) - len(train))), np.arange(len(cases)) < len(train)
        is_rated_ = np.isfinite(cases.answers).any(1)
        rows = np.sort(np.lexsort((reseeded(cases.seeds, "fit"), ~is_rated_))[:_MOST_CASES])
        rows = np.union1d(rows, np.flatnonzero(is_val)[: _MOST_CASES // 10])
        cases, is_val = cases.take(rows), is_val[rows]

        fold_of = torch.full((len(cases),), _FOLDS)
        fold_of[torch.tensor(~is_val)] = _dealt(cases.take(np.flatnonzero(~is_val)))
        each = [
            Fold(((fold_of != _FOLDS) & (fold_of != fold)).nonzero()[:, 0], (fold_of == fold).nonzero()[:, 0])
            for fold in range(_FOLDS + 1)
        ]
        originals, features = copies or (np.zeros(0, dtype=np.intp), train.features[:0])
        is_kept = np.isin(originals, rows)
        copy_of = rows.searchsorted(originals[is_kept])
        return cls(
            cases,
            [fold for fold in each[:-1] if len(fold.seen) and len(fold.held_out)] + each[-1:],
            torch.where(torch.tensor(is_seen[rows]), SEEN_WEIGHT, 1.0),
            torch.tensor(is_train[rows]),
            replace(cases.take(copy_of), features=features[is_kept]),
            torch.tensor(copy_of),
        )

    @cached_property
    def target(self) -> Tensor:
        return torch.tensor(self.cases.target)

    @cached_property
    def fold_of(self) -> Tensor:
        """The fold that holds out each case, [N]."""
        fold_of = torch.full((len(self.cases),), len(self.each) - 1)
        for index, fold in enumerate(self.each):
            fold_of[fold.held_out] = index
        return fold_of

    @cached_property
    def target_weights(self) -> Tensor:
        """As `weights`, but 0 for a case that says nothing of a fit of the target, as when its fold lacks its class."""
        weights = self.weights * (self.teaches_target | (self.fold_of == len(self.each) - 1))
        for seen, held_out in self.each if not self.target.is_floating_point() else ():
            weights[held_out] *= torch.isin(self.target[held_out], self.target[seen[self.teaches_target[seen]]])
        return weights

    def best(self, paths: Sequence[Sequence[T]], loss: Callable[[T, Tensor], Tensor]) -> list[T]:
        """Each fold's model at the place in its path where all folds together have the least held-out loss."""
        totals = [
            sum(float(loss(model, fold.held_out)) for model, fold in zip(models, self.each, strict=True))
            for models in zip(*paths, strict=True)
        ]
        return [path[int(np.argmin(totals))] for path in paths]


def _dealt(cases: EncodedCases) -> Tensor:
    """Groups are dealt out in turn, ordered so that each fold gets its share of each class and of the ratings."""
    _, first, group_of = np.unique(cases.group_numbers, return_index=True, return_inverse=True)
    seeds = reseeded(cases.seeds[first], "folds")
    target = cases.target[first] if cases.target.dtype.kind == "i" else np.zeros(len(first))
    order = np.lexsort((seeds, np.isfinite(cases.answers[first]).any(1), target))
    return torch.tensor(order.argsort()[group_of] % _FOLDS)


@dataclass(frozen=True)
class Representative:
    """Ratings that stand for all cases, whichever ones were rated.

    Cases fall into strata by their target and by whether they are hard. A stratum's rated cases stand for all of it.
    Where nobody has rated a concept in a stratum, its cases borrow ratings: from their class, or else from anybody.
    Answers then tell nothing that training could not show, so nothing learns that being rated gives the class away.
    """

    answers: np.ndarray  # [N, S]
    weights: Tensor  # [N] how many cases each stands for
    is_borrowed: Tensor  # [N]

    @classmethod
    def of(cls, schema: Schema, cases: EncodedCases, levels: np.ndarray, is_hard: np.ndarray) -> Self:
        """`levels` are classes, or ranges of a number. Some case must be rated."""
        strata, rated, rng = 2 * levels + is_hard, is_rated(schema, cases.answers), np.random.default_rng(0)
        answers, weights, is_borrowed = cases.answers.copy(), np.ones(len(cases)), np.zeros(len(cases), dtype=bool)
        for stratum in np.unique(strata):
            rows = np.flatnonzero(strata == stratum)
            if (is_any := rated[rows].any(1)).any():
                weights[rows] = is_any / is_any.mean()
            lacking = rated.any(0) & ~rated[rows].any(0)
            for is_near in (levels == stratum // 2, True):
                while len(donors := np.flatnonzero(is_near & rated[:, lacking].any(1))):
                    together = lacking & (rated[donors].sum(0) >= rated[donors][:, lacking].sum(0).max() / 2)
                    slots = np.flatnonzero(per_slot(schema, together))
                    answers[np.ix_(rows, slots)] = cases.answers[np.ix_(rng.choice(donors, len(rows)), slots)]
                    is_borrowed[rows], lacking = True, lacking & ~together
        return cls(answers, torch.tensor(weights).float(), torch.tensor(is_borrowed))
