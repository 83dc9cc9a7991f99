"""Bends, steps and interactions of measurements, as further columns for the linear probes.

They are found as in multivariate adaptive regression splines (Friedman, 1991), but from ramps, which level off at both
ends. Shapes: N cases, M candidate ramps, P parents, R responses.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from coachable.asking.encoded_cases import EncodedCases
from coachable.belief.answers import Answers
from coachable.belief.tensors import Splines
from coachable.learning.linear import Design, as_columns, fit_baseline
from coachable.learning.stacking import clearly_lower, groups_of, losses

_STEPS = (4, 16, 64)
"""Cross-validation picks one of these limits, or no term at all."""
_FOLDS = 3
_FEWEST_CASES, _MOST_CASES = 60, 3000
_MOST_KNOTS, _MOST_NUMBERS = 11, 2**23
"""A wide table gets fewer knots per column, so that N × M stays within the latter."""
_MOST_RESPONSES = 32
_MOST_PAIRED = 30
"""Up to this many columns, two may interact although neither matters alone."""
_PENALTY = 1.5
"""A term's χ² must reach this multiple of the logarithm of the number of candidates."""


def with_splines(design: Design, train: EncodedCases, val: EncodedCases, outputs: int) -> Design:
    """The design as it is, unless further terms clearly predict the target better in cases that did not choose them."""
    if not design.are_measurements:
        return design
    train = train.sample(_MOST_CASES)
    folds = (groups := groups_of(train)).numpy() % _FOLDS
    if np.bincount(folds, minlength=_FOLDS).min() < _FEWEST_CASES // _FOLDS:
        return design
    if len(designs := _designs(design, train, outputs)) == 1:
        return design
    held_out = torch.zeros(len(designs), len(train))
    for fold in range(_FOLDS):
        seen, unseen = (train.take(np.flatnonzero(rows)) for rows in (folds != fold, folds == fold))
        if np.ptp(seen.target) == 0:
            return design
        features, target = torch.tensor(unseen.features), torch.tensor(unseen.target)
        for size, own in enumerate(_designs(design, seen, outputs)[: len(designs)]):
            predicted = fit_baseline(own, seen, val, outputs)(features)
            held_out[size:, folds == fold] = losses(predicted.unsqueeze(1), target).squeeze(1)
    best = int(held_out.sum(1).argmin())
    return designs[best] if clearly_lower(held_out[best], held_out[0], groups, errors=1) else design


def _designs(design: Design, cases: EncodedCases, outputs: int) -> list[Design]:
    """The plain one, and then one for each limit that adds terms."""
    features, columns = torch.tensor(cases.features), design.scale.nonzero().squeeze(1)
    if 2 * len(columns) > len(cases):  # A linear fit then leaves too little to judge a term by.
        return [design]
    ramps = _ramps(features, columns)
    steps = forward_selection(design(cases), ramps(features), _responses(cases, outputs), _first_parents(ramps))
    designs = [design]
    for limit in sorted({min(limit, len(steps)) for limit in _STEPS} - {0}):
        # A product brings its two factors along. Ramp 0 is the constant.
        pairs = {tuple(sorted(pair)) for a, b in steps[:limit] for pair in ((a, b), (0, a), (0, b))} - {(0, 0)}
        chosen = torch.tensor(sorted(pairs))
        splines = Splines(ramps.columns[chosen, 0], ramps.slopes[chosen, 0], ramps.offsets[chosen, 0])
        std, mean = torch.std_mean(splines(features), 0)
        mean, scale = torch.cat([design.mean, mean]), torch.cat([design.scale, 1 / std.clamp_min(0.01)])
        designs.append(replace(design, splines=splines, mean=mean, scale=scale))
    return designs


def _ramps(features: Tensor, columns: Tensor) -> Splines:
    """The constant 1, and then one between each two quantiles of each column."""
    knots = int(np.clip(math.sqrt(2 * _MOST_NUMBERS / len(features) / len(columns)), 2, _MOST_KNOTS))
    quantiles = features[:, columns].quantile(torch.linspace(0.01, 0.99, knots), 0).round(decimals=3)
    ends = [torch.combinations(own.unique()) for own in quantiles.T]
    low, high = torch.cat(ends).T
    column = columns.repeat_interleave(torch.tensor([len(own) for own in ends]))
    parts = ((columns[:1], column), (torch.zeros(1), 1 / (high - low)), (torch.ones(1), low / (low - high)))
    return Splines(*(torch.cat(part).unsqueeze(1) for part in parts))


