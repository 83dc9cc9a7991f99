"""Fitting the joint belief. Training cases give its members, and their held-out predictions give all of its weights."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.fitted import Fitted
from coachable.asking.seeds import reseeded, uniform
from coachable.belief import Belief
from coachable.belief.answers import Answers
from coachable.belief.classes import ClassPosterior, input_evidence, lead
from coachable.belief.gaussian import MOST_SLOTS, Gaussian, error_covariance
from coachable.belief.joint import JointPosterior
from coachable.belief.members import COVERAGE, ERROR_RATES, MEMBERS, Joint, Members
from coachable.belief.numbers import NumberPosterior
from coachable.belief.outcomes import Outcomes
from coachable.belief.stacking import Stack, losses, minimise
from coachable.learning.folds import SEEN_WEIGHT, Folds, Representative
from coachable.learning.linear import Design
from coachable.learning.members import fit_answer_trees, fit_concept_heads, fit_members, tree_columns

PLAIN_BAYES = torch.tensor([1.0, 1, 0, 0, 0, 0, 0])
"""The weights of `TERMS` that all fitted ones are drawn towards."""
_UPPER = torch.tensor([2.0, 2, 1, 2, 2, 2, 2])
_PRIOR_CASES = 10.0
"""How firmly. A head must gain clearly, since it learns habits of the training cases that Bayes' rule does not."""
_EXPONENT = 0.5
"""That of the probe's evidence, where no held-out case is rated."""
_MOST_SCORED = 1500
_SUBSETS = 6
_MOST_NONE = 0.08
"""The prior probability of "none of these" is 2 · classes / cases, up to this."""


@dataclass(frozen=True)
class CrossFit:
    """A belief for each fold. The last is the model's, and the others predict training cases as if they were new."""

    fitted: Fitted
    folds: Folds
    joints: list[Joint]

    def beliefs(self) -> Iterator[tuple[Fitted, Tensor]]:
        """Each fold's, with the rows that it holds out."""
        for joint, (_, held_out) in zip(self.joints, self.folds.each, strict=True):
            on_device, is_last = joint.to(self.fitted.network.device), joint is self.joints[-1]
            yield replace(self.fitted, joint=on_device, reads_network=is_last), held_out

    def held_out(self, read: Callable[..., Tensor], rows: Tensor | None = None) -> Tensor:
        """Something of the posterior of each of these rows, by default all, in the fold that holds it out."""
        rows = torch.arange(len(self.folds.cases)) if rows is None else rows
        places, parts = [], []
        for fitted, held_out in self.beliefs():
            places.append(own := torch.isin(rows, held_out).nonzero().squeeze(1))
            cases = self.folds.cases.take(rows[own].numpy())
            parts += [read(state.posterior).cpu() for state, _, _ in cases.batches(fitted.belief())]
        return torch.cat(parts)[torch.cat(places).argsort()]

    def with_all(self, **values: Tensor) -> "CrossFit":
        return replace(self, joints=[replace(joint, **values) for joint in self.joints])  # type: ignore[arg-type]


