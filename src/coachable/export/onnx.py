"""Writing the two graphs, and holding them to the model before anything is kept."""

import json
import logging
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from coachable._utils.files import atomically, contents, require_writable
from coachable.asking.dialogue import Procedure
from coachable.errors import InputError, import_extra
from coachable.export.description import describe
from coachable.export.graphs import DialogueGraph, EncoderGraph
from coachable.model.model import Model, Reliability

_FILES = {"encoder.onnx", "dialogue.onnx", "coachable.json"}


def export_onnx(
    model: Model, folder: Path, policy: str | None, reliability: Reliability | None, overwrite: bool
) -> str:
    """The model must be on the CPU. Returns what the export was checked on, in words."""
    for module in ("onnxscript", "onnxruntime"):
        import_extra(module, "onnx")
    from coachable.export.check import check

    _require_free(folder, overwrite)
    procedure, policy = _procedure(model, policy, reliability)
    in_float32 = replace(model.encoder, precision="32-true")
    encoder, dialogue = EncoderGraph(in_float32).eval(), DialogueGraph(procedure).eval()
    with atomically(folder) as scratch, torch.no_grad():
        scratch.mkdir()
        inputs = encoder.example()  # It is made up, so that no case can end up in a graph.
        free = dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)
        shapes = (tuple(free if tensor.dtype == torch.int64 else None for tensor in inputs.values()),)
        _write(encoder, inputs, scratch / "encoder.onnx", ["features"], shapes)
        blank = {
            "features": encoder(*inputs.values()),
            "answers": torch.full((1, model.schema.slots), torch.nan),
            "asked": torch.zeros(1, len(model.schema.concepts), dtype=torch.bool),
        }
        outputs = list(dialogue(**blank))  # This also fills what is worked out once.
        _write(dialogue, blank, scratch / "dialogue.onnx", outputs)
        text = json.dumps(describe(model, policy), ensure_ascii=False, indent=1)
        (scratch / "coachable.json").write_text(text, encoding="utf-8")
        checked = check(model, in_float32, procedure, scratch)
        _require_free(folder, overwrite)  # Files may have been put there in the meantime.
    return checked


def _require_free(folder: Path, overwrite: bool) -> None:
    require_writable(folder / "coachable.json")
    if others := contents(folder) - _FILES:
        raise InputError(f"{folder} is in use: {min(others)!r} is not part of an export.")
    if contents(folder) and not overwrite:
        raise InputError(f"{folder} already holds an export. Choose another folder, or replace it with --overwrite.")


def _procedure(model: Model, policy: str | None, reliability: Reliability | None) -> tuple[Procedure, str]:
    if not model.network.predicts_concepts:
        raise InputError("A black box holds no dialogue, so it cannot be exported.")
    procedure = model.procedure(reliability)
    if procedure.mistake_cost and policy is None:
        raise InputError(
            "This model stops by price (mistake_cost), which an export cannot do. "
            "With --policy information it is exported without that, and never says that a case is decided."
        )
    own = procedure.rule.policy if procedure.rule else model.default_policy()
    if (policy or own) == "random":
        others = ", ".join(name for name in model.policies if name not in ("random", "skyline"))
        raise InputError(f"A random order of questions cannot be exported. Choose one of {others} with --policy.")
    policy = policy or own
    return replace(
        procedure, policy=procedure.find_policy(policy), rule=procedure.rule if policy == own else None
    ), policy


def _write(graph: nn.Module, inputs: Mapping[str, Tensor], path: Path, outputs: list[str], shapes: Any = None) -> None:
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            options = {"input_names": list(inputs), "output_names": outputs, "dynamic_shapes": shapes, "verbose": False}
            program: Any = torch.onnx.export(graph, tuple(inputs.values()), dynamo=True, **options)
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0][:300]
        raise InputError(f"ONNX cannot express this model's {path.stem}: {cause}") from error
    finally:
        logging.disable(logging.NOTSET)
    # The metadata hold stack traces, with this machine's paths.
    import_extra("onnx_ir.passes.common", "onnx").ClearMetadataAndDocStringPass()(program.model)
    for own in program.model.graphs():
        for value in (*own.inputs, *own.initializers.values(), *(out for node in own for out in node.outputs)):
            value.metadata_props.clear()
    program.save(path, external_data=False)
