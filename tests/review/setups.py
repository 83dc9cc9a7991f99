"""Saved models, and reviewers who use the JSON interface."""

import io
import json
import shutil
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

import coachable
from tests.builders import QUICK, toy_frame, toy_model, write_pictures

ANSWERS = {"round": "yes", "colour": "red", "marks": ["dots", "stripes"], "grade": "4", "weight": 12.5}


def toy_folder(home, target="label", rows=12):
    """Saves the toy model as `model`, beside a table of new cases."""
    toy_model(target)[0].save(home / "model")
    toy_frame(rows, seed=5).to_csv(home / "table.csv", index=False)
    return home / "model"


@cache
def _pictures():
    scratch = TemporaryDirectory()
    data = coachable.read_table(write_pictures(Path(scratch.name)), input="image", images="images", target="label")
    settings = coachable.Settings(**QUICK | {"epochs": 10, "backbone": "small-cnn", "image_size": 8})
    coachable.train(data, settings).save(Path(scratch.name, "model"))
    return scratch


def picture_folder(home):
    """Saves a model of pictures as `model`, beside the table and the images that it was trained on."""
    shutil.copytree(_pictures().name, home, dirs_exist_ok=True)
    rewrite(home / "model", str(Path(_pictures().name).resolve()), str(home))
    return home / "model"


def new_picture(seed):
    """A PNG file that no model has met."""
    pixels = np.random.default_rng([1, seed]).integers(200, size=(24, 24, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def write_week(folder, *seeds):
    folder.mkdir(exist_ok=True)
    for number, seed in enumerate(seeds, 1):
        (folder / f"IMG_{number}.png").write_bytes(new_picture(seed))
    return folder


def rewrite(model, old, new):
    """Replaces a name wherever the model's description or its records have it."""
    for path in (model / "model.json", *model.with_name(f"{model.name}-records").glob("*.json")):
        path.write_text(path.read_text().replace(json.dumps(old)[1:-1], json.dumps(new)[1:-1]))


def give_rule(model, threshold, budget):
    document = json.loads((model / "model.json").read_text())
    rule = {"threshold": threshold, "budget": budget, "policy": document["choices"]["default_policy"]}
    rule["reliabilities"] = [0.9] * len(document["labels"]["concepts"])
    document["choices"]["stopping"] = rule | {"guarantee": {"max_error": 0.05}, "calibration_cases": 100}
    (model / "model.json").write_text(json.dumps(document))


class Reviewer:
    def __init__(self, client, name="ann"):
        self.client, self.name = client, name

    def look(self, number):
        return self.client.get(f"cases/{number}", params={"reviewer": self.name}).raise_for_status().json()

    def send(self, number, action, **body):
        """The response to an action at the present revision."""
        turn = {"reviewer": self.name, "revision": self.look(number)["revision"]}
        return self.client.post(f"cases/{number}/{action}", json=turn | body)

    def answer(self, number, concept, value, **flags):
        return self.send(number, "answers", concept=concept, value=value, **flags).raise_for_status().json()

    def decide(self, number, label):
        return self.send(number, "decision", label=label).raise_for_status().json()

    def undo(self, number):
        return self.send(number, "undo").raise_for_status().json()

    def settle(self, number, label, revision=0):
        body = {"reviewer": self.name, "revision": revision, "label": label}
        return self.client.post(f"disputes/{number}/final", json=body)

    def next(self, **body):
        return self.client.post("next", json={"reviewer": self.name, **body}).raise_for_status().json()["number"]
