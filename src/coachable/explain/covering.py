"""Checking heat maps on validation pictures: does covering a concept's hottest region move it more than another?"""

from collections import defaultdict

import numpy as np
import torch
from torch.nn import functional as F

from coachable.asking.encoded_cases import EncodedCases
from coachable.belief import Belief
from coachable.explain.maps import guess_drops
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
    for row in np.argsort(cases.seeds, kind="stable")[:most]:
        case, features = inputs.take(np.array([row])), np.array(cases.features[row])
        for (name, _, own), (part, span) in zip(case.split_up(columns[0]), parts_of(encoder), strict=True):
            is_pooled = len(own) and part.has_images and part.backbone.has_maps
            places = next(places_of(part, own, features[span], (name,))) if is_pooled else None
            if places is None or not places.is_estimate:
                continue
            altered = np.tile(features, (len(places.features) + _SIDE**2, 1))
            recomputed = part.of_batch(covered(part.preprocessing.loader(own)(np.arange(1), None), _SIDE))
            altered[:, span] = np.concatenate([places.features, recomputed])
            heat, effects = guess_drops(belief, features, altered).split([len(places.features), _SIDE**2])
            hottest = F.adaptive_avg_pool2d(heat.T.reshape(-1, *places.shape), _SIDE).flatten(1).argmax(1)
            at_hottest[name] += effects.abs().gather(0, hottest[None])[0]
            on_average[name] += effects.abs().mean(0)
    ratios = {name: (at_hottest[name] / on_average[name].clamp_min(1e-9)).tolist() for name in at_hottest}
    return {name: dict(zip(concepts, own, strict=True)) for name, own in ratios.items()}
