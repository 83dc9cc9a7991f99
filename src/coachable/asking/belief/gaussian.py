"""Conditioning a normal distribution on the slots that have been answered, for a batch of cases."""

from dataclasses import dataclass

import torch
from torch import Tensor

from coachable.asking.belief.tensors import Tensors


@dataclass(frozen=True)
class Gaussian(Tensors):
    """The errors that the guesses make before any answer."""

    slots: Tensor  # [n] those that take part
    covariance: Tensor  # [n + 1, n + 1] with a numeric target's error last

    def gains(self, weights: Tensor, noise: Tensor) -> Tensor:
        """The Kalman gain, [..., n, n + 1], of answers with these weights, [..., n], and noise covariances."""
        cross = self.covariance[:-1]
        return solve_answered(cross[:, :-1] + noise, weights, cross)


def solve_answered(covariance: Tensor, weights: Tensor, right: Tensor) -> Tensor:
    """covariance⁻¹ · right over the answered slots, and zeros in the others.

    A weight is 1 for an answer and 0 for none. One of ½ doubles the slot's variance, so that it counts half.
    """
    roots = weights.sqrt().unsqueeze(-1)
    diagonal = covariance.diagonal(dim1=-2, dim2=-1)
    masked = roots * covariance * roots.mT + torch.diag_embed((1 - weights) * diagonal)
    return roots * torch.cholesky_solve(roots * right, torch.linalg.cholesky_ex(masked).L)
