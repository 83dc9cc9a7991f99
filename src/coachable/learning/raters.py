"""How raters err, together and each alone, with or without true labels (Dawid and Skene, 1979)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from coachable.belief.answers import Answers
from coachable.belief.joint.expert import ClassAnswers
from coachable.belief.outcomes import Outcomes
from coachable.learning.mixture import class_frequencies

_PRIOR_ANSWERS = 10.0
"""How firmly a concept's errors are held to those of all concepts."""
_PRIOR_MISTAKES = (1.0, 2.0, 4.0, 8.0, 16.0, 64.0, 1000.0)
"""How firmly a person may be held to the group. The spread between people picks one."""
_ROUNDS = 20
_SHRINKAGE = 0.2
"""Of the covariance of answers within a class, towards its diagonal."""


@dataclass(frozen=True)
class Errors:
    rate: Tensor  # [G]
    confusion: Tensor  # [R, W, W] P(said | true) in the group
    scales: Tensor  # [J] each rater's multiple of the group's errors


def dawid_skene(outcomes: Outcomes, prior: Tensor, said: Tensor, case_of: Tensor, rater_of: Tensor) -> Errors:
    """By expectation-maximisation, with the true values as the unknowns.

    Args:
        prior: Each case's outcomes, [cases, O]: one-hot where it has a label, else their probabilities.
        said: Each rating's one-hot outcomes, [N, O], with zeros for a factor that it leaves open.
        case_of: The case of each rating, [N].
        rater_of: Its rater, [N].
    """
    prior, said = outcomes.padded(prior), outcomes.padded(said)
    given = said.sum(2, keepdim=True)
    errors = _errors(outcomes, said.lerp(given * prior[case_of], 0.5), said, rater_of)
    for _ in range(_ROUNDS if (prior.amax(2) < 1).any() else 1):
        by_group = torch.einsum("rts,nrs->nrt", errors.confusion, said)
        likelihood = said.lerp(by_group, errors.scales[rater_of].view(-1, 1, 1)).clamp_min(1e-4)
        truth = prior.log().index_add(0, case_of, given * likelihood.log()).softmax(2)
        errors = _errors(outcomes, given * truth[case_of], said, rater_of)
    return errors


def _errors(outcomes: Outcomes, truth: Tensor, said: Tensor, rater_of: Tensor) -> Errors:
    """From the probabilities of the true outcomes and from the answers, both [N, R, W]."""
    given = said.sum(2)
    wrong = (given - (truth * said).sum(2)).clamp_min(0)
    overall = (wrong.sum() + 0.5) / (given.sum() + 1)
    mistakes, answers = (outcomes.per_concept(per_factor.sum(0, keepdim=True))[0] for per_factor in (wrong, given))
    rate = (mistakes + _PRIOR_ANSWERS * overall) / (answers + _PRIOR_ANSWERS)
    counts = torch.einsum("nrt,nrs->rts", truth, said) + _PRIOR_ANSWERS * outcomes.confusion(rate)

    # Mistakes are Poisson, and the raters' multiples are gamma-distributed about 1.
    made = torch.bincount(rater_of, wrong.sum(1)).float()
    expected = torch.bincount(rater_of, given @ rate[outcomes.concept_of]).float()

    def likelihood(shape: float) -> float:
        k, n = torch.tensor(shape, dtype=torch.float64), made.double()
        return float(((k + n).lgamma() - k.lgamma() + k * k.log() - (k + n) * (k + expected).log()).sum())

    shape = max(_PRIOR_MISTAKES, key=likelihood)
    return Errors(rate, counts / counts.sum(2, keepdim=True).clamp_min(1e-9), (made + shape) / (expected + shape))


def linear_errors(said: Answers, truth: Tensor, uncertainty: Tensor, gain: Tensor) -> tuple[Tensor, ...]:
    """The offset, gain and noise variance of each slot, [S], and the noise's correlation, [S, S].

    The truth is known by its mean and variance, [N, S]. The gain is drawn towards the given one.
    """
    counts = said.known.sum(0)

    def mean(values: Tensor) -> Tensor:
        return (said.known * values).sum(0) / counts.clamp_min(1)

    true, answered = said.known * (truth - mean(truth)), said.known * (said.values - mean(said.values))
    prior = _PRIOR_ANSWERS * (mean(true.square()) + 0.01)
    gain = (((true * answered).sum(0) + prior * gain) / (true.square().sum(0) + prior)).clamp_min(1e-3)
    residuals = answered - gain * true
    scatter = mean(residuals.square())
    noise = (scatter - gain.square() * mean(uncertainty)).maximum(0.05 * scatter) + 1 / (counts + 1)
    unit = residuals / residuals.norm(dim=0).clamp_min(1e-6)
    correlation = (unit.T @ unit) * len(unit) / (len(unit) + _PRIOR_ANSWERS * len(gain))
    return mean(said.values) - gain * mean(truth), gain, noise, correlation.fill_diagonal_(1)


def class_answers(outcomes: Outcomes, said: Answers, classes: Tensor, count: int, most_slots: int) -> ClassAnswers:
    """The mean answers of each class and their shared covariance, over the slots that are answered most."""
    frequencies, _ = class_frequencies(outcomes, outcomes.certain(said), classes, count)
    answers = said.known.sum(0)
    slots = answers.argsort(descending=True, stable=True)[: min(most_slots, int((answers > 0).sum()))].sort().values
    values, known = said.values[:, slots], said.known[:, slots]
    sums, sizes = (values.new_zeros(count, len(slots)).index_add_(0, classes, part) for part in (values, known))
    means = (sums + values.sum(0) / known.sum(0)) / (sizes + 1)
    within = known * (values - means[classes]) / known.sum(0).sqrt()
    covariance = within.T @ within
    diagonal = torch.diag(covariance.diagonal().lerp(covariance.diagonal().mean(), 0.5) + 1e-3)
    return ClassAnswers(slots, means, covariance.lerp(diagonal, _SHRINKAGE), frequencies)
