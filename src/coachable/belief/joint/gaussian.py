"""Conditioning a normal distribution on the slots that have been answered, for a batch of cases."""

from dataclasses import dataclass

import torch
from torch import Tensor

from coachable.belief.tensors import Tensors


@dataclass(frozen=True)
class Gaussian(Tensors):
    """The errors that the guesses make before any answer."""

    slots: Tensor  # [n] those that take part: the numbers, and for a numeric target the other slots too
    covariance: Tensor  # [n + 1, n + 1] with a numeric target's error last
    marginal: Tensor  # [n + 1, n + 1] the same of guessing the training means, whatever the input


def solve_answered(covariance: Tensor, weights: Tensor, right: Tensor) -> Tensor:
    """covariance⁻¹ · right over the answered slots, and zeros in the others.

    A weight is 1 for an answer and 0 for none. One of ½ doubles the slot's variance, so that it counts half.
    """
    roots = weights.sqrt().unsqueeze(-1)
    diagonal = covariance.diagonal(dim1=-2, dim2=-1)
    masked = roots * covariance * roots.mT + torch.diag_embed((1 - weights) * diagonal)
    if torch.compiler.is_compiling():
        return roots * _eliminated(masked, roots * right)
    return roots * torch.cholesky_solve(roots * right, torch.linalg.cholesky_ex(masked).L)


def class_log_likelihoods(means: Tensor, covariance: Tensor, weights: Tensor, values: Tensor) -> Tensor:
    """Of the answered values, [..., n], under each class's means, [..., K, n], up to a constant, [..., K]."""
    return ((values.unsqueeze(-1) - means.mT / 2) * solve_answered(covariance, weights, means.mT)).sum(-2)


def kalman_gains(covariance: Tensor, weights: Tensor, noise: Tensor) -> Tensor:
    """[..., n, n + 1], of answers with these weights, [..., n], and this noise covariance, [..., n, n]."""
    return solve_answered(covariance[..., :-1, :-1] + noise, weights, covariance[..., :-1, :])


def variance_removed(covariance: Tensor, gains: Tensor, noise: Tensor, concept_of: Tensor) -> Tensor:
    """Each slot's part, [B, n], in the target's variance that its concept's answer would remove next."""
    remaining = covariance[:, :-1] - covariance[:, :-1, :-1] @ gains
    within_concepts = remaining[..., :-1] * (concept_of == concept_of.unsqueeze(1)) + torch.diag_embed(noise)
    system = within_concepts, remaining[..., -1:]
    slopes: Tensor = _eliminated(*system) if torch.compiler.is_compiling() else torch.linalg.solve_ex(*system).result
    return remaining[..., -1] * slopes.squeeze(2)


def _eliminated(matrix: Tensor, right: Tensor) -> Tensor:
    """matrix⁻¹ · right by Gauss–Jordan, since ONNX has no solver. A positive definite matrix needs no pivoting."""
    size = matrix.shape[-1]
    rows, unit = torch.cat([matrix, right.expand(*matrix.shape[:-1], -1)], -1), torch.eye(size, device=matrix.device)
    for step in range(size):
        pivot = rows[..., step : step + 1, :] / rows[..., step : step + 1, step : step + 1]
        rows = rows - (rows[..., step : step + 1] - unit[:, step : step + 1]) * pivot
    return rows[..., size:]
