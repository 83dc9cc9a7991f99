"""How much a model leans on its side channels, the latent units and embeddings, rather than on concepts."""

from dataclasses import dataclass, replace

import torch

from coachable.nn import ConceptNetwork, Encoding


@dataclass(frozen=True)
class Reliance:
    """How far the prediction moves when a case gets one part of another case's bottleneck.

    The distance is total variation between class distributions, or standard deviations of a numeric target.
    It is measured on behaviour, so no rescaling of weights changes it.
    """

    concepts: float
    side_channels: float
    share: float
    """The side channels' part of the two: 0 in a plain CBM, 1 in a black box."""


@torch.no_grad()
def reliance(network: ConceptNetwork, encoding: Encoding, seed: int = 0) -> Reliance:
    def belief(bottleneck: Encoding) -> torch.Tensor:
        outputs: torch.Tensor = network.head(bottleneck.vectors(), bottleneck.latent)
        return outputs if network.schema.target.is_numeric else outputs.softmax(1) / 2

    other = encoding[torch.randperm(len(encoding), generator=torch.Generator().manual_seed(seed))]
    swaps = (replace(encoding, position=other.position), replace(other, position=encoding.position))
    concepts, side = (float((belief(swap) - belief(encoding)).abs().sum(1).mean()) for swap in swaps)
    return Reliance(concepts, side, side / (concepts + side) if concepts + side else 0.0)
