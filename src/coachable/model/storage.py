"""The model folder: `model.json` and safetensors files. No pickle is written or loaded."""

import json
from pathlib import Path
from typing import NamedTuple

import torch
from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from coachable._utils.files import atomically, sha256
from coachable.asking.fitted import Choices, Fitted
from coachable.errors import InputError, invalid
from coachable.features.encoder import Encoder, best_device
from coachable.features.preprocessing import Preprocessing
from coachable.model.provenance import Epoch, Origin
from coachable.nn import ConceptNetwork
from coachable.nn.backbones import Architecture, Backbone, build
from coachable.schema import Record, Schema
from coachable.settings import Settings
from coachable.tables.load import existing
from coachable.tables.options import Layout

FORMAT_VERSION = 1
PARTS = ("backbone", "network", "tuning")
_FILES = {"model.json", *(f"{part}.safetensors" for part in PARTS)}


class Manifest(Record):
    """Everything about a model but its tensors."""

    labels: Schema
    layout: Layout
    settings: Settings
    architecture: Architecture
    preprocessing: Preprocessing
    features: int
    passthrough: int = 0
    frozen: bool
    choices: Choices
    history: tuple[Epoch, ...]
    origins: dict[str, Origin]


class Parts(NamedTuple):
    """What a model folder holds."""

    manifest: Manifest
    encoder: Encoder
    network: ConceptNetwork
    fitted: Fitted


def require_free(folder: Path, overwrite: bool) -> None:
    """Refuse a place that holds anything but a model, or a model that is not to be replaced."""
    if not folder.exists():
        parent = next(ancestor for ancestor in folder.resolve().parents if ancestor.exists())
        if not parent.is_dir():
            raise InputError(f"{folder} cannot be made, because {parent} is a file.")
        return
    contents = {entry.name for entry in folder.iterdir()} if folder.is_dir() else {folder.name}
    if "model.json" in contents and not overwrite:
        raise InputError(f"{folder} already holds a model. Choose another folder, or replace it with --overwrite.")
    if others := contents - (_FILES if folder.is_dir() and "model.json" in contents else set()):
        raise InputError(f"{folder} is in use: {min(others)!r} is not part of a model. Choose another folder.")


def write(folder: Path, parts: Parts, overwrite: bool) -> None:
    manifest, encoder, network, fitted = parts
    modules = {"backbone": encoder.backbone.module, "network": network, "tuning": fitted}
    require_free(folder, overwrite)
    with atomically(folder) as scratch:
        scratch.mkdir()
        checksums = {}
        for part in PARTS:
            path, state = scratch / f"{part}.safetensors", modules[part].state_dict()
            try:
                save_file({name: tensor.cpu().contiguous().clone() for name, tensor in state.items()}, path)
            except SafetensorError as error:
                raise OSError(str(error)) from error
            path.chmod(scratch.stat().st_mode & 0o666)  # The library makes it private to its owner.
            checksums[part] = sha256(path)
        document = {"format_version": FORMAT_VERSION, "sha256": checksums, **manifest.model_dump(mode="json")}
        lines = (f" {json.dumps(key)}: {json.dumps(value, ensure_ascii=False)}" for key, value in document.items())
        (scratch / "model.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
        require_free(folder, overwrite)  # Another run may have finished in the meantime.


def read(folder: Path, backbone: nn.Module | None = None, device: str | None = None) -> Parts:
    manifest, tensors = _contents(folder)
    place = torch.device(device) if device else best_device()
    with torch.random.fork_rng(devices=[]):
        module = build(manifest.architecture, pretrained=False) if backbone is None else backbone
        network = ConceptNetwork(manifest.labels, manifest.features, manifest.settings).requires_grad_(False)
    for part, filled in zip(PARTS, (module, network), strict=False):
        try:
            filled.load_state_dict(tensors[part])
        except RuntimeError as error:
            raise InputError(f"The weights in {folder} do not fit the {part}: {error}") from error
        filled.to(place).eval()
    fitted = Fitted.restored(network, manifest.choices, tensors["tuning"])
    wrapped = Backbone(module, manifest.architecture)
    encoder = Encoder(wrapped, manifest.preprocessing, manifest.features, manifest.frozen, place, manifest.passthrough)
    return Parts(manifest, encoder, network, fitted)


def _contents(folder: Path) -> tuple[Manifest, dict[str, dict[str, Tensor]]]:
    path = existing(folder) / "model.json"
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
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged or cut short ({error!r}). Copy the model again.") from error
    return manifest, {part: _tensors(folder / f"{part}.safetensors", checksums.get(part)) for part in PARTS}


def _tensors(path: Path, checksum: str | None) -> dict[str, Tensor]:
    if not path.is_file() or sha256(path) != checksum:
        raise InputError(f"{path} is missing, damaged or cut short. Copy the model again.")
    return load_file(path)
