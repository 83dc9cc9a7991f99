"""What answers make of the input's opinion."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from coachable.belief.answers import Answers
from coachable.belief.interface import Belief, Guesses, Posterior, Sums, closeness
from coachable.belief.joint.expert import Expert
from coachable.belief.joint.gaussian import class_log_likelihoods, kalman_gains, variance_removed
from coachable.belief.joint.mixture import mutual_information
from coachable.belief.joint.opinion import Opinion
from coachable.belief.joint.parameters import ANSWER_TERMS, Joint

_FALLIBLE = 0.1
"""The weights for a fallible expert hold from this error rate on."""
_LIKELIEST_CLASSES = 8
"""The choice of a question looks at no more than these."""
_CARELESS_CASES, _CARELESS_ANSWERS = 0.02, 0.4
"""In this share of cases, any expert is taken to give this share of answers at random.

So answers that contradict each other and the input count for less, even if the expert was said to be perfect.
"""


@dataclass(frozen=True)
class JointBelief(Belief):
    joint: Joint
    expert: Expert

    def open(self, features: Tensor, error_scale: Tensor) -> "JointPosterior":
        return JointPosterior(self, features, error_scale)

    def patterns(self, classes: Tensor, by_class: Tensor) -> tuple[Tensor, Tensor]:
        mixture = self.joint.mixture
        chances = self.outcomes.unpadded(mixture.tables.permute(2, 0, 1))
        is_number = self.outcomes.is_numeric[self.outcomes.factor_of]
        chances = torch.where(is_number, by_class.repeat_interleave(mixture.log_weights.shape[1], 0), chances)
        return (classes.unsqueeze(1) * mixture.log_weights.exp()).flatten(), chances

    @property
    def uses_evidence(self) -> bool:
        return True

    @property
    def numbers_per_case(self) -> int:
        factors, _, components = self.joint.mixture.tables.shape
        concepts, slots, gaussian = self.outcomes.concepts, len(self.expert.gain), self.joint.gaussian
        solved = concepts * len(gaussian.slots) ** 2 if gaussian else 0
        return max(factors * components, concepts * max(slots, 128), solved)


class JointPosterior(Posterior):
    """Its sums:

    - `careful`, `careless`: the log-likelihood of the input and the answers under each component of the mixture
    - `slots`, `hidden`: each slot's mean given its own answer alone, and the first layer that the network makes of it
    - `weight`, `surprise`, `noise`: per slot, what the normal distribution is conditioned on
    - `heard`, `said`, `counted`: the answers as real raters' class models read them
    - `progress`: the share of all that could be heard, the answers' error rates, and their number
    """

    def __init__(self, belief: JointBelief, features: Tensor, error_scale: Tensor) -> None:
        super().__init__(belief, features)
        self.joint, self.expert, self.error_scale = belief.joint, belief.expert, error_scale.unsqueeze(1)
        self.opinion = Opinion(belief.joint, self)
        self._latest: tuple[Sums, Tensor] | None = None

    def start(self) -> Sums:
        opinion, zeros = self.opinion, torch.zeros_like(self.encoding.predicted)
        sums = {"hidden": self.hidden, "slots": opinion.first_guesses.slots, "progress": zeros.new_zeros(len(zeros), 3)}
        sums |= {"careful": opinion.components, "careless": opinion.components}
        if self.joint.gaussian:
            sums |= {"weight": zeros, "surprise": zeros, "noise": zeros}
        if self.expert.by_class:
            sums |= {"heard": zeros, "said": zeros, "counted": torch.zeros_like(opinion.outputs)}
        return sums

    def effects(self, answers: Answers) -> Sums:
        outcomes, opinion, first, known = self.outcomes, self.opinion, self.opinion.first_guesses, answers.known
        possible = outcomes.possible(answers)
        padded = outcomes.padded(possible)
        by_group = torch.einsum("rts,brs->brt", self.expert.confusion, padded)
        heard = padded.lerp(by_group, self._factor_scale).clamp_min(1e-6)  # P(answer | true outcome), [B, R, W]
        careful = self.joint.mixture.likelihoods(opinion.evidence * heard) / opinion.likelihoods
        # The normal distribution takes the numbers, since it allows for their correlation.
        careful = careful.masked_fill(outcomes.is_numeric.unsqueeze(1), 1)
        careless = careful.lerp((outcomes.per_factor(possible) / outcomes.sizes).unsqueeze(2), _CARELESS_ANSWERS)
        careless = careless.masked_fill(outcomes.is_numeric.unsqueeze(1), 1)
        effects = {"careful": outcomes.per_concept(careful.log()), "careless": outcomes.per_concept(careless.log())}

        gain, noise = self._gain_and_noise
        surprise = (answers.values - self.error_scale * self.expert.offset) / gain - opinion.slot_means
        updated = outcomes.normalised(first.outcomes.clamp_min(1e-4) * outcomes.unpadded(heard))
        amounts = opinion.slot_means + surprise * opinion.slot_variance / (opinion.slot_variance + noise)
        move = known * (torch.where(self.network.slots.numeric, amounts, outcomes.slot_means(updated)) - first.slots)
        shift = move + known * gain.clamp(max=1) * (first.slots - self.encoding.position)
        effects["hidden"] = self.hidden_effects(shift * self.network.slots.expand(opinion.heeded))
        effects["progress"] = self._progress(known)

        per_slot = {"slots": move}
        if self.joint.gaussian:
            per_slot |= {"weight": known, "surprise": known * surprise, "noise": known * noise}
        if by_class := self.expert.by_class:
            share = 1 / self.error_scale.clamp_min(1)
            per_slot |= {"heard": share * known, "said": share * known * answers.values}
            counted = outcomes.per_factor(possible.unsqueeze(2) * by_class.frequencies.T).clamp_min(1e-12).log()
            effects["counted"] = share.unsqueeze(2) * outcomes.per_concept(counted)
        return effects | {name: values.unsqueeze(1) * outcomes.slot_mask for name, values in per_slot.items()}

    def undoubted(self, answers: Answers) -> Sums:
        effects = self.effects(answers)
        return effects | {"careless": effects["careful"]}

    def target(self, sums: Sums) -> Tensor:
        if self._latest is None or self._latest[0] is not sums:  # The policy and the curve both ask for each step's.
            self._latest = sums, self._outputs(_one_candidate(sums)).squeeze(1)
        return self._latest[1]

    def merit(self, sums: Sums, effects: Sums, truth: Tensor) -> Tensor:
        after = _one_candidate(sums)
        # The raters' covariance would take a matrix inverse per candidate, so it stays as it is.
        after |= {name: after[name] + effects[name] for name in effects.keys() - {"heard", "said"}}
        return closeness(self._outputs(after), truth)

    def guesses(self, sums: Sums) -> Guesses:
        amounts, outputs = self.opinion.slot_means.expand_as(sums["slots"]), self.target(sums)
        if gaussian := self.joint.gaussian:
            moves, gains = (part[:, 0, ..., :-1] for part in self._conditioned(_one_candidate(sums)))
            if not self.opinion.is_numeric:  # What the likely classes add, less the part that answers already show.
                shifts = outputs.softmax(1).unsqueeze(1) @ self.opinion.class_shifts
                moves = moves + (shifts - shifts @ gains).squeeze(1)
            # Adding into zeros keeps the ONNX export right: its optimiser takes a sum over all slots for a copy.
            amounts = amounts + torch.zeros_like(amounts).index_add(1, gaussian.slots, moves)
        return self.opinion.guesses(_components(sums), outputs, amounts)

    def margin(self, sums: Sums) -> Tensor | None:
        if not self.opinion.is_numeric:
            return None
        distances: Tensor = (2 * sums["progress"][:, :1].clamp(0, 1) - self.hidden.new_tensor([0, 1, 2])).abs()
        return self.deviations(_one_candidate(sums))[:, 0] * ((1 - distances).relu() @ self.joint.margins)

    def information(self, sums: Sums) -> Tensor:
        return self._about_a_number(sums) if self.opinion.is_numeric else self._about_a_class(sums)

    # From here on, sums have a second axis of A candidate sets of answers, unless a method says otherwise.

    def answer_terms(self, sums: Sums, start: Tensor) -> Tensor:
        """What answers may add to these outputs, [B, A, K, ANSWER_TERMS]. Without answers, every term is 0."""
        terms = [factor * term for factor, term in self._terms(sums, start)]
        terms += [start.new_zeros(())] * (ANSWER_TERMS - len(terms))
        return torch.stack(torch.broadcast_tensors(*terms), 3)

    def _terms(self, sums: Sums, start: Tensor) -> list[tuple[Tensor | float, Tensor]]:
        """Each as a factor per set of answers and a vector of outputs."""
        opinion, progress = self.opinion, sums["progress"][..., :1]
        start, updated = start.unsqueeze(1), opinion.terms[:, None, :, 3]
        if opinion.is_numeric:
            bayes = self._conditioned(sums)[0][..., -1:]
            explained = 1 - self.deviations(sums).square() / opinion.covariance[:, -1:, -1]
            handover = explained.unsqueeze(2), updated - start
        else:
            bayes = self.joint.mixture.class_likelihoods(_components(sums)) - opinion.class_likelihoods.unsqueeze(1)
            bayes = bayes + self._by_numbers(sums) if self.joint.gaussian else bayes
            handover = progress, updated
        network = self.network.head.tail(sums["hidden"]) - opinion.by_network.unsqueeze(1)
        trust = opinion.familiarity.unsqueeze(2)
        concepts = self.joint.concept_head(sums["slots"]) if self.joint.concept_head else start.new_zeros(())
        terms: list[tuple[Tensor | float, Tensor]] = [(1, bayes), (progress, bayes)]
        terms += [(trust, network), (trust * progress, network), (progress, concepts), (progress, start), handover]
        if by_class := self.expert.by_class:
            weights = sums["heard"][..., by_class.slots].clamp_min(0)
            said = sums["said"][..., by_class.slots] / weights.clamp_min(1e-6)
            terms += [(1, sums["counted"]), (1, by_class.log_likelihood(weights, said))]
        return terms

    def deviations(self, sums: Sums) -> Tensor:
        """Of a numeric target under the normal distribution, [B, A]."""
        covariance = self.opinion.covariance.unsqueeze(1)
        explained = (self._conditioned(sums)[1][..., -1] * covariance[..., :-1, -1]).sum(2)
        return (covariance[..., -1, -1] - explained).maximum(1e-4 * covariance[..., -1, -1]).sqrt()

    def _outputs(self, sums: Sums) -> Tensor:
        """[B, A, K]"""
        perfect, fallible = self.joint.answer_weights
        _, errors, answers = sums["progress"].split(1, -1)
        if self.expert.weights is None:
            weights = perfect.lerp(fallible, (errors / answers.clamp_min(1e-6) / _FALLIBLE).clamp(0, 1))
        else:
            weights = torch.where(errors > 1e-6, self.expert.weights, perfect)
        outputs = self.opinion.outputs.unsqueeze(1).expand(*weights.shape[:2], -1).clone()
        for weight, (factor, term) in zip(weights.split(1, 2), self._terms(sums, self.opinion.outputs), strict=False):
            outputs.addcmul_(weight * factor, term)
        return outputs

    def _conditioned(self, sums: Sums) -> tuple[Tensor, Tensor]:
        """How far answers move the normal distribution's mean, [B, A, n + 1], and the gains that do so."""
        weights, surprise, noise = self._numbers(sums)
        gains = kalman_gains(self.opinion.covariance.unsqueeze(1), weights, noise)
        return (surprise.unsqueeze(3) * gains).sum(2), gains

    def _by_numbers(self, sums: Sums) -> Tensor:
        """The log-likelihood of the answered numbers in each class, up to a constant, [B, A, K]."""
        weights, surprise, noise = self._numbers(sums)
        covariance, shifts = self.opinion.covariance[:, None, :-1, :-1], self.opinion.class_shifts.unsqueeze(1)
        return class_log_likelihoods(shifts, covariance + noise, weights, surprise)

    def _numbers(self, sums: Sums) -> tuple[Tensor, Tensor, Tensor]:
        """The weights and surprises of the normal distribution's slots, [B, A, n], and their noise, [B, A, n, n]."""
        assert self.joint.gaussian
        slots = self.joint.gaussian.slots
        weights = sums["weight"][..., slots].clamp_min(0)
        surprise, noise = (sums[name][..., slots] / weights.clamp_min(1e-6) for name in ("surprise", "noise"))
        return weights, surprise, self.expert.noise_covariance(noise)

    def _about_a_class(self, sums: Sums) -> Tensor:
        """From sums without candidates."""
        mixture, opinion, logits = self.joint.mixture, self.opinion, self.target(sums)
        if self.costs:  # A class counts by what a mistake about it costs.
            answers = sums["progress"][:, 2].round().long()
            logits = logits + self.costs.stakes(answers).clamp_min(1e-9).log()
        logits, classes = logits.topk(min(_LIKELIEST_CLASSES, logits.shape[1]))
        weights = mixture.by_class(_components(sums)).softmax(2)
        true = mixture.conditionals(weights, opinion.evidence, opinion.likelihoods, classes)  # [B, k, R, W]
        if self.expert.by_class:
            by_group = self.outcomes.padded(self.expert.by_class.frequencies)[classes]
        else:
            by_group = torch.einsum("bkrt,rts->bkrs", true, self.expert.confusion)
        said = self.outcomes.unpadded(true.lerp(by_group, self._factor_scale.unsqueeze(1)))
        similarity = self.costs.similarity[classes.unsqueeze(2), classes.unsqueeze(1)] if self.costs else None
        return mutual_information(self.outcomes.candidates, logits.softmax(1), said, similarity)

    def _about_a_number(self, sums: Sums) -> Tensor:
        """From sums without candidates."""
        assert self.joint.gaussian
        slots, among, variance = self.network.slots, self.joint.gaussian.slots, self.opinion.slot_variance
        gains, noise = self._conditioned(_one_candidate(sums))[1][:, 0], self._gain_and_noise[1] + 1e-3 * variance
        removed = variance_removed(self.opinion.covariance, gains, noise[:, among], slots.concept_of[among])
        removed = slots.sum(torch.zeros_like(sums["slots"]).index_copy(1, among, removed))
        # A value that is plain to see in this case tells less than it does on average.
        guessed = self.guesses(sums).slots
        own = torch.where(slots.numeric, variance, guessed * (1 - guessed))
        return (removed * slots.sum(own) / slots.sum(variance)).clamp_min(0)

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

    def _progress(self, known: Tensor) -> Tensor:
        """Per answer, [B, G, 3]."""
        slots = self.network.slots
        answered = (slots.sum(known) > 0).float()
        worth = slots.sum(known * self._gain_and_noise[0].clamp(max=1)) / slots.widths
        return torch.stack([worth / slots.concepts, answered * self.error_scale * self.expert.error, answered], 2)


def _components(sums: Sums) -> Tensor:
    """The log-likelihood of the input and the answers under each component, [..., K·C]."""
    careful, careless = sums["careful"] + math.log(1 - _CARELESS_CASES), sums["careless"] + math.log(_CARELESS_CASES)
    return torch.logaddexp(careful, careless)


def _one_candidate(sums: Sums) -> Sums:
    return {name: values.unsqueeze(1) for name, values in sums.items()}
