"""Holding an export to its model. The export's side is the client, which has nothing but the exported files."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from coachable.asking.dialogue import Dialogue, Procedure
from coachable.asking.prediction import held_values
from coachable.data.new_cases import one_input
from coachable.errors import InputError
from coachable.export.client import Export
from coachable.features.encoder import Encoder
from coachable.features.mixed import parts_of
from coachable.model.model import Model

_GENERATED, _VALIDATION_CASES, _QUESTIONS, _TOLERANCE = 4, 8, 4, 2e-3


def check(model: Model, encoder: Encoder, procedure: Procedure, folder: Path) -> str:
    """Raise an error unless both sides give the same features and dialogues. Returns what they were about, in words."""
    export, rng = Export(folder), np.random.default_rng(0)
    for number in range(_GENERATED):
        case = generated_case(model, number)
        ours, theirs = encoder.features(one_input(case, model.layout), cache=False), export.features(case)
        _require(np.abs(theirs - ours).max() <= _TOLERANCE * max(np.abs(ours).max(), 1e-3), "features")
        _hold_dialogue(export, procedure, np.array(ours), rng)
    try:
        inputs = model.split("val").inputs
    except InputError:
        return f"{_GENERATED} generated inputs, since the validation cases are not at hand"
    features = encoder.features(inputs.take(np.arange(min(_VALIDATION_CASES, len(inputs)))), cache=False)
    for row in np.array(features):
        _hold_dialogue(export, procedure, row[None], rng)
    return f"{_GENERATED} generated inputs and {len(features)} validation cases"


def generated_case(model: Model, number: int) -> Any:
    """As a user would give it. They differ in shape and length, and the last has gaps."""
    values = [_generated(part.preprocessing, number) for part, _ in parts_of(model.encoder)]
    if not model.layout.parts:
        return values[0]
    case: dict[str, Any] = {}
    for position, (part, value) in enumerate(zip(model.layout.parts, values, strict=True)):
        is_missing = number >= _GENERATED - 2 and position % 2 == number % 2
        case |= value if part.kind == "measurements" else {part.columns[0]: None if is_missing else value}
    return case


def _generated(how: Any, number: int) -> Any:
    rng = np.random.default_rng(number)
    if how.kind == "image":
        size = [(64, 64), (301, 97), (120, 333), (150, 100)][number]
        if how.depth and number == _GENERATED - 1:
            return Image.fromarray(rng.uniform(how.depth[0], how.depth[1], (9, 9)).astype(np.float32)).resize(size)
        return Image.fromarray(rng.integers(256, size=(9, 9, 3), dtype=np.uint8)).resize(size)
    if how.kind == "text":  # The longest takes several windows.
        words = ["The", "food", "was", "very", "good", "bad", "café", "42,"]
        return " ".join(rng.choice(words, [9, 2, 40, how.tokens + 9][number]))
    if how.kind == "measurements":
        gaps = (rng.random(len(how.columns)) < 0.5) & (number == _GENERATED - 1)
        return {own.name: None if gap else _cell(own, rng) for own, gap in zip(how.columns, gaps, strict=True)}
    return rng.standard_normal(how.shape, dtype=np.float32)


def _cell(column: Any, rng: np.random.Generator) -> Any:
    if column.is_date:
        return str(np.datetime64(int(rng.normal(column.mean, column.std)), "D"))
    if column.categories:
        return str(rng.choice(column.categories))
    return bool(rng.integers(2)) if column.yes_or_no else float(rng.normal(column.mean, column.std))


def _hold_dialogue(
    export: Export, procedure: Procedure, features: NDArray[np.float32], rng: np.random.Generator
) -> None:
    """Each answer is drawn at random, and one in five is "can't tell"."""
    dialogue, said = procedure.begin(features[0]), dict[str, Any]()
    concepts = dialogue.state.schema.concepts
    for _ in range(min(_QUESTIONS, len(concepts))):
        for name, agrees in _agreement(dialogue, export.step(features, said), export.about["statuses"]):
            _require(agrees, name)
        concept = concepts[dialogue.question]
        value = str(rng.choice(concept.values)) if concept.values else rng.normal(concept.mean, concept.std)
        said[concept.name] = None if rng.random() < 0.2 else value
        dialogue = dialogue.told(concept.name, said[concept.name], False, False)


def _agreement(dialogue: Dialogue, found: Mapping[str, Any], statuses: list[str]) -> Iterator[tuple[str, bool]]:
    state, target = dialogue.state, dialogue.state.schema.target
    if target.is_numeric:
        yield "numbers", abs(found["target"].item() - float(dialogue.prediction.label)) < _TOLERANCE * target.std
    else:
        yield "probabilities", np.allclose(found["target"], state.outputs.softmax(1), atol=_TOLERANCE)
        yield "labels", found["label"].item() == state.decision[0].item()
        yield "chances of none of these", abs(found["none_of_these"] - float(state.none_of_these)) < _TOLERANCE
    yield "concepts", np.allclose(found["concepts"], held_values(state)[1], atol=_TOLERANCE)
    scores = dialogue.procedure.policy(state).flatten().tolist()  # Rounding may break a tie the other way.
    yield "questions", np.isclose(scores[found["question"].item()], scores[dialogue.question], _TOLERANCE, 1e-5).item()
    yield "flags", found["unfamiliar"].item() == dialogue.prediction.unfamiliar
    yield "stopping verdicts", statuses[found["status"].item()] == dialogue.status


def _require(agrees: object, what: str) -> None:
    if not agrees:
        raise InputError(f"The exported graphs give other {what} than the model, so nothing was written.")