@torch.no_grad()
def fit_belief(fitted: Fitted, design: Design, folds: Folds) -> CrossFit:
    """`train` and `update` both call this. The same cases and seed give the same belief."""
    network, outcomes = fitted.network, Outcomes(fitted.network.schema)
    is_number, folds = network.schema.target.is_numeric, _prepared(outcomes, folds, network.has_side_channel)
    members = fit_members(outcomes, design, folds, network.has_side_channel)
    bare = replace(fitted, novelty=None, costs=None, expert=None, sources=None)
    fit = CrossFit(bare, folds, [_unweighted(own, outcomes) for own in members])

    # What the input says.
    if not is_number:
        fit = fit.with_all(exponents=_fit_exponents(fit, outcomes))
    predictions = fit.held_out(lambda posterior: posterior.predictions).unsqueeze(1)
    start = Stack(torch.zeros_like(predictions[..., 0]), predictions, folds.target, folds.target_weights)
    prior, upper = fit.joints[-1].start, 3.0 * predictions.flatten(0, 2).any(0)
    fit = fit.with_all(start=start.fit(prior, upper))
    outputs = start.outputs(fit.joints[-1].start)
    if is_number:
        fit = _with_gaussians(fit, outputs[:, 0, 0])
        errors = (
            _cross_fitted(start, folds.fold_of, lambda rest: rest.fit(prior, upper))[:, 0, 0] - folds.target
        ).abs()
        deviation = fit.joints[-1].gaussian.covariance[-1, -1].sqrt()  # type: ignore[union-attr]
        fit = fit.with_all(margins=_conformal(errors / deviation, folds.target_weights).repeat(2))
    else:
        floor = 1e-3 + 1 / (2 + folds.target_weights.sum())
        fit = fit.with_all(floor=floor, none_of_these=_fit_none_of_these(outcomes, folds, outputs[:, 0]))
    if not np.isfinite(folds.cases.answers).any():
        return fit

    # What answers add.
    ratings = _representative(outcomes, folds, outputs)
    guesses = fit.held_out(lambda posterior: posterior.head_guesses.slots)
    heads, trees = fit_concept_heads(outcomes, folds, ratings, guesses), [own.trees for own in members]
    if trees[-1]:
        trees = [*fit_answer_trees(outcomes, folds, ratings, tree_columns(design, members[-1].linear))]
    each = zip(fit.joints, heads, trees, strict=True)
    fit = replace(fit, joints=[replace(j, members=replace(j.members, head=h, answer_trees=t)) for j, h, t in each])
    return _with_answer_weights(fit, ratings)


def _prepared(outcomes: Outcomes, folds: Folds, has_side_channel: bool) -> Folds:
    """A mistyped number is taken as the end of its scale. Without a side channel, all rests on the network."""
    lowest, highest = (end.numpy() for end in outcomes.slot_range)
    cases = replace(folds.cases, answers=folds.cases.answers.clip(lowest, highest))
    if outcomes.schema.target.is_numeric:
        cases = replace(cases, target=cases.target.clip(*outcomes.target_range))
    weights = folds.weights if has_side_channel else folds.weights.masked_fill(folds.teaches_target, SEEN_WEIGHT)
    return replace(folds, cases=cases, weights=weights)


def _unweighted(members: Members, outcomes: Outcomes) -> Joint:
    """With the prior weights: the first member alone, and Bayes' rule."""
    exponents = torch.tensor([[0.0], [_EXPONENT]]).repeat(1, outcomes.concepts)
    answers, never = PLAIN_BAYES.repeat(len(ERROR_RATES), 1), torch.tensor([-30.0, 0, 0])
    joint = Joint(members, torch.eye(len(MEMBERS))[0], exponents, answers, torch.tensor(1e-3), never, torch.ones(2))
    if outcomes.schema.target.is_numeric:
        return replace(joint, gaussian=Gaussian(torch.zeros(0, dtype=torch.long), torch.ones(1, 1), torch.ones(1, 1)))
    return joint


def _scored(weights: Tensor, cases: EncodedCases) -> tuple[Tensor, Tensor]:
    """Rows that are enough to fit a few weights, and their share of the weight. Each class gives as many as it can."""
    order = torch.tensor(np.lexsort((reseeded(cases.seeds, "scored"), -(weights > 0.5).int().numpy())))
    order = order[weights[order] > 0]
    classes = torch.tensor(cases.target)[order] if cases.target.dtype.kind == "i" else torch.zeros_like(order)
    ranks = torch.zeros_like(order)
    for own in classes.unique():
        ranks[classes == own] = torch.arange(int((classes == own).sum()))
    chosen = ranks.argsort(stable=True)[:_MOST_SCORED]
    rows, totals = order[chosen], classes.bincount(weights[order])
    return rows, weights[rows] * (totals / classes[chosen].bincount(weights[rows], len(totals)))[
        classes[chosen]
    ].float()


