"""A model's description without what only its owner should see."""

import json
from collections.abc import Iterator
from pathlib import Path

from coachable.belief.outcomes import representatives
from coachable.model.provenance import Origin
from coachable.model.storage import Manifest
from coachable.nn.backbones import Architecture


def shareable_manifest(manifest: Manifest) -> Manifest:
    """No path, hash of a case, training value or person's name is left. Predictions stay the same."""
    choices, concepts = manifest.choices, {concept.name: concept for concept in manifest.labels.concepts}
    amounts = {name: representatives(concepts[name]) for name in choices.amounts}
    raters = choices.raters.model_copy(update={"error_scales": {}})
    changes = {
        "layout": manifest.layout.model_copy(update={"images": None, "searches_images": False, "unused": ()}),
        "settings": manifest.settings.model_copy(update={"logger": None, "logger_options": {}}),
        "choices": choices.model_copy(update={"amounts": amounts, "raters": raters}),
        "origins": {name: Origin(is_withheld=True) for name in manifest.origins if name != "update"},
    }
    text = json.dumps(manifest.model_copy(update=changes).model_dump(mode="json"))
    for path in _backbone_folders(manifest.architecture):
        text = text.replace(json.dumps(str(path))[1:-1], json.dumps(path.name)[1:-1])
    return Manifest.model_validate_json(text)


def _backbone_folders(architecture: Architecture) -> Iterator[Path]:
    for own in [branch.architecture for branch in architecture.branches] or [architecture]:
        path = Path(own.name.removeprefix("local-dir:"))
        if path.is_absolute() or len(path.parts) > 2 or path.is_dir():  # A name on the hub has two parts.
            yield path
