"""Fitting the joint belief. Training cases give its counts and probes, and held-out predictions all its weights."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.optimize import isotonic_regression
from torch import Tensor

from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.fitted import Fitted
from coachable.asking.seeds import reseeded, uniform
from coachable.belief.answers import Answers
from coachable.belief.joint.gaussian import Gaussian
from coachable.belief.joint.opinion import Opinion
from coachable.belief.joint.parameters import ANSWER_TERMS, COVERAGE, Joint
from coachable.belief.joint.posterior import JointBelief, JointPosterior
from coachable.belief.outcomes import Outcomes
from coachable.data.labels import is_rated
from coachable.data.textbook import textbook_slots
from coachable.learning.linear import Design, LeftOut, fit_baseline, fit_probes
from coachable.learning.mixture import fit_exponents, fit_mixture
from coachable.learning.networks import fit_concept_head
from coachable.learning.splines import with_splines
from coachable.learning.stacking import Stack, clearly_lower, cross_validated, groups_of, losses
from coachable.schema import Schema

_ENOUGH_RATED = 40
"""With fewer rated validation cases, the network's guesses at concepts cannot be judged, and go unused."""
_MANY_HELD_OUT = 500
"""On so many validation cases four weights can hardly overfit, and a smaller gain is enough to take them."""
MOST_NORMAL_SLOTS = 128
_LATE_BAYES, _NETWORK, _CONCEPT_HEAD, _HANDOVER = 1, 2, 4, 6
"""Positions among the answer terms."""
_SUBSETS = 8
_ERROR_RATES = (0.1, 0.3)
"""The weights for a fallible expert are fitted at these."""


@torch.no_grad()
def fit_joint(
    fitted: Fitted, design: Design, train: EncodedCases, val: EncodedCases, heeded: Tensor | None
) -> tuple[Joint, bool]:
    """The belief, and whether the papers' rule clearly beats it when held out. `heeded` is from `learnt_concepts`."""
    schema, rated = fitted.network.schema, val.rated()
    outcomes = Outcomes(schema)
    joint, left_out = _counted(fitted, outcomes, design, train, val)
    joint = replace(joint, heeded=heeded)

    def belief(error: float = 0.0) -> JointBelief:
        """As far as it has been fitted."""
        found = replace(fitted, joint=joint.to(fitted.network.device), novelty=None).belief(error)
        assert isinstance(found, JointBelief)
        return found

    # What the input says of the concepts, and of the target.
    joint = replace(joint, exponents=_fit_exponents(belief(), outcomes, left_out, rated, design.is_fixed))
    # A model that was chosen for having no way around its concepts is not given one.
    leans_on_probes = design.is_fixed and fitted.network.has_side_channel
    opinions = _gathered(belief(), val, lambda opinion: opinion.terms)
    start_weights, start = _fit_start(opinions, val, leans_on_probes, fitted.network.has_side_channel)
    joint = replace(joint, start_weights=start_weights)
    if schema.target.is_numeric or outcomes.is_numeric.any():
        joint = replace(joint, network_shares=_network_shares(belief(), rated, design.is_fixed))
        joint = replace(joint, gaussian=_fit_gaussian(belief(), left_out, val, design.is_fixed))
    scores = [_standard_scores(belief(), val, start, None)] if schema.target.is_numeric else []
    judged, ours, papers = val, start, opinions[:, None, :, 2]

    # What answers add.
    if len(rated) >= _ENOUGH_RATED // 2 and len(left_out.cases):
        seen, held_out = (cases.guesses(belief()).slots for cases in (left_out.cases, rated))
        head = fit_concept_head(left_out.cases, rated, seen, held_out, outcomes.slot_mask, schema.outputs)
        joint = replace(joint, concept_head=head)
        rows = torch.tensor(np.isfinite(val.answers).any(1))
        stack = answer_stack([(belief(), rated)], start[rows])
        perfect, answered = _fit_answer_weights(stack, joint.answer_weights[0])
        drawn = [(belief(rate), rated.drawn(f"weights {rate}", rate, schema, fitted)) for rate in _ERROR_RATES]
        fallible = _fit_answer_weights(answer_stack(drawn, start[rows]), joint.answer_weights[1])[0]
        weights = torch.stack([perfect, fallible])
        joint = replace(joint, answer_weights=weights, concept_head=head if weights[:, _CONCEPT_HEAD].any() else None)
        scores += [_standard_scores(belief(), rated, answered, share) for share in (0.5, 1.0) if scores]
        judged, ours = rated, torch.cat([start[rows], answered], 1)
        papers = torch.cat([papers[rows], papers[rows] + stack.terms[..., _NETWORK]], 1)
    if scores:
        joint = replace(joint, margins=_margins(scores, schema.slots / max(len(left_out.cases), 2)))
    truth = torch.tensor(judged.target)
    is_beaten = clearly_lower(losses(papers, truth).mean(1), losses(ours, truth).mean(1), groups_of(judged))
    return joint.to(fitted.network.device), is_beaten and heeded is None


