"""Linear models on the features: the baseline that every result is set beside, and the belief's probes."""

import warnings
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from coachable.asking.encoded_cases import EncodedCases
from coachable.belief.answers import Answers
from coachable.belief.joint.parameters import Probes
from coachable.belief.tensors import Linear, Probe, Roots, Splines, regressors
from coachable.errors import InputError
from coachable.features.encoder import Encoder
from coachable.learning.stacking import clearly_lower
from coachable.model.model import Model
from coachable.nn import ConceptNetwork

_MOST_CASES = 20_000
_MOST_WORK = 2**32
"""Cases × features × classes. A logistic regression on more takes a sample of the cases."""
_MOST_DISCRIMINANT_FEATURES = 4096
_FARTHEST = 2.5
"""In standard deviations, of a pooled activation."""
_ABSENT = -15.0
"""The logit of a class that no training case has."""
_RIDGE_PENALTIES = np.logspace(-2, 6, 17).tolist()
_SPARED = 1e4
"""A column of this scale escapes even the largest of those penalties."""
_SHRINKAGE = 0.2
"""Of the discriminant's covariance towards the identity, with as many features as half the cases or more."""


@dataclass(frozen=True)
class Design:
    """The standardised features that linear models read. They are on the CPU."""

    roots: Roots | None
    mean: Tensor
    scale: Tensor
    """Zero for a feature that is not read."""
    is_fixed: bool
    """Whether the features did not learn from the training cases, so that leaving a case out makes it new."""
    early: int = 0
    """So many leading features come from the stages that a change of colour or focus moves most."""
    are_measurements: bool = False
    splines: Splines | None = None

    @classmethod
    def of(cls, encoder: Encoder, network: ConceptNetwork, train: EncodedCases) -> Self:
        """Measurements themselves; else the network's features, or all stages with an equal say, if that is better."""
        train, is_fixed = train.sample(5000), encoder.frozen or bool(encoder.passthrough)
        features = torch.tensor(train.features)
        roots = None
        if encoder.frozen and encoder.pretrained and features.min() >= 0:
            std, mean = torch.std_mean(features.sqrt(), 0)
            roots = Roots(mean - _FARTHEST * std, mean + _FARTHEST * std)
            features = roots(features)
        std, mean = features.std(0), features.mean(0)
        floor = 0.1 * float(std[std > 0].median()) if std.any() and not encoder.passthrough else 0.0
        scale = 1 / torch.where(std > 0, std.clamp_min(floor), 1)
        read = torch.zeros_like(scale)
        read[slice(encoder.width, None) if encoder.passthrough else network.used] = 1
        early = encoder.early_width * network.has_side_channel
        plain = cls(roots, mean, scale * read, is_fixed, early, are_measurements=bool(encoder.passthrough))
        if len(widths := torch.tensor(encoder.stage_widths)) == 1:
            return plain
        read[: encoder.width] = (widths.float().mean() / widths).sqrt().repeat_interleave(widths)
        designs = [plain, replace(plain, scale=scale * read)]
        wanted = as_columns(torch.tensor(train.target), network.schema.outputs)
        return min(designs, key=lambda design: float((ridge(design(train), wanted)[1] - wanted).square().sum()))

    def __call__(self, cases: EncodedCases) -> Tensor:
        read = regressors(torch.tensor(cases.features), self.roots, self.splines)
        return ((read - self.mean) * self.scale)[:, self.scale > 0]

    @property
    def width(self) -> int:
        return int((self.scale > 0).sum())

    def late(self) -> Self | None:
        """Without the early stages. None if it reads none of them anyway."""
        is_late = torch.arange(len(self.scale)) >= self.early
        return replace(self, scale=self.scale * is_late) if self.scale[: self.early].any() else None

    def on_features(self, model: Linear) -> Probe:
        """The same model, reading all of the features as the encoder gives them."""
        weight = torch.zeros(len(self.scale), len(model.bias))
        weight[self.scale > 0] = model.weight * self.scale[self.scale > 0].unsqueeze(1)
        return Probe(weight, model.bias - self.mean @ weight, self.roots, self.splines)


def as_columns(target: Tensor, outputs: int) -> Tensor:
    """The number, or the class one-hot, [N, K]."""
    return target.unsqueeze(1) if target.is_floating_point() else F.one_hot(target, outputs).float()


def baseline_outputs(model: Model, cases: EncodedCases) -> Tensor | None:
    """The linear baseline's logits or standardised target, [N, K].

    A model folder of version 1 holds none. It is then fitted now, or is None if the training table is gone.
    """
    if (linear := model.fitted.linear) is None:
        try:
            train, val = (model.encode(model.split(name)) for name in ("train", "val"))
        except InputError:
            return None
        linear = fit_baseline(Design.of(model.encoder, model.network, train), train, val, model.schema.outputs)
    return linear.to(torch.device("cpu"))(torch.tensor(cases.features))


