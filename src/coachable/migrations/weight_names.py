"""A checkpoint that was written under another version of transformers."""

import torch

from coachable.nn.backbones import Backbone
from coachable.nn.transformer import Weights

_PREFIX = "backbone.module."


def with_current_names(
    weights: Weights, best: Weights, optimizer: Weights, backbone: Backbone
) -> tuple[Weights, Weights, Weights]:
    """The same tensors, with the backbone's weights and their optimiser state named as the module now names them."""
    stored, others = _split(weights)
    if not stored or stored.keys() == backbone.module.state_dict().keys():
        return weights, best, optimizer

    def converted(weights: Weights) -> Weights:
        return {_PREFIX + name: tensor for name, tensor in backbone.current_weights(weights).items()}

    best, best_others = _split(best)
    state, optimizer = _split(optimizer)
    learning = [_PREFIX + name for name, parameter in backbone.module.named_parameters() if parameter.requires_grad]
    for entry, example in {key.rpartition(".")[2]: tensor for key, tensor in state.items()}.items():
        if entry == "step":  # All parameters have taken the same steps.
            found = {name: example.clone() for name in learning}
        else:  # A moment has its parameter's shape, so it is converted in the same way.
            found = converted({name: state.get(f"{name}.{entry}", torch.zeros_like(w)) for name, w in stored.items()})
        optimizer |= {f"{name}.{entry}": found[name] for name in learning}
    return others | converted(stored), best_others | converted(best), optimizer


def _split(tensors: Weights) -> tuple[Weights, Weights]:
    """The backbone's tensors without their prefix, and the others."""
    own = {name.removeprefix(_PREFIX): tensor for name, tensor in tensors.items() if name.startswith(_PREFIX)}
    return own, {name: tensor for name, tensor in tensors.items() if not name.startswith(_PREFIX)}
