"""Weights for a sum of opinions, from predictions for held-out cases (stacked generalisation; Wolpert, 1992)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from coachable.asking.encoded_cases import EncodedCases

_PRIOR_CASES = (100.0, 10.0, 1.0, 0.1)
"""How firmly weights may be held to their prior values. Cross-validation picks one."""
_FOLDS = 3
_CHUNK_NUMBERS = 2**19


@dataclass(frozen=True)
class Stack:
    """outputs = base + terms · weights, for each of N cases under A sets of answers. It is on the CPU."""

    base: Tensor  # [N, A, K]
    terms: Tensor  # [N, A, K, J]
    target: Tensor  # [N] classes, or numbers on a scale where errors have a variance of about 1
    groups: Tensor  # [N] from `groups_of`

    def __getitem__(self, rows: Tensor | slice) -> Self:
        return type(self)(self.base[rows], self.terms[rows], self.target[rows], self.groups[rows])

    def outputs(self, weights: Tensor) -> Tensor:
        return self.base + self.terms @ weights

    def losses(self, weights: Tensor) -> Tensor:
        """Negative log-likelihoods, as the mean over each case's sets of answers, [N]."""
        return losses(self.outputs(weights), self.target).mean(1)

    def path(self, prior: Tensor) -> list[Tensor]:
        """The weights at each strength of the prior. Each fit starts from the one before."""
        found = [prior]
        for strength in _PRIOR_CASES:
            found.append(self.fit(prior, strength, found[-1]))
        return found[1:]

    def _chunks(self) -> Iterator[Self]:
        """Small enough for the processor's cache."""
        size = max(1, _CHUNK_NUMBERS // self.terms[0].numel())
        return (self[start : start + size] for start in range(0, len(self.base), size))

    def fit(self, prior: Tensor, strength: float, start: Tensor) -> Tensor:
        """Newton's method on the losses plus strength·‖weights − prior‖²/2, which is convex."""

        def objective(weights: Tensor) -> float:
            return float(self.losses(weights).sum() + strength * (weights - prior).square().sum() / 2)

        weights, value = start, objective(start)
        for _ in range(20):
            parts = [chunk._derivatives(weights) for chunk in self._chunks()]
            gradient, hessian = (torch.stack(each).sum(0) for each in zip(*parts, strict=True))
            hessian = hessian.double() + (strength + 1e-6 * hessian.diag()) * torch.eye(len(prior))
            step = torch.linalg.solve(hessian, (gradient + strength * (weights - prior)).double()).float()
            trials = (weights - step / 3**shrinking for shrinking in range(6))
            better = next(((trial, found) for trial in trials if (found := objective(trial)) < value), None)
            if better is None:
                break
            gain, (weights, value) = value - better[1], better
            if gain < 0.02:
                break
        return weights

    def _derivatives(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        outputs, sets = self.outputs(weights), self.base.shape[1]
        if self.target.is_floating_point():
            errors, weighted = outputs - self.target.view(-1, 1, 1), self.terms
        else:
            probabilities = outputs.softmax(2)
            errors = probabilities - torch.eye(outputs.shape[2])[self.target].unsqueeze(1)
            means = probabilities.unsqueeze(2) @ self.terms
            weighted = probabilities.sqrt().unsqueeze(3) * (self.terms - means)
        weighted = weighted.flatten(0, 2)
        return errors.flatten() @ self.terms.flatten(0, 2) / sets, weighted.T @ weighted / sets


def groups_of(cases: EncodedCases) -> Tensor:
    """A number per row, counted from 0, and shared by the rows of one case or group."""
    return torch.tensor(np.unique(cases.seeds if cases.groups is None else cases.groups, return_inverse=True)[1])


def cross_validated(stack: Stack, prior: Tensor, errors: float = 2) -> tuple[Tensor, Tensor]:
    """The weights, and each case's outputs under weights that were fitted without it, [N, A, K].

    The prior weights stay unless fitted ones beat them by so many standard `errors` on cases left out of the fit.
    """
    folds = stack.groups % _FOLDS
    if folds.bincount(minlength=_FOLDS).min() < 2:
        return prior, stack.outputs(prior)
    paths = [stack[folds != fold].path(prior) for fold in range(_FOLDS)]
    fits = []
    for strength, *by_fold in zip(_PRIOR_CASES, *paths, strict=True):
        weights = torch.stack(by_fold)[folds]  # Each case's, [N, J]
        outputs = stack.base + torch.einsum("nakj,nj->nak", stack.terms, weights)
        fits.append((losses(outputs, stack.target).mean(1), strength, by_fold[0], outputs))
    better = [fit for fit in fits if clearly_lower(fit[0], stack.losses(prior), stack.groups, errors)]
    if not better:
        return prior, stack.outputs(prior)
    _, strength, start, outputs = min(better, key=lambda fit: float(fit[0].sum()))
    return stack.fit(prior, strength, start), outputs


def losses(outputs: Tensor, target: Tensor) -> Tensor:
    """[N, A, K] → [N, A]"""
    if target.is_floating_point():
        return (outputs.squeeze(2) - target.unsqueeze(1)).square() / 2
    return -outputs.log_softmax(2)[torch.arange(len(target)), :, target]


def clearly_lower(ours: Tensor, theirs: Tensor, groups: Tensor | None = None, errors: float = 2) -> bool:
    """Whether these losses, case by case, are lower by so many standard errors of the mean difference."""
    saved = theirs - ours if groups is None else groups.bincount(theirs - ours)
    return len(saved) > 1 and bool(saved.mean() > errors * saved.std() / math.sqrt(len(saved)))
