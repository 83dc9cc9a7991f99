"""The joint belief about a number. Answers count by conditioning a normal distribution of the guesses' errors."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from coachable.belief.answers import Answers
from coachable.belief.gaussian import Gaussian, kalman_gains, variance_removed
from coachable.belief.interface import Guesses, Sums
from coachable.belief.joint import JointBelief, JointPosterior, one_candidate


@dataclass(frozen=True)
class NumberBelief(JointBelief):
    def open(self, features: Tensor, error_scale: Tensor) -> "NumberPosterior":
        return NumberPosterior(self, features, error_scale)

    @property
    def numbers_per_case(self) -> int:
        slots = len(self.joint.gaussian.slots) if self.joint.gaussian else 0
        return max(self.outcomes.concepts * slots**2, super().numbers_per_case)


class NumberPosterior(JointPosterior):
    """Its further sums are, per slot, the answer's `surprise` and the variance of its `noise`, both times `known`."""

    @property
    def gaussian(self) -> Gaussian:
        assert self.joint.gaussian
        return self.joint.gaussian

    @cached_property
    def means(self) -> Tensor:
        """The guess at each slot that the normal distribution is centred on, [B, S]."""
        return self.slot_means(self.initial)

    @cached_property
    def covariance(self) -> Tensor:
        """[B, n + 1, n + 1]. Of an unfamiliar input, no more is known than of any case."""
        marginal = self.gaussian.marginal
        if self.sources:  # At a learnt source, the target's error is as large as it was in its held-out cases.
            shares = (1 - self.sources.errors[self.source] / marginal[-1, -1]) * ~self.is_home * self.trust[:, 0]
            marginal = marginal - shares.view(-1, 1, 1) * marginal[-1].outer(marginal[-1]) / marginal[-1, -1]
        return marginal.lerp(self.gaussian.covariance, (self.familiarity * self.is_home.unsqueeze(1)).unsqueeze(2))

    @cached_property
    def first_guesses(self) -> Guesses:
        return self._guesses(self.means)

    def own_member(self, first: Tensor) -> Tensor:
        return self.members.residual_trees(self.features) if self.members.residual_trees else 0 * first

    def start(self) -> Sums:
        sums = super().start()
        return sums | {"surprise": sums["known"], "noise": sums["known"]}

    def own_effects(self, answers: Answers, heard: Tensor) -> Sums:
        surprise = (answers.values - self.error_scale * self.expert.offset) / self.gain - self.means
        return self.by_concept({"surprise": answers.known * surprise, "noise": answers.known * self._noise})

    def bayes(self, sums: Sums) -> Tensor:
        return self._conditioned(sums)[0][..., -1:]

    def target(self, sums: Sums) -> Tensor:
        return super().target(sums).clamp(*self.outcomes.target_range)

    def guesses(self, sums: Sums) -> Guesses:
        moves, means = self._conditioned(one_candidate(sums))[0][:, 0, :-1], self.means.expand_as(sums["slots"])
        # Adding into zeros keeps the ONNX export right: its optimiser takes a sum over all slots for a copy.
        return self._guesses(means + torch.zeros_like(means).index_add(1, self.gaussian.slots, moves))

    def margin(self, sums: Sums) -> Tensor:
        """No answer widens the interval."""
        (before, after), heard = self.joint.margins, sums["progress"][:, 0].clamp(0, 1)
        narrowed: Tensor = self.deviations(one_candidate(sums))[:, 0] * before.lerp(after, heard)
        return narrowed.minimum(before * self.covariance[:, -1, -1].sqrt())

    def information(self, sums: Sums) -> Tensor:
        slots, among = self.network.slots, self.gaussian.slots
        gains, noise = self._conditioned(one_candidate(sums))[1][:, 0], self._noise + 1e-3 * self._variance
        removed = variance_removed(self.covariance, gains, noise[:, among], slots.concept_of[among])
        return slots.sum(torch.zeros_like(sums["slots"]).index_copy(1, among, removed)).clamp_min(0)

    def deviations(self, sums: Sums) -> Tensor:
        """Of the target under the normal distribution, [B, A], from sums with candidates."""
        covariance = self.covariance.unsqueeze(1)
        explained = (self._conditioned(sums)[1][..., -1] * covariance[..., :-1, -1]).sum(2)
        return (covariance[..., -1, -1] - explained).maximum(1e-4 * covariance[..., -1, -1]).sqrt()

    def _conditioned(self, sums: Sums) -> tuple[Tensor, Tensor]:
        """How far answers move the normal distribution's mean, [B, A, n + 1], and the gains that do so."""
        slots = self.gaussian.slots
        weights = sums["known"][..., slots].clamp_min(0)
        surprise, noise = (sums[name][..., slots] / weights.clamp_min(1e-6) for name in ("surprise", "noise"))
        gains = kalman_gains(self.covariance.unsqueeze(1), weights, self.expert.noise_covariance(noise))
        return (surprise.unsqueeze(3) * gains).sum(2), gains

    def _guesses(self, means: Tensor) -> Guesses:
        """A normal mean can lie outside 0 to 1, so the values' probabilities keep clear of both."""
        outcomes, numeric = self.outcomes, self.network.slots.numeric
        probabilities = outcomes.probabilities(torch.where(numeric, means, means.clamp(0, 1)), self._variance.sqrt())
        probabilities = outcomes.normalised(probabilities + 0.01)
        return Guesses(torch.where(numeric, means, outcomes.slot_means(probabilities)), probabilities)

    @cached_property
    def _variance(self) -> Tensor:
        """Of each guess's error, [B, S]."""
        variance = self.members.slots.variance.expand_as(self.means)
        return variance.index_copy(1, self.gaussian.slots, self.covariance.diagonal(dim1=1, dim2=2)[:, :-1])

    @cached_property
    def _noise(self) -> Tensor:
        """Of this rater's answer, once it is divided by its gain, [B, S]."""
        return self.error_scale * self.expert.noise / self.gain.square()
