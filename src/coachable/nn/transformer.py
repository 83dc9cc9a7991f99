"""Text and vision backbones from transformers. Only JSON and safetensors are read, and no model's own code runs."""

import inspect
import json
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn

from coachable.errors import InputError, import_extra, listed

Weights: TypeAlias = dict[str, Tensor]

_USUAL_TOKENS = 512
"""The window of a model that states none."""
_MOST_TOKENS = 8192
"""In one window, and in one call of the model unless a single window has more."""

_TRAINED_TOGETHER = 11

TIMM_SOURCES = ("hf-hub:", "hf_hub:", "local-dir:")
_NOT_STRUCTURE = ("auto_map", "quantization_config", "transformers_version", "id2label", "label2id", "dtype")
_NEVER_USED = {"pooler", "mask_token"}


def is_transformer(name: str) -> bool:
    """Whether a backbone's name is a hub's `owner/model` or a folder, and not one of timm's."""
    return ("/" in name and not name.startswith(("timm/", *TIMM_SOURCES))) or Path(name, "config.json").is_file()


@contextmanager
def _fetching(name: str) -> Iterator[Any]:
    """Yields the library with its warnings and progress bars off, and turns its errors into an `InputError`."""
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


def model_config(name: str) -> dict[str, Any]:
    with _fetching(name) as library:
        return _structure(json.loads(Path(library.utils.cached_file(name, "config.json")).read_bytes()))


def image_processor(name: str) -> tuple[Callable[[Image.Image], NDArray[np.float32]], dict[str, Any]]:
    """The model's own preprocessing of a picture, and its settings."""
    with _fetching(name) as library:
        processor = library.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)

    def process(picture: Image.Image) -> NDArray[np.float32]:
        try:
            return np.asarray(processor(images=picture, return_tensors="pt")["pixel_values"][0], dtype=np.float32)
        except Exception as error:  # Each processor refuses in its own way.
            raise InputError(
                f"The image processor of {name!r} cannot take a colour picture ({error}). "
                "Only models that take three colour planes can be used. Choose another with --backbone."
            ) from error

    return process, processor.to_dict()


def text_config(name: str) -> dict[str, Any]:
    """The model's tokenizer as JSON, and how many tokens it was trained to take at once."""
    with _fetching(name) as library:
        tokenizer = library.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        as_json = tokenizer.backend_tokenizer.to_str()
        config = library.AutoConfig.from_pretrained(name, trust_remote_code=False).get_text_config()
        file = library.utils.cached_file(
            name,
            "sentence_bert_config.json",
            _raise_exceptions_for_missing_entries=False,
            _raise_exceptions_for_connection_errors=False,
        )
        trained = json.loads(Path(file).read_bytes()).get("max_seq_length") if file else None
    # Without its files, the library makes a tokenizer that knows its special tokens and perhaps a space.
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise InputError(f"The backbone {name!r} has no tokenizer. Save one beside its weights.")
    # A sentence encoder was trained on shorter texts than the model that it began as.
    tokens = int(trained or (tokenizer.model_max_length if tokenizer.model_max_length < 1e9 else _USUAL_TOKENS))
    tokens, positions = min(tokens, _MOST_TOKENS), getattr(config, "max_position_embeddings", 0)
    if 0 < positions < tokens:
        tokens = positions - 2  # RoBERTa and its kin count from 2.
    return {"tokenizer": as_json, "tokens": int(tokens)}


def _takes(module: nn.Module, argument: str) -> bool:
    return argument in inspect.signature(module.forward).parameters


def _config(library: Any, config: Mapping[str, Any]) -> Any:
    known = library.AutoConfig.for_model(**_structure(config))
    if hasattr(known, "mask_ratio"):  # A masked autoencoder hides random patches even outside training.
        known.mask_ratio = 0.0
    known.return_dict = True
    return known


def _tower(name: str, model: Any, images: bool, missing_keys: Collection[str] = ()) -> nn.Module:
    """The part of a model that encodes this kind of input. None of the weights that it uses may be missing."""
    encoder = model
    # The config of an encoder that was saved alone says that there is no decoder, but the library builds one.
    if getattr(model.config, "is_encoder_decoder", False) or _takes(model, "decoder_input_ids"):
        encoder = model.get_encoder()
    tower: nn.Module = getattr(encoder, "vision_model" if images else "text_model", encoder)
    if not _takes(tower, "pixel_values" if images else "input_ids"):
        raise InputError(f"The backbone {name!r} does not take {'images' if images else 'text'}.")
    used = {id(parameter) for parameter in tower.parameters()}
    lacking = [
        key
        for key, parameter in model.named_parameters()
        if key in missing_keys and id(parameter) in used and _NEVER_USED.isdisjoint(key.split("."))
    ]
    if lacking:
        raise InputError(f"The weights of the backbone {name!r} do not fit its config: they lack {listed(lacking, 3)}.")
    return tower


