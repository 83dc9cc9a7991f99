"""Fitting how much answers count: as a change of the bottleneck, and as evidence about the class."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.optimize import minimize, minimize_scalar
from torch import Tensor
from torch.nn import functional as F

from coachable.asking.answers import Answers
from coachable.asking.belief import Belief
from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.fitted import AnswerWeights, Fitted
from coachable.asking.seeds import reseeded, uniform
from coachable.nn import ConceptNetwork
from coachable.scoring.metrics import as_gain, task_metric
from coachable.scoring.trace import decision_function

ERROR_RATES = (0.0, 0.1, 0.3, 0.5)
"""Weights are fitted for experts who err at these rates, and interpolated between them."""
_SUBSETS = 8
_MOST_WEIGHT = 3.0
_SCEPTICISM = 0.98
"""Below 1, so that no prediction is ever so sure that an answer could not move it."""
_PRIOR_CASES = 4.0
"""How firmly a concept's own weights are held to those of all concepts."""


def count_outcomes(network: ConceptNetwork, fitted: Fitted, encoded: EncodedCases) -> torch.Tensor:
    """How often each outcome is given in each class, [K, O]. A numeric target has one class."""
    counts = torch.zeros_like(fitted.counts)
    for chunk in encoded.chunks(network):
        classes = np.zeros(len(chunk), dtype=np.int64) if network.schema.target.is_numeric else chunk.target
        outcomes = fitted.outcomes.certain(Answers.of(chunk.answers).to(network.device))
        counts.index_add_(0, torch.tensor(classes, device=network.device), outcomes)
    return counts


def fit_answer_weights(network: ConceptNetwork, fitted: Fitted, val: EncodedCases) -> None:
    if not network.schema.target.is_numeric:
        fitted.choose(sharpness=_sharpness(network, fitted, val))
    found = []
    for error in ERROR_RATES:
        noisy = val.drawn("weights", error, network.schema, fitted)
        belief = weigh(network, replace(fitted.plain(error), sharpness=fitted.choices.sharpness), noisy)
        evidence = torch.zeros_like(belief.change) if belief.evidence is None else belief.evidence
        weights = {"change": belief.change.tolist(), "evidence": evidence.tolist()}
        found.append(AnswerWeights(error=error, scepticism=_SCEPTICISM * (belief.scepticism is not None), **weights))
    fitted.choose(answer_weights=tuple(found))
    if not network.schema.target.is_numeric:
        fitted.choose(class_share=_class_share(network, fitted.belief(), val))


def weigh(network: ConceptNetwork, plain: Belief, val: EncodedCases) -> Belief:
    """The weighing with fitted weights where they clearly beat the papers' rule on these cases."""
    subsets = _Subsets.of(network, plain, val)
    best = torch.stack([plain.change, torch.zeros_like(plain.change)])
    for with_evidence in (False, True) if subsets.evidence is not None else (False,):
        weights = subsets.fit(with_evidence)
        best = weights if subsets.score(weights).beats(subsets.score(best)) else best
    if plain.error.any():
        sceptical = replace(plain, scepticism=torch.full_like(plain.error, _SCEPTICISM))
        doubted = _Subsets.of(network, sceptical, val)
        weights = doubted.fit(with_evidence=bool(best[1].any()))
        if doubted.score(weights).beats(subsets.score(best)):
            plain, best = sceptical, weights
    return replace(plain, change=best[0], evidence=best[1] if best[1].any() else None)


@dataclass(frozen=True)
class _Score:
    losses: Tensor  # [N]
    gain: float

    def beats(self, rival: "_Score") -> bool:
        """A lower loss by two standard errors, and a metric that is no worse."""
        saved = rival.losses - self.losses
        clear = len(saved) > 1 and bool(saved.mean() > 2 * saved.std() / math.sqrt(len(saved)))
        return clear and self.gain >= rival.gain