def learnt_concepts(schema: Schema, train: EncodedCases) -> Tensor | None:
    """1 for each concept but those that the network saw no labels of, or few beside the others. None if it is all."""
    labels = is_rated(schema, train.with_textbook(schema).answers).sum(0)
    is_learnt = labels >= np.clip(labels.max() / 2, 2, 5 * _ENOUGH_RATED)
    return None if is_learnt.all() else torch.tensor(is_learnt).float()


def fit_expert_weights(belief: JointBelief, val: EncodedCases) -> Tensor:
    """For real raters, from their answers about validation cases. A simulated fallible expert's are the prior."""
    start = _gathered(belief, val, lambda opinion: opinion.outputs).unsqueeze(1)
    return _fit_answer_weights(answer_stack([(belief, val)], start), belief.joint.answer_weights[1].cpu())[0]


def _counted(
    fitted: Fitted, outcomes: Outcomes, design: Design, train: EncodedCases, val: EncodedCases
) -> tuple[Joint, LeftOut]:
    """All that comes from the training cases, with Bayes' rule on the probe as the first weights."""
    assert fitted.linear
    schema, cpu = outcomes.schema, torch.device("cpu")
    textbook = None if (slots := textbook_slots(schema)) is None else Answers.of(slots)
    design = with_splines(design, train, val, schema.outputs)
    probe = fit_baseline(design, train, val, schema.outputs) if design.splines else fitted.linear.to(cpu)
    probes, left_out = fit_probes(design, probe, train, textbook)
    allowed = outcomes.possible(textbook) if textbook else None
    settled = outcomes.certain(Answers.of(left_out.cases.answers))
    sizes = _classes(train).bincount(minlength=schema.outputs) + 0.01
    joint = Joint(
        probes=probes,
        mixture=fit_mixture(outcomes, settled, _classes(left_out.cases), schema.outputs, allowed),
        outcome_logs=outcomes.normalised(settled.sum(0, keepdim=True) + 0.5).log().squeeze(0),
        class_logs=(sizes / sizes.sum()).log(),
        residual_std=fitted.residual_std.to(cpu),
        exponents=torch.zeros(2, outcomes.concepts),
        start_weights=torch.eye(4)[0],
        network_shares=torch.zeros(2),
        answer_weights=_bayes(schema).repeat(2, 1),
        margins=torch.ones(3),
    )
    return joint, left_out


def _bayes(schema: Schema) -> Tensor:
    """The weights under which answers count by Bayes' rule alone."""
    weights = torch.eye(ANSWER_TERMS)
    return weights[0] + weights[_HANDOVER] * schema.target.is_numeric


def _classes(cases: EncodedCases) -> Tensor:
    target = torch.tensor(cases.target)
    return torch.zeros_like(target, dtype=torch.long) if target.is_floating_point() else target


def _gathered(belief: JointBelief, cases: EncodedCases, read: Callable[[Opinion], Tensor]) -> Tensor:
    """Something of each case's opinion, on the CPU."""
    parts = [read(_joint(state.posterior).opinion).cpu() for state, _, _ in cases.batches(belief)]
    return torch.cat(parts) if parts else torch.zeros(0)


