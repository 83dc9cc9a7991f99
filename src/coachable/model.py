"""A trained model: predicting, opening a dialogue, saving and loading."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from coachable import storage
from coachable.asking import policies
from coachable.asking.case import Case
from coachable.asking.chance import seeds_of
from coachable.asking.prediction import Prediction, predictions
from coachable.asking.rollout import Oracle, Policy
from coachable.asking.tuning import Tuning
from coachable.asking.weighing import Weighing
from coachable.data.answers import Ratings, read_ratings
from coachable.data.cases import Cases
from coachable.data.formats import TableSource, load_table
from coachable.data.options import Layout
from coachable.data.unlabelled import Input, InputSource, many_inputs, one_input
from coachable.encoder import Encoder, best_device
from coachable.errors import InputError
from coachable.evaluation.trial import Trial
from coachable.nn import ConceptNetwork
from coachable.nn.backbones import Backbone, build
from coachable.provenance import Origin
from coachable.schema import Schema
from coachable.settings import Settings
from coachable.training.checkpoints import Epoch

Reliability = float | Mapping[str, float]
"""How often an expert's answer is right: for all concepts, or by name. Concepts that are not named get 1."""


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    """Get one from `train` or `load`."""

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
    _built_policies: dict[str, Policy] = field(default_factory=dict, init=False)

    @property
    def schema(self) -> Schema:
        return self.network.schema

    @property
    def policies(self) -> list[str]:
        """The names of the built-in policies that have a meaning for this model."""
        return policies.available(self.network, self.tuning)

    def __repr__(self) -> str:
        backbone, schema = self.encoder.backbone.architecture.name, self.schema
        return f"<{self.settings.model} on {backbone}: {len(schema.concepts)} concepts → {schema.target.name!r}>"

    def open(self, input: Input, *, reliability: Reliability | None = None, evidence: bool = True) -> Case:
        """Start a dialogue about one image, text, array, or mapping of measurements."""
        features = self.encoder.features(one_input(input, self.layout), cache=False)
        return self.open_encoded(features[0], reliability=reliability, evidence=evidence)

    @torch.no_grad()
    def open_encoded(
        self, features: NDArray[np.float32], *, reliability: Reliability | None = None, evidence: bool = True
    ) -> Case:
        """The same from one row of `encoder.features`."""
        rule = self.tuning.choices.stopping
        if reliability is None:
            reliability = rule.guarantee.reliability if rule else 1.0
        if rule and (not evidence or reliability != rule.guarantee.reliability):
            rule = None  # It was calibrated for another procedure.
        trial = self._unlabelled(features[None], [features.round(3).tobytes().hex()])
        start, _, _ = trial.opened(self.network, self.weighing(reliability, evidence))
        policy = self._askable(self.default_policy(evidence))
        return Case(start, policy, self._askable, self.weighing(1.0, evidence), rule)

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
        weighing = self.weighing(reliability, evidence)
        trial = self._unlabelled(self.encoder.features(inputs, cache=len(ids) > 1), ids)
        if said is not None:
            trial = replace(trial.take(rows), answers=said)
        found: list[Prediction] = []
        for chunk in trial.chunks(self.network):
            state, given, _ = chunk.opened(self.network, weighing)
            found += predictions(state.after_all(state.impact(given)))
        return [replace(prediction, id=ids[row]) for prediction, row in zip(found, rows, strict=True)]

    def save(self, folder: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the model folder, whole or not at all. Another model is replaced only with `overwrite`."""
        manifest = storage.Manifest(
            labels=self.schema,
            layout=self.layout,
            settings=self.settings,
            architecture=self.encoder.backbone.architecture,
            preprocessing=self.encoder.preprocessing,
            features=self.encoder.width,
            frozen=self.encoder.frozen,
            choices=self.tuning.choices,
            history=self.history,
            origins=self.origins,
        )
        modules = {"backbone": self.encoder.backbone.module, "network": self.network, "tuning": self.tuning}
        if not self.is_replica:
            storage.write(Path(folder), manifest, modules, overwrite)

    # The rest serves the packages above, and is not part of the public interface.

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

    def _unlabelled(self, features: NDArray[np.float32], ids: list[str]) -> Trial:
        nothing = np.full((len(ids), self.schema.slots), np.nan, dtype=np.float32)
        return Trial(features, seeds_of(ids), nothing, np.zeros(len(ids), dtype=np.int64))

    def _askable(self, name: str) -> Policy:
        policy = self._built_policies.get(name) or policies.by_name(name, self.network, self.tuning)
        if isinstance(policy, Oracle):
            raise InputError(f"The policy {name!r} needs the true label, so it cannot ask about a new case.")
        return self._built_policies.setdefault(name, policy)


def load(folder: str | PathLike[str], *, backbone: nn.Module | None = None, device: str | None = None) -> Model:
    """Open a model folder. It needs no network, training data or Lightning.

    If the model was trained with your own backbone, pass a module of the same structure to take its weights.
    """
    manifest, tensors = storage.read(Path(folder))
    place = torch.device(device) if device else best_device()
    with torch.random.fork_rng(devices=[]):
        module = build(manifest.architecture, pretrained=False) if backbone is None else backbone
        network = ConceptNetwork(manifest.labels, manifest.features, manifest.settings)
        tuning = Tuning(network, manifest.choices)
    for part, filled in (("backbone", module), ("network", network), ("tuning", tuning)):
        try:
            filled.load_state_dict(tensors[part])
        except RuntimeError as error:
            raise InputError(f"The weights in {folder} do not fit the {part}: {error}") from error
        filled.to(place).eval()
    network.requires_grad_(False)
    tuning.requires_grad_(False)
    wrapped = Backbone(module, manifest.architecture)
    encoder = Encoder(wrapped, manifest.preprocessing, manifest.features, manifest.frozen, place)
    return Model(manifest.settings, manifest.layout, encoder, network, tuning, manifest.history, manifest.origins)
