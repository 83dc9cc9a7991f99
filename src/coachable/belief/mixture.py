"""P(concepts | class) as a mixture of the patterns of ratings that training saw in each class.

Shapes: C components per class, R factors, W outcomes in the widest factor.
"""

from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor

from coachable.belief.answers import Answers
from coachable.belief.outcomes import Outcomes
from coachable.belief.stacking import clearly_lower
from coachable.belief.tensors import Tensors
from coachable.data.textbook import textbook_slots

_MOST_COMPONENTS = 512
_PSEUDO_CASES = (0.1, 0.3, 1.0, 3.0, 10.0, 100.0, 1e4)
"""How many cases of the prior may be mixed into each class's counts. At the last, the class makes no difference."""
_TEXTBOOK_DOUBT, _TEXTBOOK_CASES = 0.1, 10.0
"""A textbook gives way by this share at each concept, and is worth at most so many ratings of each class."""
_SMOOTHING = (0.003, 0.01, 0.03, 0.1, 0.3)
"""How far a pattern's values may give way to those of its class."""
_NEW_SHARES = (0.003, 0.03, 0.1, 0.3, 0.7)
"""The share of cases that may follow no known pattern."""


@dataclass(frozen=True)
class Mixture(Tensors):
    """Within a component the factors are independent, so each answer multiplies the component's weight."""

    log_weights: Tensor  # [K, C] within each class
    tables: Tensor  # [R, W, K·C] each component's probability of each outcome

    def likelihoods(self, evidence: Tensor) -> Tensor:
        """Of each factor's evidence under each component: [B, R, W] → [B, R, K·C]."""
        return torch.bmm(evidence.transpose(0, 1), self.tables).transpose(0, 1).clamp_min(1e-30)

    def by_class(self, log_likelihoods: Tensor) -> Tensor:
        """The components' joint log-probabilities within their classes: [..., K·C] → [..., K, C]."""
        return torch.unflatten(log_likelihoods, -1, self.log_weights.shape) + self.log_weights

    def class_likelihoods(self, log_likelihoods: Tensor) -> Tensor:
        """The components' log-likelihoods summed within each class: [..., K·C] → [..., K]."""
        return log_likelihoods if self.log_weights.shape[1] == 1 else self.by_class(log_likelihoods).logsumexp(-1)

    def marginals(self, weights: Tensor, evidence: Tensor, likelihoods: Tensor) -> Tensor:
        """Each outcome's probability, [B, R, W], when the components have these weights, [B, K·C]."""
        shares = (weights.unsqueeze(1) / likelihoods).transpose(0, 1)
        return evidence * torch.bmm(shares, self.tables.mT).transpose(0, 1)

    def conditionals(self, weights: Tensor, evidence: Tensor, likelihoods: Tensor, classes: Tensor) -> Tensor:
        """The same within each of some classes, [B, k], from weights within classes, [B, K, C] → [B, k, R, W]."""
        cases = torch.arange(len(classes), device=classes.device).unsqueeze(1)
        likelihoods = likelihoods.unflatten(2, self.log_weights.shape).transpose(1, 2)  # [B, K, R, C]
        tables = self.tables.unflatten(2, self.log_weights.shape).movedim(2, 0)  # [K, R, W, C]
        if classes.shape[1] == len(tables):
            within = torch.einsum("bkrc,krwc->bkrw", weights.unsqueeze(2) / likelihoods, tables)[cases, classes]
        else:
            shares = weights[cases, classes].unsqueeze(2) / likelihoods[cases, classes]
            within = (shares.unsqueeze(3) * tables[classes]).sum(4)
        return evidence.unsqueeze(1) * within

    def log_likelihood(self, evidence: Tensor, classes: Tensor) -> Tensor:
        """Of each case's evidence, [N, R, W], within its own class, [N]. The cases are sorted by class."""
        tables = torch.unflatten(self.tables, 2, self.log_weights.shape).movedim(2, 0)  # [K, R, W, C]
        if tables.shape[3] == 1:
            return (evidence * tables[classes, ..., 0]).sum(2).clamp_min(1e-30).log().sum(1)
        each = zip(evidence.split(classes.bincount(minlength=len(tables)).tolist()), tables, strict=True)
        likelihoods = torch.cat([torch.einsum("nrw,rwc->nrc", own, table) for own, table in each])
        return (likelihoods.clamp_min(1e-30).log().sum(1) + self.log_weights[classes]).logsumexp(1)


