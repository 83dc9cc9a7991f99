"""The figures of docs/results.md: `python -m benchmarks.rating DATA OUT [STUDY]...`

The concept columns are hidden. A script plays the expert through the HTTP interface, and answers from those columns.
"""

import tempfile
from functools import cache
from pathlib import Path
from unittest import mock

import pandas as pd
from fastapi.testclient import TestClient

import coachable
from benchmarks import data_sets
from benchmarks.asking import curve, guesses
from benchmarks.studies import in_order, run, study
from coachable import Settings
from coachable.learning.coaching import taught
from coachable.review.lessons import lessons
from coachable.review.rating import order, service
from coachable.review.web.guard import Access
from coachable.review.web.rating_api import create_rating_app

COUNTS = (25, 50, 100, 200)
ORDERS = {"ours": order.teaching_order, "random": lambda cases, *_: order.random_order(cases)}


@cache
def rated_cells(folder):
    """The training cells' labels and concepts, by file name."""
    return pd.read_csv(folder / "wbcatt/train.csv", index_col="img_name").drop(columns="path")


def unrated_model(folder, seed, **options):
    """Only the test table keeps its ratings."""
    scratch, tables = Path(tempfile.mkdtemp()), {}
    for split in ("train", "val"):
        tables[split] = scratch / f"{split}.csv"
        pd.read_csv(folder / f"wbcatt/{split}.csv")[["img_name", "label"]].to_csv(tables[split], index=False)
    tables["test"] = scratch / "test.csv"
    pd.read_csv(folder / "wbcatt/test.csv").drop(columns="path").to_csv(tables["test"], index=False)
    model = coachable.train(data_sets.cells(folder, ignore=(), **tables, **options), Settings(seed=seed))
    model.save(scratch / "model")
    return model, scratch


def figures(model):
    return [*curve(model, questions=2), guesses(model)[2]]


def rated(model, scratch, truth, name):
    """At each count of rated cases: the updated model."""
    with mock.patch.object(service, "teaching_order", ORDERS[name]):
        desk = service.RatingService(scratch / "model", scratch / name, "train")
    client, who = TestClient(create_rating_app(desk, Access()), "http://127.0.0.1:8000/api/v1"), {"reviewer": "script"}
    for count in range(1, COUNTS[-1] + 1):
        sheet = client.post("rating/next", json=who).json()["sheet"]
        ((case_id,),) = desk.store.rows("SELECT id FROM cases WHERE number = ?", sheet["number"])
        rating = who | {"revision": sheet["revision"], "values": truth.loc[case_id, sheet["concepts"]].to_dict()}
        client.post(f"cases/{sheet['number']}/rating", json=rating).raise_for_status()
        if count in COUNTS:
            yield count, taught(*lessons(desk.store, model))
    desk.close()


@study(in_order("No answers", "1", "2", "Concepts"))
def ratings(folder, seed):
    truth = rated_cells(folder)
    names = {name: {"values": sorted(set(truth[name]))} for name in truth.columns.drop("label")}
    model, scratch = unrated_model(folder, seed, describe=names)
    yield "Names alone", figures(model)[:3]
    for name in ORDERS:
        for count, updated in rated(model, scratch, truth, name):
            yield f"{count} rated, {name}", figures(updated)


@study(in_order("No answers", "1", "2", "Concepts"))
def textbook(folder, seed):
    truth = rated_cells(folder)
    commonest = truth.groupby("label").agg(lambda column: column.mode()[0]).reset_index()
    names = {name: {"values": sorted(set(truth[name]))} for name in truth.columns.drop("label")}
    model, scratch = unrated_model(folder, seed, describe=names, class_concepts=commonest)
    yield "Each class's commonest values", figures(model)
    for count, updated in rated(model, scratch, truth, "ours"):
        yield f"The same and {count} rated", figures(updated)


@study(in_order("No answers", "1", "2"))
def bird_textbook(folder, seed):
    table = pd.read_csv(folder / "cub100/birds.csv")[["image", "species", "split"]]
    options = {"input": "image", "images": folder / "cub100/images", "target": "species", "split": "split"}
    data = coachable.read_table(table, class_concepts=folder / "cub100/class_concepts.csv", **options)
    yield "Birds from `class_concepts.csv`", curve(coachable.train(data, Settings(seed=seed)), questions=2)


if __name__ == "__main__":
    run(__name__)
