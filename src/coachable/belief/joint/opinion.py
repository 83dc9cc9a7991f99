"""What the input alone says of the target and the concepts."""

from functools import cached_property

import torch
from torch import Tensor

from coachable.belief.interface import Guesses, Posterior
from coachable.belief.joint.parameters import Joint
from coachable.belief.novelty import familiarity
from coachable.belief.outcomes import Outcomes


def input_evidence(outcomes: Outcomes, terms: Tensor, exponents: Tensor) -> Tensor:
    """The likelihood of the input under each outcome, [B, R, W], from log-likelihoods, [B, 2, O]."""
    logs = (exponents[:, outcomes.concept_of[outcomes.factor_of]] * terms).sum(1)
    return outcomes.padded(logs, -torch.inf).softmax(2)


class Opinion:
    """About a batch of cases. The less familiar an input is, the more its opinion gives way to the training data's."""

    def __init__(self, joint: Joint, batch: Posterior) -> None:
        network, features, probes = batch.network, batch.features, joint.probes
        self.joint, self.outcomes, self.network, self.features = joint, batch.outcomes, network, features
        self.is_numeric, self.predicted = network.schema.target.is_numeric, batch.encoding.predicted
        self.heeded = features.new_ones(self.outcomes.concepts) if joint.heeded is None else joint.heeded
        self.by_network: Tensor = network.head.tail(batch.hidden)
        self.by_probe = probes.target(features)
        likely = self.by_probe if self.is_numeric else self.by_probe.softmax(1)
        self.residuals = probes.slot_residuals(features) + likely @ probes.residual_offsets

        novelty = (features.new_zeros(len(features)) if batch.novelty is None else batch.novelty).unsqueeze(1)
        self.familiarity = familiarity(novelty)  # [B, 1]
        self.nearness = 1 / novelty.clamp_min(1)  # [B, 1] it falls only beyond the threshold

    def input_terms(self) -> Tensor:
        """The network's and the probe's log-likelihood of the input under each outcome, [B, 2, O]."""
        predicted = self.outcomes.probabilities(self.predicted, self.joint.residual_std)
        by_network = (predicted.log() - self.joint.outcome_logs) * self.network.predicts_concepts
        by_network = by_network * self.heeded[self.outcomes.concept_of[self.outcomes.factor_of]]
        by_probe = self.outcomes.tilts(self.residuals / self.joint.probes.residual_variance)
        return torch.stack([by_network, by_probe], 1) * self.familiarity.unsqueeze(1)

    @cached_property
    def evidence(self) -> Tensor:
        """[B, R, W]. It has a floor, so that an answer can always overturn it."""
        return input_evidence(self.outcomes, self.input_terms(), self.joint.exponents).clamp_min(1e-8)

    @cached_property
    def likelihoods(self) -> Tensor:
        """[B, R, K·C]"""
        return self.joint.mixture.likelihoods(self.evidence)

    @cached_property
    def components(self) -> Tensor:
        """The log-likelihood of the input under each component, [B, K·C]."""
        return self.likelihoods.log().sum(1)

    @cached_property
    def class_likelihoods(self) -> Tensor:
        """The same under each class, [B, K]."""
        return self.joint.mixture.class_likelihoods(self.components)

    @cached_property
    def terms(self) -> Tensor:
        """Four opinions of the target, [B, K, 4]: the two probes', the network's, and the one that answers update."""
        if self.is_numeric:
            updated = self.nearness * self.by_probe.lerp(self.by_network, self.joint.network_shares[0])
        else:
            updated = (self.class_likelihoods + self.joint.class_logs).log_softmax(1)
        discriminant = self.joint.probes.discriminant(self.features)
        return torch.stack([self.by_probe, discriminant, self.by_network, updated], 2)

    @cached_property
    def outputs(self) -> Tensor:
        """Their weighted sum, [B, K]. At the threshold of the unfamiliar, a class's is as likely wrong as right."""
        pooled = self.terms @ self.joint.start_weights
        if self.is_numeric:
            return self.nearness * pooled
        if fallback := self.joint.probes.fallback:  # Its say does not fall with a distance in stages that it ignores.
            pooled, doubt = fallback(self.features).lerp(pooled, self.familiarity), (1 - self.familiarity) / 2
        else:
            doubt = (1 - self.familiarity) * (1 - self.nearness / 2)
        return torch.logaddexp(torch.log1p(-doubt) + pooled.log_softmax(1), doubt.log() + self.joint.class_logs)

    @cached_property
    def slot_means(self) -> Tensor:
        """The guess at each slot that the normal distribution is centred on, [B, S]."""
        probes = self.joint.probes
        by_probe = probes.slot_means(self.by_probe if self.is_numeric else self.outputs.softmax(1)) + self.residuals
        return probes.slot_mean.lerp(by_probe.lerp(self.predicted, self._network_shares[0]), self.nearness)

    @cached_property
    def _network_shares(self) -> Tensor:
        """[2, S]"""
        return self.joint.network_shares.outer(self.network.slots.expand(self.heeded))

    @cached_property
    def class_shifts(self) -> Tensor:
        """How far from those guesses the normal distribution's slots lie in each class, [B, K, n]."""
        assert self.joint.gaussian
        probes, slots = self.joint.probes, self.joint.gaussian.slots
        means = probes.slot_means.weight[:, slots] + self.familiarity.unsqueeze(2) * probes.residual_offsets[:, slots]
        return means - self.outputs.softmax(1).unsqueeze(1) @ means

    @cached_property
    def covariance(self) -> Tensor:
        """Of the errors of those guesses within a class, or together with a numeric target's, [B, n + 1, n + 1]."""
        assert self.joint.gaussian
        return self.joint.gaussian.marginal.lerp(self.joint.gaussian.covariance, self.familiarity.unsqueeze(2))

    @cached_property
    def slot_variance(self) -> Tensor:
        """[B, S]"""
        variance = self.joint.probes.slot_variance.expand_as(self.residuals)
        if gaussian := self.joint.gaussian:
            return variance.index_copy(1, gaussian.slots, self.covariance.diagonal(dim1=1, dim2=2)[:, :-1])
        return variance

    @cached_property
    def first_guesses(self) -> Guesses:
        return self.guesses(self.components, self.outputs, self.slot_means)

    def guesses(self, components: Tensor, outputs: Tensor, amounts: Tensor) -> Guesses:
        """At values, from the components' log-likelihoods and the target's outputs; at numbers, from their means."""
        mixture, outcomes = self.joint.mixture, self.outcomes
        weights = outputs.softmax(1).unsqueeze(2) * mixture.by_class(components).softmax(2)
        marginals = outcomes.unpadded(mixture.marginals(weights.flatten(1), self.evidence, self.likelihoods))
        amounts = amounts + self.familiarity * self._network_shares[1] * (self.predicted - self.slot_means)
        slots = torch.where(self.network.slots.numeric, amounts, outcomes.slot_means(marginals).clamp(0, 1))
        normal = outcomes.probabilities(slots, self.slot_variance.sqrt())
        return Guesses(slots, torch.where(outcomes.is_numeric[outcomes.factor_of], normal, marginals))
