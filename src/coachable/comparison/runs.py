"""Doing one run, and keeping its figures in a file."""

import hashlib
import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError
from torch import nn

from coachable._utils.console import log
from coachable._utils.files import write_text
from coachable.asking.rollout import Policy
from coachable.comparison.grid import Run
from coachable.data.cases import Data
from coachable.data.division import divided, division_of
from coachable.data.folds import folds
from coachable.evaluation.cross_validation import without_warnings
from coachable.evaluation.evaluate import evaluate
from coachable.migrations.comparison import earlier_runs
from coachable.migrations.runs import former_defaults
from coachable.model.model import Model
from coachable.schema import Record
from coachable.scoring.metrics import as_gain
from coachable.settings import Settings
from coachable.training.checkpoints import label_definitions
from coachable.training.train import train

FORMAT_VERSION = 3


class _Basis(Record):
    """The splits and the defaults that a comparison began with, where they are not today's."""

    division: str | None
    defaults: dict[str, Any]


class Result(Record):
    """One run's figures. Only `validation_gain` takes part in a choice."""

    format_version: int = FORMAT_VERSION
    run: str
    validation_gain: float
    """The area under the validation curve of the run's best policy, negated for an RMSE."""
    curves: dict[str, dict[str, list[float]]]
    """By expert and policy, on the test split."""
    figures: dict[str, float]


@dataclass(frozen=True)
class Runner:
    data: Data
    folder: Path
    policies: Mapping[str, Policy] = field(default_factory=dict)
    backbones: Mapping[str, Callable[[], nn.Module]] = field(default_factory=dict)

    def path(self, run: Run) -> Path:
        """Named after everything that decides the figures, so a changed config never meets stale ones."""
        settings = run.settings.model_dump(mode="json", exclude_unset=True)
        name = _hash(settings, self._data_hash, run.measures.identity(), sorted(self.policies))
        return self.folder / f"{run.settings.model}-{name}-v{FORMAT_VERSION}.json"

    @cached_property
    def _data_hash(self) -> str:
        schema, fingerprints = self.data.schema, [cases.fingerprint() for cases in self.data.splits.values()]
        prices = [c.cost for c in schema.concepts] + [panel.identity() for panel in schema.panels]
        return _hash(label_definitions(schema), prices, fingerprints, dict(self.data.preset))

    def by_fold(self, runs: Sequence[Run], count: int | None) -> list["Runner"]:
        """A runner for each fold, with the splits and defaults that the folder began with, so that all runs compare."""
        path, each = self.folder / f"{_hash(self._data_hash, count)}.basis", folds(self.data, count) if count else []
        wanted = [(run.settings, run.measures) for run in runs]
        earlier = [earlier_runs(self.folder, data, wanted, sorted(self.policies)) for data in each or [self.data]]
        if not path.exists():
            if (found := next(filter(None, earlier), None)) is None:
                return [replace(self, data=data) for data in each] or [self]
            division = None if each or found.data is self.data else division_of(self.data, found.data)
            write_text(path, _Basis(division=division, defaults=former_defaults(self.data)).model_dump_json())
        log.warning(
            "%s was begun by an earlier release, so further runs keep its splits and defaults. Its figures with "
            "answers as evidence are that release's. For today's figures throughout, choose another folder.",
            self.folder,
        )
        basis = _Basis.model_validate_json(path.read_bytes())
        each = each or [divided(self.data, basis.division) if basis.division else self.data]
        runners = [replace(self, data=replace(data, preset=basis.defaults | dict(data.preset))) for data in each]
        for runner, found in zip(runners, earlier, strict=True):
            if found and found.data.test.ids == runner.data.test.ids:
                for file, position in found.files.items():
                    file.replace(runner.path(runs[position]).with_suffix(file.suffix))
        return runners

    def finished(self, run: Run) -> Result | None:
        try:
            return Result.model_validate_json(self.path(run).read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def do(self, run: Run) -> None:
        checkpoint, started = self.path(run).with_suffix(".checkpoint"), time.perf_counter()
        settings, backbone = run.settings, None
        if build := self.backbones.get(settings.backbone or ""):
            with torch.random.fork_rng(devices=[]):
                torch.manual_seed(settings.seed)
                backbone = build()
            settings = Settings.parse(settings.model_dump(exclude_unset=True, exclude={"backbone"}))
        model = train(self.data, settings, backbone=backbone, checkpoint=checkpoint)
        if not model.is_replica:
            write_text(self.path(run), self._measure(run, model, time.perf_counter() - started).model_dump_json())
            checkpoint.unlink(missing_ok=True)

    def _measure(self, run: Run, model: Model, seconds: float) -> Result:
        measures, test = run.measures, self.data.test
        named = [name for name in model.policies if name in measures.policies or "all" in measures.policies]
        policies: dict[str, str | Policy] = {name: name for name in named or ["random"]} | {**self.policies}
        experts = [(rate, False) for rate in measures.wrong] + [(0.0, True)] * measures.adversarial
        curves: dict[str, dict[str, list[float]]] = {}
        figures = {"epochs": float(len(model.history)), "training_seconds": seconds}
        for evidence, (wrong, adversarial) in product(measures.evidence, experts):
            evaluation = evaluate(
                model,
                test,
                policies=policies,
                wrong=wrong,
                adversarial=adversarial,
                evidence=evidence,
                draws=measures.draws,
                leakage=measures.leakage and not curves,
            )
            expert = "adversary" if adversarial else f"{100 * wrong:g}% wrong" if wrong else "true"
            curves[f"{expert}, as evidence" if evidence else expert] = evaluation.curves
            found = {f"concept_{name}": mean for name, mean in evaluation.concept_means.items()}
            found |= {"impurity": evaluation.impurity, "side_channel_share": evaluation.reliance.share}
            figures |= {name: value for name, value in found.items() if value is not None}

        evidence = measures.evidence[0]
        best = model.default_policy(evidence)
        with without_warnings():  # They would say that the model has seen the validation cases.
            area = evaluate(model, self.data.val, policies=[best], evidence=evidence, draws=1).areas[best]
        return Result(run=str(run), validation_gain=as_gain(model.schema.target, area), curves=curves, figures=figures)


def _hash(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]
