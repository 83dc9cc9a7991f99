"""The real data sets of docs/results.md, and their default models. A model is trained once in each process."""

import tempfile
from functools import cache
from pathlib import Path

import pandas as pd

import coachable
from coachable.config import read_config
from coachable.tasks import digits


def cells(folder, **changes):
    tables = {split: folder / "wbcatt" / f"{split}.csv" for split in ("train", "val", "test")}
    options = {"input": "img_name", "images": folder / "wbcatt/images", "target": "label", "ignore": "path"}
    options |= tables | changes
    return coachable.read_table(options.pop("train"), **options)


def birds(folder, table=None, **changes):
    table = folder / "cub100/birds.csv" if table is None else table
    options = {"input": "image", "images": folder / "cub100/images", "target": "species", "split": "split"}
    return coachable.read_table(table, **options | changes)


def nodules(folder, table=None, **changes):
    table = folder / "lidc/nodules.csv" if table is None else table
    options = {"input": "image", "images": folder / "lidc/images", "target": "malignancy", "group": "patient"}
    return coachable.read_table(table, **options | changes)


def reviews(folder, **changes):
    options = {"input": "review", "target": "rating", "ignore": "source_review", "missing": "no majority"}
    return coachable.read_table(folder / "cebab/reviews.csv", split="split", **options | changes)


def thyroid(folder, **changes):
    table = pd.read_csv(folder / "thyroid/patients.csv")
    return coachable.read_table(table, input=list(table)[:16], target="label", split="split", **changes)


def rubric(folder, **changes):
    options = {"input": ["llm_*", "judge"], "target": "Q0", "group": "text_id", "split": "split"}
    kinds = {"judge": "categorical", "Q0": "continuous"}
    return coachable.read_table(pd.read_csv(folder / "rubric/ratings.csv"), describe=kinds, **options | changes)


def demo(folder):
    return coachable.read_table(digits.write_table(Path(tempfile.mkdtemp())), input="image", target="sum")


def mnist(folder):
    return coachable.read_task("mnist-add", folder / "mnist")


def recipe(read):
    """The digits are learnt from scratch. All else has the default settings."""
    if read is mnist:
        shared = read_config(Path(__file__).parent / "configs/mnist-add.toml", ["compare"])["train"]
        return shared | {"tether": 0, "evidence": True}
    return {"backbone": "small-cnn", "image_size": 16, "epochs": 20} if read is demo else {}


@cache
def default_model(read, folder, seed):
    """The tables have no validation rows of their own, so the seed draws those too."""
    data = read(folder, split_seed=seed) if read in (thyroid, rubric) else read(folder)
    return coachable.train(data, coachable.Settings(seed=seed, **recipe(read)))
