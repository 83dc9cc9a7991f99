"""Writing the two graphs, and holding them to the model before anything is kept."""

import json
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from coachable._utils.files import atomically, require_writable
from coachable.asking.dialogue import Dialogue, Procedure
from coachable.asking.prediction import held_values
from coachable.errors import InputError, import_extra
from coachable.export.description import describe
from coachable.export.graphs import STATUSES, DialogueGraph, EncoderGraph
from coachable.inputs.base import Inputs
from coachable.inputs.text import Texts
from coachable.model.model import Model, Reliability

_SAMPLES, _CHECKED_QUESTIONS, _TOLERANCE = 8, 4, 2e-3
_FILES = {"encoder.onnx", "dialogue.onnx", "coachable.json"}


def export_onnx(
    model: Model, folder: Path, policy: str | None, reliability: Reliability | None, overwrite: bool
) -> str:
    """The model must be on the CPU. Returns what the export was checked on, in words."""
    for module in ("onnxscript", "onnxruntime"):
        import_extra(module, "onnx")
    _require_free(folder, overwrite)
    procedure, policy = _procedure(model, policy, reliability)
    batches, source = _samples(model)
    encoder, dialogue = EncoderGraph(model.encoder).eval(), DialogueGraph(procedure).eval()
    with atomically(folder) as scratch, torch.no_grad():
        scratch.mkdir()
        example = torch.from_numpy(batches[0])
        features = encoder(example)
        blank = _arguments(procedure.begin(features[0].numpy()))
        outputs = list(dialogue(features, *map(torch.from_numpy, blank)))  # This also fills what is worked out once.
        is_text = not example.is_floating_point()
        shapes = [dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)] if is_text else None
        _write(encoder, [example.repeat(2, 1) if is_text else example], scratch / "encoder.onnx", ["features"], shapes)
        _write(dialogue, [features, *map(torch.from_numpy, blank)], scratch / "dialogue.onnx", outputs)
        text = json.dumps(describe(model, policy), ensure_ascii=False, indent=1)
        (scratch / "coachable.json").write_text(text, encoding="utf-8")
        _check(model, procedure, batches, scratch)
    return source


def _require_free(folder: Path, overwrite: bool) -> None:
    require_writable(folder / "coachable.json")
    contents = {entry.name for entry in folder.iterdir()} if folder.exists() else set()
    if contents - _FILES:
        raise InputError(f"{folder} is in use: {min(contents - _FILES)!r} is not part of an export.")
    if contents and not overwrite:
        raise InputError(f"{folder} already holds an export. Choose another folder, or replace it with --overwrite.")


def _procedure(model: Model, policy: str | None, reliability: Reliability | None) -> tuple[Procedure, str]:
    if model.layout.parts:
        raise InputError("A model of several inputs cannot be exported. Use it through `coachable serve`.")
    if not model.network.predicts_concepts:
        raise InputError("A black box holds no dialogue, so it cannot be exported.")
    if model.encoder.precision != "32-true":
        raise InputError(f"The backbone runs in {model.encoder.precision}, which cannot be exported. Use 32-true.")
    procedure = model.procedure(reliability)
    own = procedure.rule.policy if procedure.rule else model.default_policy()
    if (policy or own) == "random":
        others = ", ".join(name for name in model.policies if name not in ("random", "skyline"))
        raise InputError(f"A random order of questions cannot be exported. Choose one of {others} with --policy.")
    if policy in (None, own):
        return procedure, own
    return replace(procedure, policy=procedure.find_policy(policy), rule=None), policy


