"""Checking heat maps on validation pictures: does covering a concept's hottest region move it more than another?"""

import math
from collections import defaultdict
from functools import partial

import numpy as np
import torch
from torch.nn import functional as F

from coachable.asking.encoded_cases import EncodedCases
from coachable.belief import Belief
from coachable.explain.maps import guess_drops
from coachable.features.cache import remembered
from coachable.features.encoder import Encoder
from coachable.features.mixed import parts_of
from coachable.features.places import covered, places_of
from coachable.inputs.base import Inputs

CASES, _SIDE = 24, 3


@torch.no_grad()
def map_ratios(
    belief: Belief, encoder: Encoder, inputs: Inputs, cases: EncodedCases, columns: tuple[str, ...], most: int = CASES
) -> dict[str, dict[str, float]]:
    """By input and concept, how far covering the hottest ninth of a picture moves the guess, over the mean ninth.

    Only maps that are estimated from the backbone's activations need the check. The others are made by covering.
    """
    if not (belief.network.predicts_concepts and encoder.has_images):
        return {}
    concepts = belief.network.schema.names
    at_hottest, on_average = (defaultdict[str, torch.Tensor](lambda: torch.zeros(len(concepts))) for _ in range(2))
    rows = np.argsort(cases.seeds, kind="stable")[:most]
    sample = inputs.take(rows)
    for (name, present, own), (part, span) in zip(sample.split_up(columns[0]), parts_of(encoder), strict=True):
        if not (len(own) and part.has_images and part.backbone.has_maps):
            continue
        known = np.array(cases.features[rows[present]])
        alter = partial(_altered, part, own, known[:, span])
        found = (
            remembered(b"covered" + part.identity().encode() + own.digests().tobytes(), alter)
            if part.frozen
            else alter()
        )
        for features, changed in zip(known, found["features"], strict=False):
            altered, side = np.tile(features, (len(changed), 1)), math.isqrt(len(changed) - _SIDE**2)
            altered[:, span] = changed
            heat, effects = guess_drops(belief, features, altered).split([side**2, _SIDE**2])
            hottest = F.adaptive_avg_pool2d(heat.T.reshape(-1, side, side), _SIDE).flatten(1).argmax(1)
            at_hottest[name] += effects.abs().gather(0, hottest[None])[0]
            on_average[name] += effects.abs().mean(0)
    ratios = {name: (at_hottest[name] / on_average[name].clamp_min(1e-9)).tolist() for name in at_hottest}
    return {name: dict(zip(concepts, own, strict=True)) for name, own in ratios.items()}


def _altered(encoder: Encoder, pictures: Inputs, features: np.ndarray) -> dict[str, np.ndarray]:
    """Each picture's features as its map estimates them without each place, and then with each ninth covered."""
    load, found = encoder.preprocessing.loader(pictures), []
    for row in np.arange(len(pictures))[:, None]:
        places = next(places_of(encoder, pictures.take(row), features[row[0]], ()), None)
        if places is None or not places.is_estimate:
            return {"features": np.zeros(0)}
        found.append(np.concatenate([places.features, encoder.of_batch(covered(load(row, None), _SIDE))]))
    return {"features": np.stack(found)}