def _joint(posterior: object) -> JointPosterior:
    assert isinstance(posterior, JointPosterior)
    return posterior


def _fit_exponents(
    belief: JointBelief, outcomes: Outcomes, left_out: LeftOut, rated: EncodedCases, is_fixed: bool
) -> Tensor:
    """On the rated validation cases; or where those are few, on left-out training cases and for the probe alone."""
    joint = belief.joint.to(torch.device("cpu"))

    def on(cases: EncodedCases, terms: Tensor) -> Tensor:
        possible = outcomes.possible(Answers.of(cases.answers))
        return fit_exponents(outcomes, joint.mixture, terms, possible, _classes(cases))

    is_well_taught = len(left_out.cases) >= 5 * _ENOUGH_RATED
    is_judged = np.zeros(outcomes.concepts, dtype=bool)
    # Where nothing is held out, the network gets half a say, if it had enough ratings to learn from.
    exponents = torch.tensor([[0.5 * is_well_taught], [0]]).repeat(1, outcomes.concepts)
    if len(rated) >= (_ENOUGH_RATED if is_fixed or is_well_taught else 2):
        exponents = on(rated, _gathered(belief, rated, Opinion.input_terms))
        is_judged = is_rated(outcomes.schema, rated.answers).sum(0) >= _ENOUGH_RATED // 4
    rows = np.flatnonzero(is_rated(outcomes.schema, left_out.cases.answers)[:, ~is_judged].any(1))
    if not is_fixed or len(rows) < 2:
        return exponents
    tilts = outcomes.tilts(left_out.residuals[rows] / joint.probes.residual_variance)
    by_probe = on(left_out.cases.take(rows), torch.stack([torch.zeros_like(tilts), tilts], 1))
    return torch.where(torch.tensor(is_judged), exponents, by_probe)


def _fit_start(opinions: Tensor, val: EncodedCases, leans_on_probes: bool, uses_probes: bool) -> tuple[Tensor, Tensor]:
    """The weights of the opinions, [N, K, 4], and the held-out outputs that they give, [N, 1, K].

    Where validation cases say little, a class is left to the probe if the features are fixed, and else to the
    network. A number is then the mean of the two, or the network's.
    """
    one_hot, target, groups = torch.eye(4), torch.tensor(val.target), groups_of(val)
    prior, probe, network = one_hot[0 if leans_on_probes else 2], opinions[:, None, :, 0], opinions[:, None, :, 2]
    if not target.is_floating_point():
        terms = opinions.unsqueeze(1) * torch.tensor([uses_probes, uses_probes, True, True])
        errors = 1 if len(groups.unique()) >= _MANY_HELD_OUT else 2
        return cross_validated(Stack(torch.zeros_like(probe), terms, target, groups), prior, errors)
    if not uses_probes:
        return prior, network
    share, outputs = fit_stack(Stack(probe, (network - probe).unsqueeze(3), target, groups), (1 + prior[2:3]) / 2)
    return torch.lerp(one_hot[0], one_hot[2], share.clamp(0, 1)), outputs


def fit_stack(stack: Stack, prior: Tensor) -> tuple[Tensor, Tensor]:
    """As `cross_validated`. A number is first put on the scale of its errors, so that its loss is in nats."""
    if not stack.target.is_floating_point():
        return cross_validated(stack, prior)
    errors = stack.outputs(prior) - stack.target.view(-1, 1, 1)
    scale = errors.square().mean(0, keepdim=True).sqrt().clamp_min(1e-3)
    base = (stack.base - stack.target.view(-1, 1, 1)) / scale
    centred = replace(stack, base=base, terms=stack.terms / scale.unsqueeze(3), target=0 * stack.target)
    weights, outputs = cross_validated(centred, prior)
    return weights, outputs * scale + stack.target.view(-1, 1, 1)