def _samples(model: Model) -> tuple[list[NDArray[Any]], str]:
    """Each as the encoder's graph takes it."""
    preprocessing = model.encoder.preprocessing
    try:
        inputs: Inputs = model.split("val").inputs
        inputs, source = inputs.take(np.arange(min(_SAMPLES, len(inputs)))), "validation cases"
    except InputError:
        source = "generated inputs, since the validation table is not at hand"
        if preprocessing.kind != "text":
            noise = np.random.default_rng(0).standard_normal((_SAMPLES, 1, *preprocessing.shape), dtype=np.float32)
            return list(noise), f"{_SAMPLES} {source}"
        inputs = Texts(["This is a text. " * (1 + 3**power) for power in range(6)])
    batches = [preprocessing.loader(inputs)(np.array([row]), None) for row in range(len(inputs))]
    batches = [batch.reshape(-1, batch.shape[-1]) if preprocessing.kind == "text" else batch for batch in batches]
    return batches, f"{len(batches)} {source}"


def _write(graph: nn.Module, inputs: Sequence[Any], path: Path, outputs: list[str], shapes: Any = None) -> None:
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            options = {"output_names": outputs, "dynamic_shapes": shapes, "verbose": False}
            program: Any = torch.onnx.export(graph, tuple(inputs), dynamo=True, **options)
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0][:300]
        raise InputError(f"ONNX cannot express this model's {path.stem}: {cause}") from error
    finally:
        logging.disable(logging.NOTSET)
    for node in program.model.graph:
        node.metadata_props.clear()  # They hold stack traces, with this machine's paths.
    program.save(path, external_data=False)


def _arguments(dialogue: Dialogue) -> tuple[NDArray[Any], NDArray[Any]]:
    answers = dialogue.state.answers
    return answers.values.masked_fill(answers.known == 0, torch.nan).numpy(), dialogue.state.asked.numpy()


def _check(model: Model, procedure: Procedure, batches: list[NDArray[Any]], folder: Path) -> None:
    """Both sides hold the same dialogues. Each answer is a value drawn by chance."""
    runtime, rng = import_extra("onnxruntime", "onnx"), np.random.default_rng(0)
    encoder, graph = (runtime.InferenceSession(folder / f"{name}.onnx") for name in ("encoder", "dialogue"))
    names = [output.name for output in graph.get_outputs()]
    for batch in batches:
        ours = model.encoder.of_batch(batch if batch.dtype.kind == "f" else batch[None])
        (theirs,) = encoder.run(None, {"input": batch})
        _require(np.abs(theirs - ours).max() <= _TOLERANCE * np.abs(ours).max(), "features")
        dialogue = procedure.begin(ours[0])
        for _ in range(min(_CHECKED_QUESTIONS, len(model.schema.concepts))):
            given = dict(zip(("features", "answers", "asked"), (ours, *_arguments(dialogue)), strict=True))
            for name, agrees in _agreement(dialogue, dict(zip(names, graph.run(None, given), strict=True))):
                _require(agrees, name)
            concept = model.schema.concepts[dialogue.question]
            value = str(rng.choice(concept.values)) if concept.values else rng.normal(concept.mean, concept.std)
            dialogue = dialogue.told(concept.name, value, False, False)


def _agreement(dialogue: Dialogue, found: Mapping[str, NDArray[Any]]) -> Iterator[tuple[str, bool]]:
    state, target = dialogue.state, dialogue.state.schema.target
    if target.is_numeric:
        yield "numbers", abs(found["target"].item() - float(dialogue.prediction.label)) < _TOLERANCE * target.std
    else:
        yield "probabilities", np.allclose(found["target"], state.outputs.softmax(1), atol=_TOLERANCE)
        yield "labels", found["label"].item() == state.decision[0].item()
    yield "concepts", np.allclose(found["concepts"], held_values(state)[1], atol=_TOLERANCE)
    scores = dialogue.procedure.policy(state).flatten().tolist()  # Rounding may break a tie the other way.
    yield "questions", np.isclose(scores[found["question"].item()], scores[dialogue.question], _TOLERANCE, 1e-5).item()
    yield "flags", found["unfamiliar"].item() == dialogue.prediction.unfamiliar
    yield "stopping verdicts", STATUSES[found["status"].item()] == dialogue.status


def _require(agrees: object, what: str) -> None:
    if not agrees:
        raise InputError(f"The exported graphs give other {what} than the model, so nothing was written.")
