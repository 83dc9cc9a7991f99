"""Weights for a sum of predictions, fitted on held-out cases (stacked generalisation; Wolpert, 1992)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

_PRIOR_CASES = 4.0
"""By default, weights are drawn towards their prior values as if by a normal prior of variance 1 / this."""


@dataclass(frozen=True)
class Stack:
    """outputs = base + terms · weights, for each of N cases under A sets of answers. It is on the CPU."""

    base: Tensor  # [N, A, K]
    terms: Tensor  # [N, A, K, J]
    target: Tensor  # [N]
    sample_weights: Tensor  # [N]

    def __getitem__(self, rows: Tensor) -> Self:
        return type(self)(self.base[rows], self.terms[rows], self.target[rows], self.sample_weights[rows])

    def outputs(self, weights: Tensor) -> Tensor:
        return self.base + self.terms @ weights

    def fit(self, prior: Tensor, upper: Tensor, strength: float = _PRIOR_CASES) -> Tensor:
        """The weights between 0 and `upper` of greatest posterior probability. The problem is convex."""
        scale = torch.ones(1)
        if self.target.is_floating_point():  # The variance of the errors puts their squares in nats.
            squares = 2 * losses(self.outputs(prior), self.target)
            scale = (self.sample_weights @ squares / self.sample_weights.sum().clamp_min(1e-9)).clamp_min(1e-4)

        def loss(weights: Tensor) -> Tensor:
            return self.sample_weights @ (losses(self.outputs(weights), self.target) / scale).mean(1)

        return minimise(loss, prior, upper, strength)


def minimise(
    loss: Callable[[Tensor], Tensor], prior: Tensor, upper: Tensor, strength: float = _PRIOR_CASES, steps: int = 40
) -> Tensor:
    """The weights between 0 and `upper` that minimise a negative log-likelihood, under the prior."""
    from scipy.optimize import Bounds, minimize

    @torch.enable_grad()
    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        weights = torch.tensor(values, dtype=torch.float, requires_grad=True)
        value = loss(weights) + strength * (weights - prior).square().sum() / 2
        return value.item(), torch.autograd.grad(value, weights)[0].double().numpy()

    bounds, options = Bounds(0, upper.numpy()), {"maxfun": steps, "ftol": 1e-5}
    found = minimize(objective, prior.minimum(upper).numpy(), jac=True, bounds=bounds, options=options)
    return torch.tensor(found.x, dtype=torch.float)


def losses(outputs: Tensor, target: Tensor) -> Tensor:
    """Negative log-likelihoods of classes, or half the squared errors of numbers: [N, A, K] → [N, A]."""
    if target.is_floating_point():
        return (outputs.squeeze(2) - target.unsqueeze(1)).square() / 2
    return outputs.logsumexp(2) - outputs.gather(2, target.view(-1, 1, 1).expand(-1, outputs.shape[1], 1)).squeeze(2)


def clearly_lower(ours: Tensor, theirs: Tensor, groups: Tensor | None = None, errors: float = 2) -> bool:
    """Whether these losses, case by case, are lower by so many standard errors of the mean difference."""
    saved = theirs - ours if groups is None else groups.bincount(theirs - ours)
    return len(saved) > 1 and bool(saved.mean() > errors * saved.std() / math.sqrt(len(saved)))
