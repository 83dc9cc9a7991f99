"""Linear models on the features. Each fit gives a path of models, from the strongest penalty to the weakest."""

import warnings
from dataclasses import dataclass

import torch
from torch import Tensor

from coachable.belief.tensors import Tensors

ABSENT = -15.0
"""The logit of a class that no training case has."""
RIDGE_PENALTIES = torch.logspace(6, -2, 17).tolist()
_LOGISTIC_C = (0.01, 0.1, 1.0)
_DISCRIMINANT_SHRINKAGES = (0.9, 0.5, 0.2, 0.05, 0.01)


@dataclass(frozen=True)
class Linear(Tensors):
    weight: Tensor  # [inputs, outputs]
    bias: Tensor  # [outputs]

    def __call__(self, inputs: Tensor) -> Tensor:
        return inputs @ self.weight + self.bias


@dataclass(frozen=True)
class Clipping(Tensors):
    """Keeps features within the range that training saw, so that an extreme one cannot outweigh all others."""

    low: Tensor  # [F]
    high: Tensor  # [F]
    is_root: Tensor  # [] whether square roots are taken first, which shortens the tails of pooled activations

    def __call__(self, features: Tensor) -> Tensor:
        return torch.where(self.is_root, features.clamp_min(0).sqrt(), features).clamp(self.low, self.high)


@dataclass(frozen=True)
class Splines(Tensors):
    """Terms that are each a product of ramps. A ramp rises from 0 to 1 along one column of the features."""

    columns: Tensor  # [terms, ramps]
    slopes: Tensor  # [terms, ramps]
    offsets: Tensor  # [terms, ramps]

    def __call__(self, features: Tensor) -> Tensor:
        return (features[:, self.columns] * self.slopes + self.offsets).clamp(0, 1).prod(2)


def regressors(features: Tensor, clipping: Clipping | None, splines: Splines | None) -> Tensor:
    """What a linear model reads: the features, and then any splines."""
    clipped = clipping(features) if clipping else features
    return torch.cat([clipped, splines(features)], 1) if splines else clipped


@dataclass(frozen=True)
class Probe(Linear):
    """A linear model on the features as the encoder gives them."""

    clipping: Clipping | None = None
    splines: Splines | None = None

    def __call__(self, inputs: Tensor) -> Tensor:
        return super().__call__(regressors(inputs, self.clipping, self.splines))


def ridge_path(inputs: Tensor, targets: Tensor) -> list[Linear]:
    """Ridge regressions of [N, outputs] on [N, D]. One decomposition serves all of `RIDGE_PENALTIES`."""
    input_mean, target_mean = inputs.mean(0), targets.mean(0)
    variances, axes = _principal_axes(inputs - input_mean)
    moments = axes.T @ ((inputs - input_mean).T @ (targets - target_mean))
    weights = (axes @ (moments / (variances + penalty).unsqueeze(1)) for penalty in RIDGE_PENALTIES)
    return [Linear(weight, target_mean - input_mean @ weight) for weight in weights]


def logistic_path(inputs: Tensor, target: Tensor, classes: int) -> list[Linear]:
    """scikit-learn's logistic regression, up to its usual C = 1."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    seen = target.unique()
    constant = Linear(torch.zeros(inputs.shape[1], classes), torch.full((classes,), ABSENT).index_fill(0, seen, 0))
    if len(seen) < 2:
        return [constant] * len(_LOGISTIC_C)
    estimator, path = LogisticRegression(warm_start=True, tol=min(1e-3, 0.1 / len(inputs)), max_iter=40), []
    for c in _LOGISTIC_C:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            warnings.simplefilter("ignore", ConvergenceWarning)
            estimator.set_params(C=c).fit(inputs.numpy(), target.numpy())
        rows = seen[-len(estimator.intercept_) :]  # Two classes share one row.
        weight = constant.weight.index_copy(1, rows, torch.tensor(estimator.coef_.T).float())
        path.append(Linear(weight, constant.bias.index_copy(0, rows, torch.tensor(estimator.intercept_).float())))
    return path


def discriminant_path(inputs: Tensor, target: Tensor, classes: int) -> list[Linear]:
    """Linear discriminant analysis. scikit-learn's takes a covariance per class, which is slow with many classes.

    Its logits are far too large with many features, so they are scaled to a median lead of at most 5.
    """
    counts = target.bincount(minlength=classes)
    means = inputs.new_zeros(classes, inputs.shape[1]).index_add_(0, target, inputs) / counts.clamp_min(1).unsqueeze(1)
    within = (inputs - means[target]) / len(inputs) ** 0.5
    variances, axes = _principal_axes(within)
    along, mean_variance = axes.T @ means.T, within.square().sum(0).mean().clamp_min(1e-3)
    path = []
    for shrinkage in _DISCRIMINANT_SHRINKAGES:
        floor = shrinkage * mean_variance
        weight = means.T / floor + axes @ (along * (1 / ((1 - shrinkage) * variances + floor) - 1 / floor).unsqueeze(1))
        bias = (counts.clamp_min(1) / len(inputs)).log() - (means.T * weight).sum(0) / 2
        best, second = (inputs @ weight + bias).topk(2).values.T
        scale = min(1.0, 5 / float((best - second).median().clamp_min(1e-6)))
        path.append(Linear(scale * weight, scale * bias + ABSENT * (counts == 0)))
    return path


def _principal_axes(centred: Tensor) -> tuple[Tensor, Tensor]:
    """The eigenvalues and eigenvectors of centredᵀ·centred. With few rows, those of eigenvalue 0 are left out."""
    if len(centred) < centred.shape[1]:
        _, singular, right = torch.linalg.svd(centred, full_matrices=False)
        return singular.square(), right.T
    variances, axes = torch.linalg.eigh((centred.T @ centred).double())
    return variances.clamp_min(0).float(), axes.float()
