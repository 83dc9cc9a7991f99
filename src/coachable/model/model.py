"""A trained model: predicting, opening a dialogue, saving and loading."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

import numpy as np
import torch
from torch import nn

from coachable.asking import policies
from coachable.asking.belief import Belief
from coachable.asking.case import Case
from coachable.asking.dialogue import Procedure
from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.fitted import Fitted
from coachable.asking.prediction import Prediction, predictions
from coachable.asking.rollout import Oracle, Policy
from coachable.data.cases import Cases
from coachable.data.new_cases import Input, InputSource, many_inputs, one_input
from coachable.data.ratings import Ratings, read_ratings
from coachable.errors import InputError
from coachable.features.encoder import Encoder
from coachable.model import storage
from coachable.model.provenance import Epoch, Origin
from coachable.nn import ConceptNetwork
from coachable.schema import Schema
from coachable.settings import Settings
from coachable.tables.load import TableSource, load_table
from coachable.tables.options import Layout

Reliability = float | Mapping[str, float]
"""How often an expert's answer is right: for all concepts, or by name. Concepts that are not named get 1."""


@dataclass(frozen=True, repr=False, eq=False, slots=True)
class Model:
    """A trained model. Get one from `train` or `load`."""

    settings: Settings
    layout: Layout
    encoder: Encoder
    network: ConceptNetwork
    fitted: Fitted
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
        return policies.available(self.network, self.fitted)

    def __repr__(self) -> str:
        return f"<{self.name}: {len(self.schema.concepts)} concepts → {self.schema.target.name!r}>"

    def open(self, input: Input, *, reliability: Reliability | None = None, evidence: bool = True) -> Case:
        """Start a dialogue about one image, text, array, or mapping of measurements.

        Args:
            reliability: How often the expert is right, as one share or by concept. By default 1, or what the
                stopping rule was calibrated for. Another value turns that rule off.
            evidence: False applies answers exactly as the papers do.
        """
        features = self.encoder.features(one_input(input, self.layout), cache=False)
        return Case(self.procedure(reliability, evidence).begin(features[0]))

    @torch.no_grad()
    def predict(
        self,
        source: InputSource,
        *,
        images: str | PathLike[str] | None = None,
        answers: TableSource | None = None,
        reliability: Reliability = 1.0,
        evidence: bool = True,
        skip_unreadable: bool = False,
    ) -> list[Prediction]:
        """Predictions for a table, a file, a folder of files, a list of texts, an array, or the cases of a split.

        `answers` is a table of what experts have said. A case that it rates twice is predicted twice.
        """
        ids, inputs = many_inputs(source, self.layout, images, skip_unreadable)
        rows, said = np.arange(len(ids)), None
        if answers is not None:
            rows, said = self.ratings(answers).for_every_case(ids)
        belief = self.belief(reliability, evidence)
        encoded = EncodedCases.unlabelled(ids, self.schema, self.encoder.features(inputs, cache=len(ids) > 1))
        if said is not None:
            encoded = replace(encoded.take(rows), answers=said)
        found: list[Prediction] = []
        for state, given, _ in encoded.batches(belief):
            found += predictions(state.after_all(state.impact(given)))
        return [replace(prediction, id=ids[row]) for prediction, row in zip(found, rows, strict=True)]

    def save(self, folder: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the model folder, whole or not at all. Another model is replaced only with `overwrite`."""
        if self.is_replica:
            return
        manifest = storage.Manifest(
            labels=self.schema,
            layout=self.layout,
            settings=self.settings,
            architecture=self.encoder.backbone.architecture,
            preprocessing=self.encoder.preprocessing,
            features=self.encoder.width,
            passthrough=self.encoder.passthrough,
            frozen=self.encoder.frozen,
            choices=self.fitted.choices,
            history=self.history,
            origins=self.origins,
        )
        parts = storage.Parts(manifest, self.encoder, self.network, self.fitted)
        storage.write(Path(folder), parts, overwrite)

    def policy(self, name: str) -> Policy | Oracle:
        if name not in self._built_policies:
            self._built_policies[name] = policies.by_name(name, self.network, self.fitted)
        return self._built_policies[name]

    def default_policy(self, evidence: bool = True) -> str:
        return self.fitted.choices.default_policy if evidence else self.fitted.choices.plain_policy

    def belief(self, reliability: Reliability = 1.0, evidence: bool = True) -> Belief:
        by_name = reliability if isinstance(reliability, Mapping) else dict.fromkeys(self.schema.names, reliability)
        error = torch.zeros(len(self.schema.concepts))
        for name, share in by_name.items():
            if not 0 <= share <= 1:
                raise InputError(f"A reliability is a share between 0 and 1, not {share}.")
            error[self.schema.index(name)] = 1 - share
        return self.fitted.belief(error) if evidence else self.fitted.plain(error)

    def procedure(self, reliability: Reliability | None = None, evidence: bool = True) -> Procedure:
        """By default, for the experts whom the stopping rule was calibrated for, else for perfect ones."""
        rule = self.fitted.choices.stopping
        if reliability is None:
            reliability = rule.guarantee.reliability if rule else 1.0
        if rule and rule.caveat(self.schema, reliability, evidence):
            rule = None
        belief, certain = self.belief(reliability, evidence), self.belief(1.0, evidence)
        policy = self._askable(self.default_policy(evidence))
        return Procedure(policy, self._askable, belief, certain, rule)

    def split(self, name: str) -> Cases:
        """One of the splits that the model was trained beside."""
        if name in self.splits_at_hand:
            return self.splits_at_hand[name]
        if name not in self.origins:
            raise InputError(f"This model's {name} split was never in a file. Give a table of cases.")
        return self.origins[name].read(name, self.layout)

    def ratings(self, answers: TableSource) -> Ratings:
        return read_ratings(load_table(answers, self.layout.missing), self.schema, self.layout)

    def encode(self, cases: Cases) -> EncodedCases:
        """The cases encoded, with their labels as the answers."""
        return EncodedCases.of(cases, self.schema, self.encoder.features(cases.inputs))

    def _askable(self, name: str) -> Policy:
        if isinstance(policy := self.policy(name), Oracle):
            raise InputError(f"The policy {name!r} needs the true label, so it cannot ask about a new case.")
        return policy


def load(folder: str | PathLike[str], *, backbone: nn.Module | None = None, device: str | None = None) -> Model:
    """Open a model folder. It needs no network, training data or Lightning.

    If the model was trained with your own backbone, pass a module of the same structure to take its weights.
    """
    manifest, encoder, network, fitted = storage.read(Path(folder), backbone, device)
    return Model(manifest.settings, manifest.layout, encoder, network, fitted, manifest.history, manifest.origins)
