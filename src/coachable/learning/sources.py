"""Fitting a correction for each source of cases from its decided ones. docs/methods.md gives the equations."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.fitted import Fitted
from coachable.asking.gains import Gain, Gains
from coachable.belief.joint import JointPosterior
from coachable.belief.linear import Linear
from coachable.belief.novelty import FALSE_ALARMS, Novelty
from coachable.belief.sources import Sources, log_distances, normalised, source_of
from coachable.belief.stacking import Stack
from coachable.learning.linear import Design, as_columns

_HOME_CASES = 600
"""So many training cases, and as many validation cases, keep a correction at home from undoing what is known."""
_MOST_LABELS = 2000
_NOISE = 0.3
"""Of a label, as a share of the variance that the Gaussian process can explain. Many labels move it from here."""
_START = 0.25
"""The standard deviation that the earlier outputs are scaled to, as the process's mean."""
_SHARPNESS = 6.0
"""Takes the process's scores, which lie near 0 and 1, to the size of logits."""


@dataclass(frozen=True)
class Decided:
    """Cases that came after training."""

    cases: EncodedCases
    weights: Tensor  # [N] of the label; 0 where there is none
    batches: np.ndarray  # [N] cases that came together have one number


@dataclass(frozen=True)
class _Correction:
    keep: Tensor  # [K, K]
    added: Linear
    left_out: Tensor  # [N, K] the outputs for each case when its group is left out


@torch.no_grad()
def fit_sources(
    fitted: Fitted, design: Design, train: EncodedCases, val: EncodedCases, new: Decided
) -> tuple[Sources, Gains]:
    """The corrections, and what each gains. One that gains nothing is left out. `fitted` has no sources."""
    assert fitted.joint and fitted.novelty
    novelty, outputs = fitted.novelty.to(torch.device("cpu")), fitted.network.schema.outputs
    is_new_class = torch.zeros(outputs, dtype=torch.bool) if outputs == 1 else ~fitted.joint.members.is_trained.cpu()
    stages = novelty.whitened(torch.tensor(new.cases.features))
    is_usual = np.ones(len(new.cases), dtype=bool)  # A new class looks unfamiliar, but is no new source.
    if outputs > 1:
        is_usual = ~(is_new_class[torch.tensor(new.cases.target)] & (new.weights > 0)).numpy()
    centres = _centres(novelty, torch.tensor(new.cases.features[is_usual]), new.batches[is_usual])
    source = source_of(centres, torch.cat(stages, 1))

    rows = (new.weights > 0).nonzero().squeeze(1)[-_MOST_LABELS:]
    parts = [
        new.cases.take(rows.numpy()),
        val.sample(_HOME_CASES),
        train.sample(_HOME_CASES * bool((source[rows] == 0).any())),
    ]
    cases, part = EncodedCases.joined(parts), torch.arange(3).repeat_interleave(torch.tensor([*map(len, parts)]))
    weights = torch.cat([new.weights[rows], torch.ones(len(cases) - len(rows))])
    source_of_case = source_of(centres, torch.cat(novelty.whitened(torch.tensor(cases.features)), 1))

    before, target = normalised(_pooled(fitted, cases)), torch.tensor(cases.target)
    after, scored, corrections, is_taken = before.clone(), weights * (part < 2), [], []
    for index in range(len(centres)):
        here = (source_of_case == index).nonzero().squeeze(1)
        temperature = _temperature(before[here], target[here], scored[here] * bool(index))
        found = _tempered(design, before[here], temperature)
        is_taken.append(False)
        if (is_new := part[here] == 0).any():
            own = cases.take(here.numpy())
            population = new.cases.take(np.flatnonzero(source == index)) if index else None
            tried = _fit(design, own, before[here], temperature, weights[here], scored[here], is_new_class, population)
            adds_class = outputs > 1 and bool(is_new_class[target[here]].any())
            is_taken[-1] = adds_class or _gains(found.left_out, tried.left_out, target[here], scored[here], is_new)
            found = tried if is_taken[-1] else found
        after[here] = found.left_out
        corrections.append(found)

    def gain(name: str, is_counted: Tensor) -> Gain:
        first, last = (_figure(fitted, own[is_counted], target[is_counted]) for own in (before, after))
        return Gain(name=name, labels=int(is_counted.sum()), before=first, after=last)

    is_new_at = [(source_of_case == index) & (part == 0) for index in range(len(centres))]
    names = {
        i: f"New source {i}" if i else "New cases like the training data"
        for i, own in enumerate(is_new_at)
        if own.any()
    }
    gains = Gains(
        metric="accuracy" if outputs > 1 else "rmse",
        new=tuple(gain(name, is_new_at[index]) for index, name in names.items()),
        home=gain("Validation cases", part == 1),
        not_taken=tuple(name for index, name in names.items() if not is_taken[index]),
    )
    added = [own.added for own in corrections]
    sources = Sources(
        centres,
        *_spreads(novelty, stages, centres, source),
        labels=torch.stack([weights[own].sum() for own in is_new_at]),
        errors=torch.stack([(_mistakes(after[own], target[own]).sum() + 1) / (own.sum() + 1) for own in is_new_at]),
        keep=torch.stack([own.keep for own in corrections]),
        probe=design.on_features(
            Linear(torch.cat([own.weight for own in added], 1), torch.cat([own.bias for own in added]))
        ),
    )
    return sources.to(fitted.network.device), gains


