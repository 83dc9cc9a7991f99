"""What is fitted for the joint belief: members from training cases, and weights from their held-out predictions."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from coachable.belief.gaussian import Gaussian
from coachable.belief.head import Perceptron
from coachable.belief.linear import Linear, Probe
from coachable.belief.mixture import Mixture
from coachable.belief.tensors import Tensors
from coachable.belief.trees import Trees

MEMBERS = ("first", "second", "network", "mixture or residual trees", "trees")
TERMS = ("early Bayes", "late Bayes", "fading start", "network", "head", "trees", "raters by class")
ERROR_RATES = (0.0, 0.1, 0.3)
"""The weights of `TERMS` are fitted for simulated experts who err at these rates."""
COVERAGE = 0.9
"""Of a numeric target's interval."""


@dataclass(frozen=True)
class SlotProbe(Tensors):
    """slots ≈ by_target(target) + by_features(features) + target · offsets, with a class target one-hot."""

    by_target: Linear
    by_features: Probe
    offsets: Tensor  # [K, S]
    residual_variance: Tensor  # [S] about `by_target`
    mean: Tensor  # [S] over all rated cases
    variance: Tensor  # [S]


@dataclass(frozen=True)
class Members(Tensors):
    class_logs: Tensor  # [K] log P(class)
    outcome_logs: Tensor  # [O] log P(outcome)
    linear: Probe
    """Logistic or ridge regression. It is also the baseline that `evaluate` reports."""
    slots: SlotProbe
    second: Probe | None = None
    """On a table, a regression on splines of the measurements. Else linear discriminant analysis."""
    trees: Trees | None = None
    """On a table."""
    residual_trees: Trees | None = None
    """On a table, for what `second` leaves of a number. Trees alone draw a smooth function badly."""
    mixture: Mixture | None = None
    """For a class target."""
    head: Perceptron | None = None
    answer_trees: Trees | None = None
    """On a table, from the measurements and any answers."""

    @property
    def is_trained(self) -> Tensor:
        """Which classes have training cases, [K]."""
        return self.class_logs > -20

    @cached_property
    def has_new_classes(self) -> bool:
        return not bool(self.is_trained.all())


@dataclass(frozen=True)
class Joint(Tensors):
    members: Members
    start: Tensor  # [MEMBERS]
    exponents: Tensor  # [2, G] of the terms of the input's evidence about each concept
    answers: Tensor  # [ERROR_RATES, TERMS]
    floor: Tensor  # [] the probability that is spread over all classes, since few cases cannot show a smaller error
    none_of_these: Tensor  # [3] its prior log-odds, and the intercept and slope of what the leading class's margin adds
    margins: Tensor  # [2] of the interval in standard deviations, with no answers and with all
    gaussian: Gaussian | None = None
    """For a numeric target."""

    def answer_weights(self, error: Tensor) -> Tensor:
        """For a simulated expert with this error rate: [] → [TERMS]."""
        rates = self.answers.new_tensor(ERROR_RATES)
        passed = ((error - rates[:-1]) / rates.diff()).clamp(0, 1)
        return torch.add(self.answers[0], passed @ self.answers.diff(dim=0))