@dataclass(frozen=True)
class _Subsets:
    """Validation cases, each under several random sets of answers. Small sets are the most frequent."""

    network: ConceptNetwork
    sharpness: float
    masks: Tensor  # [N, subsets, G]
    hidden: Tensor  # [N, 1, H]
    effects: Tensor  # [N, G, H]
    evidence: Tensor | None  # [N, G, K]
    target: Tensor  # [N]

    @classmethod
    @torch.no_grad()
    def of(cls, network: ConceptNetwork, plain: Belief, val: EncodedCases) -> "_Subsets":
        state, answers, target = val.opened(network, plain)
        concepts = network.slots.concepts
        ranks = uniform(reseeded(val.seeds, "subsets"), _SUBSETS * concepts).reshape(len(val), _SUBSETS, -1).argsort(2)
        sizes = np.geomspace(1, concepts, _SUBSETS).round()[:, None]
        evidence = None if target.is_floating_point() else plain.log_likelihood(answers)
        masks, effects = (
            torch.tensor(ranks < sizes).to(state.hidden),
            state.impact(answers).effects.contiguous(),
        )
        return cls(network, plain.sharpness, masks, state.hidden.unsqueeze(1), effects, evidence, target)

    def outputs(self, weights: Tensor) -> Tensor:
        """From [2, G], the weights of change and of evidence."""
        hidden = torch.baddbmm(self.hidden, self.masks * weights[0], self.effects)
        outputs: Tensor = self.sharpness * self.network.head.tail(hidden)
        return outputs if self.evidence is None else torch.baddbmm(outputs, self.masks * weights[1], self.evidence)

    def losses(self, weights: Tensor) -> Tensor:
        """Per case, [N]."""
        outputs, target = self.outputs(weights), self.target.unsqueeze(1).expand(-1, _SUBSETS)
        if target.is_floating_point():
            return (outputs.squeeze(2) - target).square().mean(1)
        return F.cross_entropy(outputs.flatten(0, 1), target.flatten(), reduction="none").view_as(target).mean(1)

    def fit(self, with_evidence: bool) -> Tensor:
        """Weights per concept, drawn towards their mean."""
        concepts = self.masks.shape[2]

        def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
            weights = self.masks.new_tensor(flat).view(2, concepts).requires_grad_()
            with torch.enable_grad():
                loss = self.losses(weights).sum() + _PRIOR_CASES * (weights - weights.mean(1, True)).square().sum()
            return loss.item(), torch.autograd.grad(loss, weights)[0].flatten().double().cpu().numpy()

        start = np.repeat([0.5, 0.5] if with_evidence else [1.0, 0.0], concepts)
        bounds = [(0, _MOST_WEIGHT)] * concepts + [(0, _MOST_WEIGHT * with_evidence)] * concepts
        found = minimize(objective, start, jac=True, bounds=bounds, options={"maxfun": 30, "ftol": 1e-4})
        return self.masks.new_tensor(found.x).view(2, concepts)

    @torch.no_grad()
    def score(self, weights: Tensor) -> _Score:
        target, decision_values = self.network.schema.target, decision_function(self.outputs(weights)).cpu().numpy()
        metric = float(task_metric(target, decision_values, self.target.cpu().numpy()).mean())
        return _Score(self.losses(weights), as_gain(target, metric))


@torch.no_grad()
def _sharpness(network: ConceptNetwork, fitted: Fitted, val: EncodedCases) -> float:
    """Temperature scaling of the prediction without answers. A mild prior keeps it finite."""
    state, _, target = val.opened(network, fitted.plain())

    def loss(log_sharpness: float) -> float:
        logits = math.exp(log_sharpness) * state.outputs
        return F.cross_entropy(logits, target, reduction="sum").item() + 2 * log_sharpness**2

    return math.exp(minimize_scalar(loss, bounds=(-3, 2), method="bounded", options={"xatol": 1e-3}).x)


@torch.no_grad()
def _class_share(network: ConceptNetwork, belief: Belief, val: EncodedCases) -> float:
    """The share under which the true answers are likeliest, when each follows a few others."""
    state, answers, _ = val.opened(network, belief)
    impact, outcomes = state.impact(answers), belief.outcomes
    order = torch.tensor(uniform(reseeded(val.seeds, "share"), network.slots.concepts).argsort(1))
    shares, scores = torch.linspace(0, 1, 11).tolist(), torch.zeros(11)
    for concepts in order.to(network.device).T[:4]:
        unasked = outcomes.certain(answers) * ~state.asked[:, outcomes.concept_of[outcomes.factor_of]]
        for index, share in enumerate(shares):
            expected = replace(belief, class_share=share).expected_outcomes(state.predicted, state.outputs)
            scores[index] += (unasked * expected.clamp_min(1e-9).log()).sum().cpu()
        state = state.after(concepts, impact)
    return float(shares[int(scores.argmax())])
