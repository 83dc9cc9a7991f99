"""The places of one input, and the features that it would have without each of them."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise, product
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch.nn import functional as F

from coachable.features.encoder import Encoder
from coachable.features.mixed import parts_of
from coachable.inputs.base import Inputs
from coachable.inputs.decoding import read_picture
from coachable.inputs.framing import Box
from coachable.inputs.images import ImagePreprocessing, Images
from coachable.inputs.measurements import MeasurementPreprocessing
from coachable.inputs.text import Texts
from coachable.inputs.viewing import shown

_COVERED_GRID, _FINEST_GRID = 4, 8
_MOST_PASSAGES = 8


@dataclass(frozen=True)
class Places:
    kind: str
    features: NDArray[np.float32]  # [places, F]
    shape: tuple[int, ...]
    parts: tuple[str, ...] = ()
    box: Box | None = None
    picture: Image.Image | None = None
    is_estimate: bool = False
    """Whether the features come from the backbone's maps, and not from running it on an altered input."""
    input: str = ""


def places_of(
    encoder: Encoder, inputs: Inputs, features: NDArray[np.float32], columns: tuple[str, ...]
) -> Iterator[Places]:
    """For each input of one case with these features, [F]. Arrays have no places."""
    each = zip(inputs.split_up(columns[0] if columns else ""), parts_of(encoder), strict=True)
    for (name, _, own), (part, span) in each:
        if len(own) and (found := _places(part, own, features[span])):
            whole = np.tile(features, (len(found.features), 1))
            whole[:, span] = found.features
            yield replace(found, features=whole, input="the measurements" if own.are_values else name)


def _places(encoder: Encoder, inputs: Inputs, features: NDArray[np.float32]) -> Places | None:
    if isinstance(inputs, Texts):
        return _of_text(encoder, inputs.texts[0])
    batch = encoder.preprocessing.loader(inputs)(np.arange(1), None)
    if isinstance(encoder.preprocessing, ImagePreprocessing) and isinstance(inputs, Images):
        picture = read_picture(inputs.sources[0])
        left, top, right, bottom = (
            edge / side for edge, side in zip(encoder.preprocessing.box(picture), 2 * picture.size, strict=True)
        )
        return replace(_of_image(encoder, batch, features), box=(left, top, right, bottom), picture=shown(picture))
    if not isinstance(encoder.preprocessing, MeasurementPreprocessing):
        return None
    columns = encoder.preprocessing.columns
    altered = batch.repeat(len(columns), 0)
    for row, (start, stop) in enumerate(pairwise(accumulate((column.width for column in columns), initial=0))):
        altered[row, start : stop - columns[row].gaps] = 0
    return Places("measurements", encoder.of_batch(altered), (len(columns),), tuple(c.name for c in columns))


def _of_text(encoder: Encoder, text: str) -> Places | None:
    """Sentences; in a short text, clauses or else words. Neighbours are joined if there are many."""
    endings = (r"[.!?]+\s+|[。！？\n]+", r"[.!?,;:]+\s+|[。！？，、\n]+| (?=(?:but|and|while) )", r"\s+")
    cuts = [[match.end() for match in re.finditer(ending, text) if match.end() < len(text)] for ending in endings]
    starts = [0, *next((own for own, fewest in zip(cuts, (3, 1), strict=False) if len(own) >= fewest), cuts[2])]
    spans = list(pairwise([*starts[:: math.ceil(len(starts) / _MOST_PASSAGES)], len(text)]))
    if len(spans) < 2:
        return None
    without = Texts([text[:start] + text[stop:] for start, stop in spans])
    features = encoder.encoded(without, encoder.preprocessing.loader(without), np.arange(len(spans)))
    return Places("text", features, (len(spans),), tuple(text[start:stop] for start, stop in spans))


def _of_image(encoder: Encoder, batch: NDArray[Any], features: NDArray[np.float32]) -> Places:
    estimate = _without_patches if encoder.backbone.pooling else _without_cells_of_maps
    changes = estimate(encoder, batch, features)
    side = min(_COVERED_GRID, batch.shape[-1]) if changes is None else math.isqrt(len(changes))
    if changes is None:
        return Places("image", encoder.of_batch(covered(batch, side)), (side, side))
    return Places("image", features + changes, (side, side), is_estimate=True)


def _without_patches(
    encoder: Encoder, batch: NDArray[Any], features: NDArray[np.float32]
) -> NDArray[np.float32] | None:
    """How the features change when attention cannot see the patches of each cell, [cells, F]."""
    with encoder.running(batch) as picture:
        tokens, pooling = encoder.backbone.tokens(picture), encoder.backbone.pooling
        grid = math.isqrt(tokens.shape[2] - 1)
        if pooling is None or grid < _COVERED_GRID:
            return None
        side = int(np.clip(grid // 2, _COVERED_GRID, _FINEST_GRID))
        line = torch.arange(grid, device=tokens.device) * side // grid
        cell_of_patch = (side * line[:, None] + line).flatten()
        hidden = cell_of_patch == torch.arange(side**2, device=tokens.device)[:, None]
        changes = pooling(tokens.expand(side**2, -1, -1, -1), hidden) - pooling(tokens)
    return F.pad(changes, (0, len(features) - encoder.width)).cpu().numpy()


def _without_cells_of_maps(
    encoder: Encoder, batch: NDArray[Any], features: NDArray[np.float32]
) -> NDArray[np.float32] | None:
    """The same for a backbone whose features are the means of its maps. None if they are not."""
    maps, start = {}, 0
    with encoder.running(batch) as picture:
        stages = [own[0].float().cpu() for own in encoder.backbone.maps(picture)]  # Apple GPUs cannot pool unevenly.
    for own in stages:
        mean, pooled = own.mean((1, 2)).numpy(), features[start : start + len(own)]
        # A transformer's mean has its class token in it too.
        if mean.shape == pooled.shape and np.linalg.norm(mean - pooled) <= 0.25 * np.linalg.norm(pooled):
            maps[start] = own
        start += len(own)
    if not maps:
        return None
    side = min(int(np.clip(min(own.shape[-1] for own in maps.values()), _COVERED_GRID, _FINEST_GRID)), batch.shape[-1])
    changes = np.zeros((side**2, len(features)), dtype=np.float32)
    for start, own in maps.items():
        cells = F.adaptive_avg_pool2d(own, side).flatten(1).T
        changes[:, start : start + len(own)] = ((cells.mean(0) - cells) / (side**2 - 1)).numpy()
    return changes


def covered(batch: NDArray[Any], side: int) -> NDArray[Any]:
    """Copies of one picture, each with another cell of a grid filled with the picture's mean colour."""
    copies, edges = batch.repeat(side**2, 0), np.linspace(0, batch.shape[-1], side + 1).round().astype(int)
    for copy, (down, across) in zip(copies, product(pairwise(edges), repeat=2), strict=True):
        copy[:, slice(*down), slice(*across)] = batch[0].mean((1, 2), keepdims=True)
    return copies
