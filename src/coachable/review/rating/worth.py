"""What the ratings so far are worth: how often they let a linear model guess the concepts of cases that it left out."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from coachable.asking.encoded_cases import EncodedCases
from coachable.belief.answers import Answers
from coachable.belief.outcomes import Outcomes
from coachable.data.textbook import textbook_slots
from coachable.learning.linear import Design, as_columns, baseline_outputs, fit_slots
from coachable.model.model import Model
from coachable.review.store.reviews import TOLERANCE
from coachable.scoring.intervals import mean_share
from coachable.tables.table import Rows

FEWEST = 10
_MOST = 2000
_FOLDS, _REPEATS = 5, 3
_LITTLE = 0.015
"""A gain of accuracy from twice the ratings."""
_PER_CLASS = 3
"""Until every class has this many rated cases, more are always worth it."""


@dataclass(frozen=True)
class Worth:
    cases: int
    accuracy: float
    """Of the guesses at left-out cases. A number is right within half a standard deviation."""
    interval: tuple[float, float]
    baseline: float
    """The same for always giving the commonest value, or the mean."""
    gain: float
    """Over the accuracy with half of the ratings."""
    is_enough: bool
    """Whether more ratings would add little."""


class Appraiser:
    def __init__(self, model: Model, design: Design, train: EncodedCases, doubtful: Rows) -> None:
        """The doubtful cases teach, but are not scored, since they were chosen for being unlike the others."""
        self.unscored = train.seeds[doubtful]
        self.design, self.outcomes = design, Outcomes(model.schema)
        self.textbook = None if (slots := textbook_slots(model.schema)) is None else Answers.of(slots)
        self.sizes = None if model.schema.target.is_numeric else np.bincount(train.target)
        val = model.encode(model.split("val"))
        outputs = baseline_outputs(model, val)
        assert outputs is not None
        order = val.target.argsort(kind="stable")
        self.val_target, self.val_likely = (
            val.target[order],
            (outputs if self.sizes is None else outputs.softmax(1))[order],
        )

    def __call__(self, rated: EncodedCases) -> Worth | None:
        """From rated training cases with their groups. None while they are too few."""
        is_covered = self.sizes is None or bool(
            (np.bincount(rated.target, minlength=len(self.sizes)) >= self.sizes.clip(max=_PER_CLASS)).all()
        )
        rated = rated.sample(_MOST)
        assert rated.groups is not None
        groups = np.unique(rated.groups, return_inverse=True)[1]
        is_scored = ~np.isin(rated.seeds, self.unscored)
        scored_groups, group_of = np.unique(groups[is_scored], return_inverse=True)
        if len(scored_groups) < FEWEST:
            return None
        shares = np.mean([self._left_out(rated, groups, repeat) for repeat in range(_REPEATS)], 0)
        full, half, constant = shares[:, is_scored]
        accuracy, interval = mean_share(full, group_of)
        gain, error = float((full - half).mean()), float((full - half).std(ddof=1) / np.sqrt(len(scored_groups)))
        is_enough = is_covered and len(rated) >= 4 * FEWEST and gain + error < _LITTLE
        return Worth(len(rated), accuracy, interval, float(constant.mean()), gain, is_enough)

    def _left_out(self, rated: EncodedCases, groups: NDArray[np.intp], repeat: int) -> NDArray[np.float32]:
        """Each case's share of right guesses, [3, N]: from the other folds, from half of them, and from their mean."""
        chance = np.random.default_rng(repeat)
        ranks = chance.permutation(groups.max() + 1)[groups]
        features, labels = self.design(rated), Answers.of(rated.answers)
        given = as_columns(torch.tensor(rated.target), self.outcomes.schema.outputs)
        likely, guesses = self._as_if_new(rated.target, chance), torch.zeros(3, *labels.values.shape)
        for fold in range(_FOLDS):
            held_out = torch.tensor(ranks % _FOLDS == fold)
            for row, seen in enumerate((~held_out & torch.tensor(ranks // _FOLDS % 2 == repeat % 2), ~held_out)):
                model = fit_slots(features[seen], given[seen], labels[seen], self.textbook)
                guesses[1 - row, held_out] = model(features[held_out], likely[held_out])
            guesses[2, held_out] = model.by_target.bias
        return np.stack([self._right(slots, labels).numpy() for slots in guesses])

    def _as_if_new(self, target: np.ndarray, chance: np.random.Generator) -> Tensor:
        """The probe has learnt these cases' targets, so each takes its opinion of a validation case with the same."""
        first, end = (self.val_target.searchsorted(target, side) for side in ("left", "right"))
        rows = (first + chance.random(len(target)) * (end - first)).astype(int).clip(max=len(self.val_target) - 1)
        return self.val_likely[rows]

    def _right(self, slots: Tensor, labels: Answers) -> Tensor:
        outcomes = self.outcomes
        true = outcomes.padded(outcomes.certain(labels))
        guessed = outcomes.padded(outcomes.probabilities(slots, torch.full(slots.shape[1:], 0.1))).argmax(2)
        is_near = ((slots - labels.values).abs() <= TOLERANCE).float()
        is_near = torch.zeros(guessed.shape).index_add_(1, outcomes.factor_of_slot, is_near) > 0
        right, known = torch.where(outcomes.is_continuous, is_near, guessed == true.argmax(2)), true.any(2)
        return (right & known).sum(1) / known.sum(1).clamp_min(1)
