"""A trained model: predicting, opening a dialogue, saving and loading."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
import torch
from torch import nn

from coachable import storage
from coachable.asking.case import Case
from coachable.asking.prediction import Prediction, predictions
from coachable.data.formats import TableSource
from coachable.data.unlabelled import Input, InputSource, many_inputs, one_input
from coachable.evaluation.trial import Trial
from coachable.nn import ConceptNetwork
from coachable.schema import Schema
from coachable.settings import Settings
from coachable.trained import Reliability, Trained


class Model:
    """Get one from `train` or `load`."""

    def __init__(self, trained: Trained) -> None:
        self._trained = trained

    @property
    def schema(self) -> Schema:
        return self._trained.schema

    @property
    def settings(self) -> Settings:
        """With the presets and the defaults that depend on the data filled in."""
        return self._trained.settings

    @property
    def network(self) -> ConceptNetwork:
        """The module from the backbone's features to the label."""
        return self._trained.network

    @property
    def policies(self) -> list[str]:
        """The names of the built-in policies that have a meaning for this model."""
        return self._trained.policies

    def __repr__(self) -> str:
        return f"<{self._trained.name}: {len(self.schema.concepts)} concepts → {self.schema.target.name!r}>"

    def open(self, input: Input, *, reliability: Reliability | None = None, evidence: bool = True) -> Case:
        """Start a dialogue about one image, text, array, or mapping of measurements.

        Args:
            reliability: How often the expert is right, as one share or by concept. By default 1, or what the
                stopping rule was calibrated for. Another value turns that rule off.
            evidence: False applies answers exactly as the papers do.
        """
        trained = self._trained
        features = trained.encoder.features(one_input(input, trained.layout), cache=False)
        return Case(trained.procedure(reliability, evidence).begin(features[0]))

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
        trained = self._trained
        ids, inputs = many_inputs(source, trained.layout, images, skip_unreadable)
        rows, said = np.arange(len(ids)), None
        if answers is not None:
            rows, said = trained.ratings(answers).for_every_case(ids)
        weighing = trained.weighing(reliability, evidence)
        trial = Trial.unlabelled(ids, self.schema, trained.encoder.features(inputs, cache=len(ids) > 1))
        if said is not None:
            trial = replace(trial.take(rows), answers=said)
        found: list[Prediction] = []
        for chunk in trial.chunks(self.network):
            state, given, _ = chunk.opened(self.network, weighing)
            found += predictions(state.after_all(state.impact(given)))
        return [replace(prediction, id=ids[row]) for prediction, row in zip(found, rows, strict=True)]

    def save(self, folder: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the model folder, whole or not at all. Another model is replaced only with `overwrite`."""
        if not self._trained.is_replica:
            storage.write(Path(folder), self._trained, overwrite)


def load(folder: str | PathLike[str], *, backbone: nn.Module | None = None, device: str | None = None) -> Model:
    """Open a model folder. It needs no network, training data or Lightning.

    If the model was trained with your own backbone, pass a module of the same structure to take its weights.
    """
    return Model(storage.read(Path(folder), backbone, device))


def parts(model: Model) -> Trained:
    """What lies behind the public face, for the rest of this package."""
    return model._trained
