"""A normal distribution of the errors of the guesses at the slots and at a numeric target."""

from dataclasses import dataclass

import torch
from torch import Tensor

from coachable.belief.tensors import Tensors

MOST_SLOTS = 128


@dataclass(frozen=True)
class Gaussian(Tensors):
    slots: Tensor  # [n] those that take part
    covariance: Tensor  # [n + 1, n + 1] with the target's error last
    marginal: Tensor  # [n + 1, n + 1] the same of guessing the training means, whatever the input


def error_covariance(errors: Tensor, weights: Tensor, target_errors: Tensor, variance: float) -> Tensor:
    """Of slots' errors, [N, n], whose weight is 0 where there is no rating, and the target's, [N].

    The target's variance is known from all cases. The slots are regressed on the target, so it does not matter which
    cases were rated, and the matrix stays positive definite where ratings are missing.
    """
    target_errors = target_errors.unsqueeze(1)
    cases = weights.sum(0).square() / weights.square().sum(0).clamp_min(1e-12)  # The effective number.
    weights = weights / weights.sum(0).clamp_min(1e-9)
    spread = (weights * target_errors.square()).sum(0)
    slopes = (weights * errors * target_errors).sum(0) / (spread + variance / cases.clamp_min(1))
    rest = (errors - target_errors * slopes) * weights.sqrt()
    within = rest.T @ rest
    within += torch.diag((within.diagonal() * len(slopes) + 1 / cases.clamp_min(1)) / cases.clamp_min(1) + 1e-4)
    loadings = torch.cat([slopes, torch.ones(1)])
    return torch.add(torch.block_diag(within, torch.zeros(1, 1)), loadings.outer(loadings), alpha=variance)


def kalman_gains(covariance: Tensor, weights: Tensor, noise: Tensor) -> Tensor:
    """[..., n, n + 1], of answers with these weights, [..., n], and this noise covariance, [..., n, n].

    A weight is 1 for an answer and 0 for none. One of ½ doubles the slot's variance, so that it counts half.
    """
    roots, observed = weights.sqrt().unsqueeze(-1), covariance[..., :-1, :-1] + noise
    masked = roots * observed * roots.mT + torch.diag_embed((1 - weights) * observed.diagonal(dim1=-2, dim2=-1))
    return roots * _solve(masked, roots * covariance[..., :-1, :])


def variance_removed(covariance: Tensor, gains: Tensor, noise: Tensor, concept_of: Tensor) -> Tensor:
    """Each slot's part, [B, n], in the target's variance that its concept's answer would remove next."""
    remaining = covariance[:, :-1] - covariance[:, :-1, :-1] @ gains
    within_concepts = remaining[..., :-1] * (concept_of == concept_of.unsqueeze(1)) + torch.diag_embed(noise)
    return remaining[..., -1] * _solve(within_concepts, remaining[..., -1:]).squeeze(2)


def _solve(matrix: Tensor, right: Tensor) -> Tensor:
    """matrix⁻¹ · right. ONNX has no solver, so an export uses Gauss–Jordan, which needs no pivoting here."""
    if not torch.compiler.is_compiling():
        solved: Tensor = torch.linalg.solve_ex(matrix, right).result
        return solved
    size = matrix.shape[-1]
    rows, unit = torch.cat([matrix, right.expand(*matrix.shape[:-1], -1)], -1), torch.eye(size, device=matrix.device)
    for step in range(size):
        pivot = rows[..., step : step + 1, :] / rows[..., step : step + 1, step : step + 1]
        rows = rows - (rows[..., step : step + 1] - unit[:, step : step + 1]) * pivot
    return rows[..., size:]
