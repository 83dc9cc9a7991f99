"""The state of a run at the end of an epoch, in one safetensors file."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from coachable._utils.console import log
from coachable._utils.files import atomically, require_writable
from coachable.data.cases import Data
from coachable.data.division import divided, division_of
from coachable.errors import InputError, listed
from coachable.migrations.checkpoint import recovered
from coachable.model.provenance import Epoch
from coachable.schema import Record, Schema
from coachable.settings import Settings

FORMAT_VERSION = 3

_NOT_STORED = {"accelerator", "workers", "logger", "logger_options", "checkpoint_seconds"}
_NOT_STORED |= {"positive", "min_sensitivity", "error_costs", "mistake_cost"}
FREE_TO_CHANGE = _NOT_STORED | {"cloning_epochs", "search_coop"}
"""Settings in which a resumed run may differ."""


class _Run(Record):
    given: dict[str, Any]
    """The settings that the user stated."""
    settings: dict[str, Any]
    """All settings, with every default filled in."""
    division: str
    data: dict[str, Any]


@dataclass
class Progress:
    """Everything that a run needs to go on. Its randomness follows from the epoch, so none is stored."""

    history: list[Epoch] = field(default_factory=list)
    weights: dict[str, Tensor] = field(default_factory=dict)
    best: dict[str, Tensor] = field(default_factory=dict)
    optimizer: dict[str, Tensor] = field(default_factory=dict)

    def epochs(self, stage: int) -> list[Epoch]:
        return [epoch for epoch in self.history if epoch.stage == stage]


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    run: _Run
    is_resumed: bool = False

    def settings_for(self, given: Settings) -> Settings:
        """A resumed run keeps the settings that it began with, whatever the defaults are now."""
        free = given.model_dump(exclude_unset=True, include=FREE_TO_CHANGE)
        return Settings.parse(self.run.settings | free, str(self.path)) if self.is_resumed else given

    def describing(self, data: Data, settings: Settings) -> "Checkpoint":
        """Ready to be written, for a run with these resolved settings."""
        described = {"settings": settings.model_dump(mode="json", exclude=_NOT_STORED), "data": _described(data)}
        return replace(self, run=self.run.model_copy(update=described))

    def write(self, progress: Progress) -> None:
        parts = {"weights": progress.weights, "best": progress.best, "optimizer": progress.optimizer}
        named = {f"{part}/{name}": tensor for part, of in parts.items() for name, tensor in of.items()}
        # Copies, because safetensors refuses weights that share memory.
        tensors = {name: tensor.cpu().contiguous().clone() for name, tensor in named.items()}
        header = {"run": self.run.model_dump(), "history": [epoch.model_dump() for epoch in progress.history]}
        with atomically(self.path) as scratch:
            try:
                save_file(tensors, scratch, {"format_version": str(FORMAT_VERSION), "header": json.dumps(header)})
            except SafetensorError as error:
                raise OSError(str(error)) from error

    def read(self) -> Progress:
        with _opened(self.path) as file:
            progress = Progress([Epoch(**epoch) for epoch in json.loads(file.metadata()["header"])["history"]])
            for key in file.keys():  # noqa: SIM118
                part, _, name = key.partition("/")
                getattr(progress, part)[name] = file.get_tensor(key).clone()
        return progress

    def refuse(self, difference: str) -> NoReturn:
        raise InputError(
            f"{self.path} belongs to a run with other data or settings{difference}. "
            "Repeat that run's command, or delete the file to start again."
        )


def open_checkpoint(
    path: str | PathLike[str] | None, data: Data, given: Settings, own_backbone: bool, calibration: bool
) -> tuple[Data, Checkpoint | None]:
    """The run's checkpoint, and its data in the splits that it began on. With `calibration`, that split is drawn."""
    final = data.with_calibration() if calibration else data
    if path is None:
        return final, None
    require_writable(Path(path))
    stated = given.model_dump(mode="json", exclude_unset=True, exclude_none=True, exclude=FREE_TO_CHANGE)
    new = Checkpoint(Path(path), _Run(given=stated, settings={}, division=division_of(data, final), data={}))
    if not new.path.exists():
        return final, new

    with _opened(new.path) as file:
        version, stored = int(file.metadata()["format_version"]), json.loads(file.metadata()["header"])["run"]
        frozen = not any(key.startswith("weights/backbone.") for key in file.keys())  # noqa: SIM118
        run = _Run(**stored) if version == FORMAT_VERSION else None
    if version > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer coachable. Upgrade to resume it.")
    if run is None:
        preset = {name: value for name, value in data.preset.items() if not (own_backbone and name == "backbone")}
        found = recovered(version, stored, data, given.resolved(preset), frozen, calibration, own_backbone)
        began, settings = found or new.refuse("")
        run = _Run(given=stated, settings=settings, division=division_of(data, began), data=_described(began))

    before = {name: (run.settings | run.given).get(name) for name in {*run.given, *stated} - FREE_TO_CHANGE}
    if other := sorted(_differing(before, stated)):
        new.refuse(f": it differs in {listed(other)}")
    if _differing(run.data, _described(final)) and _can_divide(run.division, new.run.division):
        final = divided(data, run.division)
    if other := _differing(run.data, _described(final)):
        new.refuse(f": it differs in its {other[0]}")
    if data.layout.parts and "finetune" not in stated and given.effort == "quick":
        # There it says that some input's backbone learns. As a setting, it would make all of them learn.
        run = run.model_copy(update={"settings": run.settings | {"finetune": None}})
    if final.test.ids != data.test.ids:
        log.warning(
            "%s was begun on other splits, and goes on with those. Evaluate the model on its own test split, "
            "because it learns from some cases of the test split that the table gives today.",
            path,
        )
    return final, Checkpoint(new.path, run, is_resumed=True)


def label_definitions(schema: Schema) -> list[dict[str, Any]]:
    """What a network's weights depend on in the target and each concept."""
    fields = {"name", "kind", "values", "mean", "std", "by_class"}
    return [concept.model_dump(mode="json", include=fields) for concept in (schema.target, *schema.concepts)]


def _described(data: Data) -> dict[str, Any]:
    cases = {"training cases": data.train.fingerprint(), "validation cases": data.val.fingerprint()}
    return {"split seed": data.split_seed, "group": data.group, **cases, "labels": label_definitions(data.schema)}


def _differing(stored: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    return [name for name in stored if stored[name] != now.get(name)]


def _can_divide(stored: str, now: str) -> bool:
    """Whether two divisions are of as many rows into the same splits."""
    return len(stored) == len(now) and {*stored, "-"} == {*now, "-"}


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "pt") as file:
            yield file
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a readable checkpoint. Delete it to start again.") from error
