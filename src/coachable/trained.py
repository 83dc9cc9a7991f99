"""The parts of a trained model, as the packages above use them. `Model` is its public face."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import torch

from coachable.asking import policies
from coachable.asking.dialogue import Procedure
from coachable.asking.rollout import Oracle, Policy
from coachable.asking.tuning import Tuning
from coachable.asking.weighing import Weighing
from coachable.data.answers import Ratings, read_ratings
from coachable.data.cases import Cases
from coachable.data.formats import TableSource, load_table
from coachable.data.options import Layout
from coachable.encoder import Encoder
from coachable.errors import InputError
from coachable.evaluation.trial import Trial
from coachable.nn import ConceptNetwork
from coachable.provenance import Origin
from coachable.schema import Schema
from coachable.settings import Settings
from coachable.training.checkpoints import Epoch

Reliability = float | Mapping[str, float]
"""How often an expert's answer is right: for all concepts, or by name. Concepts that are not named get 1."""


@dataclass(frozen=True, repr=False, eq=False)
class Trained:
    settings: Settings
    layout: Layout
    encoder: Encoder
    network: ConceptNetwork
    tuning: Tuning
    history: tuple[Epoch, ...]
    origins: dict[str, Origin]
    splits_at_hand: Mapping[str, Cases] = field(default_factory=dict)
    is_replica: bool = False
    """True in all but the first of the processes that trained it together. Those do not write."""
    _built_policies: dict[str, Policy | Oracle] = field(default_factory=dict, init=False)

    @property
    def schema(self) -> Schema:
        return self.network.schema

    @property
    def name(self) -> str:
        return f"{self.settings.model} on {self.encoder.backbone.architecture.name}"

    @property
    def policies(self) -> list[str]:
        return policies.available(self.network, self.tuning)

    def policy(self, name: str) -> Policy | Oracle:
        if name not in self._built_policies:
            self._built_policies[name] = policies.by_name(name, self.network, self.tuning)
        return self._built_policies[name]

    def default_policy(self, evidence: bool = True) -> str:
        return self.tuning.choices.default_policy if evidence else self.tuning.choices.plain_policy

    def weighing(self, reliability: Reliability = 1.0, evidence: bool = True) -> Weighing:
        by_name = reliability if isinstance(reliability, Mapping) else dict.fromkeys(self.schema.names, reliability)
        error = torch.zeros(len(self.schema.concepts))
        for name, share in by_name.items():
            if not 0 <= share <= 1:
                raise InputError(f"A reliability is a share between 0 and 1, not {share}.")
            error[self.schema.index(name)] = 1 - share
        return self.tuning.weighing(error) if evidence else self.tuning.plain(error)

    def procedure(self, reliability: Reliability | None = None, evidence: bool = True) -> Procedure:
        """By default, for the experts whom the stopping rule was calibrated for, else for perfect ones."""
        rule = self.tuning.choices.stopping
        if reliability is None:
            reliability = rule.guarantee.reliability if rule else 1.0
        if rule and (not evidence or reliability != rule.guarantee.reliability):
            rule = None  # It was calibrated for another procedure.
        weighing, certain = self.weighing(reliability, evidence), self.weighing(1.0, evidence)
        policy = self._askable(self.default_policy(evidence))
        return Procedure(self.network, policy, self._askable, weighing, certain, rule)

    def split(self, name: str) -> Cases:
        """One of the splits that the model was trained beside."""
        if name in self.splits_at_hand:
            return self.splits_at_hand[name]
        if name not in self.origins:
            raise InputError(f"This model's {name} split was never in a file. Give a table of cases.")
        return self.origins[name].read(name, self.layout)

    def ratings(self, answers: TableSource) -> Ratings:
        return read_ratings(load_table(answers, self.layout.missing), self.schema, self.layout)

    def trial(self, cases: Cases) -> Trial:
        """The cases encoded, with their labels as the answers."""
        return Trial.of(cases, self.schema, self.encoder.features(cases.inputs))

    def _askable(self, name: str) -> Policy:
        if isinstance(policy := self.policy(name), Oracle):
            raise InputError(f"The policy {name!r} needs the true label, so it cannot ask about a new case.")
        return policy
