"""A policy network as a policy."""

from dataclasses import dataclass

from torch import Tensor

from coachable.asking.state import State
from coachable.nn.heads import PolicyNetwork, total


@dataclass(frozen=True)
class Learned:
    """IntCEM's ψ, or the clone of Skyline. The most likely concept is taken, not a sample (§6.7.1)."""

    network: PolicyNetwork

    @classmethod
    def of(cls, network: PolicyNetwork | None) -> "Learned":
        assert network is not None
        return cls(network)

    def __call__(self, state: State) -> Tensor:
        layer, encoding = self.network.first, state.encoding
        start, slopes = state.once(
            self, lambda: (layer(encoding.vectors(), encoding.latent), layer.slopes(encoding.direction))
        )
        shift = encoding.shift(state.answers.values, state.answers.known)
        logits: Tensor = self.network(start + total(shift, slopes), state.asked.to(start.dtype))
        return logits