def _fit_exponents(fit: CrossFit, outcomes: Outcomes) -> Tensor:
    """Those under which held-out ratings are likeliest in their class. One for all concepts is each one's prior."""
    folds, prior = fit.folds, fit.joints[-1].exponents
    rows, _ = _scored(folds.weights * torch.tensor(np.isfinite(folds.cases.answers).any(1)), folds.cases)
    if not len(rows):
        return prior
    rows = rows[folds.target[rows].argsort(stable=True)]
    terms, weights = fit.held_out(ClassPosterior.evidence_terms, rows), folds.weights[rows]
    rated = outcomes.padded(outcomes.possible(Answers.of(folds.cases.answers[rows.numpy()])))
    by_fold = [folds.fold_of[rows] == index for index in range(len(folds.each))]

    def loss(exponents: Tensor) -> Tensor:
        evidence, total = input_evidence(outcomes, terms, exponents.view(2, -1).expand_as(prior)), torch.zeros(())
        for joint, own in zip(fit.joints, by_fold, strict=True):
            mixture, classes = joint.members.mixture, folds.target[rows[own]]
            assert mixture
            logs = mixture.log_likelihood(evidence[own] * rated[own], classes) - mixture.log_likelihood(
                evidence[own], classes
            )
            total = total - weights[own] @ logs
        return total

    upper = 5.0 * torch.tensor([fit.fitted.network.predicts_concepts, True])
    shared = minimise(loss, prior[:, 0], upper, steps=8) * torch.tensor([0, 1])
    shared, upper = (part.repeat_interleave(outcomes.concepts) for part in (shared, upper))
    return minimise(loss, shared, upper, steps=15).view_as(prior)


def _fit_none_of_these(outcomes: Outcomes, folds: Folds, logits: Tensor) -> Tensor:
    """A held-out case without its own class's logit stands for one of an unknown class, whose lead is smaller."""
    classes = len(folds.target.unique())
    if outcomes.schema.target.kind != "categorical" or classes < 3:
        return torch.tensor([-30.0, 0, 0])
    known, unknown = lead(logits), lead(logits.scatter(1, folds.target.unsqueeze(1), -torch.inf))

    def loss(line: Tensor) -> Tensor:
        softplus = torch.nn.functional.softplus
        return folds.target_weights @ (softplus(line[0] - line[1] * known) + softplus(line[1] * unknown - line[0]))

    intercept, slope = minimise(loss, torch.zeros(2), torch.full((2,), 20.0))
    prior = torch.tensor(min(2 * classes / len(logits), _MOST_NONE)).logit()
    return torch.stack([prior, intercept, -slope])


def _with_gaussians(fit: CrossFit, outputs: Tensor) -> CrossFit:
    """Each fold's comes from the errors in the other folds, and the model's from all."""
    folds, labels = fit.folds, Answers.of(fit.folds.cases.answers)
    numeric_first = (~fit.fitted.network.slots.numeric).cpu().int().argsort(stable=True)
    slots, target_errors = numeric_first[:MOST_SLOTS].sort().values, folds.target - outputs
    variance = max(float(folds.target_weights @ target_errors.square() / folds.target_weights.sum()), 1e-8)
    errors = (labels.values - fit.held_out(lambda posterior: posterior.means))[:, slots]
    centred = (labels.values - fit.joints[-1].members.slots.by_target.bias)[:, slots]

    def gaussian(is_used: Tensor) -> Gaussian:
        weights = (labels.known * (is_used * folds.weights).unsqueeze(1))[:, slots]
        marginal = error_covariance(centred, (weights > 0).float(), folds.target, max(variance, 1.0))
        return Gaussian(slots, error_covariance(errors, weights, target_errors, variance), marginal)

    last = len(fit.joints) - 1
    joints = [replace(j, gaussian=gaussian((folds.fold_of != i) | (i == last))) for i, j in enumerate(fit.joints)]
    return replace(fit, joints=joints)


def _representative(outcomes: Outcomes, folds: Folds, outputs: Tensor) -> Representative:
    """A case is hard if its loss is in the worst quarter. A number's strata are its thirds."""
    target, loss = folds.target, losses(outputs, folds.target)[:, 0]
    levels = 3 * target.argsort().argsort() // len(target) if target.is_floating_point() else target
    return Representative.of(outcomes.schema, folds.cases, levels.numpy(), (loss > loss.quantile(0.75)).numpy())


