"""The joint belief about a class. Answers count by Bayes' rule through a mixture of rating patterns."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from coachable.belief.answers import Answers
from coachable.belief.candidates import Candidates
from coachable.belief.interface import Guesses, Sums
from coachable.belief.joint import JointBelief, JointPosterior, one_candidate
from coachable.belief.mixture import Mixture
from coachable.belief.outcomes import Outcomes

_EVIDENCE_FLOOR = 0.01
_LIKELIEST_CLASSES = 8
"""The choice of a question looks at no more than these."""


@dataclass(frozen=True)
class ClassBelief(JointBelief):
    def open(self, features: Tensor, error_scale: Tensor) -> "ClassPosterior":
        return ClassPosterior(self, features, error_scale)

    @property
    def mixture(self) -> Mixture:
        assert self.joint.members.mixture
        return self.joint.members.mixture

    def patterns(self, classes: Tensor, by_class: Tensor) -> tuple[Tensor, Tensor]:
        shares = classes.unsqueeze(1) * self.mixture.log_weights.exp()
        return shares.flatten(), self.outcomes.unpadded(self.mixture.tables.permute(2, 0, 1))

    @property
    def numbers_per_case(self) -> int:
        factors, _, components = self.mixture.tables.shape
        return max(factors * components, super().numbers_per_case)


class ClassPosterior(JointPosterior):
    """Its further sums:

    - `components`: the log-likelihood of the input and the answers under each component of the mixture
    - `other`: that of the answers in a class that training lacked
    - `by_class`: what real raters' habits in each class add
    """

    def __init__(self, belief: ClassBelief, features: Tensor, error_scale: Tensor) -> None:
        super().__init__(belief, features, error_scale)
        self.mixture, self.residual_std = belief.mixture, belief.joint.members.slots.residual_variance.sqrt()

    def evidence_terms(self) -> Tensor:
        """Log-likelihoods of the input under each outcome, [B, 2, O]: what the network adds, and the probe's."""
        outcomes, probe = self.outcomes, self.members.slots
        residuals = self.feature_effects + self.by_linear.softmax(1) @ probe.offsets
        by_probe = outcomes.tilts(residuals / probe.residual_variance)
        by_network = (
            outcomes.probabilities(self.encoding.predicted, self.residual_std).log() - self.members.outcome_logs
        )
        return torch.stack([(by_network - by_probe) * self.reads_network, by_probe], 1) * self.familiarity.unsqueeze(1)

    @cached_property
    def evidence(self) -> Tensor:
        """[B, R, W]"""
        return input_evidence(self.outcomes, self.evidence_terms(), self.joint.exponents)

    @cached_property
    def likelihoods(self) -> Tensor:
        """[B, R, K·C]"""
        return self.mixture.likelihoods(self.evidence)

    @cached_property
    def components(self) -> Tensor:
        """The log-likelihood of the input under each component, [B, K·C]."""
        return self.likelihoods.log().sum(1)

    @cached_property
    def class_likelihoods(self) -> Tensor:
        """The same under each class, [B, K]."""
        return self.mixture.class_likelihoods(self.components)

    @cached_property
    def initial(self) -> Tensor:
        """An unfamiliar input keeps its label, but half of its probability is spread evenly over the classes."""
        floor = self.joint.floor
        if self.sources:  # Few labels cannot show a smaller error.
            floor = floor.where(self.is_home, 1 / (self.sources.labels[self.source] + 2)).unsqueeze(1)
        doubt = floor.maximum((1 - self.trust) / 2)
        return ((1 - doubt) * self.pooled.softmax(1) + doubt / self.pooled.shape[1]).log()

    @cached_property
    def first_guesses(self) -> Guesses:
        return self._guesses(self.components, self.initial)

    @cached_property
    def head_guesses(self) -> Guesses:
        """Without the floor of the evidence, which would let a wrong answer overturn what the input shows clearly."""
        first, outcomes = self.first_guesses, self.outcomes
        found = outcomes.normalised(first.outcomes * outcomes.unpadded(1 - _EVIDENCE_FLOOR / self.evidence) + 1e-6)
        return Guesses(torch.where(self.network.slots.numeric, first.slots, outcomes.slot_means(found)), found)

    def start(self) -> Sums:
        sums = super().start() | {"components": self.components, "other": torch.zeros_like(self.familiarity)}
        return sums if self.expert.by_class is None else sums | {"by_class": torch.zeros_like(self.initial)}

    def own_effects(self, answers: Answers, heard: Tensor) -> Sums:
        outcomes = self.outcomes
        components = self.mixture.likelihoods(self.evidence * heard) / self.likelihoods
        other = (self._in_other_class * heard).sum(2, keepdim=True)
        effects = {"components": outcomes.per_concept(components.log()), "other": outcomes.per_concept(other.log())}
        if self.expert.by_class is not None:
            habits = outcomes.per_factor(outcomes.certain(answers).unsqueeze(2) * self.expert.by_class.T)
            effects["by_class"] = outcomes.per_concept(habits) * self.error_scale.clamp(max=1).unsqueeze(2)
        return effects

    def bayes(self, sums: Sums) -> Tensor:
        return self.mixture.class_likelihoods(sums["components"]) - self.class_likelihoods.unsqueeze(1)

    def outputs(self, sums: Sums) -> Tensor:
        """The heads know no class that training lacked, so Bayes' rule alone weighs those against the others."""
        outputs = super().outputs(sums)
        if not self.members.has_new_classes:
            return outputs
        by_bayes, is_new = self.initial.unsqueeze(1) + self.bayes(sums), ~self.members.is_trained
        level = by_bayes.masked_fill(is_new, -1e30).logsumexp(2, keepdim=True)
        return torch.where(is_new, by_bayes, outputs.masked_fill(is_new, -1e30).log_softmax(2) + level)

    def guesses(self, sums: Sums) -> Guesses:
        return self._guesses(sums["components"], self.target(sums))

    def none_of_these(self, sums: Sums) -> Tensor:
        prior, intercept, slope = self.joint.none_of_these
        by_input = self.familiarity * (intercept + slope * lead(self.pooled).unsqueeze(1))
        candidates = one_candidate(sums)
        known = (self.initial + self.bayes(candidates).squeeze(1)).logsumexp(1, keepdim=True)
        weight = self.weights(candidates)[:, 0, :1].clamp(max=1)  # Answers that err together count for less.
        return torch.sigmoid(prior + by_input + weight * (sums["other"] - known)).squeeze(1)

    def information(self, sums: Sums) -> Tensor:
        logits, none = self.target(sums), self.none_of_these(sums).unsqueeze(1)
        if self.costs:  # A class counts by what a mistake about it costs.
            logits = logits + self.costs.stakes(self.mixture.tables.new_zeros(1).long()).clamp_min(1e-9).log()
        logits, classes = logits.topk(min(_LIKELIEST_CLASSES, logits.shape[1]))
        probabilities = torch.cat([(1 - none) * logits.softmax(1), none], 1)
        similarity = self.costs.similarity(classes) if self.costs else None
        return mutual_information(self.outcomes.candidates, probabilities, self.said(sums, classes), similarity)

    def said(self, sums: Sums, classes: Tensor) -> Tensor:
        """P(the expert names each outcome) in these classes, [B, k], and in none of them, [B, k + 1, O]."""
        weights = self.mixture.by_class(sums["components"]).softmax(2)
        true = self.mixture.conditionals(weights, self.evidence, self.likelihoods, classes)  # [B, k, R, W]
        true = torch.cat([true, self._in_other_class.unsqueeze(1).expand(len(true), -1, -1, -1)], 1)
        by_group = torch.einsum("bkrt,rts->bkrs", true, self.expert.confusion)
        return self.outcomes.unpadded(true.lerp(by_group, self.factor_scale.unsqueeze(1)))

    def _guesses(self, components: Tensor, outputs: Tensor) -> Guesses:
        outcomes, probabilities = self.outcomes, outputs.softmax(1)
        weights = probabilities.unsqueeze(2) * self.mixture.by_class(components).softmax(2)
        marginals = outcomes.unpadded(self.mixture.marginals(weights.flatten(1), self.evidence, self.likelihoods))
        values = outcomes.slot_means(marginals).clamp(0, 1)
        return Guesses(torch.where(self.network.slots.numeric, self.slot_means(probabilities), values), marginals)

    def own_member(self, first: Tensor) -> Tensor:
        return first.lerp((self.class_likelihoods + self.members.class_logs).log_softmax(1), self.familiarity)

    @cached_property
    def _in_other_class(self) -> Tensor:
        """P(outcome), [B, R, W]. An unknown class shares many concepts with the known ones that it looks like."""
        return self.outcomes.padded((self.members.outcome_logs.exp() + self.first_guesses.outcomes) / 2)