def class_frequencies(
    outcomes: Outcomes, counts: Tensor, prior: Tensor, most: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """P(outcome | class) from counts and a prior, all [K, O]; and how many cases the prior counts for, [O].

    Each concept averages over `_PSEUDO_CASES` by their marginal likelihood, up to the `most` that each outcome allows.
    A concept that is unrelated to the class so gets the prior in every class, however few the counts are.
    """
    pseudo_cases = torch.tensor(_PSEUDO_CASES, dtype=torch.float64).view(-1, 1, 1)
    pseudo_cases = pseudo_cases.minimum(torch.full((len(outcomes),), torch.inf) if most is None else most)  # [A, 1, O]
    totals = outcomes.per_factor(counts)[:, outcomes.factor_of]
    # The Dirichlet-multinomial likelihood. Each factor's normaliser is spread over its outcomes.
    normalisers = (pseudo_cases.lgamma() - (pseudo_cases + totals).lgamma()) / outcomes.sizes[outcomes.factor_of]
    logs = ((pseudo_cases * prior + counts).lgamma() - (pseudo_cases * prior).lgamma() + normalisers).sum(1)
    logs = outcomes.per_concept(outcomes.per_factor(logs))
    logs[-1] += torch.tensor(len(_PSEUDO_CASES) - 1.0).log()  # Beforehand, a concept is as likely unrelated as not.
    shares = logs.softmax(0)[:, outcomes.concept_of[outcomes.factor_of]].unsqueeze(1)
    frequencies = (shares * (counts + pseudo_cases * prior) / (totals + pseudo_cases)).sum(0)
    return frequencies.float(), (shares * pseudo_cases.log()).sum(0).exp().squeeze(0).float()


def fit_mixture(outcomes: Outcomes, settled: Tensor, classes: Tensor, groups: Tensor, allowed: Tensor) -> Mixture:
    """From the rated cases' one-hot outcomes, [N, O], and the outcomes that a textbook allows each class, [K, O].

    Each class has a component of independent factors, and one for each of its commonest patterns. A factor that a
    pattern leaves open, and a numeric one, follows the class. A group's rows of one class count as one case together.
    """
    count = len(allowed)
    _, cell, sizes = (groups * count + classes).unique(return_inverse=True, return_counts=True)
    weights = 1 / sizes[cell]
    counts = settled.new_zeros(count, len(outcomes)).index_add_(0, classes, weights.unsqueeze(1) * settled)
    prior, most = _prior(outcomes, counts, allowed)
    frequencies, pseudo_cases = class_frequencies(outcomes, counts, prior, most)
    independent = Mixture(torch.zeros(count, 1), outcomes.padded(frequencies).movedim(0, 2).contiguous())
    if not len(settled):
        return independent
    discrete = settled * ~outcomes.is_numeric[outcomes.factor_of]
    patterns, pattern_of, members = _commonest_patterns(discrete, classes, weights, count)
    is_set = outcomes.per_factor(patterns.flatten(0, 1))[:, outcomes.factor_of].view_as(patterns)

    # Some cases' likelihood ratios against the independent component, each with its own group left out.
    rows = torch.arange(0, len(settled), 1 + len(settled) * patterns[0].numel() // 2**22)
    cases, own, is_own_group = discrete[rows], classes[rows], (cell[rows].unsqueeze(1) == cell) * weights
    left_out = outcomes.normalised((counts[own] - is_own_group @ settled).clamp_min(0) + pseudo_cases * prior[own])
    class_sizes = classes.bincount(weights, minlength=count).float().unsqueeze(1)
    shares = (members[own] - is_own_group @ pattern_of).clamp_min(0) / (class_sizes[own] - 1).clamp_min(1)
    matches = patterns[own] * cases.unsqueeze(1)
    misses = ((is_set[own] - patterns[own]) * cases.unsqueeze(1)).sum(2)
    by_pattern = {
        smoothing: (matches @ ((1 - smoothing) / left_out + smoothing).log().unsqueeze(2)).squeeze(2)
        + misses * torch.tensor(smoothing).log()
        for smoothing in _SMOOTHING
    }

    def gains(choice: tuple[float, float]) -> Tensor:
        smoothing, new = choice
        known = (((1 - new) * shares).log() + by_pattern[smoothing]).logsumexp(1)
        return torch.logaddexp(known, (1 - (1 - new) * shares.sum(1)).clamp_min(1e-6).log())

    smoothing, new = best = max(product(_SMOOTHING, _NEW_SHARES), key=lambda choice: float(gains(choice).mean()))
    if not clearly_lower(-gains(best), torch.zeros(len(rows))) or patterns.shape[1] == 1:
        return independent
    known = (1 - new) * members / class_sizes.clamp_min(1)
    log_weights = torch.cat([1 - known.sum(1, keepdim=True), known], 1).clamp_min(1e-30).log()
    smoothed = frequencies.unsqueeze(1).lerp(patterns, is_set * (1 - smoothing))
    components = torch.cat([frequencies.unsqueeze(1), smoothed], 1).flatten(0, 1)
    return Mixture(log_weights, outcomes.padded(components).movedim(0, 2).contiguous())


def with_classes(mixture: Mixture, is_new: Tensor, outcomes: Outcomes, counts: Tensor, allowed: Tensor) -> Mixture:
    """With independent factors in these classes, [K], from all classes' counts and what a textbook allows, [K, O]."""
    frequencies = class_frequencies(outcomes, counts, *_prior(outcomes, counts, allowed))[0]
    tables = mixture.tables.unflatten(2, mixture.log_weights.shape).clone()
    tables[:, :, is_new] = outcomes.padded(frequencies[is_new]).movedim(0, 2).unsqueeze(3)
    return Mixture(mixture.log_weights, tables.flatten(2))


def allowed_outcomes(outcomes: Outcomes) -> Tensor:
    """1 for each outcome that no textbook rules out in a class, [K, O]."""
    if (textbook := textbook_slots(outcomes.schema)) is None:
        return torch.ones(outcomes.schema.outputs, len(outcomes))
    return outcomes.possible(Answers.of(textbook))


def _prior(outcomes: Outcomes, counts: Tensor, allowed: Tensor) -> tuple[Tensor, Tensor]:
    """The overall frequencies, drawn towards any textbook, [K, O]; and the most cases that this may count for, [O]."""
    is_narrowed = outcomes.per_factor(1 - allowed)[:, outcomes.factor_of] > 0
    overall = outcomes.normalised((counts + is_narrowed * outcomes.normalised(allowed)).sum(0, keepdim=True) + 0.5)
    ticks = outcomes.concept_of.bincount()[outcomes.concept_of][outcomes.factor_of]
    prior = outcomes.normalised(allowed * overall).lerp(overall, _TEXTBOOK_DOUBT / ticks)
    return prior, torch.where(is_narrowed.any(0), _TEXTBOOK_CASES, torch.inf)


def _commonest_patterns(settled: Tensor, classes: Tensor, weights: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each class's, [K, C, O], padded with zeros; each case's one-hot, [N, C]; and each one's cases, [K, C]."""
    distinct, inverse = torch.cat([classes.unsqueeze(1), settled], 1).unique(dim=0, return_inverse=True)
    cases, class_of = inverse.bincount(weights).float(), distinct[:, 0].long()
    most = min(max(_MOST_COMPONENTS // count, 1), int(class_of.bincount().max()))
    patterns, members = settled.new_zeros(count, most, settled.shape[1]), settled.new_zeros(count, most)
    place = settled.new_zeros(len(distinct), most)
    for own in class_of.unique().tolist():
        rows = (class_of == own).nonzero().squeeze(1)
        rows = rows[cases[rows].argsort(descending=True, stable=True)[:most]]
        patterns[own, : len(rows)], members[own, : len(rows)] = distinct[rows, 1:], cases[rows]
        place[rows, torch.arange(len(rows))] = 1
    return patterns, place[inverse], members