def _centres(novelty: Novelty, features: Tensor, batches: np.ndarray) -> Tensor:
    """Home's, and one for each batch whose cases lie apart from all sources so far, [S, D]."""
    from scipy.stats import binom

    whitened = torch.cat(novelty.whitened(features), 1)
    members = [whitened[:0]]
    for batch in np.unique(batches):
        own, points = features[batches == batch], whitened[batches == batch]
        if (is_away := novelty.scores(own) > 1).sum() < 2 or binom.sf(int(is_away.sum()) - 1, len(own), 0.05) > 0.01:
            if not novelty.drift(own):
                continue
            is_away[:] = True
        # The unfamiliar cases show where the source lies. All on that side of home then give its centre.
        points = points[source_of(torch.stack([0 * points[0], points[is_away].mean(0)]), points) == 1]
        distances = [float((points.mean(0) - other.mean(0)).norm()) for other in members[1:]]
        if distances and min(distances) < points.mean(0).norm() / 2:
            nearest = 1 + int(np.argmin(distances))
            members[nearest] = torch.cat([members[nearest], points])
        elif len(points):
            members.append(points)
    return torch.stack([whitened.new_zeros(whitened.shape[1]), *(points.mean(0) for points in members[1:])])


def _spreads(novelty: Novelty, stages: list[Tensor], centres: Tensor, source: Tensor) -> tuple[Tensor, Tensor]:
    """Each source's typical log-distance from its centre, and the limit of the familiar, both [S, J]."""
    typical, limit = novelty.typical.repeat(len(centres), 1), novelty.limit.repeat(len(centres), 1)
    distances = log_distances(stages, centres[source])
    for index in range(1, len(centres)):
        if (count := int((source == index).sum())) > 2:
            own = distances[source == index] + np.log(count / (count - 1))  # As if each were left out of the centre.
            typical[index] = own.median(0).values
            reach = 1.5 * (own.quantile(1 - FALSE_ALARMS, 0) - typical[index])
            limit[index] = typical[index] + reach.maximum(novelty.limit - novelty.typical)
    return typical, limit


def _pooled(fitted: Fitted, cases: EncodedCases) -> Tensor:
    posteriors = (state.posterior for state, _, _ in cases.batches(fitted.belief()))
    return torch.cat([own.pooled.cpu() for own in posteriors if isinstance(own, JointPosterior)])


def _fit(
    design: Design,
    cases: EncodedCases,
    before: Tensor,
    temperature: Tensor,
    weights: Tensor,
    scored: Tensor,
    is_new_class: Tensor,
    population: EncodedCases | None,
) -> _Correction:
    """A Gaussian process with a linear kernel gives scores, and stacking weighs them against the outputs `before`.

    At another source, whose cases are the `population`, the process starts from those outputs, without their offset.
    """
    inputs, target, groups = design(cases), torch.tensor(cases.target), cases.group_numbers
    is_number, wanted = target.is_floating_point(), as_columns(target, before.shape[1])
    centre = (inputs if population is None else design(population)).mean(0)
    known, start = (~is_new_class).float(), torch.zeros(len(is_new_class), len(is_new_class))
    if population is not None and is_number:
        start = torch.ones(1, 1)
    elif population is not None:
        start = known.diag() - known.outer(known) / known.sum()
        start *= _START / (before @ start).var(0, correction=0).sum().div(known.sum()).sqrt().clamp_min(1)
    mean = before @ start
    offset = mean.mean(0) * (not is_number)
    scores, left_out = gaussian_process(inputs - centre, wanted - (mean - offset), weights, groups)
    scores, left_out = Linear(scores.weight, scores.bias - centre @ scores.weight - offset), left_out + mean - offset

    sharpness = 1 if is_number else _SHARPNESS
    is_learnt = is_new_class & (wanted.sum(0) > 0)
    learnt, sharp = is_learnt.float(), sharpness * left_out
    terms = torch.stack(
        [before * known, sharp * known, 2 * sharp * learnt, (-_SHARPNESS * learnt).expand_as(before)], 2
    )
    base = (before * (is_new_class & ~is_learnt)).unsqueeze(1)
    share = float(temperature) / 2  # Outputs that have been sure and wrong start lower.
    prior = torch.tensor([1.0, 0, 1, 1] if population is None else [share, 1 - share, 0.5, 0])
    if is_learnt.any():  # A new class is taken to be as frequent as an average one.
        sizes = target.bincount(scored, len(known))
        scored = scored * torch.where(is_learnt, (sizes[~is_new_class].mean() / sizes).clamp_min(1), 1)[target].float()
    stack = Stack(base, terms.unsqueeze(1), target, scored)
    keep, by_scores, by_new_scores, handicap = fit = stack.fit(prior, torch.full((4,), 10.0))
    factor = sharpness * (by_scores * known + 2 * by_new_scores * learnt)
    added = Linear(scores.weight * factor, scores.bias * factor - handicap * _SHARPNESS * learnt)
    kept = (keep * known + (is_new_class & ~is_learnt)).diag() + start * factor
    return _Correction(kept, added, stack.outputs(fit)[:, 0])


