"""The figures of docs/effort.md: `python -m benchmarks.effort DATA OUT [TASK]... [--seeds N] [--quick]`

Each `train` is a whole command with an empty cache, so run nothing beside it. Finished runs are kept in OUT.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

import coachable
from benchmarks.asking import curve
from coachable._utils.text import markdown_table

TASKS = {
    "cells": "wbcatt/train.csv --val wbcatt/val.csv --test wbcatt/test.csv --images wbcatt/images "
    "--input img_name --target label --ignore path",
    "birds": "cub100/birds.csv --input image --images cub100/images --target species --split split",
    "reviews": "cebab/reviews.csv --input review --target rating --split split --ignore source_review",
}
FURTHER = {"reviews": ["--missing", "no majority"]}


def concept_f1(model, table):
    """The mean over concepts of each one's macro F1, as WBCAtt's authors report it."""
    truth, found = pd.read_csv(table), model.predict(model.split("test"))
    return np.mean(
        [
            f1_score(truth[name], [own.concepts[name].value for own in found], average="macro")
            for name in model.schema.names
        ]
    )


def measured(task, effort, seed, data, out):
    folder = out / f"{task}-{effort}-{seed}"
    os.environ["COACHABLE_CACHE"] = str(folder / "cache")
    if not (timing := folder / "seconds.json").exists():
        command = [sys.executable, "-m", "coachable", "train", *TASKS[task].split(), *FURTHER.get(task, [])]
        command += ["--effort", effort, "--seed", str(seed), "--out", folder / "model"]
        started = time.perf_counter()
        subprocess.run(command, cwd=data, check=True)
        timing.write_text(json.dumps(time.perf_counter() - started))
    if not (result := folder / "result.json").exists():
        model = coachable.load(folder / "model")
        answered, settings = curve(model), model.settings
        figures = {"Minutes": json.loads(timing.read_text()) / 60}
        figures |= {"No answers": 100 * answered[0], "1": 100 * answered[1], "All": 100 * answered[-1]}
        figures["All, 30% wrong"] = 100 * curve(model, wrong=0.3)[-1]
        if task == "cells":
            figures["Concept F1"] = 100 * concept_f1(model, data / "wbcatt/test.csv")
        if task == "birds":
            crowd = data / "cub100/crowd_answers.csv"
            figures["All, the crowd"] = 100 * curve(coachable.update(model, crowd), answers=crowd)[-1]
        size = f" at {settings.image_size} px" if settings.image_size else ""
        chosen = f"{'fine-tuned' if settings.finetune else 'frozen'} {model.encoder.backbone.architecture.name}{size}"
        result.write_text(json.dumps({"chosen": chosen, "figures": figures}))
    return json.loads(result.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--quick", action="store_true", help="Measure the default effort instead.")
    given = parser.parse_args()
    effort, data, out = "quick" if given.quick else "best", given.data.resolve(), given.out.resolve()
    for task in given.tasks:
        runs = [measured(task, effort, seed, data, out) for seed in range(given.seeds)]
        rows = [[run["chosen"], *(f"{value:.2f}" for value in run["figures"].values())] for run in runs]
        print(markdown_table([[f"{task}, {effort}", *runs[0]["figures"]], *rows]), end="\n\n")


if __name__ == "__main__":
    main()
