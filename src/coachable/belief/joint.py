"""What the joint beliefs about a class and about a number have in common.

    start   = Σ weight · member, corrected for the case's source
    outputs = start + Σ weight · term

The terms are Bayes' rule, and heads for what it cannot express. Without answers, each is 0.
"""

from abc import abstractmethod
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from coachable.belief.answers import Answers
from coachable.belief.expert import Expert
from coachable.belief.interface import Belief, Guesses, Posterior, Sums, closeness
from coachable.belief.members import Joint
from coachable.belief.novelty import familiarity
from coachable.belief.sources import Sources, source_of


@dataclass(frozen=True)
class JointBelief(Belief):
    joint: Joint
    expert: Expert
    sources: Sources | None = None
    reads_network: bool = field(default=True, kw_only=True)
    """False for cases that the network has learnt from. It then has no say."""

    @property
    def uses_evidence(self) -> bool:
        return True

    @cached_property
    def answer_weights(self) -> Tensor:
        """Of the terms, for this expert, [TERMS]."""
        own = self.expert.weights
        return self.joint.answer_weights(self.expert.error.mean()) if own is None else own

    @property
    def numbers_per_case(self) -> int:
        trees = self.joint.members.answer_trees
        widths = len(self.expert.gain), len(self.network.head.first.bias), len(trees.roots) if trees else 0
        return self.outcomes.concepts * max(128, *widths)


