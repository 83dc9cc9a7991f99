"""The conditions of one evaluation, kept so that its report can look further into the same cases."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray

from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.policies.simple import random
from coachable.asking.rollout import Oracle, Policy
from coachable.belief import Belief, Guesses
from coachable.data.cases import Cases
from coachable.evaluation.leakage import oracle_impurity
from coachable.model.model import Model
from coachable.nn import ConceptNetwork
from coachable.scoring.intervals import Estimate
from coachable.scoring.trace import Trace, trace

IMPURITY_CASES = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class Experiment:
    model: Model
    cases: Cases
    """Row for row with the encoded cases, so a case that was rated twice is here twice."""
    groups: NDArray[np.intp]
    """A number per row. Rows with the same number are not independent."""
    labelled: EncodedCases
    """With the labels as answers."""
    answered: EncodedCases
    """With the expert's answers, before any is made wrong."""
    expert: Literal["simulated", "adversary", "table"]
    wrong: float
    belief: Belief
    told: dict[str, float]
    """The reliability of each concept's answers that the belief assumes."""
    evidence: bool
    policies: Mapping[str, Policy | Oracle]
    questions: int | None
    draws: int

    @property
    def network(self) -> ConceptNetwork:
        return self.model.network

    def leading_policy(self, default: str) -> str:
        """The one that warnings and the report follow: the default if it is here, else the first that is no oracle."""
        return min(self.policies, key=lambda name: (isinstance(self.policies[name], Oracle), name != default))

    def drawn(self, draw: int = 0) -> EncodedCases:
        """The cases with the answers that are given in this draw."""
        return self.answered.drawn(f"draw {draw}", self.wrong, self.network.schema)

    def repeats(self, policy: str) -> int:
        return self.draws if self.wrong or self.policies[policy] is random else 1

    def trace(self, policy: str, draw: int = 0) -> Trace:
        return trace(self.network, self.belief, self.policies[policy], self.drawn(draw), self.questions)

    def estimate(self, traced: Trace) -> Estimate:
        return Estimate.of(self.network.schema.target, traced.decision_values, traced.truth, self.groups)

    def simulating(self, wrong: float, assumed: float) -> "Experiment":
        """The same with an expert who errs at the rate `wrong`, and a model that assumes the rate `assumed`."""
        belief, told = self.model.belief(1 - assumed, self.evidence), dict.fromkeys(self.told, 1 - assumed)
        return replace(self, answered=self.labelled, expert="simulated", wrong=wrong, belief=belief, told=told)

    @property
    def stated_error(self) -> float | None:
        """The simulated expert's error rate, provided that the model was told the truth about it."""
        truthful = all(abs(1 - share - self.wrong) < 1e-6 for share in self.told.values())
        return self.wrong if truthful and self.expert == "simulated" else None

    @cached_property
    def guesses(self) -> Guesses:
        """At the concepts, before any answer."""
        return self.labelled.guesses(self.belief)

    @property
    def takes_answers(self) -> bool:
        return self.network.predicts_concepts or self.belief.uses_evidence

    @property
    def has_probabilities(self) -> bool:
        """Whether the model predicts any concept as a probability."""
        return self.network.predicts_concepts and not self.network.slots.numeric.all()

    @cached_property
    @torch.no_grad()
    def impurity(self) -> float | None:
        if not self.has_probabilities:
            return None
        discrete, encoded = ~self.network.slots.numeric.cpu(), self.labelled.sample(IMPURITY_CASES)
        vectors = encoded.encoding(self.network).vectors().cpu()
        return oracle_impurity(vectors[:, discrete], encoded.answers[:, discrete.numpy()])
