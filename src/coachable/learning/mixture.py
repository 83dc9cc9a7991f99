"""Fitting the mixture of rating patterns, and how far the input speaks of each concept."""

from itertools import product

import torch
from torch import Tensor
from torch.nn import functional as F

from coachable.belief.joint.mixture import Mixture
from coachable.belief.joint.opinion import input_evidence
from coachable.belief.outcomes import Outcomes

_MOST_COMPONENTS = 1024
_PSEUDO_CASES = (0.3, 1.0, 3.0, 10.0, 100.0)
"""How many cases of the overall distribution may be mixed into each class's counts."""
_DOUBTS = (0.3, 0.1, 0.03)
"""How far a textbook may give way at a concept, over all its ticks. The first holds until ratings favour another."""
_SMOOTHING = (0.003, 0.01, 0.03, 0.1, 0.3)
"""How far a pattern's values may give way to those of its class."""
_NEW_SHARES = (0.003, 0.03, 0.1, 0.3)
"""The share of cases that may follow no known pattern."""
_PRIOR_CASES = 4.0
"""How firmly a concept's exponents are held to those of all concepts."""


def fit_mixture(outcomes: Outcomes, settled: Tensor, classes: Tensor, count: int, allowed: Tensor | None) -> Mixture:
    """From the rated cases' one-hot outcomes, [N, O], and their classes. Leaving cases out sets the smoothing.

    Each class has a component of independent factors, and one for each of its commonest patterns. A factor that a
    pattern leaves open, and a numeric one, follows the class.
    """
    frequencies, left_out = class_frequencies(outcomes, settled, classes, count, allowed)
    if not len(settled):
        return Mixture(torch.zeros(count, 1), outcomes.padded(frequencies).movedim(0, 2).contiguous())
    discrete = settled * ~outcomes.is_numeric[outcomes.factor_of]
    patterns, sizes = _commonest_patterns(discrete, classes, count)

    def tables(smoothing: float) -> Tensor:
        """[K, C, O]"""
        is_open = outcomes.per_factor(patterns.flatten(0, 1))[:, outcomes.factor_of].view_as(patterns) == 0
        return torch.where(is_open, frequencies.unsqueeze(1), patterns.lerp(frequencies.unsqueeze(1), smoothing))

    # The held-out likelihood of some cases: each without its own share of its pattern and of its class's counts.
    rows = torch.arange(0, len(settled), 1 + len(settled) * patterns[0].numel() // 2**23)
    cases, own = discrete[rows], classes[rows]
    others = (sizes[own] - (patterns[own] == cases.unsqueeze(1)).all(2).float()).clamp_min(0)
    shares = others / ((classes.bincount(minlength=count)[own] - 1).clamp_min(1)).unsqueeze(1)
    logs = left_out[rows].log()
    independent = (cases * logs).sum(1)
    is_set = outcomes.per_factor(patterns.flatten(0, 1))[:, outcomes.factor_of].view_as(patterns)[own]
    matches, misses = patterns[own] * cases.unsqueeze(1), (is_set - patterns[own]) * cases.unsqueeze(1)

    def by_patterns(smoothing: float) -> Tensor:
        ratios = ((1 - smoothing) / left_out[rows] + smoothing).log()
        return (matches @ ratios.unsqueeze(2)).squeeze(2) + misses.sum(2) * torch.tensor(smoothing).log()

    log_ratios = {smoothing: by_patterns(smoothing) for smoothing in _SMOOTHING}

    def likelihood(choice: tuple[float, float]) -> float:
        smoothing, new = choice
        known = (((1 - new) * shares).log() + log_ratios[smoothing]).logsumexp(1)
        rest = (1 - (1 - new) * shares.sum(1)).clamp_min(1e-6).log()
        return float((independent + torch.logaddexp(known, rest)).mean())

    smoothing, new = best = max(product(_SMOOTHING, _NEW_SHARES), key=likelihood)
    weights, components = torch.ones(count, 1), frequencies.unsqueeze(1)
    varies = bool((sizes > 0).sum(1).max() > 1)
    if varies and likelihood(best) > float(independent.mean()) + 0.02:
        known = (1 - new) * sizes / classes.bincount(minlength=count).clamp_min(1).unsqueeze(1)
        weights = torch.cat([1 - known.sum(1, keepdim=True), known], 1)
        components = torch.cat([components, tables(smoothing)], 1)
    return Mixture(weights.clamp_min(1e-30).log(), outcomes.padded(components.flatten(0, 1)).movedim(0, 2).contiguous())


def class_frequencies(
    outcomes: Outcomes, settled: Tensor, classes: Tensor, count: int, allowed: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """P(outcome | class), [K, O]; and for each case the same of its class without it, [N, O].

    The prior is the overall distribution, drawn towards the outcomes that a textbook allows each class, [K, O].
    """
    counts = settled.new_zeros(count, len(outcomes)).index_add_(0, classes, settled)
    overall = outcomes.normalised(counts.sum(0, keepdim=True) + 0.5)
    priors = [pseudo_cases * overall.expand(count, -1) for pseudo_cases in _PSEUDO_CASES]
    if allowed is not None:
        overall = outcomes.normalised((counts + outcomes.normalised(allowed)).sum(0, keepdim=True) + 0.5)
        ticks = outcomes.concept_of.bincount()[outcomes.concept_of][outcomes.factor_of]
        books = [outcomes.normalised(allowed * overall).lerp(overall, doubt / ticks) for doubt in _DOUBTS]
        priors = [pseudo_cases * book for book in books for pseudo_cases in _PSEUDO_CASES[2:]]

    def left_out(prior: Tensor) -> Tensor:
        return outcomes.normalised(counts[classes] - settled + prior[classes])

    best = max(priors, key=lambda prior: float((settled * left_out(prior).log()).sum()))
    return outcomes.normalised(counts + best), left_out(best)


def _commonest_patterns(settled: Tensor, classes: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Of each class, [K, C, O], with their numbers of cases, [K, C]. A class that has fewer is padded with zeros."""
    distinct, cases = torch.cat([classes.unsqueeze(1), settled], 1).unique(dim=0, return_counts=True)
    most = min(max(_MOST_COMPONENTS // count, 1), int(distinct[:, 0].long().bincount().max()))
    patterns, sizes = settled.new_zeros(count, most, settled.shape[1]), settled.new_zeros(count, most)
    for own in distinct[:, 0].unique().long().tolist():
        rows = (distinct[:, 0] == own).nonzero().squeeze(1)
        rows = rows[cases[rows].argsort(descending=True, stable=True)[:most]]
        patterns[own, : len(rows)], sizes[own, : len(rows)] = distinct[rows, 1:], cases[rows].float()
    return patterns, sizes


def fit_exponents(outcomes: Outcomes, mixture: Mixture, terms: Tensor, possible: Tensor, classes: Tensor) -> Tensor:
    """Those under which held-out cases' ratings, [N, O], are likeliest, given their class and `terms`, [N, 2, O]."""
    tables = mixture.tables.unflatten(2, mixture.log_weights.shape)
    by_class = [(own, (classes == own).nonzero().squeeze(1)) for own in classes.unique().tolist()]
    shared = torch.full((2, 1), 0.2, requires_grad=True)
    own_part = torch.zeros(2, outcomes.concepts, requires_grad=True)
    rated = outcomes.padded(possible)

    def log_likelihood(evidence: Tensor) -> Tensor:
        if tables.shape[3] == 1:
            return torch.mul(evidence, tables[..., 0].movedim(2, 0)[classes]).sum(2).clamp_min(1e-30).log().sum()
        total = evidence.new_zeros(())
        for own, rows in by_class:
            components = torch.einsum("nrw,rwc->nrc", evidence[rows], tables[:, :, own]).clamp_min(1e-30).log().sum(1)
            total = total + (components + mixture.log_weights[own]).logsumexp(1).sum()
        return total

    optimizer = torch.optim.LBFGS([shared, own_part], max_iter=20, line_search_fn="strong_wolfe", tolerance_change=1e-5)

    def loss() -> Tensor:
        optimizer.zero_grad()
        evidence = input_evidence(outcomes, terms, shared + own_part)
        penalty = _PRIOR_CASES * (own_part.square().sum() + shared.square().sum() / 4)
        value = (log_likelihood(evidence) - log_likelihood(evidence * rated) + penalty) / len(classes)
        value.backward()
        return value.detach()

    with torch.enable_grad():
        optimizer.step(loss)
    return F.relu(shared + own_part).detach() * terms.any(2).any(0).unsqueeze(1)
