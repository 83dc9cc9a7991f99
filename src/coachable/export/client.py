"""Runs an export from its files alone. It imports nothing of coachable, so a program can use a copy of this file.

It needs onnxruntime and NumPy, with Pillow for pictures and tokenizers for texts.
"""

import json
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from numpy.typing import NDArray


class Export:
    def __init__(self, folder: str | PathLike[str]) -> None:
        self.about = json.loads(Path(folder, "coachable.json").read_text(encoding="utf-8"))
        self.encoder, self.dialogue = (
            onnxruntime.InferenceSession(Path(folder, f"{name}.onnx")) for name in ("encoder", "dialogue")
        )
        self._tokenizers: dict[int, Any] = {}

    def features(self, case: Any) -> NDArray[np.float32]:
        """Of a picture (its path or a PIL image), a text, an array, or a mapping from columns to cells."""
        how = self.about["preprocessing"]
        if how["kind"] != "mixed":
            return np.asarray(self.encoder.run(None, {"input": self._prepared(how, case)})[0])
        cells = [case if part["kind"] == "measurements" else case[part["column"]] for part in how["parts"]]
        inputs = {part["input"]: self._prepared(part, cell) for part, cell in zip(how["parts"], cells, strict=True)}
        return np.asarray(self.encoder.run(None, inputs | {"given": np.array([[c is not None for c in cells]])})[0])

    def step(self, features: NDArray[np.float32], said: Mapping[str, Any]) -> dict[str, Any]:
        """`said` holds a value, a number or a list of ticks for each concept that was asked. None is "can't tell"."""
        concepts, answers = self.about["concepts"], np.full((1, self.about["slots"]), np.nan, dtype=np.float32)
        by_name = {concept["name"]: concept for concept in concepts}
        for name, value in said.items():
            if value is not None:
                answers[0, slice(*by_name[name]["slots"])] = _slots(by_name[name], value)
        asked = np.array([[concept["name"] in said for concept in concepts]])
        outputs = self.dialogue.run(None, {"features": features, "answers": answers, "asked": asked})
        return {own.name: value[0] for own, value in zip(self.dialogue.get_outputs(), outputs, strict=True)}

    def _prepared(self, how: Mapping[str, Any], value: Any) -> NDArray[Any]:
        """A batch of one. An input that is not given may hold anything."""
        if how["kind"] == "text":
            return np.array([self._tokenizer(how).encode((value or "").strip()).ids or [-1]], dtype=np.int64)
        if value is None:
            value = np.zeros(how["shape"])
        elif how["kind"] == "image":
            value = _picture(how, value)
        elif how["kind"] == "measurements":
            value = [number for column in how["columns"] for number in _measurement(column, value[column["name"]])]
        return np.asarray(value, dtype=np.float32)[None]

    def _tokenizer(self, how: Mapping[str, Any]) -> Any:
        from tokenizers import Tokenizer

        if id(how) not in self._tokenizers:
            self._tokenizers[id(how)] = Tokenizer.from_str(json.dumps(how["tokenizer"]))
        return self._tokenizers[id(how)]


def _slots(concept: Mapping[str, Any], value: Any) -> Any:
    if concept["kind"] == "continuous":
        return (float(value) - concept["mean"]) / concept["std"]
    if concept["kind"] == "multilabel":
        return sum(np.array(concept["values"][tick]) for tick in ({value} if isinstance(value, str) else set(value)))
    return concept["values"][value]


def _measurement(column: Mapping[str, Any], cell: Any) -> list[float]:
    """A cell is a number, True or False, a category or an ISO date. None and NaN are gaps."""
    is_gap = cell is None or cell != cell
    if column.get("is_date") and isinstance(cell, str):
        cell = float((np.datetime64(cell) - np.datetime64(0, "D")) / np.timedelta64(1, "D"))
    if column["categories"]:
        key = " ".join(str(cell).split()).removesuffix(".0" if isinstance(cell, float) else "")
        key = key if column["keeps_case"] else key.casefold()
        values = [float(not is_gap and key == category) for category in column["categories"]]
    else:
        values = [0.0 if is_gap else (float(cell) - column["mean"]) / column["std"]]
    return values + [float(is_gap)] * column["gaps"]


def _picture(how: Mapping[str, Any], source: Any) -> NDArray[Any]:
    """Of an opaque picture of 8 bits, or a grey one of more."""
    from PIL import Image, ImageOps

    image = ImageOps.exif_transpose(source if isinstance(source, Image.Image) else Image.open(source))
    is_deep = image.mode.startswith(("I", "F"))
    if is_deep and not how["depth"]:
        raise ValueError("This model was trained on pictures of 8 bits. Convert the picture to those.")
    black, white = how["depth"] if is_deep else (0, 255)

    sides = {"center": [min(image.size)] * 2, "border": [max(image.size)] * 2, "squash": image.size}[how["mode"]]
    whole, seen, size = np.array(image.size), np.array(sides) * how["crop"], how["size"]
    margins = np.minimum(np.round(size * np.maximum(seen - whole, 0) / 2 / seen), (size - 1) // 2).astype(int)
    start = np.maximum(whole - seen, 0) / 2
    box: Any = tuple(np.concatenate([start, whole - start]).tolist())
    method = Image.Resampling[how["interpolation"].upper()]
    image = image.convert("F" if is_deep else "RGB").resize(tuple((size - 2 * margins).tolist()), method, box)

    pixels = np.tile(np.clip(how["mean"], 0, 1), (size, size, 1))
    inner = (np.atleast_3d(np.asarray(image, dtype=float)) - black) / (white - black)
    pixels[margins[1] : size - margins[1], margins[0] : size - margins[0]] = inner[..., :: -1 if how["is_bgr"] else 1]
    return np.asarray((pixels - how["mean"]) / how["std"]).transpose(2, 0, 1)
