"""Doing one run, and keeping its figures in a file."""

import hashlib
import json
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Literal

import torch
from pydantic import ValidationError
from torch import nn

from coachable._utils.files import write_text
from coachable.asking.rollout import Policy
from coachable.comparison.grid import Run
from coachable.data.cases import Data
from coachable.evaluation.evaluate import evaluate
from coachable.model.model import Model
from coachable.schema import Record
from coachable.scoring.metrics import as_gain
from coachable.settings import Settings
from coachable.training.train import train


class Result(Record):
    """One run's figures. Only `validation_gain` takes part in a choice."""

    format_version: Literal[1] = 1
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
        settings = json.dumps(run.settings.model_dump(mode="json", exclude_unset=True), sort_keys=True)
        described = settings + repr((*self._data_identity, run.measures.identity(), sorted(self.policies)))
        return self.folder / f"{run.settings.model}-{hashlib.sha256(described.encode()).hexdigest()[:16]}.json"

    @cached_property
    def _data_identity(self) -> tuple[str, list[str]]:
        return self.data.schema.identity(), [cases.fingerprint() for cases in self.data.splits.values()]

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
        area = evaluate(model, self.data.val, policies=[best], evidence=evidence, draws=1).areas[best]
        return Result(run=str(run), validation_gain=as_gain(model.schema.target, area), curves=curves, figures=figures)