class JointPosterior(Posterior):
    """Its sums, beside those of each kind of target:

    - `slots`: each slot's mean given the input and its own answer alone
    - `network`: the first layer of the network's head, with the answered slots moved towards those means
    - `known`, `said`: the weight of each slot's answer, and that times the answer
    - `progress`: the share of all that could be heard, the sum of the answers' error rates, and their number
    """

    def __init__(self, belief: JointBelief, features: Tensor, error_scale: Tensor) -> None:
        super().__init__(belief, features, error_scale)
        self.joint, self.members, self.expert = belief.joint, belief.joint.members, belief.expert
        self.reads_network, self.answer_weights = belief.reads_network, belief.answer_weights
        self._latest: tuple[Sums, Tensor] | None = None
        scores = torch.zeros_like(features[:, 0]) if self.novelty is None else self.novelty
        # The members know only home. The prediction is trusted at a learnt source too.
        self.familiarity = self.trust = familiarity(scores).unsqueeze(1)
        self.sources = belief.sources if belief.novelty else None
        if self.sources and belief.novelty:
            stages = belief.novelty.whitened(features)
            self.source = source_of(self.sources.centres, torch.cat(stages, 1))
            self.is_home, self.novelty = self.source == 0, scores.minimum(self.sources.scores(self.source, stages))
            self.trust = familiarity(self.novelty).unsqueeze(1)

    # Before any answer.

    @cached_property
    def by_linear(self) -> Tensor:
        return self.members.linear(self.features)

    @cached_property
    def by_network(self) -> Tensor:
        outputs: Tensor = self.network.head.tail(self.hidden)
        return outputs

    @cached_property
    def predictions(self) -> Tensor:
        """The outputs that the weights of `MEMBERS` multiply, [B, K, MEMBERS].

        The first is the linear model's, or the network's in a model that was chosen for having no way around its
        concepts. The network's member is what it adds to that. An unfamiliar input gets nothing of it.
        """
        members, by_network = self.members, self.by_network
        first = self.by_linear if self.network.has_side_channel else by_network
        second, trees = (member(self.features) if member else 0 * first for member in (members.second, members.trees))
        network = (by_network - first) * self.familiarity * self.reads_network
        return torch.stack([first, second, network, self.own_member(first), trees], 2)

    @abstractmethod
    def own_member(self, first: Tensor) -> Tensor:
        """The outputs of the member that only this kind of target has, [B, K]."""

    @cached_property
    def pooled(self) -> Tensor:
        """[B, K]"""
        pooled = self.predictions @ self.joint.start
        return self.sources.corrected(self.source, self.features, pooled) if self.sources else pooled

    @property
    def initial(self) -> Tensor:
        """The outputs before any answer, [B, K]."""
        return self.pooled

    @cached_property
    def feature_effects(self) -> Tensor:
        """What the features say of the slots, for a given target, [B, S]."""
        return self.members.slots.by_features(self.features)

    def slot_means(self, target: Tensor) -> Tensor:
        """Given the input, and a number or the classes' probabilities, [B, K] → [B, S]."""
        probe = self.members.slots
        return probe.by_target(target) + self.familiarity * (self.feature_effects + target @ probe.offsets)

    @property
    @abstractmethod
    def first_guesses(self) -> Guesses: ...

    @property
    def head_guesses(self) -> Guesses:
        """What the heads read where there is no answer, and weigh an answer against."""
        return self.first_guesses

    def start(self) -> Sums:
        zeros = torch.zeros_like(self.encoding.predicted)
        return {
            "slots": self.head_guesses.slots,
            "network": self.hidden,
            "known": zeros,
            "said": zeros,
            "progress": zeros.new_zeros(len(zeros), 3),
        }

    # What answers add.

    def effects(self, answers: Answers) -> Sums:
        said = self.outcomes.padded(self.outcomes.possible(answers))
        heard = said.lerp(torch.einsum("rts,brs->brt", self.expert.confusion, said), self.factor_scale).clamp_min(1e-9)
        return self._shared_effects(answers, heard) | self.own_effects(answers, heard)

    @abstractmethod
    def own_effects(self, answers: Answers, heard: Tensor) -> Sums:
        """On the sums of this kind of target. `heard` is P(answer | true outcome), [B, R, W]."""

    def _shared_effects(self, answers: Answers, heard: Tensor) -> Sums:
        outcomes, slots, first, known = self.outcomes, self.network.slots, self.head_guesses, answers.known
        updated = outcomes.normalised(first.outcomes.clamp_min(1e-4) * outcomes.unpadded(heard))
        gain = self.gain.clamp(max=1)
        means = torch.where(slots.numeric, first.slots.lerp(answers.values, gain), outcomes.slot_means(updated))
        per_slot = {"slots": known * (means - first.slots), "known": known, "said": known * answers.values}
        answered, worth = (slots.sum(known) > 0).float(), slots.sum(known * gain) / slots.widths
        progress = torch.stack([worth / slots.concepts, answered * self.error_scale * self.expert.error, answered], 2)
        # The network gives up its own guess only as far as the answer follows the truth.
        hidden = self.hidden_effects(per_slot["slots"] + gain * self.encoding.shift(first.slots, known))
        return self.by_concept(per_slot) | {"network": hidden, "progress": progress}

    def by_concept(self, per_slot: Sums) -> Sums:
        """Each concept's effect is its own slots: [B, S] → [B, G, S]."""
        return {name: values.unsqueeze(1) * self.outcomes.slot_mask for name, values in per_slot.items()}

    def target(self, sums: Sums) -> Tensor:
        if self._latest is None or self._latest[0] is not sums:  # The policy and the curve both ask for each step's.
            self._latest = sums, self.outputs(one_candidate(sums)).squeeze(1)
        return self._latest[1]

    def merit(self, sums: Sums, effects: Sums, truth: Tensor) -> Tensor:
        return closeness(
            self.outputs({name: total + effects[name] for name, total in one_candidate(sums).items()}), truth
        )

    # From here on, sums have a second axis of A candidate sets of answers.

    def outputs(self, sums: Sums) -> Tensor:
        """[B, A, K]"""
        outputs = self.initial.unsqueeze(1)
        for weight, (factor, term) in zip(self.weights(sums).split(1, 2), self.terms(sums), strict=True):
            outputs = outputs.addcmul(weight * factor, term)
        return outputs

    def weights(self, sums: Sums) -> Tensor:
        """Of the terms, [B, A, TERMS]: a perfect expert's or this expert's, as far as the answers are fallible."""
        _, errors, answers = sums["progress"].split(1, -1)
        fallible = errors / (answers * self.expert.error.mean()).clamp_min(1e-9)
        return self.joint.answers[0].lerp(self.answer_weights, fallible.clamp(0, 1))

    def terms(self, sums: Sums) -> list[tuple[Tensor, Tensor]]:
        """In the order of `TERMS`. Each is a factor, [B, A, 1], and outputs, [B, A, K]."""
        heard, bayes, nothing = sums["progress"][..., :1], self.bayes(sums), self.initial.new_zeros(())
        head = self.members.head(sums["slots"]) if self.members.head else nothing
        answers = (self.network.slots.sum(sums["known"].flatten(0, 1)) > 1e-3).sum(1).view_as(heard)
        trust = heard * self.outcomes.concepts / answers.clamp_min(1)
        by_network = self.network.head.tail(sums["network"]) - self.by_network.unsqueeze(1)
        return [
            (1 - heard, bayes),
            (heard, bayes),
            (-heard, self.initial.unsqueeze(1)),
            (self.familiarity.unsqueeze(1) * self.reads_network, by_network),
            (heard, head),
            (trust, self._by_trees(sums) if self.members.answer_trees else nothing),
            (1 + nothing, sums.get("by_class", nothing)),
        ]

    @abstractmethod
    def bayes(self, sums: Sums) -> Tensor:
        """What Bayes' rule adds to the outputs, [B, A, K]."""

    def _by_trees(self, sums: Sums) -> Tensor:
        assert self.members.answer_trees
        said = torch.where(sums["known"] > 1e-3, sums["said"] / sums["known"].clamp_min(1e-3), torch.nan)
        inputs = torch.cat([self.features.unsqueeze(1).expand(*said.shape[:2], -1), said], 2)
        return (
            torch.unflatten(self.members.answer_trees(inputs.flatten(0, 1)), 0, said.shape[:2]) - self._trees_unanswered
        )

    @cached_property
    def _trees_unanswered(self) -> Tensor:
        assert self.members.answer_trees
        blank = torch.full_like(self.encoding.predicted, torch.nan)
        return self.members.answer_trees(torch.cat([self.features, blank], 1)).unsqueeze(1)

    @cached_property
    def factor_scale(self) -> Tensor:
        """The rater's multiple of the group's errors, [B, R, 1]. At worst, a rater answers at random."""
        at_random = (1 - 1 / self.outcomes.sizes) / self.expert.error[self.outcomes.concept_of].clamp_min(1e-6)
        return self.error_scale.minimum(at_random.clamp_min(1)).unsqueeze(2)

    @cached_property
    def gain(self) -> Tensor:
        """How far this rater's answers follow the truth, [B, S]."""
        return (1 - self.error_scale * (1 - self.expert.gain)).clamp_min(1e-3)


def one_candidate(sums: Sums) -> Sums:
    return {name: values.unsqueeze(1) for name, values in sums.items()}
