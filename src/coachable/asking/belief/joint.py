"""One belief over the target and all concepts, which every answer updates. docs/methods.md gives the equations.

Before any answer it pools the network with linear probes. Answers then count by Bayes' rule: through a mixture
of rating patterns for classes and values, and through a normal distribution for numbers. The network's head and
a head that reads the concepts alone add what those two cannot express, with weights from held-out cases.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from coachable.asking.answers import Answers
from coachable.asking.belief.expert import Expert
from coachable.asking.belief.gaussian import Gaussian
from coachable.asking.belief.interface import Belief, Guesses, Posterior, Sums, closeness
from coachable.asking.belief.mixture import Mixture
from coachable.asking.belief.tensors import Linear, Perceptron, Probe, Tensors
from coachable.asking.outcomes import Outcomes

COVERAGE = 0.9
"""Of a numeric target's interval."""
_NOISY = 0.1
"""The weights for a fallible expert hold from this error rate on."""
ANSWER_TERMS = 9
_LIKELIEST_CLASSES = 8
"""The choice of a question looks at no more than these."""
_CARELESS_CASES, _CARELESS_ANSWERS = 0.02, 0.4
"""In this share of cases, any expert is taken to give this share of answers at random.

So answers that contradict each other and the input count for less, even if the expert was said to be perfect.
"""


@dataclass(frozen=True)
class Probes(Tensors):
    """Linear models on the features."""

    target: Probe
    """Logistic or ridge regression. It is also the baseline that `evaluate` reports."""
    discriminant: Probe
    """Linear discriminant analysis; for a number, the same as `target`."""
    slot_means: Linear
    """From the class, one-hot, or the number, to the slots' means."""
    slot_residuals: Probe
    residual_offsets: Tensor  # [K, S]
    """With `slot_residuals`, from the features and the target to how far the slots lie from those means."""
    residual_variance: Tensor  # [S]
    slot_mean: Tensor  # [S] over all training cases
    slot_variance: Tensor  # [S]


@dataclass(frozen=True)
class Joint(Tensors):
    """All that is fitted for the joint belief."""

    probes: Probes
    mixture: Mixture
    outcome_logs: Tensor  # [O] log P(outcome) in training
    class_logs: Tensor  # [K] log P(class)
    residual_std: Tensor  # [S] of the numbers that the network predicts
    exponents: Tensor  # [2, G] of the network's and the probe's evidence about each concept
    start_weights: Tensor  # [4] see `start_terms`
    network_shares: Tensor  # [2] against the probes: in the normal distribution's centre, and in guesses at numbers
    answer_weights: Tensor  # [2, ANSWER_TERMS] for a perfect and for a fallible expert; see `answer_terms`
    margins: Tensor  # [3] of the interval in standard deviations, with no answers, with half and with all
    gaussian: Gaussian | None = None
    concept_head: Perceptron | None = None


@dataclass(frozen=True)
class JointBelief(Belief):
    joint: Joint
    expert: Expert

    def open(self, features: Tensor, error_scale: Tensor) -> "JointPosterior":
        return JointPosterior(self, features, error_scale)

    @property
    def uses_evidence(self) -> bool:
        return True

    @property
    def numbers_per_case(self) -> int:
        factors, _, components = self.joint.mixture.tables.shape
        concepts, slots, gaussian = self.outcomes.concepts, len(self.expert.gain), self.joint.gaussian
        solved = concepts * len(gaussian.slots) ** 2 if gaussian and self.network.schema.target.is_numeric else 0
        return max(factors * components, concepts * max(slots, 128), solved)


def input_evidence(outcomes: Outcomes, terms: Tensor, exponents: Tensor) -> Tensor:
    """The likelihood of the input under each outcome, [B, R, W], from log-likelihoods, [B, 2, O]."""
    logs = (exponents[:, outcomes.concept_of[outcomes.factor_of]] * terms).sum(1)
    return outcomes.padded(logs, -torch.inf).softmax(2)


