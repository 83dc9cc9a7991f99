"""The costly half of a model: modules from a batch of inputs to features [B, F]."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, Literal, cast

import torch
from pydantic import JsonValue
from torch import Tensor, nn

from coachable.errors import InputError, suggestion
from coachable.nn.pooling import AttentionPooling, tokens_of
from coachable.nn.transformer import (
    TIMM_SOURCES,
    Weights,
    build_transformer,
    current_weights,
    image_maps,
    original_weights,
    pooled,
)
from coachable.schema import Record


class Architecture(Record):
    """Enough to build a backbone again without its weights or a network connection."""

    family: Literal["timm", "transformers", "small-cnn", "mlp", "none", "custom", "mixed"]
    name: str
    shape: tuple[int, ...]
    """The shape of one input."""
    options: dict[str, JsonValue] = {}
    stages: int = 1
    """How many of a pretrained model's last stages are pooled into the features."""
    branches: tuple["Branch", ...] = ()
    """A mixed backbone has one for each input."""
    pooled_blocks: tuple[int, ...] = ()
    """The blocks of a vision transformer whose patches attention pools, counted from 1. They replace `stages`."""
    queries: int = 1
    """For each of those blocks."""


class Branch(Record):
    architecture: Architecture
    width: int
    frozen: bool
    gaps: bool
    """Whether some training cases lack this input."""


