"""The figures of docs/results.md: `python -m benchmarks.effort DATA OUT [TASK]... [--seeds N...] [--effort best]`

Each run has an empty cache of its own. Finished runs are kept in OUT. On a device with bfloat16, each model also
predicts in float32, to see whether labels change or drift is reported.
"""

import argparse
import json
import os
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import balanced_accuracy_score

import coachable
from benchmarks import data_sets
from coachable._utils.text import markdown_table

TASKS = {name: getattr(data_sets, name) for name in ("cells", "birds", "nodules", "reviews")}


def labels(predictions):
    return np.array([prediction.label for prediction in predictions])


def at_other_labs(model, data):
    table, figures = pd.read_csv(data / "wbc-labs/cells.csv").query("role == 'test'"), {}
    for lab, rows in table.groupby("lab"):
        found = model.predict([data / "wbc-labs/images" / name for name in rows.image])
        figures[lab] = 100 * np.mean(labels(found) == rows.label)
        figures[f"{lab}, balanced"] = 100 * balanced_accuracy_score(rows.label, labels(found))
        figures[f"{lab}, flagged"] = 100 * np.mean([prediction.unfamiliar for prediction in found])
    return figures


def in_float32(model, cases, found):
    other = replace(model, encoder=replace(model.encoder, precision="32-true"))
    again, features = other.predict(cases), torch.tensor(other.encoder.features(cases.inputs))
    same = (
        np.isclose(labels(again), labels(found), atol=0.05)
        if model.schema.target.is_numeric
        else labels(again) == labels(found)
    )
    return {
        "Same label in float32": 100 * same.mean(),
        "Flagged in float32": 100 * np.mean([prediction.unfamiliar for prediction in again]),
        "Drift in float32": bool(model.fitted.novelty.drift(features.to(model.encoder.device))),
    }


def measured(task, effort, seed, data, folder):
    os.environ["COACHABLE_CACHE"] = str(folder / "cache")
    started, cases = time.perf_counter(), TASKS[task](data)
    model = coachable.train(cases, coachable.Settings(effort=effort, seed=seed))
    figures = {"Minutes": (time.perf_counter() - started) / 60}
    model.save(folder / "model", overwrite=True)
    found, truth = model.predict(cases.test), np.array(cases.test.table.text(model.schema.target.name).cells())
    if model.schema.target.is_numeric:
        figures["RMSE"] = np.sqrt(np.mean((labels(found) - truth.astype(float)) ** 2))
    else:
        figures["Accuracy"] = 100 * np.mean(labels(found) == truth)
    if task == "cells":
        guesses = [[prediction.concepts[name].value for prediction in found] for name in model.schema.names]
        ratings = [cases.test.table.text(name).cells() for name in model.schema.names]
        figures |= {"Concepts": 100 * np.mean(np.array(guesses) == np.array(ratings))} | at_other_labs(model, data)
    figures["Flagged"] = 100 * np.mean([prediction.unfamiliar for prediction in found])
    if model.encoder.dtype != torch.float32:
        figures |= in_float32(model, cases.test, found)
    size = f" at {model.settings.image_size} px" if model.settings.image_size else ""
    return {"chosen": f"{'fine-tuned' if model.settings.finetune else 'frozen'}{size}", "figures": figures}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--effort", default="quick")
    given = parser.parse_args()
    for task in given.tasks:
        runs = []
        for seed in given.seeds:
            folder = given.out.resolve() / f"{task}-{given.effort}-{seed}"
            if not (result := folder / "result.json").exists():
                result.write_text(json.dumps(measured(task, given.effort, seed, given.data.resolve(), folder)))
            runs.append(json.loads(result.read_text()))
        rows = [[run["chosen"], *(f"{value:.3f}" for value in run["figures"].values())] for run in runs]
        print(markdown_table([[f"{task}, {given.effort}", *runs[0]["figures"]], *rows]), end="\n\n")


if __name__ == "__main__":
    main()
