"""An objective by name, as the one or two stages that train it."""

from dataclasses import dataclass

from torch import nn

from coachable.nn import ConceptNetwork
from coachable.training.losses import Losses
from coachable.training.objectives import ConceptsOnly, InterventionAware, Joint, Objective


@dataclass(frozen=True)
class Stage:
    title: str
    objective: Objective
    modules: tuple[nn.Module, ...]
    """The parts of the network that learn. The others stay exactly as they are."""
    trains_backbone: bool


def stages(network: ConceptNetwork, losses: Losses) -> list[Stage]:
    settings = losses.settings
    if settings.objective == "intervention-aware":
        return [Stage("Training", InterventionAware(losses), (network,), True)]
    if settings.objective == "joint":
        return [Stage("Training", Joint(losses, settings.answer_rate), (network,), True)]

    concepts = Stage("Training concepts", ConceptsOnly(losses), (network.dropout, network.bottleneck), True)
    label = Joint(losses, 1.0 if settings.objective == "independent" else settings.answer_rate)
    if network.latent is None:
        return [concepts, Stage("Training the head", label, (network.head,), False)]
    # Gao and Ah Chuen §IV: the concept rows freeze, but the backbone goes on learning for the latent units.
    return [
        concepts,
        Stage("Training the head", label, (network.dropout, network.latent, network.head), True),
    ]