def small_cnn(shape: Sequence[int]) -> nn.Module:
    """IntCEM's MNIST network: four 3×3 convolutions of 16 maps. Past 32 px, each layer halves the picture."""
    channels, height, width = shape
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise([channels, 16, 16, 16, 16]):
        stride = 2 if max(height, width) > 32 else 1
        height, width = -(-height // stride), -(-width // stride)
        convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        if 3 < channels <= outputs:
            _start_apart(convolution)
        layers += [convolution, nn.BatchNorm2d(outputs), nn.LeakyReLU(inplace=True)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(16 * height * width, 128))


@torch.no_grad()
def _start_apart(convolution: nn.Conv2d) -> None:
    """Each map starts from one input, with the usual variance. It can still learn to use the others.

    Where channels are separate pictures and all maps start as mixtures, the easy ones can take over every map.
    """
    outputs, inputs = convolution.weight.shape[:2]
    is_own = torch.arange(outputs)[:, None] % inputs == torch.arange(inputs)
    convolution.weight.mul_(is_own[..., None, None] * inputs**0.5)


def mlp(shape: Sequence[int]) -> nn.Module:
    """Two layers of 128 units on the flattened input."""
    inputs = int(torch.Size(shape).numel())
    return nn.Sequential(nn.Flatten(), nn.Linear(inputs, 128), nn.LeakyReLU(), nn.Linear(128, 128), nn.LeakyReLU())


def timm_config(name: str) -> dict[str, JsonValue]:
    """The size and normalisation of a timm model's inputs. No weights are downloaded."""
    import timm

    if name.startswith(TIMM_SOURCES):
        return _saved_timm_config(name)
    try:
        config = timm.models.get_pretrained_cfg(name.removeprefix("timm/"))
    except RuntimeError:  # A known architecture with an unknown tag.
        config = None
    if config is None:
        names = [*timm.list_pretrained(), "small-cnn", "mlp", "none"]
        raise InputError(f"Unknown backbone {name!r}. {suggestion(name, names)}")
    return dict(config.to_dict())


def _saved_timm_config(name: str) -> dict[str, JsonValue]:
    """With `architecture` and `model_args`, which build the model again where its source is out of reach."""
    from timm.models import PretrainedCfg, _hub

    source, _, place = name.partition(":")
    try:
        load = _hub.load_model_config_from_path if source == "local-dir" else _hub.load_model_config_from_hf
        config, architecture, arguments = load(place)
    except Exception as error:  # The hub's clients raise errors of many unrelated types.
        raise InputError(f"The backbone {name!r} could not be loaded: {error}\nCheck the name.") from error
    return {**PretrainedCfg().to_dict(), **config, "architecture": architecture, "model_args": arguments}


def build(architecture: Architecture, pretrained: bool) -> nn.Module:
    """Build a backbone's module.

    Args:
        architecture: What to build.
        pretrained: Whether to fetch a timm or transformers model's weights. Otherwise they are random.

    Returns:
        The module, for `Backbone` to wrap.

    Raises:
        InputError: The model cannot be fetched or built, or is the user's own.
    """
    if architecture.family in ("small-cnn", "mlp"):
        try:
            return (mlp if architecture.family == "mlp" else small_cnn)(architecture.shape)
        except (ValueError, RuntimeError) as error:
            raise InputError(f"{architecture.family!r} cannot take inputs of shape {architecture.shape}.") from error
    if architecture.family == "none":
        return nn.Flatten()
    if architecture.family == "custom":
        raise InputError(
            f"This model's backbone is your own {architecture.name}, and a model folder holds no code. "
            f"Open it in Python: coachable.load(folder, backbone={architecture.name}(...))."
        )
    if architecture.family == "transformers":
        return build_transformer(architecture.name, architecture.options, len(architecture.shape) == 3, pretrained)
    import timm

    name, options = architecture.name.removeprefix("timm/"), dict[str, Any](architecture.options)
    if (plain := options.pop("architecture", None)) and not pretrained:
        name = plain
    try:
        return timm.create_model(name, pretrained=pretrained, num_classes=0, **options)
    except Exception as error:  # The hub's clients raise errors of many unrelated types.
        if not pretrained:
            raise InputError(f"timm {timm.__version__} cannot build the backbone {name!r}: {error}") from error
        raise InputError(
            f"The backbone {name!r} could not be fetched: {error}\n"
            "Check the connection, or train from scratch with --backbone small-cnn."
        ) from error


class Backbone(nn.Module):
    """Any feature extractor, with its output flattened and images in the faster channels-last layout."""

    def __init__(self, module: nn.Module, architecture: Architecture) -> None:
        super().__init__()
        self.module, self.architecture = module, architecture
        self.channels_last = architecture.family in ("timm", "small-cnn")
        if self.channels_last:
            module.to(memory_format=torch.channels_last)
        if architecture.pooled_blocks:  # As a part of the module, the queries are stored and fine-tuned with it.
            width: Any = module.embed_dim
            module.pooling = AttentionPooling(len(architecture.pooled_blocks), width, architecture.queries)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """transformers installs closures as hooks, which cannot be pickled, so its models are built again."""
        if self.architecture.family == "transformers":
            return _rebuilt, (self.architecture, self.stored_weights())
        return super().__reduce_ex__(protocol)

    @property
    def pooling(self) -> AttentionPooling | None:
        return cast(AttentionPooling, self.module.pooling) if self.architecture.pooled_blocks else None

    @property
    def suits_bfloat16(self) -> bool:
        """Transformers add their layers up in float32, so rounding inside a layer hardly moves their features."""
        architecture = self.architecture
        return bool(architecture.pooled_blocks) or (
            architecture.family == "transformers" and len(architecture.shape) < 3
        )

    @torch.no_grad()
    def round_to_bfloat16(self) -> None:
        """Both precisions then use the same weights. Otherwise all cases would shift alike, which looks like drift."""
        for layer in self.modules():
            for parameter in layer.parameters() if isinstance(layer, nn.Linear) else ():
                parameter.copy_(parameter.bfloat16())

    def with_queries(self, queries: Tensor) -> "Backbone":
        """The same transformer, which from now on is pooled by these, [blocks, channels, queries]."""
        backbone = Backbone(self.module, self.architecture.model_copy(update={"queries": queries.shape[2]}))
        assert backbone.pooling
        backbone.pooling.load_state_dict({"queries": queries})
        return backbone

    def tokens(self, images: Tensor) -> Tensor:
        """What the pooling takes."""
        return tokens_of(self.module, images, self.architecture.pooled_blocks)

    def forward(self, inputs: Tensor) -> Tensor:
        if self.architecture.family == "transformers":
            return pooled(self.module, inputs, self.architecture.stages)
        if self.pooling:
            return self.pooling.forward(self.tokens(inputs))
        if self.channels_last:
            inputs = inputs.contiguous(memory_format=torch.channels_last)
        features = self.module(inputs) if self.architecture.stages == 1 else self._from_stages(inputs)
        if not isinstance(features, Tensor) or features.ndim < 2:
            raise InputError("A backbone must return one tensor, with a row of features per case.")
        return features.flatten(1)

    def _from_stages(self, inputs: Tensor) -> Tensor:
        """Earlier stages keep the colours and textures that the last one has learnt to ignore."""
        module: Any = self.module
        last, maps = module.forward_intermediates(inputs, indices=self.architecture.stages, output_fmt="NCHW")
        return torch.cat([*(stage.mean((2, 3)) for stage in maps[:-1]), module.forward_head(last, pre_logits=True)], 1)

    @property
    def has_maps(self) -> bool:
        return self.architecture.family == "transformers" or hasattr(self.module, "forward_intermediates")

    def maps(self, images: Tensor) -> list[Tensor]:
        """Those of the stages that are pooled into the features, in their order, each [B, channels, rows, columns]."""
        if self.architecture.family == "transformers":
            return image_maps(self.module, images, self.architecture.stages)
        if self.architecture.family != "timm" or not self.has_maps:
            return []
        module: Any = self.module
        images = images.contiguous(memory_format=torch.channels_last)
        last, maps = module.forward_intermediates(images, indices=self.architecture.stages, output_fmt="NCHW")
        return [*maps[:-1], last if last.ndim == 4 and last.shape[2:] == maps[-1].shape[2:] else maps[-1]]

    def stored_weights(self) -> Weights:
        """The weights to save. A transformer's get their original names, provided that those load back exactly."""
        weights = self.module.state_dict()
        if self.architecture.family != "transformers":
            return weights
        # The library cannot reverse every conversion, and that must not keep a trained model from being saved.
        with suppress(Exception), torch.random.fork_rng(devices=[]):
            original = {key: tensor.cpu() for key, tensor in original_weights(self.module).items()}
            restored = self.current_weights(original)
            if restored.keys() == weights.keys() and all(restored[key].equal(weights[key].cpu()) for key in weights):
                return original
        return weights

    def current_weights(self, stored: Weights) -> Weights:
        """Saved weights as the module names them. Versions of transformers differ in their names."""
        architecture = self.architecture
        if architecture.family != "transformers" or stored.keys() == self.module.state_dict().keys():
            return stored
        return current_weights(architecture.name, architecture.options, len(architecture.shape) == 3, stored)

    def fingerprint(self) -> str:
        """Changes with the layers or any weight."""
        digest = hashlib.sha256(f"{self.architecture.model_dump_json()}{self.module}".encode())
        for name, tensor in self.module.state_dict().items():
            digest.update(name.encode())
            digest.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().tobytes())
        return digest.hexdigest()


def _rebuilt(architecture: Architecture, stored: Weights) -> Backbone:
    with torch.random.fork_rng(devices=[]):
        backbone = Backbone(build(architecture, pretrained=False), architecture)
        backbone.module.load_state_dict(backbone.current_weights(stored))
    return backbone.eval()
