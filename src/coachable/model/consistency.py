"""Whether the parts of a stored model fit each other. Checksums cover the weights, but model.json can be edited."""

from pathlib import Path

import numpy as np
import torch

from coachable.asking import policies
from coachable.features.encoder import Encoder
from coachable.features.mixed import parts_of
from coachable.features.watching import watching
from coachable.inputs.measurements import MeasurementPreprocessing
from coachable.inputs.text import TextPreprocessing, Texts
from coachable.model.case import Case
from coachable.model.manifest import blaming_manifest
from coachable.model.model import Model
from coachable.tables.layout import Layout


def require_consistent(model: Model, folder: Path) -> None:
    """Check the stored values, and try the model out, so that a fault shows now and not in the middle of work."""
    with blaming_manifest(folder), torch.no_grad(), torch.random.fork_rng(devices=[]):
        _check_inputs(model.layout, model.encoder)
        _check_choices(model)
        for layout, (encoder, _) in zip(model.layout.split_up, parts_of(model.encoder), strict=True):
            _check_inputs(layout, encoder)
            _try_backbone(encoder)
        _try_dialogue(model)


def _require(holds: object, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


def _check_inputs(layout: Layout, encoder: Encoder) -> None:
    preprocessing = encoder.preprocessing
    _require(layout.input_kind == preprocessing.kind, "layout and preprocessing name different kinds of input")
    _require(layout.input or layout.input_kind == "array", "layout names no input column")
    _require(preprocessing.shape == encoder.backbone.architecture.shape, "preprocessing does not fit the architecture")
    _require(encoder.passthrough in (0, preprocessing.shape[0]), "passthrough is not the number of input values")
    if isinstance(preprocessing, MeasurementPreprocessing):
        names = {column.name for column in preprocessing.columns}
        _require(names == set(layout.input), "layout and preprocessing name different input columns")
        _require(all(column.std > 0 for column in preprocessing.columns), "an input column's std is not positive")


def _check_choices(model: Model) -> None:
    """The values that a trial dialogue would not reach, or would misread without an error."""
    schema, choices = model.schema, model.fitted.choices
    for name, order in choices.orders.items():
        is_permutation = sorted(order) == list(range(len(schema.concepts)))
        _require(is_permutation, f"the order {name!r} does not name each concept once")
    _require(schema.target.is_numeric or choices.baseline in range(schema.outputs), "the baseline is not a class")
    if rule := choices.stopping:
        model.policy(rule.policy)
        _require(
            len(rule.reliabilities or schema.names) == len(schema.names), "the stopping rule is for other concepts"
        )
        _require(rule.threshold >= 0 and rule.budget >= 0, "the stopping rule has a negative threshold or budget")


def _try_backbone(encoder: Encoder) -> None:
    preprocessing = encoder.preprocessing
    if encoder.backbone.architecture.family == "custom":
        return  # The caller built it, and it may not accept a blank input.
    if isinstance(preprocessing, TextPreprocessing):
        example = torch.from_numpy(preprocessing.loader(Texts(["a"]))(np.arange(1), None))
    else:
        example = torch.zeros(1, *preprocessing.shape)
    with watching(encoder.backbone, list(encoder.watched)) as early:
        width = encoder.backbone(example.to(encoder.device)).shape[1]
    _require({at: pooled.shape[1] for at, pooled in early.items()} == encoder.watched, "the watched layers are others")
    _require(width == encoder.width, f"the backbone gives {width} features, not {encoder.width}")


def _try_dialogue(model: Model) -> None:
    features = np.zeros(model.encoder.total_width, dtype=np.float32)
    for evidence in (False, True):
        case = Case(model.procedure(0.9, evidence).begin(features))
        case.next_question()
        for concept in model.schema.concepts[:1]:
            case.answer(concept.name, concept.values[0] if concept.values else concept.mean)
    for name in model.policies:
        if not policies.is_unfitted(name, model.fitted):
            model.policy(name)
