"""How raters err, together and each alone, with or without true labels (Dawid and Skene, 1979)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from coachable.belief.answers import Answers
from coachable.belief.expert import Expert
from coachable.belief.outcomes import Outcomes

_PRIOR_ANSWERS = 10.0
"""How firmly the group's errors are held to the assumed ones, and a concept's to those of all concepts."""
_PRIOR_MISTAKES = (1.0, 2.0, 4.0, 8.0, 16.0, 64.0, 1000.0)
"""How firmly a person may be held to the group. The spread between people picks one."""
_TOLERANCE, _MOST_ROUNDS = 1e-4, 200


@dataclass(frozen=True)
class Errors:
    rate: Tensor  # [G]
    confusion: Tensor  # [R, W, W] P(said | true) in the group
    scales: Tensor  # [J] each rater's multiple of the group's errors
    truth: Tensor  # [cases, O] the probabilities of the true outcomes that these were estimated from


def dawid_skene(
    outcomes: Outcomes, prior: Tensor, said: Tensor, case_of: Tensor, rater_of: Tensor, assumed: Tensor
) -> Errors:
    """By expectation-maximisation, with the true values as the unknowns.

        P(rater j says s | truth t) = (1 − scale_j) · [s = t] + scale_j · confusion[t, s]

    Args:
        prior: Each case's outcomes, [cases, O]: one-hot where it has a label, else their probabilities.
        said: Each rating's one-hot outcomes, [N, O], with zeros for a factor that it leaves open.
        case_of: The case of each rating, [N].
        rater_of: Its rater, [N].
        assumed: The error rate of each concept before any rating, [G].
    """
    prior, said = outcomes.padded(prior), outcomes.padded(said)
    errors = Errors(assumed, outcomes.confusion(assumed), torch.ones(int(rater_of.max()) + 1), prior)
    for _ in range(_MOST_ROUNDS):
        truth = _e_step(errors, prior, said, case_of, rater_of)
        earlier, errors = errors, _m_step(outcomes, truth, said, case_of, rater_of, assumed)
        if (errors.scales.outer(errors.rate) - earlier.scales.outer(earlier.rate)).abs().max() < _TOLERANCE:
            break
    return errors


def _e_step(errors: Errors, prior: Tensor, said: Tensor, case_of: Tensor, rater_of: Tensor) -> Tensor:
    """The probabilities of each case's true outcomes, [cases, R, W]."""
    by_group = torch.einsum("rts,nrs->nrt", errors.confusion, said)
    likelihood = said.lerp(by_group, errors.scales[rater_of].view(-1, 1, 1)).clamp_min(1e-4)
    return prior.log().index_add(0, case_of, said.sum(2, keepdim=True) * likelihood.log()).softmax(2)


def _m_step(
    outcomes: Outcomes, truth: Tensor, said: Tensor, case_of: Tensor, rater_of: Tensor, assumed: Tensor
) -> Errors:
    is_given = said.sum(2)  # [N, R]
    is_wrong = (is_given - (truth[case_of] * said).sum(2)).clamp_min(0)
    mistakes, answers = (outcomes.per_concept(own.sum(0, keepdim=True))[0] for own in (is_wrong, is_given))
    overall = (mistakes.sum() + _PRIOR_ANSWERS * assumed.mean()) / (answers.sum() + _PRIOR_ANSWERS)
    rate = torch.where(answers > 0, (mistakes + _PRIOR_ANSWERS * overall) / (answers + _PRIOR_ANSWERS), assumed)
    counts = torch.einsum("nrt,nrs->rts", truth[case_of], said) + _PRIOR_ANSWERS * outcomes.confusion(rate)

    # Mistakes are Poisson, and the raters' multiples are gamma-distributed about 1.
    made = torch.bincount(rater_of, is_wrong.sum(1)).float()
    expected = torch.bincount(rater_of, is_given @ rate[outcomes.concept_of]).float()

    def likelihood(shape: float) -> float:
        k, n = torch.tensor(shape, dtype=torch.float64), made.double()
        return float(((k + n).lgamma() - k.lgamma() + k * k.log() - (k + n) * (k + expected).log()).sum())

    shape, confusion = max(_PRIOR_MISTAKES, key=likelihood), counts / counts.sum(2, keepdim=True).clamp_min(1e-9)
    return Errors(rate, confusion, (made + shape) / (expected + shape), outcomes.unpadded(truth))


def linear_errors(said: Answers, truth: Tensor, shortfall: Tensor, prior: Expert) -> tuple[Tensor, ...]:
    """The offset, gain and noise variance of each slot, [S], and the noise's correlation, [S, S].

    Each rating's squared residual is multiplied by its `shortfall`, [N, S]. Few ratings leave the prior's values.
    """
    counts = said.known.sum(0)

    def mean(values: Tensor) -> Tensor:
        return (said.known * values).sum(0) / counts.clamp_min(1)

    true, answered = said.known * (truth - mean(truth)), said.known * (said.values - mean(said.values))
    held = _PRIOR_ANSWERS * (mean(true.square()) + 0.01)
    gain = (((true * answered).sum(0) + held * prior.gain) / (true.square().sum(0) + held)).clamp_min(1e-3)
    residuals, share = answered - gain * true, counts / (counts + 2)
    offset = prior.offset.lerp(mean(said.values) - gain * mean(truth), share)
    unit = residuals / residuals.norm(dim=0).clamp_min(1e-6)
    correlation = (unit.T @ unit) * len(unit) / (len(unit) + _PRIOR_ANSWERS * len(gain))
    return offset, gain, prior.noise.lerp(mean(shortfall * residuals.square()), share), correlation.fill_diagonal_(1)
