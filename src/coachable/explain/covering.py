"""Checking heat maps on validation pictures: does covering a concept's hottest region move it more than another?"""

import numpy as np
import torch
from torch.nn import functional as F

from coachable.asking.encoded_cases import EncodedCases
from coachable.belief import Belief
from coachable.explain.maps import drops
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
    moved: dict[str, list[torch.Tensor]] = {}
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
            heat, effects = drops(belief, features, altered).split([len(places.features), _SIDE**2])
            hottest = F.adaptive_avg_pool2d(heat.T.reshape(-1, *places.shape), _SIDE).flatten(1).argmax(1)
            moved.setdefault(name, []).append(
                torch.stack([effects.abs().gather(0, hottest[None])[0], effects.abs().mean(0)])
            )
    totals = {name: torch.stack(own).sum(0) for name, own in moved.items()}
    names = belief.network.schema.names
    return {
        name: dict(zip(names, (own[0] / own[1].clamp_min(1e-9)).tolist(), strict=True)) for name, own in totals.items()
    }
