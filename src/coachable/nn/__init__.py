"""Backbones, bottlenecks and heads: plain `torch.nn` modules.

Shapes, here and in the packages above: B cases, F features, G concepts, S slots, m numbers per slot,
L latent units, H units in a first layer, K classes (1 for a numeric target), A candidate answers.
"""

from coachable.nn.bottlenecks import Bottleneck
from coachable.nn.encoding import Encoding
from coachable.nn.network import ConceptNetwork

__all__ = ["Bottleneck", "ConceptNetwork", "Encoding"]
