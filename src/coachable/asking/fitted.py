"""Everything that is fitted after training and saved with the model."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Self

import torch
from torch import Tensor

from coachable.asking.copula import Copula
from coachable.asking.gains import Gains
from coachable.asking.stopping import StoppingRule
from coachable.belief import Belief
from coachable.belief.classes import ClassBelief
from coachable.belief.decision import Costs
from coachable.belief.expert import DEFAULT_ERROR, Expert
from coachable.belief.head import Perceptron
from coachable.belief.joint import JointBelief
from coachable.belief.linear import Probe
from coachable.belief.members import Joint
from coachable.belief.novelty import Novelty
from coachable.belief.numbers import NumberBelief
from coachable.belief.outcomes import Outcomes
from coachable.belief.overwriting import Overwriting
from coachable.belief.sources import Sources
from coachable.belief.tensors import Tensors
from coachable.nn import ConceptNetwork
from coachable.nn.heads import PolicyNetwork
from coachable.schema import Record


class CoopWeights(Record):
    uncertainty: float = 1.0
    change: float = 10.0
    cost: float = 0.0


class Tried(Record):
    """A candidate of the effort `best`, and its validation loss after learning from so many cases."""

    candidate: str
    cases: int
    loss: float


class HeldOut(Record):
    """For the model card: the sizes of the splits, and the figures on so many validation cases."""

    cases: dict[str, int]
    measured: int
    figures: dict[str, float]
    warnings: tuple[str, ...]


class Choices(Record):
    """The fitted values that are small enough to read."""

    baseline: float = 0.0
    """The most frequent class, or the standardised mean."""
    orders: dict[str, tuple[int, ...]] = {}
    coop: CoopWeights | None = None
    """None until they are asked for."""
    default_policy: str = "random"
    plain_policy: str = "random"
    """The default under the papers' rule."""
    stopping: StoppingRule | None = None
    rater_column: str | None = None
    """The one that named the raters in the table of answers that `update` was given."""
    measured: tuple[str, ...] = ()
    """The concepts whose raters' reliability `update` has measured."""
    map_ratios: dict[str, dict[str, float]] = {}
    """By input and concept, how much more covering a map's hottest region moves the guess than a random one does."""
    tried: tuple[Tried, ...] = ()
    held_out: HeldOut | None = None
    gains: Gains | None = None


@dataclass(frozen=True)
class FittedTensors(Tensors):
    counts: Tensor  # [K, O] training cases of each class with each outcome
    residual_std: Tensor  # [S] the validation error of the numbers that the network predicts
    reference: Perceptron | None = None
    """A baseline from the true concepts alone. None where no case is rated."""
    linear: Probe | None = None
    """A baseline from the features."""
    joint: Joint | None = None
    """None where answers follow the papers' rule."""
    expert: Expert | None = None
    """Real raters, once `update` has learnt them."""
    novelty: Novelty | None = None
    costs: Costs | None = None
    """None where every mistake costs the same."""
    copula: Copula | None = None
    """For drawing continuous answers. Without it, they are taken to be normal."""
    sources: Sources | None = None
    """None until `update` has had new cases."""


@dataclass(frozen=True, repr=False, kw_only=True)
class Fitted(FittedTensors):
    network: ConceptNetwork
    outcomes: Outcomes
    choices: Choices
    clone: PolicyNetwork | None = None
    reads_network: bool = True
    """See `JointBelief`."""

    def with_choices(self, **choices: object) -> Self:
        return replace(self, choices=self.choices.model_copy(update=choices))

    @property
    def bypasses_concepts(self) -> bool:
        """Whether models on the features have a say in the label."""
        return bool(self.joint) and self.network.has_side_channel

    @property
    def unknown_concepts(self) -> list[str]:
        """Those of which neither a rating nor a textbook has said anything."""
        concepts, counts = self.network.schema.concepts, self.counts.sum(0).tolist()
        spans = zip(concepts, self.outcomes.spans, strict=True)
        return [c.name for c, span in spans if c.is_sparse and not c.by_class and not any(counts[span])]

    @property
    def positive(self) -> int | None:
        """The class that must not be missed."""
        return self.costs.positive if self.costs else None

    @property
    def assumed_error(self) -> Tensor:
        """How often each answer is taken to be wrong before any rater is learnt, [G]."""
        stated = self.choices.stopping and self.choices.stopping.guarantee.reliability
        shares = [stated or c.reliability or 1 - DEFAULT_ERROR for c in self.network.schema.concepts]
        return self.residual_std.new_tensor([1 - share for share in shares])

    def expected(self) -> Belief:
        """For the experts that the model expects: the raters that it has learnt, or else those that it assumes."""
        return self.belief_for(self.expert) if self.expert and self.joint else self.belief(self.assumed_error)

    def plain(self, error: Tensor | float = 0.0) -> Belief:
        """The papers' rule."""
        rates = self._rates(error)
        return Overwriting(
            self.network, self.outcomes, rates, self.residual_std, novelty=self.novelty, costs=self.costs
        )

    def belief(self, error: Tensor | float = 0.0) -> Belief:
        """For an expert who errs at random at this rate, or at a rate per concept."""
        if not self.joint:
            return self.plain(error)
        return self.belief_for(Expert.simulated(self.outcomes, self._rates(error), self.joint))

    def belief_for(self, expert: Expert) -> JointBelief:
        assert self.joint
        kind = NumberBelief if self.network.schema.target.is_numeric else ClassBelief
        given = self.network, self.outcomes, expert.error, self.joint, expert, self.sources
        return kind(*given, novelty=self.novelty, costs=self.costs, reads_network=self.reads_network)

    def _rates(self, error: Tensor | float) -> Tensor:
        return torch.as_tensor(error).to(self.residual_std).expand(self.outcomes.concepts)

    def state_dict(self) -> dict[str, Tensor]:
        tensors = FittedTensors(**{field.name: getattr(self, field.name) for field in fields(FittedTensors)})
        return tensors.named() | (self.clone.state_dict(prefix="clone.") if self.clone else {})

    @classmethod
    def restored(cls, network: ConceptNetwork, choices: Choices, tensors: Mapping[str, Tensor]) -> Self:
        """From `state_dict`, on the network's device. Raises RuntimeError where the tensors do not fit."""
        stored, outcomes = FittedTensors.from_named(tensors).to(network.device), Outcomes(network.schema)
        if stored.counts.shape != (network.schema.outputs, len(outcomes)):
            raise RuntimeError("the counts are those of other concepts or classes")
        clone = None
        if weights := {name.removeprefix("clone."): own for name, own in tensors.items() if name.startswith("clone.")}:
            clone = cloned_policy(network).requires_grad_(False).to(network.device).eval()
            clone.load_state_dict(weights)
        return cls(**vars(stored), network=network, outcomes=outcomes.to(network.device), choices=choices, clone=clone)


def cloned_policy(network: ConceptNetwork) -> PolicyNetwork:
    """An untrained network of the shape that IntCEM §6.7.1 clones Skyline with."""
    return PolicyNetwork(network.slots, network.bottleneck.size, network.latent_width, (256, 128), normalise=False)
