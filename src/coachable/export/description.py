"""What a program needs beside the two graphs: names, preprocessing, and how to write an answer."""

import json
from typing import Any

from coachable.export.graphs import STATUSES
from coachable.model.model import Model
from coachable.schema import Concept

FORMAT_VERSION = 1


def describe(model: Model, policy: str) -> dict[str, Any]:
    schema, preprocessing = model.schema, model.encoder.preprocessing
    fields = preprocessing.model_dump(mode="json")
    fields |= {name: getattr(preprocessing, name) for name in preprocessing.added} | {"shape": preprocessing.shape}
    if "columns" in fields:
        fields["columns"] = [{"keeps_case": False} | column for column in fields["columns"]]
    if "tokenizer" in fields:
        fields["tokenizer"] = json.loads(fields["tokenizer"])
    spans = zip(schema.concepts, schema.spans, model.fitted.outcomes.spans, strict=True)
    return {
        "format_version": FORMAT_VERSION,
        "preprocessing": fields,
        "target": {"name": schema.target.name, "classes": () if schema.target.is_numeric else schema.target.values},
        "slots": schema.slots,
        "concepts": [_concept(*each) for each in spans],
        "statuses": STATUSES,
        "policy": policy,
    }


def _concept(concept: Concept, slots: slice, outcomes: slice) -> dict[str, Any]:
    described: dict[str, Any] = {"name": concept.name, "kind": concept.kind, "question": concept.wording}
    described |= {"slots": [slots.start, slots.stop], "outcomes": [outcomes.start, outcomes.stop]}
    if concept.kind == "continuous":
        return described | {"mean": concept.mean, "std": concept.std}
    return described | {"values": {value: concept.encode(value) for value in concept.values}}
