"""Everything that is fitted after training and saved with the model."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor, nn

from coachable._utils.spelling import folded
from coachable.asking.stopping import StoppingRule
from coachable.belief import Belief
from coachable.belief.decision import Costs
from coachable.belief.joint.expert import Expert
from coachable.belief.joint.parameters import Joint
from coachable.belief.joint.posterior import JointBelief
from coachable.belief.novelty import Novelty
from coachable.belief.outcomes import Outcomes
from coachable.belief.overwriting import Overwriting
from coachable.belief.tensors import Probe, Tensors
from coachable.belief.version1 import AnswerWeights, Weighted, interpolated
from coachable.nn import ConceptNetwork
from coachable.nn.heads import PolicyNetwork
from coachable.schema import Record, Schema


class CoopWeights(Record):
    uncertainty: float = 1.0
    change: float = 10.0
    cost: float = 0.0


class Raters(Record):
    """The people whose answers `update` has learnt from."""

    column: str | None = None
    """The one that named them in the table of answers."""
    error_scales: dict[str, float] = {}
    """Each person's errors, as a multiple of the group's."""

    def scales(self, names: Sequence[str] | None) -> NDArray[np.float32] | None:
        """For these people. One who is not known errs as the group does."""
        known = {folded(name): scale for name, scale in self.error_scales.items()}
        return None if names is None else np.array([known.get(folded(name), 1) for name in names], dtype=np.float32)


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
    amounts: dict[str, list[float]] = {}
    """Training values of continuous concepts, from which wrong answers are drawn."""
    orders: dict[str, tuple[int, ...]] = {}
    coop: CoopWeights = Field(default_factory=CoopWeights)
    has_clone: bool = False
    default_policy: str = "random"
    plain_policy: str = "random"
    """The default under the papers' rule."""
    stopping: StoppingRule | None = None
    raters: Raters = Field(default_factory=Raters)
    seeds_by_content: bool = False
    """Whether a case's chance follows from its input. In version 1 it follows from its id, or its features."""
    map_ratios: dict[str, dict[str, float]] = {}
    """By input and concept, how much more covering a map's hottest region moves the guess than a random one does."""
    tried: tuple[Tried, ...] = ()
    held_out: HeldOut | None = None
    # Only in model folders of version 1.
    sharpness: float = 1.0
    class_share: float = 0.0
    answer_weights: tuple[AnswerWeights, ...] = ()


@dataclass(frozen=True)
class Taught(Tensors):
    """The ratings with which `update` has filled blanks of the training and validation splits."""

    rows: Tensor  # [N] positions in the two splits, one after the other
    slots: Tensor  # [N, S] NaN where nothing was said


@dataclass(frozen=True)
class _Stored(Tensors):
    counts: Tensor
    spread: Tensor
    linear: Probe | None = None
    joint: Joint | None = None
    expert: Expert | None = None
    novelty: Novelty | None = None
    costs: Costs | None = None
    taught: Taught | None = None


