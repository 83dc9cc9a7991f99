"""A dialogue about one picture, without PyTorch: python onnx_dialogue.py EXPORT PICTURE

src/coachable/export/client.py does the same for every kind of input.
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image, ImageOps


class Export:
    def __init__(self, folder):
        self.about = json.loads(Path(folder, "coachable.json").read_text(encoding="utf-8"))
        self.encoder, self.dialogue = (
            onnxruntime.InferenceSession(Path(folder, f"{name}.onnx")) for name in ("encoder", "dialogue")
        )

    def features(self, path):
        """Of an ordinary 8-bit picture."""
        how, image = self.about["preprocessing"], ImageOps.exif_transpose(Image.open(path)).convert("RGB")
        sides = {"center": [min(image.size)] * 2, "border": [max(image.size)] * 2, "squash": image.size}[how["mode"]]
        whole, seen, size = np.array(image.size), np.array(sides) * how["crop"], how["size"]
        left, top = np.round(size * np.maximum(seen - whole, 0) / 2 / seen).astype(int)
        start, method = np.maximum(whole - seen, 0) / 2, Image.Resampling[how["interpolation"].upper()]
        inner = np.array(image.resize((size - 2 * left, size - 2 * top), method, (*start, *whole - start))) / 255
        pixels = np.tile(np.clip(how["mean"], 0, 1), (size, size, 1))
        pixels[top : size - top, left : size - left] = inner[..., :: -1 if how["is_bgr"] else 1]
        pixels = (pixels - how["mean"]) / how["std"]
        return self.encoder.run(None, {"input": pixels.transpose(2, 0, 1)[None].astype(np.float32)})[0]

    def step(self, features, said):
        """`said` gives a value for each concept that was asked, or None for "can't tell"."""
        answers = np.full((1, self.about["slots"]), np.nan, dtype=np.float32)
        for concept in self.about["concepts"]:
            if (value := said.get(concept["name"])) is not None:
                slots = (
                    concept["values"][value]
                    if "values" in concept
                    else (float(value) - concept["mean"]) / concept["std"]
                )
                answers[0, slice(*concept["slots"])] = slots
        asked = np.array([[concept["name"] in said for concept in self.about["concepts"]]])
        outputs = self.dialogue.run(None, {"features": features, "answers": answers, "asked": asked})
        return {own.name: value[0] for own, value in zip(self.dialogue.get_outputs(), outputs, strict=True)}


if __name__ == "__main__":
    export, said = Export(sys.argv[1]), {}
    features, classes = export.features(sys.argv[2]), export.about["target"]["classes"]
    while True:
        now = export.step(features, said)
        label = f"{classes[now['label']]} ({now['target'][now['label']]:.1%})" if classes else now["target"][0]
        print(label, *["The picture is unfamiliar."] * int(now["unfamiliar"]))
        if now["question"] < 0 or export.about["statuses"][now["status"]] != "open":
            break
        concept = export.about["concepts"][now["question"]]
        said[concept["name"]] = input(f"{concept['question']} {' / '.join(concept.get('values', ()))} > ") or None
