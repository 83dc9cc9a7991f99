"""The state of a run at the end of an epoch, in one safetensors file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from coachable._utils.files import atomically
from coachable.errors import InputError
from coachable.model.provenance import Epoch
from coachable.schema import Record

FORMAT_VERSION = 2
"""Version 1 drew other splits, and its hash of the run left out the inputs. A run keeps the version it began in."""


class _Header(Record):
    run: str
    history: tuple[Epoch, ...]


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
    run: str
    """A hash of the data and the settings, which a resumed run must share."""
    version: int = FORMAT_VERSION

    def write(self, progress: Progress) -> None:
        parts = {"weights": progress.weights, "best": progress.best, "optimizer": progress.optimizer}
        named = {f"{part}/{name}": tensor for part, of in parts.items() for name, tensor in of.items()}
        # Copies, because safetensors refuses weights that share memory.
        tensors = {name: tensor.cpu().contiguous().clone() for name, tensor in named.items()}
        header = _Header(run=self.run, history=tuple(progress.history)).model_dump_json()
        with atomically(self.path) as scratch:
            try:
                save_file(tensors, scratch, {"format_version": str(self.version), "header": header})
            except SafetensorError as error:
                raise OSError(str(error)) from error

    def read(self) -> Progress:
        with _opened(self.path) as file:
            header = _Header.model_validate_json(file.metadata()["header"])
            progress = Progress(list(header.history))
            for key in file.keys():  # noqa: SIM118
                part, _, name = key.partition("/")
                getattr(progress, part)[name] = file.get_tensor(key).clone()
        if header.run != self.run:
            raise InputError(
                f"{self.path} belongs to a run with other data or settings. "
                "Repeat that run's command, or delete the file to start again."
            )
        return progress


def version_of(path: Path) -> int:
    """The format version of the run at this path. A run that has not begun gets the newest."""
    if not path.exists():
        return FORMAT_VERSION
    with _opened(path) as file:
        version = int(file.metadata()["format_version"])
    if version > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer coachable. Upgrade to resume it.")
    return version


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "pt") as file:
            yield file
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a readable checkpoint. Delete it to start again.") from error