def fit_baseline(design: Design, train: EncodedCases, val: EncodedCases, outputs: int) -> Probe:
    """Ridge regression for a number, else logistic regression."""
    train = train.sample(min(_MOST_CASES, max(2 * outputs, _MOST_WORK // (design.width * outputs))))
    target = torch.tensor(train.target)
    if target.is_floating_point():
        return design.on_features(ridge(design(train), target.unsqueeze(1))[0])
    return design.on_features(logistic(design(train), target, design(val), torch.tensor(val.target), outputs))


@dataclass(frozen=True)
class LeftOut:
    """What the probes say of rated training cases when each is left out of their fit."""

    cases: EncodedCases
    residuals: Tensor  # [N, S] given the true target
    slots: Tensor  # [N, S] from the features alone
    target: Tensor  # [N] a numeric target from the features alone
    target_variance: float
    """Of that prediction's error, over all training cases."""


@dataclass(frozen=True)
class SlotModel:
    """slots ≈ by_target(target) + by_features(features) + target · offsets, with the target as columns."""

    by_target: Linear
    by_features: Linear
    offsets: Tensor  # [K, S]
    variance: Tensor  # [S] of the slots
    errors: Tensor  # [N, S] of `by_target`
    left_out: Tensor  # [N, S] the guess at those errors when the case is left out
    residuals: Tensor  # [N, S] the features' part of that guess

    def __call__(self, features: Tensor, target: Tensor) -> Tensor:
        return self.by_target(target) + self.by_features(features) + target @ self.offsets


def fit_slots(features: Tensor, given: Tensor, labels: Answers, textbook: Answers | None) -> SlotModel:
    """From rated cases and their targets as columns, [N, K]. A textbook counts as one more case of each class."""
    values, known, targets = labels.values, labels.known, given
    if textbook:
        values, known = torch.cat([values, textbook.values]), torch.cat([known, textbook.known])
        targets = torch.cat([given, torch.eye(given.shape[1])])
    mean = values.sum(0) / known.sum(0).clamp_min(1)
    variance = ((known * (values - mean).square()).sum(0) + 0.25) / (known.sum(0) + 1)
    by_target = Linear(targets.T @ (known * (values - mean)) / (targets.square().T @ known + 0.3), mean)

    errors, outputs = labels.known * (labels.values - by_target(given)), given.shape[1]
    weight, bias = torch.zeros(features.shape[1] + outputs, len(mean)), torch.zeros_like(mean)
    left_out, residuals = torch.zeros_like(errors), torch.zeros_like(errors)
    is_rare = labels.known.sum(0) < len(errors) / 2
    for slots in (~is_rare, is_rare):  # A concept that was added later is fitted on the few cases that have it.
        if len(rows := labels.known[:, slots].any(1).nonzero()) < 2:
            continue
        # A missing rating takes its class's mean, and the known ones stand for it.
        scaled = errors[rows, slots] * len(rows) / labels.known[:, slots].sum(0).clamp_min(1)
        # With the target's columns, leaving a case out also takes it from its class's mean. The features do the rest.
        spared = _SPARED * given[rows[:, 0]]
        fit, left_out[rows, slots] = ridge(torch.cat([features[rows[:, 0]], spared], 1), scaled)
        weight[:, slots], bias[slots] = fit.weight, fit.bias
        residuals[rows, slots] = left_out[rows, slots] - ridge(spared, scaled)[1]
    by_features, offsets = Linear(weight[:-outputs], bias), _SPARED * weight[-outputs:]
    return SlotModel(by_target, by_features, offsets, variance, errors, left_out, residuals)


def fit_probes(
    design: Design, baseline: Probe, train: EncodedCases, textbook: Answers | None
) -> tuple[Probes, LeftOut]:
    """All labels teach the target. The rated cases tie the slots to the target, and the rest to the features."""
    rated = train.rated().sample(_MOST_CASES)
    labels, outputs = Answers.of(rated.answers), len(baseline.bias)
    target, features = torch.tensor(rated.target), design(rated)
    given = as_columns(target, outputs)
    model = fit_slots(features, given, labels, textbook)
    slots = model.by_target(given) + model.left_out

    sample = train.sample(_MOST_CASES)
    discriminant, fallback, predicted, target_variance = baseline, None, torch.zeros(len(rated)), 1.0
    if target.is_floating_point():
        unrated = sample.take(np.flatnonzero(~np.isfinite(sample.answers).any(1)))
        truth = torch.cat([target, torch.tensor(unrated.target)])
        everyone = ridge(torch.cat([features, design(unrated)]), truth.unsqueeze(1))[1].squeeze(1)
        predicted, target_variance = everyone[: len(rated)], float((everyone - truth).square().mean())
        slots = slots + (predicted - target).unsqueeze(1) * (model.by_target.weight + model.offsets)
    elif design.width <= _MOST_DISCRIMINANT_FEATURES:
        discriminant = _fit_discriminant(design, sample, outputs)
        fallback = _fit_discriminant(late, sample, outputs) if (late := design.late()) else None
    probes = Probes(
        target=baseline,
        discriminant=discriminant,
        slot_means=model.by_target,
        slot_residuals=design.on_features(model.by_features),
        residual_offsets=model.offsets,
        residual_variance=(model.errors.square().sum(0) + 0.25) / (labels.known.sum(0) + 1) + 0.01,
        slot_mean=model.by_target.bias,
        slot_variance=model.variance,
        fallback=fallback,
    )
    return probes, LeftOut(rated, model.residuals, slots, predicted, target_variance)


def _fit_discriminant(design: Design, cases: EncodedCases, classes: int) -> Probe:
    return design.on_features(linear_discriminant(design(cases), torch.tensor(cases.target), classes))


def ridge(inputs: Tensor, targets: Tensor) -> tuple[Linear, Tensor]:
    """With the penalty that has the least leave-one-out error, and those leave-one-out predictions, [N, outputs]."""
    input_mean, target_mean = inputs.double().mean(0), targets.double().mean(0)
    centred, wanted = inputs - input_mean, targets - target_mean
    if len(centred) < centred.shape[1]:
        left, singular, right = torch.linalg.svd(centred, full_matrices=False)
        variances, axes, scores = singular.square(), right.T, left * singular
    else:  # This way is several times faster.
        variances, axes = torch.linalg.eigh(centred.T @ centred)
        scores = centred @ axes
    moments, squares = scores.T @ wanted, scores.square()

    def errors(penalty: float) -> Tensor:
        inverse = 1 / (variances + penalty)
        leverage = squares @ inverse + 1 / len(centred)
        fitted: Tensor = scores @ (inverse.unsqueeze(1) * moments)
        return torch.div(wanted - fitted, (1 - leverage).clamp_min(1e-12).unsqueeze(1))

    best = min(reversed(_RIDGE_PENALTIES), key=lambda penalty: float(errors(penalty).square().sum()))
    weight = axes @ (moments / (variances + best).unsqueeze(1))
    return Linear(weight.float(), (target_mean - input_mean @ weight).float()), targets - errors(best).float()


def logistic(inputs: Tensor, target: Tensor, val_inputs: Tensor, val_target: Tensor, classes: int) -> Linear:
    """scikit-learn's, at its usual C = 1 unless validation cases clearly favour a stronger penalty."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    estimator, fits = LogisticRegression(warm_start=True, tol=1e-3, max_iter=60), []
    for c in (0.01, 0.1, 1.0):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            estimator.set_params(C=c, tol=min(1e-3, 0.1 / len(inputs))).fit(inputs.numpy(), target.numpy())
        weight, bias = torch.zeros(inputs.shape[1], classes), torch.full((classes,), _ABSENT)
        seen = torch.tensor(estimator.classes_)
        bias[seen], rows = 0, seen[-len(estimator.intercept_) :]  # Two classes share one row.
        weight[:, rows], bias[rows] = (
            torch.tensor(estimator.coef_.T).float(),
            torch.tensor(estimator.intercept_).float(),
        )
        fits.append(Linear(weight, bias))
    losses = [F.cross_entropy(fit(val_inputs), val_target, reduction="none") for fit in fits]
    best = min(range(len(fits)), key=lambda index: float(losses[index].sum()))
    return fits[best] if clearly_lower(losses[best], losses[-1], errors=1) else fits[-1]


def linear_discriminant(inputs: Tensor, target: Tensor, classes: int) -> Linear:
    """Its logits are scaled down to the usual size of a logistic regression's where the classes lie far apart."""
    counts = target.bincount(minlength=classes)
    means = inputs.new_zeros(classes, inputs.shape[1]).index_add_(0, target, inputs) / counts.clamp_min(1).unsqueeze(1)
    within = inputs - means[target]
    covariance = (within.T @ within).double() / len(inputs)
    shrinkage = _SHRINKAGE * min(1.0, 2 * inputs.shape[1] / len(inputs))
    covariance = (1 - shrinkage) * covariance + shrinkage * torch.eye(
        len(covariance)
    ) * covariance.diag().mean().clamp_min(1e-3)
    weight = torch.linalg.solve(covariance, means.T.double()).float()
    bias = (counts.clamp_min(1) / len(inputs)).log() - (means.T * weight).sum(0) / 2
    best, second = (inputs @ weight + bias).topk(2).values.T
    scale = min(1.0, 5 / float((best - second).median().clamp_min(1e-6)))
    return Linear(scale * weight, torch.where(counts > 0, scale * bias, scale * bias + _ABSENT))
