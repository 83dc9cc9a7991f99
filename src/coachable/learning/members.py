"""Fitting each member of the belief in every fold. Held-out cases choose its penalty, or when to stop."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from coachable.asking.encoded_cases import EncodedCases
from coachable.belief.answers import Answers
from coachable.belief.head import Perceptron, fit_heads, reference_inputs
from coachable.belief.linear import Linear, Probe, discriminant_path, ridge_path
from coachable.belief.members import Members, SlotProbe
from coachable.belief.mixture import allowed_outcomes, fit_mixture
from coachable.belief.outcomes import Outcomes
from coachable.belief.stacking import losses
from coachable.belief.trees import Trees, fit_trees
from coachable.data.textbook import textbook_slots
from coachable.learning.folds import Fold, Folds, Representative
from coachable.learning.linear import Design, as_columns, linear_path

_MOST_WORK = 2**32
"""Cases × features × classes. A linear model on more takes a sample of the cases."""
_MOST_TREE_COLUMNS = 100
_COPIES, _MOST_ROWS = 8, 24_000
"""The trees that read answers see each case so often, with other concepts blank each time."""


def fit_members(outcomes: Outcomes, design: Design, folds: Folds, has_side_channel: bool) -> list[Members]:
    """For each fold, all but the members that read answers. A plain bottleneck gets only the baseline."""
    schema, target, nothing = outcomes.schema, folds.target, [None] * len(folds.each)
    linear = _linear(design, folds, schema.outputs, linear_path)
    second: Sequence[Probe | None] = nothing
    trees: Sequence[Trees | None] = nothing
    residual_trees = trees
    if has_side_channel and design.are_measurements:
        second = _linear(design.with_splines(folds.cases), folds, schema.outputs, linear_path)
        taught = [
            Fold(seen[folds.teaches_target[seen]], held[folds.target_weights[held] > 0]) for seen, held in folds.each
        ]
        features, columns = torch.tensor(folds.cases.features), tree_columns(design, linear[-1])
        trees = _trees(features, [target] * len(taught), columns, schema.outputs, taught)
        if schema.target.is_numeric:
            left = [target - splines(features)[:, 0] for splines in second if splines]
            residual_trees = _trees(features, left, columns, 1, taught)
    elif has_side_channel and not schema.target.is_numeric:
        second = _linear(design, folds, schema.outputs, discriminant_path, temperatures=(0.25, 0.5, 1, 2, 4))

    textbook, labels = textbook_slots(schema), Answers.of(folds.cases.answers)
    allowed = allowed_outcomes(outcomes)
    settled, groups, members = outcomes.certain(labels), folds.cases.group_numbers, []
    slots = _slot_probes(design, folds, labels, schema.outputs, None if textbook is None else Answers.of(textbook))
    for fold, (seen, _) in enumerate(folds.each):
        rated, sizes, mixture = seen[labels.known[seen].any(1)], torch.ones(1), None
        if not schema.target.is_numeric:
            sizes = target[seen[folds.teaches_target[seen]]].bincount(minlength=schema.outputs) + 1e-9
            mixture = fit_mixture(outcomes, settled[rated], target[rated], groups[rated], allowed)
        overall = outcomes.normalised(settled[rated].sum(0, keepdim=True) + outcomes.normalised(allowed).sum(0) + 0.5)
        logs = (sizes / sizes.sum()).log(), overall[0].log()
        members.append(
            Members(*logs, linear[fold], slots[fold], second[fold], trees[fold], residual_trees[fold], mixture)
        )
    return members


def fit_concept_heads(outcomes: Outcomes, folds: Folds, ratings: Representative, guesses: Tensor) -> list[Perceptron]:
    """Half of their cases have every answer, and the rest have held-out guesses in some slots."""
    labels, mask = Answers.of(ratings.answers), outcomes.slot_mask
    is_taught = labels.known.amax(0)

    def partly_answered(rows: Tensor) -> Tensor:
        return (
            guesses[rows].lerp(labels.values[rows], labels.known[rows] * _random_answers(len(rows), mask)) * is_taught
        )

    splits = [(_drawn(ratings, seen, 20_000), _drawn(ratings, held_out, 500)) for seen, held_out in folds.each]
    return fit_heads(partly_answered, folds.target, outcomes.schema.outputs, splits)


def fit_reference(outcomes: Outcomes, train: EncodedCases, val: EncodedCases) -> Perceptron | None:
    """From the ratings alone to the target, as a baseline. Without rated validation cases, training cases stop it."""
    if not len(train):
        return None
    cases, seen = EncodedCases.joined([train, val]), torch.arange(len(train))
    slots, held_out = reference_inputs(Answers.of(cases.answers)), torch.arange(len(train), len(cases))
    return fit_heads(
        slots.__getitem__, torch.tensor(cases.target), outcomes.schema.outputs, [(seen, held_out if len(val) else seen)]
    )[0]


def fit_answer_trees(
    outcomes: Outcomes, folds: Folds, ratings: Representative, columns: Tensor
) -> Sequence[Trees | None]:
    features, labels = torch.tensor(folds.cases.features), Answers.of(ratings.answers)
    rows = (ratings.weights > 0).nonzero().squeeze(1)
    copies = int(np.clip(_MOST_ROWS // len(rows), 1, _COPIES))
    rows = rows.repeat(copies)
    is_given = labels.known[rows] * _random_answers(len(rows), outcomes.slot_mask) > 0
    inputs = torch.cat([features[rows], labels.values[rows].where(is_given, torch.nan)], 1)
    columns = torch.cat([columns, torch.arange(features.shape[1], inputs.shape[1])])
    splits = [Fold(*(torch.isin(rows, own).nonzero().squeeze(1) for own in fold)) for fold in folds.each]
    return _trees(
        inputs,
        [folds.target[rows]] * len(splits),
        columns,
        outcomes.schema.outputs,
        splits,
        ratings.weights[rows],
        copies,
    )


def tree_columns(design: Design, linear: Probe) -> Tensor:
    """The measurements, or in a wide table those that the linear model weighs most."""
    columns = design.scale.nonzero().squeeze(1)
    strength = linear.weight[columns].norm(dim=1) / design.scale[columns]
    return columns[strength.argsort(descending=True)[:_MOST_TREE_COLUMNS]].sort().values


def _random_answers(cases: int, slot_mask: Tensor) -> Tensor:
    """1 in the slots of random concepts, [cases, S]. Each case draws the share, which is often all or none."""
    return (torch.rand(cases, len(slot_mask)) < 1.8 * torch.rand(cases, 1) - 0.1).float() @ slot_mask


def _drawn(ratings: Representative, rows: Tensor, count: int) -> Tensor:
    """So many of these rows, each as often as it stands for cases."""
    return rows[torch.multinomial(ratings.weights[rows] + 1e-9, count, replacement=True)] if len(rows) else rows


def _linear(
    design: Design,
    folds: Folds,
    outputs: int,
    fit_path: Callable[[Tensor, Tensor, int], list[Linear]],
    temperatures: tuple[float, ...] = (1,),
) -> list[Probe]:
    inputs, copies, target, paths = design(folds.cases), design(folds.copies), folds.target, []
    most = max(2 * outputs, _MOST_WORK // (inputs.shape[1] * outputs))
    for seen, _ in folds.each:
        seen = seen[folds.teaches_target[seen]]
        seen = seen[torch.randperm(len(seen))[:most]] if len(seen) > most else seen
        is_copy = torch.isin(folds.copy_of, seen)
        path = fit_path(
            torch.cat([inputs[seen], copies[is_copy]]), target[torch.cat([seen, folds.copy_of[is_copy]])], outputs
        )
        paths.append([Linear(model.weight / t, model.bias / t) for model in path for t in temperatures])

    def loss(model: Linear, rows: Tensor) -> Tensor:
        return folds.target_weights[rows] @ losses(model(inputs[rows])[:, None], target[rows])[:, 0]

    return [design.on_features(model) for model in folds.best(paths, loss)]


def _trees(
    inputs: Tensor,
    targets: list[Tensor],
    columns: Tensor,
    outputs: int,
    splits: list[Fold],
    weights: Tensor | None = None,
    copies: int = 1,
) -> Sequence[Trees | None]:
    """Each fold stops by its held-out cases. The last takes as many rounds as the others did, and a few more."""
    if any(len(target[seen].unique()) < 2 for (seen, _), target in zip(splits, targets, strict=True)):
        return [None] * len(splits)
    weights, found, rounds = torch.ones(len(inputs)) if weights is None else weights, [], list[int]()
    for index, ((seen, held_out), target) in enumerate(zip(splits, targets, strict=True)):
        held_out = held_out if target.is_floating_point() else held_out[torch.isin(target[held_out], target[seen])]
        stop = (inputs[held_out], target[held_out]) if index < len(splits) - 1 and len(held_out) else None
        given = None if stop else round(1.2 * float(np.mean(rounds or [20])))
        sample_weights = weights[seen] / weights[seen].mean()
        trees, taken = fit_trees(inputs[seen], target[seen], sample_weights, columns, outputs, stop, given, copies)
        found.append(trees)
        rounds.append(taken)
    return found


def _slot_probes(
    design: Design, folds: Folds, labels: Answers, outputs: int, textbook: Answers | None
) -> list[SlotProbe]:
    """The rated cases tie the slots to the target. A ridge regression then reads the rest from the features."""
    inputs, given = design(folds.cases), as_columns(folds.target, outputs)
    parts = [_by_target(labels[seen], given[seen], textbook) for seen, _ in folds.each]
    errors = [labels.known * (labels.values - by_target(given)) for by_target, _ in parts]
    input_means = [
        given[seen].T @ inputs[seen] / (given[seen].square().sum(0)[:, None] + 1e-6) for seen, _ in folds.each
    ]
    weights = [torch.zeros(inputs.shape[1], labels.values.shape[1]) for _ in folds.each]
    is_rare = labels.known.sum(0) < labels.known.any(1).sum() / 2
    for slots in (~is_rare, is_rare):  # A concept that was added later is fitted on the few cases that have it.
        known, paths = labels.known[:, slots], []
        if not all(known[seen].any() for seen, _ in folds.each):
            continue
        for (seen, held_out), error, means in zip(folds.each, errors, input_means, strict=True):
            seen, held_out = seen[known[seen].any(1)], held_out[known[held_out].any(1)]
            # A missing rating takes its class's mean, and the known ones stand for it.
            wanted = error[seen][:, slots] * len(seen) / known[seen].sum(0).clamp_min(1)
            unseen = inputs[held_out] - given[held_out] @ means
            path = [model.weight for model in ridge_path(inputs[seen] - given[seen] @ means, wanted)]
            squares = [known[held_out] * (unseen @ weight - error[held_out][:, slots]).square() for weight in path]
            paths.append(
                [(weight, folds.weights[held_out] @ own.sum(1)) for weight, own in zip(path, squares, strict=True)]
            )
        for weight, (best, _) in zip(weights, folds.best(paths, lambda entry, _: entry[1]), strict=True):
            weight[:, slots] = best
    probes = []
    for (seen, _), (by_target, variance), error, means, weight in zip(
        folds.each, parts, errors, input_means, weights, strict=True
    ):
        residual_variance = (error[seen].square().sum(0) + 0.25) / (labels.known[seen].sum(0) + 1) + 0.01
        by_features = design.on_features(Linear(weight, torch.zeros_like(variance)))
        probes.append(SlotProbe(by_target, by_features, -means @ weight, residual_variance, by_target.bias, variance))
    return probes


def _by_target(labels: Answers, given: Tensor, textbook: Answers | None) -> tuple[Linear, Tensor]:
    """From the target to the slots' means; and their variances. A textbook is one more case of each class."""
    values, known = labels.values, labels.known
    if textbook:
        values, known = torch.cat([values, textbook.values]), torch.cat([known, textbook.known])
        given = torch.cat([given, torch.eye(given.shape[1])])
    count = known.sum(0)
    mean, centre = values.sum(0) / count.clamp_min(1), given.T @ known / count.clamp_min(1) * (given.shape[1] == 1)
    variance = ((known * (values - mean).square()).sum(0) + 0.25) / (count + 1)
    slopes = given.T @ (known * (values - mean)) / (given.square().T @ known - count * centre.square() + 0.3)
    return Linear(slopes, mean - (centre * slopes).sum(0)), variance
