"""Everything that is fitted after training and saved with the model."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from coachable.asking.belief import Belief
from coachable.asking.outcomes import Outcomes
from coachable.asking.stopping import StoppingRule
from coachable.nn import ConceptNetwork
from coachable.nn.heads import PolicyNetwork
from coachable.schema import Record

_PSEUDO_CASES = 0.5
"""How many cases of the overall distribution are mixed into each class's counts."""


class CoopWeights(Record):
    uncertainty: float = 1.0
    change: float = 10.0
    cost: float = 0.0


class AnswerWeights(Record):
    """The weights of `Weighing` for an expert with one error rate."""

    error: float
    change: tuple[float, ...]
    evidence: tuple[float, ...]
    scepticism: float = 0.0


class Choices(Record):
    """The fitted values that are small enough to read."""

    baseline: float = 0.0
    """The most frequent class, or the standardised mean."""
    amounts: dict[str, list[float]] = {}
    """Training values of continuous concepts, from which wrong answers are drawn."""
    orders: dict[str, tuple[int, ...]] = {}
    coop: CoopWeights = Field(default_factory=CoopWeights)
    has_clone: bool = False
    sharpness: float = 1.0
    class_share: float = 0.0
    answer_weights: tuple[AnswerWeights, ...] = ()
    """By rising error rate. Without any, answers follow the papers' rule."""
    default_policy: str = "random"
    plain_policy: str = "random"
    """The default under the papers' rule."""
    stopping: StoppingRule | None = None


class Fitted(nn.Module):
    counts: Tensor  # [K, O] training cases of each class with each outcome
    spread: Tensor  # [S] validation error of predicted numbers

    def __init__(self, network: ConceptNetwork, choices: Choices) -> None:
        super().__init__()
        schema = network.schema
        self.choices = choices
        self.outcomes = Outcomes(schema)
        self.register_buffer("counts", torch.zeros(schema.outputs, len(self.outcomes)))
        self.register_buffer("spread", torch.ones(schema.slots))
        self.clone = cloned_policy(network) if choices.has_clone else None
        # What the true concepts alone can tell of the target. It reads the slots and their mask.
        self.reference = nn.Sequential(nn.Linear(2 * schema.slots, 128), nn.ReLU(), nn.Linear(128, schema.outputs))

    def choose(self, **found: object) -> None:
        self.choices = self.choices.model_copy(update=found)

    def frequencies(self) -> Tensor:
        """P(true outcome | class), [K, O]."""
        overall = self._normalised(self.counts.sum(0, keepdim=True) + 1)
        return self._normalised(self.counts + _PSEUDO_CASES * overall)

    def plain(self, error: Tensor | float = 0.0) -> Belief:
        """The papers' rule: an answer overwrites its slots, however reliable it is."""
        rates = torch.as_tensor(error).to(self.spread).expand(self.outcomes.concepts)
        likelihood = self.outcomes.blurred(self.frequencies(), rates)
        return Belief(self.outcomes, likelihood, rates, self.spread, torch.ones_like(rates))

    def belief(self, error: Tensor | float = 0.0) -> Belief:
        """The fitted rule for an expert who errs at this rate, or at a rate per concept."""
        plain, found = self.plain(error), self.choices.answer_weights
        if not found:
            return plain
        grid, rates = [weights.error for weights in found], plain.error.tolist()
        change, evidence = (
            self.spread.new_tensor([np.interp(rate, grid, row) for rate, row in zip(rates, rows.T, strict=True)])
            for rows in (np.array([w.change for w in found]), np.array([w.evidence for w in found]))
        )
        scepticism = self.spread.new_tensor(np.interp(rates, grid, [weights.scepticism for weights in found]))
        return Belief(
            self.outcomes,
            plain.likelihood,
            plain.error,
            self.spread,
            change,
            evidence if evidence.any() else None,
            self.choices.sharpness,
            self.choices.class_share,
            scepticism if scepticism.any() else None,
        )

    def _normalised(self, weights: Tensor) -> Tensor:
        return weights / self.outcomes.per_factor(weights)[:, self.outcomes.factor_of]


def cloned_policy(network: ConceptNetwork) -> PolicyNetwork:
    """An untrained network of the shape that IntCEM §6.7.1 clones Skyline with."""
    return PolicyNetwork(network.slots, network.bottleneck.size, network.latent_width, (256, 128), normalise=False)
