"""The interface between a belief and all that reads it: curves, policies, stopping and the app.

Answers add up. A posterior keeps named sums per case, each answer adds its effects to them, and every
distribution is a function of the sums. So the order of answers never matters, and an answer can be tried or
taken back without the others being applied again.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeAlias

import torch
from torch import Tensor

from coachable.belief.answers import Answers
from coachable.belief.decision import Costs
from coachable.belief.novelty import Novelty
from coachable.belief.outcomes import Outcomes
from coachable.nn import ConceptNetwork

Sums: TypeAlias = dict[str, Tensor]
"""Each is [B, ·]; as the effects of answers, [B, G, ·]."""


class Guesses(NamedTuple):
    slots: Tensor  # [B, S] probabilities, or standardised numbers
    outcomes: Tensor  # [B, O] probabilities


@dataclass(frozen=True)
class Belief(ABC):
    """A rule for applying the answers of one kind of expert."""

    network: ConceptNetwork
    outcomes: Outcomes
    error: Tensor  # [G] how often the expert is taken to be wrong
    novelty: Novelty | None = field(default=None, kw_only=True)
    costs: Costs | None = field(default=None, kw_only=True)

    @abstractmethod
    def open(self, features: Tensor, error_scale: Tensor) -> "Posterior":
        """The belief about a batch of cases, [B, F], whose raters err at these multiples of `error`, [B]."""

    def patterns(self, classes: Tensor, by_class: Tensor) -> tuple[Tensor, Tensor]:
        """Kinds of training case within which concepts are independent: their shares, and their outcomes', [·, O].

        The classes, [K], with their outcomes' frequencies, [K, O], serve where nothing finer is known.
        """
        return classes, by_class

    @property
    def uses_evidence(self) -> bool:
        """Whether answers count in any other way than by overwriting the bottleneck."""
        return False

    @property
    def numbers_per_case(self) -> int:
        """The size of its largest tensor, which decides how many cases are taken at once."""
        return 0


class Posterior(ABC):
    """A belief about one batch of cases. Where the batch is one case, `sums` may have any number of rows."""

    def __init__(self, belief: Belief, features: Tensor, error_scale: Tensor) -> None:
        network, self.error_scale = belief.network, error_scale.unsqueeze(1)
        self.network, self.outcomes, self.features, self.costs = network, belief.outcomes, features, belief.costs
        self.novelty = belief.novelty.scores(features) if belief.novelty else None
        self.is_home = torch.ones_like(features[:, 0], dtype=torch.bool)  # False at a source that was learnt later.
        self.encoding = network.encode(features)
        self.hidden = network.head.first(self.encoding.vectors(), self.encoding.latent)

    @cached_property
    def slopes(self) -> Tensor:
        """What each slot adds to `hidden` per unit of shift, [B, S, H]."""
        return self.network.head.first.slopes(self.encoding.direction)

    def hidden_effects(self, shift: Tensor) -> Tensor:
        """What each concept adds to `hidden`, the first layer of the network's head: [B, S] → [B, G, H]."""
        if len(shift) > 1:
            return self.network.head.first.effects(shift.unsqueeze(-1) * self.encoding.direction)
        per_slot, slots = shift.unsqueeze(-1) * self.slopes, self.network.slots  # A dialogue keeps its case's slopes.
        return per_slot.new_zeros(1, slots.concepts, per_slot.shape[2]).index_add_(1, slots.concept_of, per_slot)

    @abstractmethod
    def start(self) -> Sums:
        """The sums before any answer."""

    @abstractmethod
    def effects(self, answers: Answers) -> Sums:
        """What the answer to each concept adds, whatever else has been answered."""

    @abstractmethod
    def target(self, sums: Sums) -> Tensor:
        """Class logits, or the standardised target, [B, K]."""

    @abstractmethod
    def guesses(self, sums: Sums) -> Guesses:
        """What is believed of the concepts that have no answer."""

    @abstractmethod
    def information(self, sums: Sums) -> Tensor:
        """What each concept's answer is expected to tell of the target, [B, G]: in nats, or as variance removed."""

    @abstractmethod
    def merit(self, sums: Sums, effects: Sums, truth: Tensor) -> Tensor:
        """How close each of these answers would bring the prediction to the true target, [B, G]. More is closer."""

    def margin(self, sums: Sums) -> Tensor | None:
        """Half the width of a standardised target's interval, [B], if this belief states one."""
        return None

    def none_of_these(self, sums: Sums) -> Tensor:
        """The probability that the case is of a class that training lacked, [B]."""
        return self.features.new_zeros(len(next(iter(sums.values()))))


def closeness(outputs: Tensor, truth: Tensor) -> Tensor:
    """The true class's log-odds, or a number's negated error: [B, A, K] → [B, A]."""
    if truth.is_floating_point():
        return -(outputs.squeeze(2) - truth.unsqueeze(1)).abs()
    own = truth.view(-1, 1, 1).expand(-1, outputs.shape[1], 1)
    return outputs.gather(2, own).squeeze(2) - outputs.scatter(2, own, -torch.inf).logsumexp(2)
