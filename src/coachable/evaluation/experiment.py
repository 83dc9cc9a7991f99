"""The conditions of one evaluation, kept so that its report can compute more figures on the same cases."""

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
from coachable.belief import Belief
from coachable.data.cases import Cases
from coachable.evaluation.leakage import oracle_impurity
from coachable.model.model import Model
from coachable.nn import ConceptNetwork
from coachable.scoring.intervals import Estimate
from coachable.scoring.trace import Trace, trace

IMPURITY_CASES = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class Trial:
    """One model with the cases that it is scored on. Cross-validation has one for each fold."""

    model: Model
    cases: Cases
    """Row for row with the encoded cases, so a case that was rated twice is here twice."""
    labelled: EncodedCases
    """With the labels as answers."""
    answered: EncodedCases
    """With the expert's answers, before any is made wrong."""
    belief: Belief
    policies: Mapping[str, Policy | Oracle]
    left_out: int = 0
    """Cases without a row in the table of answers."""

    def drawn(self, wrong: float, draw: int = 0) -> EncodedCases:
        """The cases with the answers that are given in this draw."""
        return self.answered.drawn(f"draw {draw}", wrong, self.model.schema)


@dataclass(frozen=True, eq=False, repr=False)
class Experiment:
    """Its rows are those of its trials, one after the other."""

    model: Model
    trials: tuple[Trial, ...]
    expert: Literal["simulated", "adversary", "table"]
    wrong: float
    evidence: bool
    questions: int | None
    draws: int
    folds: int | str | None = None

    @property
    def network(self) -> ConceptNetwork:
        return self.model.network

    @property
    def policies(self) -> Mapping[str, Policy | Oracle]:
        return self.trials[0].policies

    @property
    def policy(self) -> str:
        """The leading policy, which warnings and the report use: the default, else the first that is no oracle."""
        default = self.model.default_policy(self.evidence)
        return min(self.policies, key=lambda name: (isinstance(self.policies[name], Oracle), name != default))

    @cached_property
    def trial_of(self) -> NDArray[np.intp]:
        return np.repeat(np.arange(len(self.trials)), [len(trial.cases) for trial in self.trials])

    @cached_property
    def groups(self) -> NDArray[np.intp]:
        """A number per row. Rows with the same number are not independent."""
        each = np.concatenate([trial.cases.group_numbers(self.model.layout.group) for trial in self.trials])
        return np.unique(each * len(self.trials) + self.trial_of, return_inverse=True)[1]

    @cached_property
    def distinct_cases(self) -> int:
        return sum(len(set(trial.cases.ids)) for trial in self.trials)

    @cached_property
    def labels(self) -> NDArray[np.float32]:
        """The concepts' slots, [N, S]."""
        return np.concatenate([trial.labelled.answers for trial in self.trials])

    @cached_property
    def reliabilities(self) -> dict[str, float]:
        """The reliability of each concept's answers that the belief assumes."""
        errors = torch.stack([trial.belief.error for trial in self.trials]).mean(0).tolist()
        return {name: round(1 - error, 6) for name, error in zip(self.model.schema.names, errors, strict=True)}

    def repeats(self, policy: str) -> int:
        return self.draws if self.wrong or self.policies[policy] is random else 1

    def trace(self, policy: str, draw: int = 0) -> Trace:
        parts = [
            trace(t.model.network, t.belief, t.policies[policy], t.drawn(self.wrong, draw), self.questions)
            for t in self.trials
        ]
        return Trace.joined(parts)

    def estimate(self, traced: Trace) -> Estimate:
        return Estimate.of(self.model.schema.target, traced.decision_values, traced.truth, self.groups)

    def simulating(self, wrong: float, assumed: float) -> "Experiment":
        """The same with an expert who errs at the rate `wrong`, and a model that assumes the rate `assumed`."""
        trials = tuple(
            replace(t, answered=t.labelled, belief=t.model.belief(1 - assumed, self.evidence)) for t in self.trials
        )
        return replace(self, trials=trials, expert="simulated", wrong=wrong)

    def at_random(self) -> "Experiment":
        """With only the random policy, which is the quickest, under the name of the leading one."""
        return replace(self, trials=tuple(replace(t, policies={self.policy: random}) for t in self.trials))

    @property
    def takes_answers(self) -> bool:
        return self.network.predicts_concepts or self.trials[0].belief.uses_evidence

    @property
    def has_probabilities(self) -> bool:
        """Whether the model predicts any concept as a probability."""
        return self.network.predicts_concepts and not self.network.slots.numeric.all()

    @cached_property
    @torch.no_grad()
    def impurity(self) -> float | None:
        """Of the first trial's network."""
        if not self.has_probabilities:
            return None
        discrete, encoded = ~self.network.slots.numeric.cpu(), self.trials[0].labelled.sample(IMPURITY_CASES)
        vectors = encoded.encoding(self.trials[0].model.network).vectors().cpu()
        return oracle_impurity(vectors[:, discrete], encoded.answers[:, discrete.numpy()])
