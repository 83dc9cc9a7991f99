"""A model with further classes or concepts. Its network knows nothing of them, and its belief needs a new fit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from coachable._utils.spelling import folded
from coachable.belief.expert import Expert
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
    last.get_parameter("bias")[old.outputs :] = ABSENT

    outcomes, more = Outcomes(schema).to(device), schema.slots - old.slots
    fitted = replace(
        fitted,
        network=network,
        outcomes=outcomes,
        counts=fitted.counts.new_zeros(schema.outputs, len(outcomes)),
        residual_std=torch.nn.functional.pad(fitted.residual_std, (0, more), value=1),
        clone=None if more else fitted.clone,
        costs=None,
    )
    if fitted.expert:
        ones = torch.ones_like(fitted.residual_std)
        assumed = Expert.simulated(outcomes, fitted.assumed_error, 0 * ones, ones)
        fitted = replace(fitted, expert=Expert.from_named(_filled(assumed.named(), fitted.expert.named())))

    def padded(slots: np.ndarray) -> np.ndarray:
        return np.pad(slots, ((0, 0), (0, more)), constant_values=np.nan)

    known = {
        name: replace(own, encoded=replace(own.encoded, answers=padded(own.encoded.answers)))
        for name, own in records.known.items()
    }
    records = replace(records, known=known, reports=replace(records.reports, slots=padded(records.reports.slots)))
    return replace(model, network=network, fitted=fitted, records=records)


def _filled(larger: dict[str, Tensor], smaller: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Each tensor with its namesake in its first places."""
    for name, tensor in larger.items():
        tensor[tuple(map(slice, smaller[name].shape))] = smaller[name]
    return larger