@dataclass(frozen=True, repr=False)
class Fitted:
    network: ConceptNetwork
    outcomes: Outcomes
    choices: Choices
    counts: Tensor  # [K, O] training cases of each class with each outcome
    residual_std: Tensor  # [S] the validation error of the numbers that the network predicts
    reference: nn.Module
    """From the true concepts alone to the target."""
    clone: PolicyNetwork | None = None
    linear: Probe | None = None
    """From the features to the target: the baseline."""
    joint: Joint | None = None
    """None where answers follow the papers' rule."""
    expert: Expert | None = None
    """Real raters, once `update` has learnt them."""
    novelty: Novelty | None = None
    costs: Costs | None = None
    """None where every mistake costs the same."""
    taught: Taught | None = None

    def with_choices(self, **choices: object) -> Self:
        return replace(self, choices=self.choices.model_copy(update=choices))

    @property
    def allows_for_errors(self) -> bool:
        """Whether an expert's reliability changes how answers count."""
        return bool(self.joint or self.choices.answer_weights)

    @property
    def bypasses_concepts(self) -> bool:
        """Whether linear probes on the features have a say in the label."""
        return bool(self.joint and self.joint.start_weights[:2].any())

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

    def plain(self, error: Tensor | float = 0.0) -> Belief:
        """The papers' rule."""
        return Overwriting(self.network, self.outcomes, self._rates(error), self.residual_std, **self._shared)

    def belief(self, error: Tensor | float = 0.0) -> Belief:
        """For an expert who errs at random at this rate, or at a rate per concept."""
        rates = self._rates(error)
        if self.joint:
            probes = self.joint.probes
            return self.belief_for(Expert.simulated(self.outcomes, rates, probes.slot_mean, probes.slot_variance))
        return self._of_version_1(rates) if self.choices.answer_weights else self.plain(rates)

    def belief_for(self, expert: Expert) -> JointBelief:
        assert self.joint
        return JointBelief(self.network, self.outcomes, expert.error, self.joint, expert, **self._shared)

    @property
    def _shared(self) -> dict[str, Any]:
        """What every belief is given."""
        return {"novelty": self.novelty, "costs": self.costs}

    def _rates(self, error: Tensor | float) -> Tensor:
        return torch.as_tensor(error).to(self.residual_std).expand(self.outcomes.concepts)

    def _of_version_1(self, error: Tensor) -> Weighted:
        outcomes, choices = self.outcomes, self.choices
        overall = outcomes.normalised(self.counts.sum(0, keepdim=True) + 1)
        frequencies = outcomes.normalised(self.counts + overall / 2)
        change, evidence, scepticism = interpolated(choices.answer_weights, error)
        return Weighted(
            self.network,
            outcomes,
            error,
            self.residual_std,
            frequencies=frequencies,
            likelihood=outcomes.blurred(frequencies, error),
            inverse_temperature=choices.sharpness,
            class_share=choices.class_share,
            change=change,
            evidence=evidence,
            scepticism=scepticism,
            **self._shared,
        )

    def state_dict(self) -> dict[str, Tensor]:
        beliefs = (self.linear, self.joint, self.expert, self.novelty, self.costs, self.taught)
        stored = _Stored(self.counts, self.residual_std, *beliefs)
        return stored.named() | _networks(self.reference, self.clone).state_dict()

    @classmethod
    def restored(cls, network: ConceptNetwork, choices: Choices, tensors: Mapping[str, Tensor]) -> Self:
        """From `state_dict`, on the network's device. Raises RuntimeError where the tensors do not fit."""
        reference, clone = reference_network(network.schema), cloned_policy(network) if choices.has_clone else None
        networks = _networks(reference, clone).requires_grad_(False)
        networks.load_state_dict({name: t for name, t in tensors.items() if name.startswith(("reference.", "clone."))})
        networks.to(network.device).eval()
        stored, outcomes = _Stored.from_named(tensors).to(network.device), Outcomes(network.schema).to(network.device)
        if stored.counts.shape != (network.schema.outputs, len(outcomes)):
            raise RuntimeError("the counts are those of other concepts or classes")
        beliefs = (stored.linear, stored.joint, stored.expert, stored.novelty, stored.costs, stored.taught)
        return cls(network, outcomes, choices, stored.counts, stored.spread, reference, clone, *beliefs)


def _networks(reference: nn.Module, clone: nn.Module | None) -> nn.Module:
    return nn.ModuleDict({"reference": reference} | ({"clone": clone} if clone else {}))


def reference_network(schema: Schema) -> nn.Module:
    """Untrained. It reads the slots and their mask."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # A black box may have no slots.
        return nn.Sequential(nn.Linear(2 * schema.slots, 128), nn.ReLU(), nn.Linear(128, schema.outputs))


def cloned_policy(network: ConceptNetwork) -> PolicyNetwork:
    """An untrained network of the shape that IntCEM §6.7.1 clones Skyline with."""
    return PolicyNetwork(network.slots, network.bottleneck.size, network.latent_width, (256, 128), normalise=False)
