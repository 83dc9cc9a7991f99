"""The model folder: `model.json`, safetensors files and a card. No pickle is written or loaded."""

import json
import math
from pathlib import Path
from typing import NamedTuple

import torch
from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from coachable._utils.files import PENDING, atomically, current, require_writable, sha256
from coachable.asking.fitted import Choices, Fitted
from coachable.errors import InputError, invalid
from coachable.explain.gallery import Kept
from coachable.features.devices import best_device
from coachable.features.encoder import Encoder
from coachable.features.mixed import MixedEncoder
from coachable.features.preprocessing import Preprocessing
from coachable.model.card import model_card
from coachable.model.consistency import blaming_manifest
from coachable.model.provenance import Epoch, Origin
from coachable.nn import ConceptNetwork
from coachable.nn.backbones import Architecture, Backbone, build
from coachable.nn.bottlenecks import bottleneck_named
from coachable.nn.mixed import MixedBackbone
from coachable.schema import Concept, Record, Scale, Schema
from coachable.settings import Precision, Settings
from coachable.tables.load import existing
from coachable.tables.options import Layout

FORMAT_VERSION = 2
"""Version 2 adds fields and tensors. Their defaults mean what version 1 did, so it is read unchanged."""
PARTS = ("backbone", "network", "tuning")
_FILES = {"model.json", "model-card.md", PENDING, *(f"{part}.safetensors" for part in PARTS)}


class Manifest(Record):
    """Everything about a model but its tensors."""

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
    origins: dict[str, Origin]
    examples: Kept | None = None


class Parts(NamedTuple):
    """What a model folder holds."""

    manifest: Manifest
    encoder: Encoder
    network: ConceptNetwork
    fitted: Fitted


def require_free(folder: Path, overwrite: bool) -> None:
    """Refuse a place that cannot be written, holds anything but a model, or holds a model that is to stay."""
    require_writable(folder / "model.json")
    require_writable(folder.resolve().parent / ".partial")  # A model is first written beside its folder.
    contents = {entry.name for entry in folder.iterdir()} if folder.exists() else set()
    holds_model = current(folder, "model.json").exists()
    if holds_model and not overwrite:
        raise InputError(f"{folder} already holds a model. Choose another folder, or replace it with --overwrite.")
    if others := contents - (_FILES if holds_model else set()):
        raise InputError(f"{folder} is in use: {min(others)!r} is not part of a model. Choose another folder.")


