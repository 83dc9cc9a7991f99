"""Text and vision backbones from transformers. Only JSON and safetensors are read, and no model's own code runs."""

import inspect
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from coachable.errors import InputError, import_extra

MOST_TOKENS = 512

_NOT_STRUCTURE = ("auto_map", "quantization_config", "transformers_version", "id2label", "label2id", "dtype")


def is_transformer(name: str) -> bool:
    """Whether a backbone's name is a hub's `owner/model` or a folder, and not one of timm's."""
    return ("/" in name and not name.startswith("timm/")) or Path(name, "config.json").is_file()


@contextmanager
def _fetching(name: str) -> Iterator[Any]:
    """Yields the library, kept quiet about the heads that a backbone leaves out."""
    library = import_extra("transformers", "transformers")
    verbosity, bars = library.logging.get_verbosity(), library.logging.is_progress_bar_enabled()
    library.logging.set_verbosity_error()
    library.logging.disable_progress_bar()
    try:
        yield library
    except Exception as error:  # The hub's clients raise errors of many unrelated types.
        raise InputError(
            f"The backbone {name!r} could not be loaded: {error}\n"
            "Check the name and the connection. It needs safetensors weights, and no code of its own."
        ) from error
    finally:
        library.logging.set_verbosity(verbosity)
        if bars:
            library.logging.enable_progress_bar()


def _structure(config: Mapping[str, Any]) -> dict[str, Any]:
    """A config without the keys that name code to fetch, or that differ between two copies of one model."""
    return {
        key: _structure(value) if isinstance(value, Mapping) else value
        for key, value in config.items()
        if not (key.startswith("_") or key.endswith("_implementation") or key in _NOT_STRUCTURE)
    }


def _json(name: str, file: str) -> dict[str, Any]:
    with _fetching(name) as library:
        return dict(json.loads(Path(library.utils.cached_file(name, file)).read_bytes()))


def model_config(name: str) -> dict[str, Any]:
    return _structure(_json(name, "config.json"))


def image_config(name: str) -> dict[str, Any]:
    """How the model's images were prepared, in the keys that timm uses."""

    def side(size: Any) -> int:
        return int(min(filter(None, size.values())) if isinstance(size, dict) else size)

    config = _json(name, "preprocessor_config.json")
    resized = side(config.get("size", 224))
    cropped = side(config["crop_size"]) if config.get("do_center_crop") and "crop_size" in config else resized
    return {
        "input_size": (3, cropped, cropped),
        "crop_pct": config.get("crop_pct", cropped / resized),
        "interpolation": "bilinear" if config.get("resample") == 2 else "bicubic",
        "mean": config.get("image_mean", (0.5, 0.5, 0.5)),
        "std": config.get("image_std", (0.5, 0.5, 0.5)),
    }


def text_config(name: str) -> dict[str, Any]:
    """The model's tokenizer as JSON, and how many tokens it takes."""
    with _fetching(name) as library:
        tokenizer = library.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        return {
            "tokenizer": tokenizer.backend_tokenizer.to_str(),
            "tokens": int(min(tokenizer.model_max_length, MOST_TOKENS)),
        }


def build_transformer(name: str, config: Mapping[str, Any], images: bool, pretrained: bool) -> nn.Module:
    """The part of the model that encodes this kind of input."""
    with _fetching(name) as library:
        known = library.AutoConfig.for_model(**_structure(config))
        safely = {"config": known, "trust_remote_code": False}
        if pretrained:
            model = library.AutoModel.from_pretrained(name, use_safetensors=True, **safely)
        else:
            model = library.AutoModel.from_config(**safely)
    model = model.get_encoder() if getattr(known, "is_encoder_decoder", False) else model
    tower: nn.Module = getattr(model, "vision_model" if images else "text_model", model)
    if ("pixel_values" if images else "input_ids") not in inspect.signature(tower.forward).parameters:
        raise InputError(f"The backbone {name!r} does not take {'images' if images else 'text'}.")
    if getattr(tower, "pooler", None) is not None:
        tower.pooler.requires_grad_(False)
        for parameter in tower.pooler.parameters():  # type: ignore[union-attr]
            parameter.zero_()  # It is never used, and random where the checkpoint lacks it.
    return tower.float()


def pooled(module: nn.Module, inputs: Tensor, stages: int) -> Tensor:
    """The mean output of each of the last layers. Inputs are images, or token ids padded with -1."""
    if inputs.is_floating_point():
        any_size = {"interpolate_pos_encoding": True}
        further = any_size if any_size.keys() <= inspect.signature(module.forward).parameters.keys() else {}
        layers = _last_layers(module(pixel_values=inputs, output_hidden_states=True, **further), stages)
        if layers[-1].ndim == 4:
            return torch.cat([layer.mean((2, 3)) for layer in layers], 1)
        return torch.cat([*(layer.mean(1) for layer in layers), layers[-1][:, 0]], 1)  # With the class token.
    real = inputs >= 0
    output = module(input_ids=inputs.clamp(min=0), attention_mask=real.long(), output_hidden_states=True)
    shares = (real / real.sum(1, keepdim=True).clamp(min=1))[..., None]
    return torch.cat([(layer * shares).sum(1) for layer in _last_layers(output, stages)], 1)


def _last_layers(output: Any, stages: int) -> list[Tensor]:
    return [*output.hidden_states[-stages:-1], output.last_hidden_state]