def _with_answer_weights(fit: CrossFit, ratings: Representative) -> CrossFit:
    folds, schema = fit.folds, fit.fitted.network.schema
    cases = replace(folds.cases, answers=ratings.answers)
    is_known = (folds.target_weights > 0) | ~folds.teaches_target
    rows, weights = _scored(ratings.weights * folds.weights * is_known, cases)
    if not len(rows):
        return fit
    # The prior gives way only as far as real ratings go.
    weights *= (folds.weights * (ratings.weights > 0) * ~ratings.is_borrowed).sum() / weights.sum()
    by_fold = [(fitted, torch.isin(rows, held_out)) for fitted, held_out in fit.beliefs()]
    order = torch.cat([own.nonzero().squeeze(1) for _, own in by_fold])
    stacks = []
    for rate in ERROR_RATES:
        drawn = cases.drawn("weights", rate, schema).take(rows.numpy())
        parts = [
            part
            for fitted, own in by_fold
            for part in answer_terms(fitted.belief(rate), drawn.take(own.nonzero()[:, 0].numpy()))
        ]
        base, terms = (torch.cat(column) for column in zip(*parts, strict=True))
        stacks.append(Stack(base, terms, folds.target[rows[order]], weights[order]))
    fit = fit.with_all(answers=torch.stack([fit_terms(stack, PLAIN_BAYES) for stack in stacks]))
    if not schema.target.is_numeric:
        return fit

    def deviation(posterior: NumberPosterior) -> Tensor:
        everything = torch.ones_like(posterior.means).unsqueeze(1)
        return posterior.deviations({"known": everything, "surprise": 0 * everything, "noise": 0 * everything})[:, 0]

    rows = rows[order]
    errors = (
        _cross_fitted(stacks[0], folds.fold_of[rows], lambda rest: fit_terms(rest, PLAIN_BAYES))[:, -1, 0]
        - folds.target[rows]
    )
    last = _conformal(errors.abs() / fit.held_out(deviation, rows), folds.weights[rows] * ~ratings.is_borrowed[rows])
    return fit.with_all(margins=torch.stack([fit.joints[-1].margins[0], last]))


def fit_terms(stack: Stack, prior: Tensor) -> Tensor:
    return stack.fit(prior, _UPPER, _PRIOR_CASES)


def answer_terms(belief: Belief, cases: EncodedCases) -> Iterator[tuple[Tensor, Tensor]]:
    """Chunk by chunk, the start and the terms under random sets of answers: [B, A, K] and [B, A, K, TERMS].

    Small sets are the most frequent, since the first answers matter most. The last set is whole.
    """
    concepts = belief.outcomes.concepts
    sizes = np.sort([*np.geomspace(1, concepts, _SUBSETS - 1), 0.7 * concepts]).round().clip(1)
    for state, answers, _ in cases.batches(belief):
        posterior = state.posterior
        assert isinstance(posterior, JointPosterior)
        ranks = (
            uniform(reseeded(state.seeds, "subsets"), _SUBSETS * concepts).reshape(-1, _SUBSETS, concepts).argsort(2)
        )
        masks, effects = torch.tensor(ranks < sizes[:, None]).to(answers.values), posterior.effects(answers)
        sums = {name: start.unsqueeze(1) + masks @ effects[name] for name, start in state.sums.items()}
        base = posterior.initial.unsqueeze(1).expand(-1, _SUBSETS, -1)
        terms = [(factor * term).expand_as(base) for factor, term in posterior.terms(sums)]
        yield base.cpu(), torch.stack(terms, 3).cpu()


def _cross_fitted(stack: Stack, fold_of: Tensor, fit: Callable[[Stack], Tensor]) -> Tensor:
    """Each case's outputs under weights that were fitted without its fold, [N, A, K]."""
    outputs = torch.empty_like(stack.base)
    for fold in fold_of.unique():
        outputs[fold_of == fold] = stack[fold_of == fold].outputs(fit(stack[fold_of != fold]))
    return outputs


def _conformal(scores: Tensor, weights: Tensor) -> Tensor:
    """The split conformal quantile of the held-out scores. Where they are too few for one, twice the normal one."""
    scores = scores[weights > SEEN_WEIGHT]
    rank = math.ceil((len(scores) + 1) * COVERAGE)
    return scores.kthvalue(rank).values if rank <= len(scores) else torch.cat([scores, torch.tensor([3.3])]).max()