def _first_parents(ramps: Splines) -> list[int]:
    """The constant, and in a narrow table the widest ramp of each column."""
    slopes, columns = ramps.slopes[1:, 0], ramps.columns[1:, 0]
    widest = [1 + int(slopes.where(columns == column, torch.inf).argmin()) for column in columns.unique()]
    return [0, *widest] if len(widest) <= _MOST_PAIRED else [0]


def _responses(cases: EncodedCases, outputs: int) -> Tensor:
    """The target, and the slots that most cases have ratings of; or the principal components, if those are many."""
    labels = Answers.of(cases.answers)
    slots = labels.known * (labels.values - labels.values.sum(0) / labels.known.sum(0).clamp_min(1))
    responses = torch.cat([as_columns(torch.tensor(cases.target), outputs), slots[:, labels.known.mean(0) > 0.5]], 1)
    responses = (responses - responses.mean(0)) / responses.std(0).clamp_min(1e-6)
    if responses.shape[1] <= _MOST_RESPONSES:
        return responses
    components: Tensor = torch.linalg.svd(responses, full_matrices=False).U
    return components[:, :_MOST_RESPONSES] * math.sqrt(len(responses))


def forward_selection(inputs: Tensor, ramps: Tensor, responses: Tensor, parents: list[int]) -> list[tuple[int, int]]:
    """Pairs of ramps, [N, M], whose products lower the squared error of a linear fit most, one after the other.

    The first of a pair is one of `parents` or a ramp that was chosen before. The responses have the variance 1.
    """
    left, singular, _ = torch.linalg.svd(torch.cat([ramps[:, :1], inputs], 1), full_matrices=False)
    basis = left[:, singular > 1e-4 * singular[0]]  # Orthonormal, of all that is in the fit.
    residuals, parents, steps = responses - basis @ (basis.T @ responses), list(parents), list[tuple[int, int]]()

    def products(factors: list[int], vectors: Tensor) -> Tensor:
        """The inner product of each factor × ramp with each vector, [P, M, vectors]."""
        return torch.stack([ramps.T @ (ramps[:, factor, None] * vectors) for factor in factors])

    def lengths(factors: list[int]) -> tuple[Tensor, Tensor]:
        """The squared length of each factor × ramp, and of its part outside the fit, [P, M]."""
        whole = ramps[:, factors].square().T @ ramps.square()
        return whole, whole - torch.cat([products([factor], basis).square().sum(2) for factor in factors])

    moments, (whole, outside) = products(parents, residuals), lengths(parents)
    while len(steps) < _STEPS[-1] and 2 * basis.shape[1] < len(basis):
        # The floors keep rounding from making a term of what the fit holds already.
        variances = (residuals.square().sum(0) / (len(basis) - basis.shape[1])).clamp_min(1e-3)
        scores = (moments.square() / variances).amax(2) / outside.maximum(1e-3 * (whole + 1))
        scores[0] += _PENALTY * math.log(len(parents))  # Single ramps are fewer than products.
        row, ramp = divmod(int(scores.argmax()), ramps.shape[1])
        if scores[row, ramp] <= _PENALTY * math.log(scores.numel()):
            break
        steps.append((parent := parents[row], ramp))
        for term in (ramps[:, ramp], ramps[:, parent], ramps[:, ramp] * ramps[:, parent]):
            for _ in range(2):  # Gram–Schmidt needs a second pass in single precision.
                term = term - basis @ (basis.T @ term)
            if term.norm() > 0.01:
                unit = (term / term.norm()).unsqueeze(1)
                along, overlaps = unit.T @ residuals, (ramps[:, parents] * unit).T @ ramps
                basis, residuals = torch.cat([basis, unit], 1), residuals - unit * along
                moments, outside = moments - overlaps.unsqueeze(2) * along, outside - overlaps.square()
        if ramp not in parents:
            parents.append(ramp)
            added = zip((moments, whole, outside), (products([ramp], residuals), *lengths([ramp])), strict=True)
            moments, whole, outside = map(torch.cat, added)
    return steps
