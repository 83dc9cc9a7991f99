"""A model with further classes or concepts, of which its network knows nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from coachable._utils.spelling import folded
from coachable.asking.fitted import Fitted
from coachable.belief.linear import ABSENT
from coachable.belief.outcomes import Outcomes
from coachable.data.textbook import Textbook
from coachable.errors import InputError
from coachable.model.model import Model
from coachable.nn import ConceptNetwork
from coachable.schema import Concept, Schema
from coachable.tables.table import Table


def wider_schema(schema: Schema, classes: Sequence[str], concepts: Sequence[Concept], textbook: Table | None) -> Schema:
    """Names that it has already are passed over, so that the same command can be given again."""
    target = schema.target
    if classes and target.is_numeric:
        raise InputError(f"The target {target.name!r} is a number, so it takes no new class.")
    known = set(map(target.key, target.values))
    if added := {target.key(name): name.strip() for name in classes if target.key(name) not in known}:
        if "" in added.values():
            raise InputError("A new class needs a name.")
        target = Concept.parse(
            target.model_dump() | {"kind": "categorical", "values": (*target.values, *added.values())}
        )
    taken = {folded(name) for name in schema.names}
    further = [
        concept.model_copy(update={"is_sparse": True}) for concept in concepts if folded(concept.name) not in taken
    ]
    book = textbook and Textbook.of(textbook, target.name)
    if book:
        book = book.for_classes(target.model_copy(update={"values": tuple(added.values()) or target.values}))

    def described(concept: Concept) -> Concept:
        """With a textbook's entry for each class, if it has any."""
        newer = book.described(concept.model_copy(update={"by_class": ()}), target).by_class if book else ()
        earlier, newer = ((*own, *[()] * (len(target.values) - len(own))) for own in (concept.by_class, newer))
        by_class = tuple(new or old for old, new in zip(earlier, newer, strict=True))
        return concept.model_copy(update={"by_class": by_class if any(by_class) else ()})

    return Schema.parse(
        {"concepts": [*map(described, (*schema.concepts, *further))], "target": target, "panels": schema.panels}
    )


def widened(model: Model, schema: Schema) -> Model:
    old, device, fitted, records = model.schema, model.network.device, model.fitted, model.full_records
    with torch.random.fork_rng(devices=[]):
        network = ConceptNetwork(schema, model.encoder.width, model.settings).requires_grad_(False).to(device).eval()
    zeros = {name: torch.zeros_like(tensor) for name, tensor in network.state_dict().items()}
    network.load_state_dict(_filled(zeros, model.network.state_dict()))
    last = network.head.first if network.head.is_linear else network.head.tail[-1]
    last.get_parameter("bias")[old.outputs :] = 2 * ABSENT

    outcomes, more, classes = Outcomes(schema).to(device), schema.slots - old.slots, schema.outputs - old.outputs
    tensors = replace(fitted, sources=None, costs=None, copula=None, clone=None if more else fitted.clone).state_dict()
    tensors = {name: _with_classes(name, tensor, old.outputs, classes) for name, tensor in tensors.items()}
    tensors["counts"] = F.pad(tensors["counts"], (0, len(outcomes) - len(fitted.outcomes)))
    tensors["residual_std"] = F.pad(fitted.residual_std, (0, more), value=1)
    fitted = Fitted.restored(network, fitted.choices, tensors)
    if more:  # The belief has to be fitted again, and the raters measured again.
        fitted = replace(fitted, joint=None, expert=None).with_choices(measured=())

    def padded(slots: np.ndarray) -> np.ndarray:
        return np.pad(slots, ((0, 0), (0, more)), constant_values=np.nan)

    known = {
        name: replace(own, encoded=replace(own.encoded, answers=padded(own.encoded.answers)))
        for name, own in records.known.items()
    }
    records = replace(records, known=known, reports=replace(records.reports, slots=padded(records.reports.slots)))
    layout = model.layout.model_copy(update={"unused": tuple(n for n in model.layout.unused if n not in schema.names)})
    return replace(model, layout=layout, network=network, fitted=fitted, records=records)


def _with_classes(name: str, tensor: Tensor, known: int, more: int) -> Tensor:
    """A fitted tensor with room for more classes, which no member predicts."""
    if name.endswith(("linear.weight", "members.second.weight", "last.weight", "trees.outputs")):
        return F.pad(tensor, (0, more))
    if name.endswith(("linear.bias", "members.second.bias", "last.bias", "trees.bias", "class_logs")):
        return F.pad(tensor, (0, more), value=2 * ABSENT)
    if name.endswith(("counts", "by_target.weight", "slots.offsets", "by_class")):
        return F.pad(tensor, (0, 0, 0, more))
    if name.endswith(("mixture.log_weights", "mixture.tables")):  # The first class's stand in until they are counted.
        axis = 0 if name.endswith("weights") else 2
        return torch.cat([tensor, *[tensor.chunk(known, axis)[0]] * more], axis)
    return tensor


def _filled(larger: dict[str, Tensor], smaller: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Each tensor with its namesake in its first places."""
    for name, tensor in larger.items():
        tensor[tuple(map(slice, smaller[name].shape))] = smaller[name]
    return larger
