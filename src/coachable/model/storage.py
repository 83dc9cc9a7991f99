"""A model folder and its records: JSON, safetensors files and a card. No pickle is written or loaded."""

import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from pydantic import ValidationError
from safetensors import SafetensorError
from torch import Tensor, nn

from coachable._utils.files import atomically_together, contents, current, read_together, require_writable, sha256
from coachable.asking.fitted import Fitted
from coachable.errors import InputError, invalid
from coachable.features.devices import best_device
from coachable.features.encoder import Encoder
from coachable.features.mixed import MixedEncoder
from coachable.migrations import model_folder
from coachable.model.card import model_card
from coachable.model.manifest import Manifest, blaming_manifest
from coachable.model.provenance import Origin
from coachable.model.records import Records
from coachable.nn import ConceptNetwork
from coachable.nn.backbones import Backbone, build
from coachable.nn.bottlenecks import bottleneck_named
from coachable.nn.mixed import MixedBackbone
from coachable.tables.load import existing

T = TypeVar("T")

FORMAT_VERSION = 3
PARTS = ("backbone", "network", "tuning")
_FILES = {"model.json", "model-card.md", *(f"{part}.safetensors" for part in PARTS)}
_RECORDS, _CASES = "records.json", "cases.safetensors"


class Parts(NamedTuple):
    manifest: Manifest
    encoder: Encoder
    network: ConceptNetwork
    fitted: Fitted
    records: Records | None


def records_folder(folder: Path) -> Path:
    return folder.resolve().with_name(f"{folder.resolve().name}-records")


def require_free(folder: Path, overwrite: bool) -> None:
    """Refuse a place that cannot be written, holds other files, or holds a model or records that are to stay."""
    require_writable(folder / "model.json")
    require_writable(folder.resolve().parent / ".partial")  # A model is first written beside its folder.
    beside, holds_model = records_folder(folder), current(folder, "model.json").exists()
    if holds_model and not overwrite:
        raise InputError(f"{folder} already holds a model. Choose another folder, or replace it with --overwrite.")
    if beside.is_file():
        raise InputError(f"{beside} is a file, but the model's records go there. Choose another folder.")
    for place, own in ((folder, _FILES if holds_model else set()), (beside, {_RECORDS, _CASES})):
        if others := contents(place) - own:
            raise InputError(f"{place} is in use: {min(others)!r} is not part of a model. Choose another folder.")
    if contents(beside) and not overwrite:
        raise InputError(
            f"{beside} holds another model's records. Choose another folder, or replace them with --overwrite."
        )


def write(folder: Path, parts: Parts, overwrite: bool) -> None:
    """Both folders, or neither. Without records, any that lay beside the folder are removed."""
    manifest, encoder, network, fitted, records = parts
    require_free(folder, overwrite)
    beside = records_folder(folder)
    places = (folder, beside) if records or beside.exists() else (folder,)
    states = (encoder.backbone.stored_weights(), network.state_dict(), fitted.state_dict())
    with atomically_together(*places) as scratches:
        checksums = {}
        for part, state in zip(PARTS, states, strict=True):
            tensors = {name: tensor.cpu().contiguous().clone() for name, tensor in state.items()}
            checksums[part] = _saved(safetensors.torch.save_file, tensors, scratches[0] / f"{part}.safetensors")
        public = manifest.public()
        _write_json(scratches[0] / "model.json", {"sha256": checksums, **public.model_dump(mode="json")})
        (scratches[0] / "model-card.md").write_text(model_card(public, fitted), encoding="utf-8")
        if records:
            document, arrays = records.stored()
            arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
            checksums = checksums | {"cases": _saved(safetensors.numpy.save_file, arrays, scratches[1] / _CASES)}
            _write_json(scratches[1] / _RECORDS, {"sha256": checksums, "private": manifest.private(), **document})
        require_free(folder, overwrite)  # Another run may have finished in the meantime.


def _saved(save: Callable[[Any, Path], None], tensors: Mapping[str, Any], path: Path) -> str:
    """Returns the file's checksum."""
    try:
        save(tensors, path)
    except SafetensorError as error:
        raise OSError(str(error)) from error
    path.chmod(path.parent.stat().st_mode & 0o666)  # The library makes it private to its owner.
    return sha256(path)