def lead(logits: Tensor) -> Tensor:
    """The logarithm of 1 plus the leading class's margin over the next, [B, K] → [B]."""
    best, second = logits.topk(2).values.unbind(1)
    return (best - second).log1p()


def input_evidence(outcomes: Outcomes, terms: Tensor, exponents: Tensor) -> Tensor:
    """The likelihood of the input under each outcome, [B, R, W].

    Its floor lies above that of the classes. Else one surprising answer would outweigh all that the input says.
    """
    logs = (exponents[:, outcomes.concept_of[outcomes.factor_of]] * terms).sum(1)
    return outcomes.padded(logs, -torch.inf).softmax(2) + _EVIDENCE_FLOOR


def mutual_information(candidates: Candidates, classes: Tensor, said: Tensor, similarity: Tensor | None) -> Tensor:
    """Of the class and each concept's answer, [B, G], from P(class), [B, k], and P(outcome | class), [B, k, O].

    Telling two classes apart is worth less the more similar they are, [B, k, k] (Leinster and Cobbold, 2012).
    """
    likelihoods = (said.clamp_min(1e-9).log() @ candidates.members).clamp_min(-60).exp()  # [B, k, A]
    classes = classes.unsqueeze(2)
    overall = (classes * likelihoods).sum(1, keepdim=True)
    ratios = seen = likelihoods / overall
    if similarity is not None:
        seen = ((similarity @ (classes * ratios)) / (similarity @ classes).clamp_min(1e-35)).clamp_min(1e-35)
    # `ratios - 1` sums to 0 over the classes. It cancels the rounding, which would else rank a sure case's questions.
    return candidates.per_concept((classes * overall * (ratios * seen.log() - (ratios - 1))).sum(1))
