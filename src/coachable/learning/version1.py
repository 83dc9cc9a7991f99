"""`evaluate --answers` for models without a joint belief, as folders of version 1 computed it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from torch import Tensor

from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.fitted import Fitted
from coachable.asking.seeds import reseeded, uniform
from coachable.belief import Belief
from coachable.belief.answers import Answers
from coachable.belief.version1 import Weighted
from coachable.learning.pipeline import count_outcomes
from coachable.learning.stacking import clearly_lower, losses
from coachable.scoring.metrics import as_gain, task_metric
from coachable.scoring.trace import decision_function

_FEWEST_TO_REFIT = 200
_SUBSETS = 8


def estimated_belief(
    fitted: Fitted, labels: NDArray[np.float32], answered: Mapping[str, EncodedCases], evidence: bool
) -> Belief:
    """From the answers about the training and validation splits, and their labels in the same order."""
    outcomes, said = fitted.outcomes, np.concatenate([cases.answers for cases in answered.values()])
    given, actual = (outcomes.certain(Answers.of(slots).to(fitted.network.device)) for slots in (said, labels))
    compared = outcomes.per_concept(outcomes.per_factor(given) * outcomes.per_factor(actual)).sum(0)
    wrong = compared - outcomes.per_concept(outcomes.per_factor(given * actual)).sum(0)
    error = (wrong + 10 * wrong.sum() / compared.sum().clamp_min(1)) / (compared + 10)
    belief, val = fitted.belief(error) if evidence else fitted.plain(error), answered.get("val")
    if not isinstance(belief, Weighted) or val is None or len(val) < _FEWEST_TO_REFIT:
        return belief

    # What is said of each class, smoothed as far as suits the validation answers.
    train = answered.get("train", val.take(slice(0)))
    counts, held_out = (count_outcomes(fitted.network, outcomes, cases) for cases in (train, val))
    ever_given = outcomes.per_factor(counts).sum(0)[outcomes.factor_of] > 0
    prior = torch.where(ever_given, belief.likelihood, 1 / outcomes.sizes[outcomes.factor_of])
    tables = [outcomes.normalised(counts + strength * prior) for strength in (1, 3, 10, 30, 100, 1000)]
    likelihood = max(tables, key=lambda table: float((held_out * table.clamp_min(1e-9).log()).sum()))
    ones = torch.ones_like(error)
    unweighted = replace(belief, likelihood=likelihood, change=ones, evidence=ones, scepticism=0 * ones)
    return _reweighted(unweighted, val.sample(2000))


def _reweighted(belief: Weighted, val: EncodedCases) -> Weighted:
    """Each further kind of weight is kept if it clearly beats those before it, starting from the papers' rule."""
    subsets, best = _Subsets.of(belief, val), torch.stack([belief.change, 0 * belief.change])
    for with_evidence in (False,) if subsets.target.is_floating_point() else (False, True):
        weights = subsets.fit(with_evidence)
        best = weights if subsets.beats(weights, subsets, best) else best
    if belief.error.any():
        doubted = _Subsets.of(replace(belief, scepticism=0.98 * belief.change), val)
        if doubted.beats(weights := doubted.fit(bool(best[1].any())), subsets, best):
            belief, best = doubted.belief, weights
    return replace(belief, change=best[0], evidence=best[1])


@dataclass(frozen=True)
class _Subsets:
    """Validation cases, each under several random sets of answers."""

    belief: Weighted
    masks: Tensor  # [N, subsets, G]
    hidden: Tensor  # [N, H]
    effects: Mapping[str, Tensor]
    target: Tensor

    @classmethod
    @torch.no_grad()
    def of(cls, belief: Weighted, val: EncodedCases) -> "_Subsets":
        state, answers, target = val.opened(belief)
        concepts = belief.outcomes.concepts
        ranks = uniform(reseeded(val.seeds, "subsets"), _SUBSETS * concepts).reshape(len(val), _SUBSETS, -1).argsort(2)
        masks = torch.tensor(ranks < np.geomspace(1, concepts, _SUBSETS).round()[:, None]).to(answers.values)
        return cls(belief, masks, state.sums["hidden"], state.impact(answers).effects, target.cpu())

    def outputs(self, weights: Tensor) -> Tensor:
        """From the weights of change and of evidence, [2, G]."""
        hidden = torch.baddbmm(self.hidden.unsqueeze(1), self.masks * weights[0], self.effects["hidden"])
        outputs = self.belief.inverse_temperature * self.belief.network.head.tail(hidden)
        return torch.baddbmm(outputs, self.masks * weights[1], self.effects["evidence"]).cpu()

    def losses(self, weights: Tensor) -> Tensor:
        return losses(self.outputs(weights), self.target).mean(1) * (1 + self.target.is_floating_point())

    def fit(self, with_evidence: bool) -> Tensor:
        concepts = self.masks.shape[2]

        @torch.enable_grad()
        def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
            weights = self.masks.new_tensor(flat).view(2, concepts).requires_grad_()
            loss = self.losses(weights).sum() + 4 * (weights - weights.mean(1, True)).square().sum().cpu()
            return loss.item(), torch.autograd.grad(loss, weights)[0].flatten().cpu().double().numpy()

        start = np.repeat([0.5, 0.5] if with_evidence else [1.0, 0.0], concepts)
        bounds = [(0, 3)] * concepts + [(0, 3 * with_evidence)] * concepts
        found = minimize(objective, start, jac=True, bounds=bounds, options={"maxfun": 30, "ftol": 1e-4})
        return self.masks.new_tensor(found.x).view(2, concepts)

    def beats(self, weights: Tensor, rival: "_Subsets", rival_weights: Tensor) -> bool:
        is_lower = clearly_lower(self.losses(weights), rival.losses(rival_weights))
        return is_lower and self._gain(weights) >= rival._gain(rival_weights)

    def _gain(self, weights: Tensor) -> float:
        target, values = self.belief.network.schema.target, decision_function(self.outputs(weights)).numpy()
        return as_gain(target, float(task_metric(target, values, self.target.numpy()).mean()))
