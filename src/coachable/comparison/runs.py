"""Doing one run, and keeping its figures in a file."""

import hashlib
import json
import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Literal

import torch
from pydantic import ValidationError
from torch import nn

from coachable._utils.console import log
from coachable._utils.files import write_text
from coachable.asking.rollout import Policy
from coachable.comparison.grid import Run
from coachable.data.cases import Data
from coachable.data.legacy_splits import with_legacy_splits
from coachable.errors import InputError
from coachable.evaluation.evaluate import evaluate
from coachable.model.model import Model
from coachable.schema import Record
from coachable.scoring.metrics import as_gain
from coachable.settings import Settings
from coachable.training.train import train


class Result(Record):
    """One run's figures. Only `validation_gain` takes part in a choice."""

    format_version: Literal[1, 2] = 2
    """Version 1 drew other splits, and its file names left out the inputs."""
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
        return self.folder / f"{self._name(run, self._fingerprints)}-v2.json"

    def _legacy_path(self, run: Run) -> Path:
        return self.folder / f"{self._name(run, self._table_fingerprints)}.json"

    def _name(self, run: Run, fingerprints: list[str]) -> str:
        settings = json.dumps(run.settings.model_dump(mode="json", exclude_unset=True), sort_keys=True)
        others = (self.data.schema.identity(), fingerprints, run.measures.identity(), sorted(self.policies))
        return f"{run.settings.model}-{hashlib.sha256((settings + repr(others)).encode()).hexdigest()[:16]}"

    @cached_property
    def _fingerprints(self) -> list[str]:
        return [cases.fingerprint() for cases in self.data.splits.values()]

    @cached_property
    def _table_fingerprints(self) -> list[str]:
        return [cases.table_fingerprint() for cases in self.data.splits.values()]

    def continuing(self, runs: Sequence[Run]) -> "Runner":
        """If format version 1 began any of these runs, a runner on its splits, so that all share one test split."""
        stored = {path.stem for path in self.folder.glob("*") if not path.stem.endswith("-v2")}
        try:
            legacy = replace(self, data=with_legacy_splits(self.data)) if stored else self
        except InputError:  # Version 1 could not divide this table, so its runs were on another.
            return self
        if not any(legacy._legacy_path(run).stem in stored for run in runs):
            return self
        log.warning(
            "%s holds runs of format version 1, so this comparison keeps the splits of that version. "
            "Those runs do not record their images. If the images have changed, choose another folder.",
            self.folder,
        )
        return legacy

    def finished(self, run: Run) -> Result | None:
        path = self.path(run) if self.path(run).exists() else self._legacy_path(run)
        try:
            return Result.model_validate_json(path.read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def do(self, run: Run) -> None:
        checkpoint, started = self._legacy_path(run).with_suffix(".checkpoint"), time.perf_counter()
        if not checkpoint.exists():
            checkpoint = self.path(run).with_suffix(".checkpoint")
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
        with _without_warnings():  # They would say that the model has seen the validation cases.
            area = evaluate(model, self.data.val, policies=[best], evidence=evidence, draws=1).areas[best]
        return Result(run=str(run), validation_gain=as_gain(model.schema.target, area), curves=curves, figures=figures)


@contextmanager
def _without_warnings() -> Iterator[None]:
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)
