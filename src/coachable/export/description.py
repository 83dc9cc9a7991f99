"""What a program needs beside the two graphs: names, preprocessing, and how to write an answer."""

import json
from typing import Any

from coachable.asking.questions import question_of
from coachable.export.graphs import STATUSES
from coachable.features.mixed import parts_of
from coachable.inputs.base import Preprocessing
from coachable.model.model import Model
from coachable.schema import Concept

FORMAT_VERSION = 1


def describe(model: Model, policy: str) -> dict[str, Any]:
    schema, parts = model.schema, [_preprocessing(part.preprocessing) for part, _ in parts_of(model.encoder)]
    for position, part in enumerate(model.layout.parts):
        parts[position] |= {"input": f"input_{position}"}
        parts[position] |= {} if part.kind == "measurements" else {"column": part.columns[0]}
    spans = zip(schema.concepts, schema.spans, model.fitted.outcomes.spans, strict=True)
    return {
        "format_version": FORMAT_VERSION,
        "preprocessing": {"kind": "mixed", "parts": parts} if model.layout.parts else parts[0],
        "target": {"name": schema.target.name, "classes": () if schema.target.is_numeric else schema.target.values},
        "slots": schema.slots,
        "concepts": [_concept(*each) | {"cost": question_of(schema, i).cost} for i, each in enumerate(spans)],
        "panels": [panel.model_dump(mode="json") for panel in schema.panels],
        "statuses": STATUSES,
        "policy": policy,
    }


def _preprocessing(preprocessing: Preprocessing) -> dict[str, Any]:
    fields: dict[str, Any] = preprocessing.model_dump(mode="json") | {"shape": preprocessing.shape}
    if "tokenizer" in fields:  # The graph would read its padding as words, and divides a long text itself.
        fields["tokenizer"] = json.loads(fields["tokenizer"]) | {"padding": None, "truncation": None}
    return fields


def _concept(concept: Concept, slots: slice, outcomes: slice) -> dict[str, Any]:
    described: dict[str, Any] = {"name": concept.name, "kind": concept.kind, "question": concept.wording}
    described |= {"slots": [slots.start, slots.stop], "outcomes": [outcomes.start, outcomes.stop]}
    if concept.kind == "continuous":
        return described | {"mean": concept.mean, "std": concept.std}
    return described | {"values": {value: concept.encode(value) for value in concept.values}}
