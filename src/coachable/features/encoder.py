"""Inputs to features: a backbone together with its preprocessing."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from coachable._utils.console import log
from coachable._utils.threads import cores, in_threads
from coachable.errors import InputError
from coachable.features.cache import cached_features, scratch_array
from coachable.features.devices import has_bfloat16
from coachable.features.processor import image_config
from coachable.features.watching import watching
from coachable.inputs.base import Inputs, Load, Preprocessing
from coachable.inputs.kinds import require_readable
from coachable.nn.backbones import Backbone, timm_config
from coachable.nn.transformer import is_transformer
from coachable.settings import Precision
from coachable.tables.table import Rows

PRETRAINED = ("timm", "transformers")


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
        return self.backbone.architecture.family in PRETRAINED

    @property
    def is_fixed(self) -> bool:
        """Whether the features that the belief reads were not learnt: a frozen backbone's, or measurements."""
        return self.frozen or bool(self.passthrough)

    @property
    def has_images(self) -> bool:
        return self.preprocessing.kind == "image"

    @property
    def stage_widths(self) -> list[int]:
        """How many of the features come from each stage of the backbone."""
        architecture = self.backbone.architecture
        if self.backbone.pooling:
            return self.backbone.pooling.widths
        if architecture.family != "timm" or architecture.stages == 1:
            return [self.width]
        stages = list(self.backbone.module.feature_info)  # type: ignore[arg-type]
        early = [stage["num_chs"] for stage in stages[-architecture.stages : -1]]
        return [*early, self.width - sum(early)]  # Some families widen the last stage in their head.

    @property
    def dtype(self) -> torch.dtype:
        """What the backbone computes in. `auto` is bfloat16 only while its weights are those rounded to that."""
        if self.precision == "auto":
            is_fast = self.frozen and self.backbone.suits_bfloat16 and has_bfloat16(self.device)
            return torch.bfloat16 if is_fast else torch.float32
        if self.precision == "32-true" or not self.pretrained:
            return torch.float32
        return torch.float16 if self.precision == "16-mixed" and self.device.type != "cpu" else torch.bfloat16

    @property
    def total_width(self) -> int:
        return self.width + self.passthrough + sum(self.watched.values())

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
        order, _ = inputs.batching(np.arange(len(inputs)), self.preprocessing.shape)
        return cached_features(self.identity(), inputs.contents(), self.total_width, encode, order)

    def identity(self) -> str:
        """Equal for encoders that give the same features. It hashes every weight of the backbone."""
        further = f"{self.watched or ''}{'' if self.dtype == torch.float32 else self.dtype}"
        return self.backbone.fingerprint() + self.preprocessing.model_dump_json() + further

    def encoded(self, inputs: Inputs, load: Load, rows: Rows) -> NDArray[np.float32]:
        """The features of these rows as `load` gives them, without the cache."""
        (features,) = self._encoded_groups(inputs, load, [rows])
        return features

    def _encoded_groups(self, inputs: Inputs, load: Load, groups: list[Rows]) -> Iterator[NDArray[np.float32]]:
        batches = [list(self.batches(inputs, rows)) for rows in groups]
        wanted = [rows[batch] for rows, own in zip(groups, batches, strict=True) for batch in own]
        loaded = self.loaded(inputs, load, wanted)
        for rows, own in zip(groups, batches, strict=True):
            features = scratch_array(len(rows), self.total_width)
            for batch in own:
                features[batch] = self.of_batch(next(loaded))
            yield features

    def loaded(self, inputs: Inputs, load: Load, batches: list[Rows]) -> Iterator[NDArray[Any]]:
        """On a CPU, decoding and the backbone take turns by default, since each can use all of the cores."""
        overlapped = self.device.type != "cpu" or self.workers is not None
        threads = cores() if self.device.type != "cpu" else min(cores(), torch.get_num_threads())
        threads = (threads if self.workers is None else self.workers) if inputs.are_files and len(batches) > 1 else 0
        return in_threads(lambda rows: load(rows, None), batches, threads, overlapped)

    @contextmanager
    def running(self, batch: NDArray[Any]) -> Iterator[torch.Tensor]:
        """Gives the batch on the device. In the block, the backbone is there too, and computes in its precision."""
        self.backbone.to(self.device).eval()
        loaded, dtype = torch.from_numpy(batch).to(self.device), self.dtype
        mixed = nullcontext() if dtype == torch.float32 else torch.autocast(self.device.type, dtype)
        with torch.inference_mode(), mixed:
            yield loaded

    def of_batch(self, batch: NDArray[Any]) -> NDArray[np.float32]:
        """The features of inputs that are preprocessed."""
        with self.running(batch) as loaded:
            encoded = self.of_tensor(loaded)
        if not encoded.isfinite().all():
            raise InputError("The backbone gives NaN or infinity. Look for extreme values in the inputs.")
        return encoded.cpu().numpy()

    def of_tensor(self, batch: torch.Tensor) -> torch.Tensor:
        with watching(self.backbone, list(self.watched)) as early:
            parts = [self.backbone(batch), *[batch.flatten(1)[:, : self.passthrough]] * bool(self.passthrough)]
        return torch.cat([part.float() for part in (*parts, *map(early.__getitem__, self.watched))], 1)

    def batches(self, inputs: Inputs, rows: Rows) -> Iterator[Rows]:
        """Positions in `rows`."""
        order, size = inputs.batching(rows, self.preprocessing.shape)
        size *= 1 if self.device.type == "cpu" else 8
        return (order[start : start + size] for start in range(0, len(rows), size))


def own_size(name: str) -> int:
    """The side of the pictures that a pretrained backbone was trained on."""
    config: Mapping[str, Any] = timm_config(name) if family_of(name) == "timm" else image_config(name)
    return int(config["input_size"][-1])


def family_of(name: str) -> str:
    if name in ("small-cnn", "mlp", "none"):
        return name
    return "transformers" if is_transformer(name) else "timm"
