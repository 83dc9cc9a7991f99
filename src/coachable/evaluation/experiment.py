"""The conditions of one evaluation, kept so that its report can look further into the same cases."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import torch

from coachable.asking.belief import Belief
from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.fitted import Fitted
from coachable.asking.policies.simple import random
from coachable.asking.rollout import Oracle, Policy
from coachable.data.cases import Cases
from coachable.evaluation.leakage import oracle_impurity
from coachable.nn import ConceptNetwork
from coachable.scoring.trace import Trace, trace

IMPURITY_CASES = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class Experiment:
    model_name: str
    network: ConceptNetwork
    fitted: Fitted
    cases: Cases
    """Row for row with the two trials, so a case that was rated twice is here twice."""
    labelled: EncodedCases
    """With the labels as answers."""
    answered: EncodedCases
    """With the expert's answers, before any is made wrong."""
    expert: Literal["simulated", "adversary", "table"]
    wrong: float
    belief: Belief
    evidence: bool
    policies: Mapping[str, Policy | Oracle]
    questions: int | None
    draws: int

    def drawn(self, draw: int = 0) -> EncodedCases:
        """The cases with the answers that are given in this draw."""
        return self.answered.drawn(f"draw {draw}", self.wrong, self.network.schema, self.fitted)

    def repeats(self, policy: str) -> int:
        return self.draws if self.wrong or self.policies[policy] is random else 1

    def trace(self, policy: str, draw: int = 0) -> Trace:
        return trace(self.network, self.belief, self.policies[policy], self.drawn(draw), self.questions)

    def simulating(self, wrong: float, told: float) -> "Experiment":
        """The same with an expert who errs at one rate, and a model that is told of another, or the same."""
        belief = self.fitted.belief(told) if self.evidence else self.fitted.plain(told)
        return replace(self, answered=self.labelled, expert="simulated", wrong=wrong, belief=belief)

    @property
    def stated_error(self) -> float | None:
        """The simulated expert's error rate, provided that the model was told the truth about it."""
        truthful = self.expert == "simulated" and bool((self.belief.error - self.wrong).abs().max() < 1e-6)
        return self.wrong if truthful else None

    @property
    def takes_answers(self) -> bool:
        return self.network.predicts_concepts or self.belief.evidence is not None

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
