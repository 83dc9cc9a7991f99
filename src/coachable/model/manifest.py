"""Everything about a model but its tensors and its records."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from coachable.asking.fitted import Choices
from coachable.errors import InputError
from coachable.explain.gallery import StoredExamples
from coachable.features.preprocessing import Preprocessing
from coachable.model.provenance import Epoch
from coachable.nn.backbones import Architecture
from coachable.schema import Record, Schema
from coachable.settings import Precision, Settings
from coachable.tables.layout import Layout


class Manifest(Record):
    labels: Schema
    layout: Layout
    settings: Settings
    architecture: Architecture
    preprocessing: Preprocessing
    features: int
    passthrough: int = 0
    watched: dict[int, int] = {}
    frozen: bool
    precision: Precision = "32-true"
    """That of the backbone, when it gives features."""
    choices: Choices
    history: tuple[Epoch, ...]
    examples: StoredExamples | None = None

    def public(self) -> Self:
        """Without any path, or the logger's account. Predictions stay the same."""
        changes = {
            "layout": self.layout.model_copy(update={"images": None, "searches_images": False}),
            "settings": self.settings.model_copy(update={"logger": None, "logger_options": {}}),
        }
        text = json.dumps(self.model_copy(update=changes).model_dump(mode="json"))
        for path in _backbone_folders(self.architecture):
            text = text.replace(json.dumps(str(path))[1:-1], json.dumps(path.name)[1:-1])
        return self.model_validate_json(text)

    def private(self) -> dict[str, dict[str, Any]]:
        """What `public` leaves out, by field and by key within it."""
        whole, public = (
            own.model_dump(mode="json", include={"layout", "settings", "architecture"}) for own in (self, self.public())
        )
        return {
            name: {key: value for key, value in own.items() if value != public[name][key]}
            for name, own in whole.items()
        }


@contextmanager
def blaming_manifest(folder: Path) -> Iterator[None]:
    """Reports any failure in the block as a fault of the folder's model.json."""
    try:
        yield
    except Exception as error:  # A wrong size or name can fail anywhere in torch, with an error of any type.
        cause = str(error) if isinstance(error, ValueError) else repr(error)
        raise InputError(
            f"{folder / 'model.json'} is inconsistent: {cause.rstrip('.')}. Copy the model again."
        ) from error


def _backbone_folders(architecture: Architecture) -> Iterator[Path]:
    for own in [branch.architecture for branch in architecture.branches] or [architecture]:
        path = Path(own.name.removeprefix("local-dir:"))
        if path.is_absolute() or len(path.parts) > 2 or path.is_dir():  # A name on the hub has two parts.
            yield path
