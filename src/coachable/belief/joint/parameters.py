"""What is fitted for the joint belief."""

from dataclasses import dataclass

from torch import Tensor

from coachable.belief.joint.gaussian import Gaussian
from coachable.belief.joint.mixture import Mixture
from coachable.belief.tensors import Linear, Perceptron, Probe, Tensors

COVERAGE = 0.9
"""Of a numeric target's interval."""
ANSWER_TERMS = 9


@dataclass(frozen=True)
class Probes(Tensors):
    """Linear models on the features."""

    target: Probe
    """Logistic or ridge regression. Unless it has splines, it is the baseline that `evaluate` reports."""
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
    fallback: Probe | None = None
    """For an unfamiliar image's class: a discriminant on the late stages, which colour and contrast move little."""


@dataclass(frozen=True)
class Joint(Tensors):
    probes: Probes
    mixture: Mixture
    outcome_logs: Tensor  # [O] log P(outcome) in training
    class_logs: Tensor  # [K] log P(class)
    residual_std: Tensor  # [S] of the numbers that the network predicts
    exponents: Tensor  # [2, G] of the network's and the probe's evidence about each concept
    start_weights: Tensor  # [4] see `Opinion.terms`
    network_shares: Tensor  # [2] against the probes: in the normal distribution's centre, and in guesses at numbers
    answer_weights: Tensor  # [2, ANSWER_TERMS] for a perfect and for a fallible expert; see `answer_terms`
    margins: Tensor  # [3] of the interval in standard deviations, with no answers, with half and with all
    gaussian: Gaussian | None = None
    concept_head: Perceptron | None = None
    heeded: Tensor | None = None  # [G] 0 for each concept that the network has not learnt; None if it has learnt all
