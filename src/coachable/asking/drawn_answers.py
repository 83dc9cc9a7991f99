"""What a state's prediction would be after further answers, which are drawn from what it expects.

Shapes: k classes that are drawn from, M draws in all, U sets of questions, K outputs.
"""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from coachable.asking.copula import Copula, continuous_slots
from coachable.asking.state import State
from coachable.belief.answers import Answers
from coachable.belief.classes import ClassPosterior
from coachable.belief.joint import JointPosterior

_LIKELIEST_CLASSES, _DRAWS_PER_CLASS = 4, 16
_MOST_CONCEPTS = 6
"""With more, and without trees, Bayes' rule within classes stands in for the whole belief. It is far faster."""


def after_drawn_answers(state: State, concepts: Tensor, copula: Copula | None) -> tuple[Tensor, Tensor]:
    """After answers to each set of concepts, [B, U, G]: the outputs, [B, U, M, K], and the draws' weights, [B, U, M].

    Each of the likeliest classes gets as many draws, so that a rare one is not missed. Importance weights undo that.
    """
    posterior, outcomes, now = state.posterior, state.belief.outcomes, state.outputs
    if isinstance(posterior, ClassPosterior):
        stakes = state.belief.costs.stakes(state.questions_answered).log() if state.belief.costs else 0
        classes = (now + stakes).topk(min(_LIKELIEST_CLASSES, now.shape[1])).indices
        if not posterior.members.answer_trees and outcomes.concepts > _MOST_CONCEPTS:
            outputs = _by_bayes(state, posterior, classes, concepts)
            return outputs, _weights(now, outputs, classes)
        drawn = _drawn_from_mixture(state, posterior, classes)
    else:
        classes = torch.zeros_like(now[:, :1]).long()
        drawn = _drawn_outcomes(state, outcomes.blurred(state.guesses.outcomes, state.belief.error).unsqueeze(1))
    slots = drawn @ outcomes.slot_values
    if isinstance(posterior, JointPosterior) and len(continuous := continuous_slots(outcomes)):
        slots[..., continuous] = _drawn_numbers(state, posterior, classes, copula)
    outputs = _outputs(state, concepts, slots)
    if isinstance(posterior, ClassPosterior):
        return outputs, _weights(now, outputs, classes)
    return outputs, torch.full_like(outputs[..., 0], 1 / outputs.shape[2])


def _by_bayes(state: State, posterior: ClassPosterior, classes: Tensor, concepts: Tensor) -> Tensor:
    """The outputs, if further answers are independent within each of these classes and there are no others."""
    outcomes, now, said = posterior.outcomes, state.outputs, posterior.said(state.sums, classes)[:, :-1]
    is_heard = concepts[..., outcomes.concept_of[outcomes.factor_of]]
    logs = is_heard.unsqueeze(2) * said.clamp_min(1e-9).log().unsqueeze(1)
    logits = now.gather(1, classes)[:, None, None] + torch.einsum("bmo,buko->bumk", _drawn_outcomes(state, said), logs)
    outputs = logits.new_full((*logits.shape[:3], now.shape[1]), -1e4)
    return outputs.scatter_(3, classes[:, None, None].expand_as(logits), logits)


@cache
def _uniform(width: int) -> Tensor:
    """The same evenly spread numbers for every case, [draws per class, width]."""
    points = torch.quasirandom.SobolEngine(width, scramble=True, seed=0).draw(_DRAWS_PER_CLASS)
    return (points.argsort(0).argsort(0) + 0.5) / _DRAWS_PER_CLASS


def _drawn_outcomes(state: State, said: Tensor) -> Tensor:
    """One-hot, from their probabilities in each class: [B, k, O] → [B, M, O]."""
    outcomes = state.belief.outcomes
    cumulative = outcomes.padded(said.flatten(0, 1)).cumsum(2).unsqueeze(1)
    picks = (cumulative < _uniform(len(outcomes.sizes)).to(said).unsqueeze(2)).sum(3).minimum(outcomes.sizes - 1)
    return outcomes.unpadded(F.one_hot(picks, outcomes.widest).float()).view(len(said), -1, len(outcomes))


def _drawn_from_mixture(state: State, posterior: ClassPosterior, classes: Tensor) -> Tensor:
    """One-hot, [B, M, O]. Each factor is drawn given the earlier ones, so that a class's patterns are kept."""
    outcomes, mixture, uniform = posterior.outcomes, posterior.mixture, _uniform(len(posterior.outcomes.sizes))
    weights = mixture.by_class(state.sums["components"]).softmax(2).take_along_dim(classes.unsqueeze(2), 1)
    weights, picks = weights.unsqueeze(2).expand(-1, -1, len(uniform), -1), []  # [B, k, draws, C]
    for factor, table in enumerate(mixture.tables.unflatten(2, mixture.log_weights.shape).permute(0, 2, 3, 1)):
        true = F.normalize(table[classes] * posterior.evidence[:, None, None, factor], 1, 3, 1e-30)  # [B, k, C, W]
        said = true.lerp(true @ posterior.expert.confusion[factor], posterior.factor_scale[:, None, None, factor])
        cumulative = F.normalize(weights @ said, 1, 3, 1e-30).cumsum(3)
        picks.append((cumulative < uniform[:, factor, None].to(said)).sum(3).minimum(outcomes.sizes[factor] - 1))
        updated = F.normalize(weights * said.mT.take_along_dim(picks[-1].unsqueeze(3), 2), 1, 3, 1e-30)
        weights = weights.where(state.asked[:, outcomes.concept_of[factor], None, None, None], updated)
    return outcomes.unpadded(F.one_hot(torch.stack(picks, 3), outcomes.widest).float()).flatten(1, 2)


def _drawn_numbers(state: State, posterior: JointPosterior, classes: Tensor, copula: Copula | None) -> Tensor:
    """[B, M, n]. A wrong answer is that of another draw in the likeliest class."""
    outcomes, slots = posterior.outcomes, continuous_slots(posterior.outcomes)
    factors = outcomes.factor_of_slot[slots]
    uniform, errs = _uniform(2 * len(outcomes.sizes)).to(state.outputs).chunk(2, 1)
    copula = copula or Copula.normal(outcomes, posterior.members.slots)
    true = copula.draw(posterior, state.answers, classes, uniform[:, factors])
    rates = posterior.error_scale * state.belief.error[outcomes.concept_of[factors]]
    return torch.where(errs[:, factors] < rates[:, None, None], true[:, :1].roll(1, 2), true).flatten(1, 2)


def _outputs(state: State, concepts: Tensor, slots: Tensor) -> Tensor:
    """Through the whole belief, from drawn answers, [B, M, S]."""
    posterior = state.posterior

    def after(values: Tensor) -> Tensor:
        effects = posterior.effects(Answers(values, torch.ones_like(values)))
        sums = {name: total.unsqueeze(1) + concepts @ effects[name] for name, total in state.sums.items()}
        return posterior.outputs(sums) if isinstance(posterior, JointPosterior) else posterior.target(sums)

    if len(slots) == 1:  # The posterior of one case takes any number of rows.
        return after(slots[0]).transpose(0, 1).unsqueeze(0)
    return torch.stack([after(values) for values in slots.unbind(1)], 2)


def _weights(now: Tensor, outputs: Tensor, classes: Tensor) -> Tensor:
    """P(answers) / P(drawing them), which is 1 / the mean of P(class | answers) / P(class) over the drawn classes."""
    ratios = outputs.log_softmax(3) - now.log_softmax(1)[:, None, None]
    return (-ratios.take_along_dim(classes[:, None, None], 3).logsumexp(3)).softmax(2)
