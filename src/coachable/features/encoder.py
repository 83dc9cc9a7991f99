"""Inputs to features: a backbone together with its preprocessing."""

from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from coachable._utils.console import log
from coachable._utils.threads import cores, in_threads
from coachable.errors import InputError, unknown
from coachable.features.cache import cached_features, scratch_array
from coachable.features.processor import image_config
from coachable.features.watching import early_layers, watching
from coachable.inputs.base import Inputs, Load, Preprocessing
from coachable.inputs.kinds import require_readable
from coachable.nn import transformer
from coachable.nn.backbones import Architecture, Backbone, build, timm_config
from coachable.settings import Precision, Settings
from coachable.tables.table import Rows

_PRETRAINED = ("timm", "transformers")
_FROZEN_STAGES = 4
_CUSTOM_IMAGE_SIZE = 224
_TRANSFORMER_CONFIGS = {"image": image_config, "text": transformer.text_config}
"""By kind of input, how a transformers model wants it preprocessed."""


@dataclass(frozen=True)
class Encoder:
    backbone: Backbone
    preprocessing: Preprocessing
    width: int
    frozen: bool
    """Whether training leaves the backbone as it is. Its features of images and texts are then cached."""
    device: torch.device
    passthrough: int = 0
    """So many input values follow the backbone's features unchanged, for linear models to read."""
    watched: Mapping[int, int] = field(default_factory=dict)
    """Early layers by position, with their widths. Their pooled outputs come last, to tell unfamiliar images by."""
    precision: Precision = "32-true"
    workers: int | None = None
    """Threads that decode images while the backbone runs."""

    @property
    def pretrained(self) -> bool:
        return self.backbone.architecture.family in _PRETRAINED

    @property
    def has_images(self) -> bool:
        return self.preprocessing.kind == "image"

    @property
    def stage_widths(self) -> list[int]:
        """How many of the features come from each stage of the backbone."""
        architecture = self.backbone.architecture
        if architecture.family != "timm" or architecture.stages == 1:
            return [self.width]
        stages = list(self.backbone.module.feature_info)  # type: ignore[arg-type]
        return [stage["num_chs"] for stage in stages[-architecture.stages :]]

    @property
    def total_width(self) -> int:
        return self.width + self.passthrough + sum(self.watched.values())

    @property
    def early_width(self) -> int:
        """So many features come from the first half of an image backbone's stages."""
        widths = self.stage_widths
        return sum(widths[: len(widths) // 2]) if self.backbone.architecture.family == "timm" else 0

    @property
    def stages(self) -> list[list[int]]:
        """The groups of columns in which to look for unfamiliar inputs."""
        if self.passthrough:
            return [list(range(self.width, self.total_width))]
        widths, layers = self.stage_widths, self.backbone.architecture.stages
        if self.backbone.architecture.family == "transformers" and self.width % layers == 0:
            widths = [self.width // layers] * layers
        stages = [list(range(*ends)) for ends in pairwise(accumulate([*widths, *self.watched.values()], initial=0))]
        if self.watched:  # The first layer joins the next earliest stage. A change of contrast breaks their relation.
            first = stages.pop(len(widths))
            stages[len(widths) if len(self.watched) > 1 else 0] += first
        return stages

    def stages_given(self, features: NDArray[np.float32]) -> NDArray[np.bool_]:
        """[cases, stages]: whether the case has the input that the stage comes from."""
        return np.ones((len(features), len(self.stages)), dtype=bool)

    def features(self, inputs: Inputs, cache: bool = True) -> NDArray[np.float32]:
        """[cases, total_width], memory-mapped."""
        try:
            return self._features(inputs, cache)
        except InputError:
            if len(inputs) > 1:
                require_readable([inputs])  # It names every bad file, not just the first.
            raise

    def _features(self, inputs: Inputs, cache: bool) -> NDArray[np.float32]:
        if warning := self.preprocessing.warning(inputs):
            log.warning("Warning: %s", warning)
        load = self.preprocessing.loader(inputs)
        if not (cache and self.frozen and inputs.is_costly):
            return self.encoded(inputs, load, np.arange(len(inputs)))
        encode = partial(self._encoded_groups, inputs, load)
        return cached_features(self.identity(), inputs.contents(), self.total_width, encode)

    def identity(self) -> str:
        """Equal for encoders that give the same features. It hashes every weight of the backbone."""
        further = f"{self.watched or ''}{self.precision.removeprefix('32-true')}"
        return self.backbone.fingerprint() + self.preprocessing.model_dump_json() + further

    def encoded(self, inputs: Inputs, load: Load, rows: Rows) -> NDArray[np.float32]:
        """The features of these rows as `load` gives them, without the cache."""
        (features,) = self._encoded_groups(inputs, load, [rows])
        return features

    def _encoded_groups(self, inputs: Inputs, load: Load, groups: list[Rows]) -> Iterator[NDArray[np.float32]]:
        """On a CPU, decoding and the backbone take turns by default, since each can use all of the cores."""
        batches = [list(self._batches(inputs, rows)) for rows in groups]
        wanted = [rows[batch] for rows, own in zip(groups, batches, strict=True) for batch in own]
        overlapped = self.device.type != "cpu" or self.workers is not None
        threads = cores() if self.device.type != "cpu" else min(cores(), torch.get_num_threads())
        threads = (threads if self.workers is None else self.workers) if inputs.are_files and len(wanted) > 1 else 0
        loaded = in_threads(lambda rows: load(rows, None), wanted, threads, overlapped)
        for rows, own in zip(groups, batches, strict=True):
            features = scratch_array(len(rows), self.total_width)
            for batch in own:
                features[batch] = self.of_batch(next(loaded))
            yield features

    def of_batch(self, batch: NDArray[Any]) -> NDArray[np.float32]:
        """The features of inputs that are preprocessed."""
        self.backbone.to(self.device).eval()
        loaded = torch.from_numpy(batch).to(self.device)
        half = torch.float16 if self.precision == "16-mixed" and self.device.type != "cpu" else torch.bfloat16
        mixed = nullcontext() if self.precision == "32-true" else torch.autocast(self.device.type, half)
        with torch.inference_mode(), mixed:
            encoded = self.of_tensor(loaded)
        if not encoded.isfinite().all():
            raise InputError("The backbone gives NaN or infinity. Look for extreme values in the inputs.")
        return encoded.cpu().numpy()

    def of_tensor(self, batch: torch.Tensor) -> torch.Tensor:
        with watching(self.backbone, list(self.watched)) as early:
            parts = [self.backbone(batch), *[batch.flatten(1)[:, : self.passthrough]] * bool(self.passthrough)]
        return torch.cat([part.float() for part in (*parts, *map(early.__getitem__, self.watched))], 1)

    def _batches(self, inputs: Inputs, rows: Rows) -> Iterator[Rows]:
        """Positions in `rows`."""
        order, size = inputs.batching(rows, self.preprocessing.shape)
        size *= 1 if self.device.type == "cpu" else 8
        return (order[start : start + size] for start in range(0, len(rows), size))


def make_encoder(inputs: Inputs, settings: Settings, own: nn.Module | None, device: torch.device) -> Encoder:
    """Choose the backbone, and fit its preprocessing to the training inputs."""
    if own is not None and settings.backbone is not None:
        raise InputError("Give either your own backbone or the name of one, not both.")
    name = type(own).__name__ if own is not None else settings.backbone or inputs.default_backbone
    family: Any = "custom" if own is not None else family_of(name)
    if inputs.needs_transformer and family != "transformers":
        raise InputError(
            f"{inputs.kind.title()} needs a transformers backbone such as {inputs.default_backbone!r}, not {name!r}."
        )
    if family == "transformers" and inputs.kind not in _TRANSFORMER_CONFIGS:
        raise InputError(f"The backbone {name!r} takes image files or text, but the inputs are {inputs.kind}.")
    options: dict[str, Any] = {}
    if family == "transformers":
        options = transformer.model_config(name)
        config = _TRANSFORMER_CONFIGS[inputs.kind](name)
    else:
        config = timm_config(name) if family == "timm" else getattr(own, "pretrained_cfg", {})
    default_size = _CUSTOM_IMAGE_SIZE if family == "custom" and not config else None
    preprocessing = inputs.fit(config, settings.image_size or default_size, settings.whole_picture)

    if family in ("timm", "small-cnn") and len(preprocessing.shape) != 3:
        raise InputError(f"The backbone {name!r} takes images, but the inputs are {inputs.kind}. Use 'mlp'.")
    if family == "timm":
        options = dict(config.get("model_args") or {}) | {key: config[key] for key in config.keys() & {"architecture"}}
        options.pop("num_classes", None)
        options["in_chans"] = preprocessing.shape[0]
        options |= {"img_size": preprocessing.shape[1]} if config.get("fixed_input_size") else {}
    architecture = Architecture(family=family, name=name, shape=preprocessing.shape, options=options)
    module = build(architecture, pretrained=True) if own is None else own
    stages = settings.feature_stages or (1 if settings.finetune else _FROZEN_STAGES)
    if family == "transformers":
        architecture = architecture.model_copy(update={"stages": stages})
    elif family == "timm" and hasattr(module, "forward_intermediates"):
        architecture = architecture.model_copy(update={"stages": min(stages, len(module.feature_info))})  # type: ignore[arg-type]
    backbone = Backbone(module, architecture)

    learns = family not in _PRETRAINED and any(parameter.requires_grad for parameter in backbone.parameters())
    if settings.finetune is not None and any(True for _ in backbone.parameters()):
        if not settings.finetune and family in ("small-cnn", "mlp"):
            raise InputError(f"The backbone {name!r} starts from scratch, so it cannot be frozen.")
        learns = settings.finetune
    if learns:
        _choose_layers(backbone.module, settings.frozen_layers)
    passthrough = preprocessing.shape[0] if family == "mlp" and len(preprocessing.shape) == 1 else 0
    example = torch.from_numpy(preprocessing.loader(inputs.take(np.arange(1)))(np.arange(1), None))
    has_early_stages = family == "timm" and architecture.stages > 2
    width = _width(backbone.cpu().eval(), example)
    watched = early_layers(backbone, example, has_early_stages) if example.ndim == 4 else {}
    precision = settings.precision if family in _PRETRAINED else "32-true"
    return Encoder(
        backbone, preprocessing, width, not learns, device, passthrough, watched, precision, settings.workers
    )


def own_size(name: str) -> int:
    """The side of the pictures that a pretrained backbone was trained on."""
    config: Mapping[str, Any] = timm_config(name) if family_of(name) == "timm" else image_config(name)
    return int(config["input_size"][-1])


def family_of(name: str) -> str:
    if name in ("small-cnn", "mlp", "none"):
        return name
    return "transformers" if transformer.is_transformer(name) else "timm"


def _choose_layers(module: nn.Module, frozen: tuple[str, ...]) -> None:
    if not any(parameter.requires_grad for parameter in module.parameters()):
        module.requires_grad_(True)
    for name in frozen:
        try:
            module.get_submodule(name).requires_grad_(False)
        except AttributeError:
            raise unknown("layer", name, dict(module.named_children())) from None


@torch.no_grad()
def _width(backbone: Backbone, example: torch.Tensor) -> int:
    try:
        return int(backbone(example).shape[1])
    except (RuntimeError, AssertionError, ValueError) as error:
        raise InputError(f"The backbone cannot take an input of shape {tuple(example.shape[1:])}: {error}") from error