def _write_json(path: Path, document: Mapping[str, Any]) -> None:
    entries = {"format_version": FORMAT_VERSION, **document}.items()
    lines = (f" {json.dumps(key)}: {json.dumps(value, ensure_ascii=False)}" for key, value in entries)
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def read(folder: Path, backbone: nn.Module | None = None, device: str | None = None) -> Parts:
    place = best_device(device or "auto")
    manifest, tensors, records = read_together(lambda: _contents(folder), folder, records_folder(folder))
    bottleneck_named(manifest.settings.bottleneck)  # A missing import is not a fault of the folder.
    with torch.random.fork_rng(devices=[]):
        architecture = manifest.architecture
        if architecture.branches:
            wrapped: Backbone = MixedBackbone.empty(architecture)
        else:
            wrapped = Backbone(build(architecture, pretrained=False) if backbone is None else backbone, architecture)
        tensors["backbone"] = wrapped.current_weights(tensors["backbone"])
        with blaming_manifest(folder):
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
    return Parts(manifest, encoder, network, fitted, records)


def fingerprint(folder: Path) -> str:
    """Differs between any two models, because model.json holds the checksums of the weights."""
    return sha256(current(folder, "model.json"))[:16]


def read_origins(folder: Path) -> dict[str, Origin]:
    """Where the model's splits came from, if its records are there."""
    records = read_together(lambda: _contents(folder, PARTS[-1:])[2], folder, records_folder(folder))
    return records.origins if records else {}


def _contents(
    folder: Path, parts: tuple[str, ...] = PARTS
) -> tuple[Manifest, dict[str, dict[str, Tensor]], Records | None]:
    path = current(existing(folder), "model.json")
    if not path.is_file():
        raise InputError(f"{folder} is not a model folder: it has no model.json.")
    version, checksums, document = _parsed(path, _header)
    tensors = {
        part: safetensors.torch.load(_checked(current(folder, f"{part}.safetensors"), checksums.get(part)))
        for part in parts
    }
    stored = None
    if version < FORMAT_VERSION:
        with blaming_manifest(folder):
            document, tensors["tuning"], stored = model_folder.upgraded(document, tensors["tuning"])
    elif (beside := current(records_folder(folder), _RECORDS, folder)).exists():
        _, own, described = _parsed(beside, _header)
        if any(own.get(part) != checksums.get(part) for part in PARTS):
            raise InputError(
                f"{records_folder(folder)} holds the records of another model than {folder}. "
                "Put this model's records there, or move those away."
            )
        cases = _checked(current(records_folder(folder), _CASES, folder), own.get("cases"))
        stored = described, safetensors.numpy.load(cases)
        document |= _parsed(
            beside, lambda _: {name: document[name] | own for name, own in described["private"].items()}
        )
    manifest = _parsed(path, lambda _: Manifest.model_validate(document))
    return manifest, tensors, stored and _parsed(records_folder(folder) / _RECORDS, lambda _: Records.restored(*stored))


def _header(path: Path) -> tuple[int, dict[str, str], dict[str, Any]]:
    """The format version, the checksums, and the rest."""
    document = json.loads(path.read_bytes())
    if (version := int(document.pop("format_version"))) > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this coachable reads up to {FORMAT_VERSION}. "
            "Upgrade coachable to open it."
        )
    return version, dict(document.pop("sha256")), document


def _parsed(path: Path, parse: Callable[[Path], T]) -> T:
    try:
        return parse(path)
    except InputError:
        raise
    except ValidationError as error:
        raise invalid(error, f"{path} is damaged") from None
    except (OSError, ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
        raise InputError(f"{path} is damaged or cut short ({error!r}). Copy the model again.") from error


def _checked(path: Path, checksum: str | None) -> bytes:
    """The file is read whole and not mapped, so that nothing which later happens to it reaches a running model."""
    if not path.is_file() or hashlib.sha256(data := path.read_bytes()).hexdigest() != checksum:
        raise InputError(f"{path} is missing, damaged or cut short. Copy the model again.")
    return data