def write(folder: Path, parts: Parts, overwrite: bool) -> None:
    manifest, encoder, network, fitted = parts
    require_free(folder, overwrite)
    states = (encoder.backbone.stored_weights(), network.state_dict(), fitted.state_dict())
    with atomically(folder) as scratch:
        scratch.mkdir()
        checksums = {}
        for part, state in zip(PARTS, states, strict=True):
            path = scratch / f"{part}.safetensors"
            try:
                save_file({name: tensor.cpu().contiguous().clone() for name, tensor in state.items()}, path)
            except SafetensorError as error:
                raise OSError(str(error)) from error
            path.chmod(scratch.stat().st_mode & 0o666)  # The library makes it private to its owner.
            checksums[part] = sha256(path)
        document = {"format_version": FORMAT_VERSION, "sha256": checksums, **manifest.model_dump(mode="json")}
        lines = (f" {json.dumps(key)}: {json.dumps(value, ensure_ascii=False)}" for key, value in document.items())
        (scratch / "model.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
        (scratch / "model-card.md").write_text(model_card(manifest, fitted), encoding="utf-8")
        require_free(folder, overwrite)  # Another run may have finished in the meantime.


def read(folder: Path, backbone: nn.Module | None = None, device: str | None = None) -> Parts:
    place = best_device(device or "auto")
    manifest, tensors = _contents(folder)
    bottleneck_named(manifest.settings.bottleneck)  # A missing import is not a fault of the folder.
    with torch.random.fork_rng(devices=[]):
        architecture = manifest.architecture
        if architecture.branches:
            wrapped: Backbone = MixedBackbone.empty(architecture)
        else:
            wrapped = Backbone(build(architecture, pretrained=False) if backbone is None else backbone, architecture)
        tensors["backbone"] = wrapped.current_weights(tensors["backbone"])
        with blaming_manifest(folder):
            manifest = _with_scales(manifest)
            network = ConceptNetwork(manifest.labels, manifest.features, manifest.settings).requires_grad_(False)
    for part, filled in zip(PARTS, (wrapped.module, network), strict=False):
        try:
            filled.load_state_dict(tensors[part])
        except RuntimeError as error:
            raise InputError(
                f"The weights in {folder} do not fit the {part} that model.json describes: {error}"
            ) from error
        filled.to(place).eval()
    with torch.random.fork_rng(devices=[]), blaming_manifest(folder):
        fitted = Fitted.restored(network, manifest.choices, tensors["tuning"])
    kind: type[Encoder] = MixedEncoder if architecture.branches else Encoder
    encoder = kind(
        wrapped,
        manifest.preprocessing,
        manifest.features,
        manifest.frozen,
        place,
        manifest.passthrough,
        manifest.watched,
        manifest.precision,
    )
    return Parts(manifest, encoder, network, fitted)


def fingerprint(folder: Path) -> str:
    """Differs between any two models, because model.json holds the checksums of the weights."""
    return sha256(current(folder, "model.json"))[:16]


def _with_scales(manifest: Manifest) -> Manifest:
    """Version 1 has no scales. It keeps a sample of each concept's numbers, and of the target only two moments."""

    def scaled(concept: Concept, sample: list[float] | None) -> Concept:
        if concept.kind != "continuous" or concept.scale:
            return concept
        digits = -math.floor(math.log10(concept.std))
        if sample:  # It is standardised, in single precision.
            scale = Scale.of(round(concept.mean + z * concept.std, digits + 5) + 0.0 for z in sample)
        else:
            lowest, highest = (round(concept.mean + z * concept.std, digits) + 0.0 for z in (-3, 3))
            scale = Scale(lowest=lowest, highest=highest, estimated=True)
        return concept.model_copy(update={"scale": scale})

    concepts = tuple(scaled(c, manifest.choices.amounts.get(c.name)) for c in manifest.labels.concepts)
    labels = Schema(concepts=concepts, target=scaled(manifest.labels.target, None))
    return manifest.model_copy(update={"labels": labels})


def _contents(folder: Path) -> tuple[Manifest, dict[str, dict[str, Tensor]]]:
    manifest, checksums = read_manifest(folder)
    return manifest, {part: _tensors(current(folder, f"{part}.safetensors"), checksums.get(part)) for part in PARTS}


def read_manifest(folder: Path) -> tuple[Manifest, dict[str, str]]:
    """With the checksums of the weights, which are not read."""
    path = current(existing(folder), "model.json")
    if not path.is_file():
        raise InputError(f"{folder} is not a model folder: it has no model.json.")
    try:
        document = json.loads(path.read_bytes())
        version = int(document.pop("format_version"))
        if version > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {version}, and this coachable reads up to {FORMAT_VERSION}. "
                "Upgrade coachable to open it."
            )
        checksums = dict(document.pop("sha256"))
        manifest = Manifest.model_validate(document)
    except InputError:
        raise
    except ValidationError as error:
        raise invalid(error, f"{path} is damaged") from None
    except (OSError, ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
        raise InputError(f"{path} is damaged or cut short ({error!r}). Copy the model again.") from error
    return manifest, checksums


def _tensors(path: Path, checksum: str | None) -> dict[str, Tensor]:
    if not path.is_file() or sha256(path) != checksum:
        raise InputError(f"{path} is missing, damaged or cut short. Copy the model again.")
    return load_file(path)