def _fit_answer_weights(stack: Stack, prior: Tensor) -> tuple[Tensor, Tensor]:
    """As `fit_stack`, but clear of two fits that suit answers which agree with the input and spoil contrary ones."""
    # The mixture's opinion of the input gains weight only along with what the answers change in it.
    basis = torch.eye(len(prior))
    basis[_LATE_BAYES, _HANDOVER] = not stack.target.is_floating_point()
    prior = torch.linalg.solve(basis, prior)
    weights, outputs = fit_stack(replace(stack, terms=stack.terms @ basis), prior)
    if weights[_CONCEPT_HEAD] < 0:  # It would push away from what the answers say.
        basis[_CONCEPT_HEAD] = 0
        weights, outputs = fit_stack(replace(stack, terms=stack.terms @ basis), prior)
    return basis @ weights, outputs


def _subset_sizes(concepts: int) -> np.ndarray:
    """Small sets are the most frequent, since the first answers matter most."""
    return np.sort([*np.geomspace(1, concepts, _SUBSETS - 2), concepts / 2, 0.8 * concepts]).round().clip(1)


def _subsets(posterior: JointPosterior, answers: Answers, seeds: np.ndarray, sizes: np.ndarray) -> dict[str, Tensor]:
    """The sums after random sets of answers of these sizes, [B, A, ·]."""
    concepts = posterior.outcomes.concepts
    ranks = uniform(reseeded(seeds, "subsets"), len(sizes) * concepts).reshape(len(seeds), len(sizes), -1).argsort(2)
    masks, effects = torch.tensor(ranks < sizes[:, None]).to(answers.values), posterior.effects(answers)
    return {name: start.unsqueeze(1) + masks @ effects[name] for name, start in posterior.start().items()}


def answer_stack(experts: Sequence[tuple[JointBelief, EncodedCases]], start: Tensor) -> Stack:
    """The same cases under random sets of each expert's answers, from their outputs without answers, [N, 1, K]."""
    by_expert = []
    for belief, cases in experts:
        parts, sizes = list[Tensor](), _subset_sizes(belief.outcomes.concepts)
        for state, answers, _ in cases.batches(belief):
            posterior, done = _joint(state.posterior), sum(map(len, parts))
            sums = _subsets(posterior, answers, state.seeds, sizes)
            parts.append(posterior.answer_terms(sums, start[done : done + len(state.seeds), 0].to(state.outputs)).cpu())
        by_expert.append(torch.cat(parts))
    terms = torch.cat(by_expert, 1)
    return Stack(start.expand(-1, terms.shape[1], -1), terms, torch.tensor(cases.target), groups_of(cases))


def _network_shares(belief: JointBelief, rated: EncodedCases, is_fixed: bool) -> Tensor:
    """The probes' errors are known on all training cases, so the network is the centre only where it is far better."""
    if belief.network.schema.target.is_numeric and not belief.network.has_side_channel:
        return torch.tensor([1.0, 0.0])
    if not belief.network.predicts_concepts or len(rated) < _ENOUGH_RATED:
        return torch.tensor([float(belief.network.predicts_concepts and not is_fixed), 0])
    labels, probe = Answers.of(rated.answers), _gathered(belief, rated, lambda opinion: opinion.slot_means)
    difference = labels.known * (torch.tensor(rated.predicted(belief.network)) - probe)
    errors = labels.known * (labels.values - probe)
    share = float(((difference * errors).sum() / difference.square().sum().clamp_min(1e-9)).clamp(0, 1))
    is_far_better = (errors - share * difference).square().sum() < 0.75 * errors.square().sum()
    return torch.tensor([share, 0] if is_far_better or not is_fixed else [0, share])