def current_weights(name: str, config: Mapping[str, Any], images: bool, stored: Mapping[str, Tensor]) -> Weights:
    """A tower's stored weights, under the names and in the shapes of the installed version of transformers.

    The library converts them in `from_pretrained`. Its rules are for whole models, so the tower's path is put back.
    """
    with _fetching(name) as library, torch.device("meta"):
        empty = library.AutoModel.from_config(_config(library, config), trust_remote_code=False)
    tower = _tower(name, empty, images)
    prefix = next(f"{path}." if path else "" for path, module in empty.named_modules() if module is tower)
    with _fetching(name) as library:
        model, loading = type(empty).from_pretrained(
            None,
            config=_config(library, config),
            state_dict={prefix + key: tensor for key, tensor in stored.items()},
            torch_dtype=torch.float32,  # The config may name half precision.
            output_loading_info=True,
        )
    return _tower(name, model, images, loading["missing_keys"]).state_dict()


def original_weights(tower: nn.Module) -> Weights:
    """A tower's weights under the names of the hub's checkpoints, which are what later versions convert from."""
    modeling = import_extra("transformers.modeling_utils", "transformers")
    if isinstance(tower, modeling.PreTrainedModel) and hasattr(modeling, "revert_weight_conversion"):
        return dict(modeling.revert_weight_conversion(tower, tower.state_dict()))
    return tower.state_dict()  # Before version 5, modules had the names of their checkpoints.


def build_transformer(name: str, config: Mapping[str, Any], images: bool, pretrained: bool) -> nn.Module:
    """The part of the model that encodes this kind of input."""
    with _fetching(name) as library:
        safely = {"config": _config(library, config), "trust_remote_code": False}
        if pretrained:
            load = library.AutoModel.from_pretrained
            model, loading = load(name, use_safetensors=True, output_loading_info=True, **safely)
        else:
            model, loading = library.AutoModel.from_config(**safely), {"missing_keys": ()}
    tower = _tower(name, model, images, loading["missing_keys"])
    if getattr(tower, "pooler", None) is not None:
        tower.pooler.requires_grad_(False)
        for parameter in tower.pooler.parameters():  # type: ignore[union-attr]
            parameter.zero_()  # It is never used, and random where the checkpoint lacks it.
    return tower.float()


def pooled(module: nn.Module, inputs: Tensor, stages: int) -> Tensor:
    """The mean output of each of the last layers. Inputs are images, or token ids padded with -1."""
    if inputs.is_floating_point():
        layers = _image_layers(module, inputs, stages)
        if layers[-1].ndim == 4:
            return torch.cat([layer.mean((2, 3)) for layer in layers], 1)
        return torch.cat([*(layer.mean(1) for layer in layers), layers[-1][:, 0]], 1)  # With the class token.
    if inputs.ndim == 2:
        return _pooled_window(module, inputs, stages)
    lengths = (inputs >= 0).sum(2)  # [texts, windows]. Every token of a text gets the same weight.
    lengths[:, 0].clamp_(min=1)
    text, window = lengths.nonzero(as_tuple=True)
    order = lengths[text, window].argsort(stable=True)
    text, window = text[order], window[order]
    rows = max(_MOST_TOKENS // int(lengths.max()), 1)
    if module.training and inputs.is_cpu:  # A shuffled batch is half padding, which parts of like length save.
        rows = min(rows, _TRAINED_TOGETHER)
    parts = zip(inputs[text, window].split(rows), lengths[text, window].split(rows), strict=True)
    each = torch.cat([_pooled_window(module, ids[:, : own.max()], stages) for ids, own in parts])
    shares = (lengths / lengths.sum(1, keepdim=True))[text, window, None].to(each.dtype)
    return each.new_zeros(len(inputs), each.shape[1]).index_add(0, text, each * shares)


def _image_layers(module: nn.Module, images: Tensor, stages: int) -> list[Tensor]:
    further = {"interpolate_pos_encoding": True} if _takes(module, "interpolate_pos_encoding") else {}
    return _last_layers(module(pixel_values=images, output_hidden_states=True, **further), stages)


def image_maps(module: nn.Module, images: Tensor, stages: int) -> list[Tensor]:
    """Each [B, channels, rows, columns]. The patches are the last tokens, and form a square."""

    def as_grid(tokens: Tensor) -> Tensor:
        side = math.isqrt(tokens.shape[1])
        return tokens[:, -side * side :].mT.reshape(len(tokens), -1, side, side)

    return [layer if layer.ndim == 4 else as_grid(layer) for layer in _image_layers(module, images, stages)]


def _pooled_window(module: nn.Module, inputs: Tensor, stages: int) -> Tensor:
    real = inputs >= 0
    output = module(input_ids=inputs.clamp(min=0), attention_mask=real.long(), output_hidden_states=True)
    shares = (real / real.sum(1, keepdim=True).clamp(min=1))[..., None]
    return torch.cat([(layer * shares).sum(1) for layer in _last_layers(output, stages)], 1)


def _last_layers(output: Any, stages: int) -> list[Tensor]:
    return [*output.hidden_states[-stages:-1], output.last_hidden_state]