def _tempered(design: Design, before: Tensor, temperature: Tensor) -> _Correction:
    """The same labels, with probabilities that fit these cases."""
    nothing = Linear(torch.zeros(int((design.scale > 0).sum()), before.shape[1]), torch.zeros(before.shape[1]))
    return _Correction(temperature * torch.eye(before.shape[1]), nothing, temperature * before)


def _temperature(before: Tensor, target: Tensor, weights: Tensor) -> Tensor:
    """The factor of the logits, at most 1, under which these labels are likeliest, [1]."""
    stack = Stack(torch.zeros_like(before).unsqueeze(1), before[:, None, :, None], target, weights)
    return torch.ones(1) if target.is_floating_point() else stack.fit(torch.ones(1), torch.ones(1)).clamp_min(0.05)


def gaussian_process(inputs: Tensor, targets: Tensor, weights: Tensor, groups: Tensor) -> tuple[Linear, Tensor]:
    """Its mean as a linear model, and its prediction for each case when that case's group is left out, [N, K].

    The kernel is linear, with a constant. The noise is the one with the least left-out error, over each case's weight.
    """
    scale, roots = inputs.square().sum(1).mean().clamp_min(1e-6), weights.sqrt().unsqueeze(1).double()
    variances, axes = torch.linalg.eigh(roots * (inputs @ inputs.T / scale + 1).double() * roots.T)
    shared = [(groups == group).nonzero().squeeze(1) for group in (groups.bincount() > 1).nonzero()]

    def solved(noise: float) -> tuple[Tensor, Tensor]:
        """The dual coefficients, and the left-out errors (Rasmussen and Williams, §5.4.2)."""
        half = roots * axes / (variances.clamp_min(0) + noise).sqrt()  # half · halfᵀ is the inverse covariance.
        dual = half @ (half.T @ targets.double())
        errors = dual / half.square().sum(1, keepdim=True)
        for rows in shared:
            errors[rows] = torch.linalg.solve(half[rows] @ half[rows].T, dual[rows])
        return dual.float(), errors.float()

    tried = {power: solved(_NOISE * 3.0**power) for power in range(-3, 5)}
    best = min(tried, key=lambda power: float(weights @ tried[power][1].square().sum(1)) * (1 + power**2 / len(inputs)))
    dual, errors = tried[best]
    return Linear(inputs.T @ dual / scale, dual.sum(0)), targets - errors


def _gains(before: Tensor, after: Tensor, target: Tensor, weights: Tensor, is_new: Tensor) -> bool:
    """Whether the new cases had mistakes, their squared error falls, and no held-out set gets more mistakes.

    Labels of a single class show no gain, since giving that label to every case would pass.
    """
    wanted = as_columns(target, before.shape[1])
    first, last = (
        (own if target.is_floating_point() else own.softmax(1)).sub(wanted).square().sum(1) for own in (before, after)
    )
    mistakes = weights * _mistakes(before, target)
    saved, is_closer = mistakes - weights * _mistakes(after, target), (weights * (first - last))[is_new].sum() > 0
    can_show = mistakes[is_new].any() and len(target.unique()) > 1
    return bool(can_show and is_closer and saved[is_new].sum() >= 0 and saved.sum() >= 0)


def _mistakes(outputs: Tensor, target: Tensor) -> Tensor:
    return (outputs[:, 0] - target).square() if target.is_floating_point() else (outputs.argmax(1) != target).float()


def _figure(fitted: Fitted, outputs: Tensor, target: Tensor) -> float:
    """The accuracy, or the root mean squared error in the target's unit."""
    mean = float(_mistakes(outputs, target).mean())
    return mean**0.5 * fitted.network.schema.target.std if target.is_floating_point() else 1 - mean