class JointPosterior(Posterior):
    def __init__(self, belief: JointBelief, features: Tensor, error_scale: Tensor) -> None:
        super().__init__(belief.network, features)
        self.outcomes, self.joint, self.expert = belief.outcomes, belief.joint, belief.expert
        self.mixture, self.error_scale = belief.joint.mixture, error_scale.unsqueeze(1)
        self.is_numeric = belief.network.schema.target.is_numeric
        self.network_outputs: Tensor = self.network.head.tail(self.hidden)
        self.probe_outputs = self.joint.probes.target(features)
        likely = self.probe_outputs if self.is_numeric else self.probe_outputs.softmax(1)
        self.residuals = self.joint.probes.slot_residuals(features) + likely @ self.joint.probes.residual_offsets
        self._latest: tuple[Sums, Tensor] | None = None

    # Before any answer

    def input_terms(self) -> Tensor:
        """The network's and the probe's log-likelihood of the input under each outcome, [B, 2, O]."""
        predicted = self.outcomes.probabilities(self.encoding.predicted, self.joint.residual_std)
        by_network = (predicted.log() - self.joint.outcome_logs) * self.network.predicts_concepts
        return torch.stack([by_network, self.outcomes.tilts(self.residuals / self.joint.probes.residual_variance)], 1)

    @cached_property
    def evidence(self) -> Tensor:
        return input_evidence(self.outcomes, self.input_terms(), self.joint.exponents)

    @cached_property
    def likelihoods(self) -> Tensor:
        return self.mixture.likelihoods(self.evidence)

    @cached_property
    def components(self) -> Tensor:
        """The log-likelihood of the input under each component, [B, K·C]."""
        return self.likelihoods.log().sum(1)

    @cached_property
    def class_likelihoods(self) -> Tensor:
        """The same under each class, [B, K]."""
        return self.mixture.by_class(self.components).logsumexp(2)

    @cached_property
    def start_terms(self) -> Tensor:
        """Four opinions of the target, [B, K, 4]: the two probes', the network's, and the one that answers update."""
        if self.is_numeric:
            updated = self.probe_outputs.lerp(self.network_outputs, self.joint.network_shares[0])
        else:
            updated = (self.class_likelihoods + self.joint.class_logs).log_softmax(1)
        discriminant = self.joint.probes.discriminant(self.features)
        return torch.stack([self.probe_outputs, discriminant, self.network_outputs, updated], 2)

    @cached_property
    def start_outputs(self) -> Tensor:
        return self.start_terms @ self.joint.start_weights

    @cached_property
    def slot_means(self) -> Tensor:
        """The guess at each slot that the normal distribution is centred on, [B, S]."""
        outputs = self.probe_outputs if self.is_numeric else self.start_outputs.softmax(1)
        by_probe = self.joint.probes.slot_means(outputs) + self.residuals
        return by_probe.lerp(self.encoding.predicted, self.joint.network_shares[0])

    @cached_property
    def first_guesses(self) -> Guesses:
        return self._guesses(self.components, self.start_outputs, self.slot_means)

    def start(self) -> Sums:
        sums = {"hidden": self.hidden, "slots": self.first_guesses.slots}
        sums |= {"careful": self.components, "careless": self.components}
        zeros = torch.zeros_like(self.residuals)
        sums |= {"progress": zeros.new_zeros(len(zeros), 3)}
        if self.joint.gaussian:
            sums |= {"weight": zeros, "surprise": zeros, "noise": zeros}
        if self.expert.by_class:
            sums |= {"heard": zeros, "said": zeros, "counted": torch.zeros_like(self.start_outputs)}
        return sums

    # What answers add

    def effects(self, answers: Answers) -> Sums:
        outcomes, first, known = self.outcomes, self.first_guesses, answers.known
        possible = outcomes.possible(answers)
        heard = self._heard(outcomes.padded(possible))  # [B, R, W]
        at_random = (outcomes.per_factor(possible) / outcomes.sizes).unsqueeze(2)
        careful = self.mixture.likelihoods(self.evidence * heard) / self.likelihoods
        careless = careful.lerp(at_random, _CARELESS_ANSWERS)

        # Each slot's mean given its own answer alone, which the two heads read.
        gain, noise = self._gain_and_noise
        surprise = (answers.values - self.error_scale * self.expert.offset) / gain - self.slot_means
        updated = outcomes.padded(first.outcomes) * heard
        by_outcome = outcomes.slot_means(outcomes.unpadded(updated / updated.sum(2, keepdim=True))) - first.slots
        by_amount = surprise * self._slot_variance / (self._slot_variance + noise)
        move = known * torch.where(self.network.slots.numeric, by_amount, by_outcome)
        shift = move + known * gain.clamp(max=1) * (first.slots - self.encoding.position)

        per_slot = {"slots": move}
        if self.joint.gaussian:
            per_slot |= {"weight": known, "surprise": known * surprise, "noise": known * noise}
        effects = {"hidden": self.hidden_effects(shift), "progress": self._progress(known)}
        effects |= {"careful": outcomes.per_concept(careful.log()), "careless": outcomes.per_concept(careless.log())}
        if by_class := self.expert.by_class:
            weight = known / self.error_scale.clamp_min(1)
            per_slot |= {"heard": weight, "said": weight * answers.values}
            counted = outcomes.per_factor(possible.unsqueeze(2) * by_class.frequencies.T).clamp_min(1e-12).log()
            effects["counted"] = outcomes.per_concept(counted) / self.error_scale.clamp_min(1).unsqueeze(2)
        return effects | {name: values.unsqueeze(1) * outcomes.slot_mask for name, values in per_slot.items()}

    def _heard(self, possible: Tensor) -> Tensor:
        """P(answer | true outcome), up to a factor, of answers that leave these outcomes possible."""
        by_group = torch.einsum("rts,brs->brt", self.expert.confusion, possible)
        return possible.lerp(by_group, self._factor_scale).clamp_min(1e-6)

    @cached_property
    def _factor_scale(self) -> Tensor:
        """The rater's multiple of the group's errors, [B, R, 1]. At worst, a rater answers at random."""
        at_random = (1 - 1 / self.outcomes.sizes) / self.expert.error[self.outcomes.concept_of].clamp_min(1e-6)
        return self.error_scale.minimum(at_random.clamp_min(1)).unsqueeze(2)

    @cached_property
    def _gain_and_noise(self) -> tuple[Tensor, Tensor]:
        """For this rater, [B, S]. The noise is that of an answer once it is divided by its gain."""
        gain = (1 - self.error_scale * (1 - self.expert.gain)).clamp_min(1e-3)
        return gain, self.error_scale * self.expert.noise / gain.square()

    @cached_property
    def _slot_variance(self) -> Tensor:
        variance = self.joint.probes.slot_variance
        if gaussian := self.joint.gaussian:
            return variance.index_put((gaussian.slots,), gaussian.covariance.diagonal()[:-1])
        return variance

    def _progress(self, known: Tensor) -> Tensor:
        """Per answer, [B, G, 3]: its share of all that could be heard, its error rate, and 1."""
        slots = self.network.slots
        answered = slots.sum(known) / slots.widths
        worth = slots.sum(known * self._gain_and_noise[0].clamp(max=1)) / slots.widths
        return torch.stack([worth / slots.concepts, answered * self.error_scale * self.expert.error, answered], 2)

    # After answers. Sums may have a further axis after the first, of candidate answers.

    def answer_terms(self, sums: Sums, start: Tensor) -> Tensor:
        """What answers may add to these outputs, [B, A, K, ANSWER_TERMS]. Without answers, every term is 0."""
        progress, nothing = sums["progress"][..., :1], start.new_zeros(())
        if self.is_numeric:
            bayes = self._conditioned(sums)[0][..., -1:] if self.joint.gaussian else nothing
        else:
            bayes = self.mixture.by_class(_components(sums)).logsumexp(3) - self.class_likelihoods.unsqueeze(1)
        network = self.network.head.tail(sums["hidden"]) - self.network_outputs.unsqueeze(1)
        concepts = self.joint.concept_head(sums["slots"]) if self.joint.concept_head else nothing
        terms = [bayes, progress * bayes, network, progress * network]
        terms += [progress * concepts, progress * start.unsqueeze(1), progress * self.start_terms[:, None, :, 3]]
        if by_class := self.expert.by_class:
            weights = sums["heard"][..., by_class.slots]
            said = sums["said"][..., by_class.slots] / weights.clamp_min(1e-6)
            terms += [sums["counted"], by_class.log_likelihood(weights, said)]
        return torch.stack(torch.broadcast_tensors(*terms, *[nothing] * (ANSWER_TERMS - len(terms))), 3)

    def outputs(self, sums: Sums) -> Tensor:
        """[B, A, K]"""
        perfect, fallible = self.joint.answer_weights
        _, errors, answers = sums["progress"].split(1, -1)
        if self.expert.weights is None:
            weights = perfect.lerp(fallible, (errors / answers.clamp_min(1e-6) / _NOISY).clamp(max=1))
        else:
            weights = torch.where(errors > 1e-6, self.expert.weights, perfect)
        added: Tensor = (self.answer_terms(sums, self.start_outputs) * weights.unsqueeze(2)).sum(3)
        return self.start_outputs.unsqueeze(1) + added

    def target(self, sums: Sums) -> Tensor:
        if self._latest is None or self._latest[0] is not sums:  # The policy and the curve both ask for each step's.
            self._latest = sums, self.outputs(_one_candidate(sums)).squeeze(1)
        return self._latest[1]

    def merit(self, sums: Sums, effects: Sums, truth: Tensor) -> Tensor:
        after = _one_candidate(sums)
        # The raters' covariance would take a matrix inverse per candidate, so it stays as it is.
        after |= {name: after[name] + effects[name] for name in effects.keys() - {"heard", "said"}}
        return closeness(self.outputs(after), truth)

    def guesses(self, sums: Sums) -> Guesses:
        amounts = self.slot_means.expand_as(sums["slots"])
        if (gaussian := self.joint.gaussian) and self.network.slots.numeric.any():
            amounts = amounts.index_add(1, gaussian.slots, self._conditioned(sums)[0][:, :-1])
        return self._guesses(_components(sums), self.target(sums), amounts)

    def _guesses(self, components: Tensor, outputs: Tensor, amounts: Tensor) -> Guesses:
        weights = outputs.softmax(1).unsqueeze(2) * self.mixture.by_class(components).softmax(2)
        marginals = self.outcomes.unpadded(self.mixture.marginals(weights.flatten(1), self.evidence, self.likelihoods))
        numeric = self.network.slots.numeric
        amounts = amounts + self.joint.network_shares[1] * (self.encoding.predicted - self.slot_means)
        slots = torch.where(numeric, amounts, self.outcomes.slot_means(marginals))
        normal = self.outcomes.probabilities(slots, self._slot_variance.sqrt())
        return Guesses(slots, torch.where(self.outcomes.is_numeric[self.outcomes.factor_of], normal, marginals))

    def deviation(self, sums: Sums) -> Tensor:
        """Of a numeric target under the normal distribution, [...]."""
        assert self.joint.gaussian
        covariance = self.joint.gaussian.covariance
        explained = self._conditioned(sums)[1][..., -1] @ covariance[:-1, -1]
        return (covariance[-1, -1] - explained).clamp_min(1e-4 * covariance[-1, -1]).sqrt()

    def margin(self, sums: Sums) -> Tensor | None:
        if not self.is_numeric:
            return None
        distances: Tensor = (2 * sums["progress"][:, :1].clamp(0, 1) - self.hidden.new_tensor([0, 1, 2])).abs()
        return self.deviation(sums) * ((1 - distances).relu() @ self.joint.margins)

    def _conditioned(self, sums: Sums) -> tuple[Tensor, Tensor]:
        """How far answers move the normal distribution's mean, [..., n + 1], and the gain that does so."""
        gaussian = self.joint.gaussian
        assert gaussian
        weights = sums["weight"][..., gaussian.slots].clamp_min(0)
        surprise, noise = (sums[name][..., gaussian.slots] / weights.clamp_min(1e-6) for name in ("surprise", "noise"))
        gains = gaussian.gains(weights, self._noise_covariance(noise))
        return (surprise.unsqueeze(-1) * gains).sum(-2), gains

    def _noise_covariance(self, variances: Tensor) -> Tensor:
        if self.expert.noise_correlation is None:
            return torch.diag_embed(variances)
        deviations = variances.clamp_min(0).sqrt().unsqueeze(-1)
        return deviations * self.expert.noise_correlation * deviations.mT

    # The choice of a question

    def information(self, sums: Sums) -> Tensor:
        return self._variance_removed(sums) if self.is_numeric else self._mutual_information(sums)

    def _mutual_information(self, sums: Sums) -> Tensor:
        candidates, outputs = self.outcomes.candidates, self.target(sums)
        logits, classes = outputs.topk(min(_LIKELIEST_CLASSES, outputs.shape[1]))
        weights = self.mixture.by_class(_components(sums)).softmax(2)
        true = self.mixture.conditionals(weights, self.evidence, self.likelihoods, classes)  # [B, k, R, W]
        if self.expert.by_class:
            by_group = self.outcomes.padded(self.expert.by_class.frequencies)[classes]
        else:
            by_group = torch.einsum("bkrt,rts->bkrs", true, self.expert.confusion)
        said = self.outcomes.unpadded(true.lerp(by_group, self._factor_scale.unsqueeze(1)))
        logs = said.clamp_min(1e-9).log() @ candidates.members  # [B, k, A]
        joint = logits.softmax(1).unsqueeze(2) * logs.clamp_min(-60).exp()
        return candidates.per_concept((joint * (logs - joint.sum(1, keepdim=True).log())).sum(1))

    def _variance_removed(self, sums: Sums) -> Tensor:
        gaussian, slots = self.joint.gaussian, self.network.slots
        assert gaussian
        remaining = gaussian.covariance[:-1] - gaussian.covariance[:-1, :-1] @ self._conditioned(sums)[1]
        concept_of, variances = slots.concept_of[gaussian.slots], gaussian.covariance.diagonal()[:-1]
        noise = self._gain_and_noise[1][:, gaussian.slots] + 1e-3 * variances
        blocks = remaining[..., :-1] * (concept_of == concept_of.unsqueeze(1)) + torch.diag_embed(noise)
        removed = remaining[..., -1] * torch.linalg.solve(blocks, remaining[..., -1:]).squeeze(2)
        removed = slots.sum(torch.zeros_like(sums["slots"]).index_copy(1, gaussian.slots, removed))
        # A value that is plain to see in this case tells less than it does on average.
        guessed = self.guesses(sums).slots
        own = torch.where(slots.numeric, self._slot_variance, guessed * (1 - guessed))
        return (removed * slots.sum(own) / slots.sum(self._slot_variance.unsqueeze(0))).clamp_min(0)


def _components(sums: Sums) -> Tensor:
    """The log-likelihood of the input and the answers under each component, [..., K·C]."""
    return torch.logaddexp(
        sums["careful"] + math.log(1 - _CARELESS_CASES), sums["careless"] + math.log(_CARELESS_CASES)
    )


def _one_candidate(sums: Sums) -> Sums:
    return {name: values.unsqueeze(1) for name, values in sums.items()}