def _fit_gaussian(belief: JointBelief, left_out: LeftOut, val: EncodedCases, is_fixed: bool) -> Gaussian:
    """From the errors on validation cases, and on left-out training cases where the probes make the guesses."""
    is_numeric = belief.network.schema.target.is_numeric
    train_weight = 1.0 if is_fixed and not belief.joint.network_shares[0] else 1e-3
    weights = torch.cat([torch.ones(len(val)), torch.full((len(left_out.cases),), train_weight)]).unsqueeze(1)
    labels = Answers.of(np.concatenate([val.answers, left_out.cases.answers]))
    guesses = torch.cat([_gathered(belief, val, lambda opinion: opinion.slot_means), left_out.slots])
    numeric_first = (~belief.network.slots.numeric).cpu().int().argsort(stable=True)
    count = len(numeric_first) if is_numeric else int(belief.network.slots.numeric.sum())
    slots = numeric_first[: min(count, MOST_NORMAL_SLOTS)].sort().values
    errors, weights = (labels.values - guesses)[:, slots], weights * labels.known[:, slots]

    target_errors, variance = torch.zeros(len(errors), 1), 1.0
    if is_numeric:
        predicted = torch.cat([_gathered(belief, val, lambda opinion: opinion.terms[:, 0, 3]), left_out.target])
        target_errors = (torch.tensor(np.concatenate([val.target, left_out.cases.target])) - predicted).unsqueeze(1)
        train_cases = train_weight * len(left_out.cases)
        squares = float(target_errors[: len(val)].square().sum()) + train_cases * left_out.target_variance
        variance = max(squares / (len(val) + train_cases), 1e-8)
    else:  # The errors within the true class. Those of the left-out cases are such already.
        probes, likely = belief.joint.probes.to(errors.device), _gathered(belief, val, lambda o: o.outputs.softmax(1))
        means = (probes.slot_means.weight + probes.residual_offsets)[:, slots]
        errors[: len(val)] -= means[torch.tensor(val.target)] - likely @ means
    truth = torch.tensor(np.concatenate([val.target, left_out.cases.target])).unsqueeze(1) * float(is_numeric)
    centred = (labels.values - belief.joint.probes.slot_mean.cpu())[:, slots]
    without_input = error_covariance(centred, truth.float(), labels.known[:, slots], 1.0)
    return Gaussian(slots, error_covariance(errors, target_errors, weights, variance), without_input)


def error_covariance(errors: Tensor, target_errors: Tensor, weights: Tensor, variance: float) -> Tensor:
    """Of slots' errors, [N, n], and the target's, [N, 1], whose variance is known from more cases.

    The slots are regressed on the target, which keeps the matrix positive definite where ratings are missing.
    """
    slopes = (weights * errors * target_errors).sum(0) / (weights * target_errors.square()).sum(0).clamp_min(1e-9)
    rest = (errors - target_errors * slopes) * (weights / weights.sum(0).clamp_min(1e-9)).sqrt()
    cases = float((weights.sum(0).square() / weights.square().sum(0).clamp_min(1e-12)).mean())
    within = rest.T @ rest
    is_unrated = (weights > 0).sum(0) < 3
    within += torch.diag(within.diagonal() * len(slopes) / max(cases, 1) + 1e-4 + 0.5 * is_unrated)
    loadings = torch.cat([slopes, torch.ones(1)])
    return torch.add(torch.block_diag(within, torch.zeros(1, 1)), loadings.outer(loadings), alpha=variance)


def _standard_scores(belief: JointBelief, cases: EncodedCases, outputs: Tensor, share: float | None) -> Tensor:
    """Held-out errors in the belief's standard deviations, with no answers or with about this share of them."""
    sizes = _subset_sizes(belief.outcomes.concepts) * (share is not None)
    column = int(np.abs(sizes - (share or 0) * belief.outcomes.concepts).argmin())
    deviations = []
    for state, answers, _ in cases.batches(belief):
        posterior = _joint(state.posterior)
        deviations.append(posterior.deviations(_subsets(posterior, answers, state.seeds, sizes))[:, column].cpu())
    return torch.div((outputs[:, column, 0] - torch.tensor(cases.target)).abs(), torch.cat(deviations))


def _margins(scores: list[Tensor], slots_per_case: float) -> Tensor:
    """Split conformal quantiles, pooled where they would rise, so that no answer ever widens an interval.

    Without rated validation cases, they are widened for the uncertainty of the covariance.
    """

    def quantile(values: Tensor) -> float:
        rank = math.ceil((len(values) + 1) * COVERAGE)
        return float(values.kthvalue(rank).values) if rank <= len(values) else 1.5 * max(float(values.max()), 1.645)

    margins = [quantile(values) for values in scores]
    if len(margins) == 1:
        return torch.full((3,), margins[0] * (1 + slots_per_case / 2))
    return torch.tensor(isotonic_regression(margins, increasing=False).x.tolist())
