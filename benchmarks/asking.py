"""Evidence, imperfect experts and stopping on real data: `python -m benchmarks.asking DATA OUT [STUDY]...`

DATA holds the folders that docs/results.md describes. Finished seeds are kept in OUT and not run again.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import coachable
from coachable import Guarantee, Settings
from coachable._utils.files import write_text
from coachable._utils.text import markdown_table
from coachable.config import read_config
from coachable.posthoc.reliability import estimated_belief, rated
from coachable.scoring.trace import trace

SEEDS = (0, 1, 2)
RESNET = "resnet18.a1_in1k"


def curve(model, policy=None, cases=None, **options):
    policy = policy or model.default_policy()
    return coachable.evaluate(model, cases, policies=[policy], draws=options.pop("draws", 1), **options).curves[policy]


def ingredients(model, wrong, title):
    """From the papers' IntCEM to the default, one ingredient at a time."""
    yield f"{title}: the papers' IntCEM", curve(model, "learned", wrong=wrong, evidence=False)
    yield f"{title}: with `information` alone", curve(model, "information", wrong=wrong, evidence=False)
    yield f"{title}: with evidence alone", curve(model, "learned", wrong=wrong)
    yield f"{title}: **default**", curve(model, wrong=wrong)


def read_cells(folder):
    tables = {split: folder / "wbcatt" / f"{split}.csv" for split in ("train", "val", "test")}
    return coachable.read_table(tables.pop("train"), **tables, input="img_name", images="images", target="label")


def cells(folder, seed):
    data = read_cells(folder)
    model = coachable.train(data, Settings(backbone=RESNET, image_size=160, seed=seed))
    yield from ingredients(model, 0.0, "True")
    yield from ingredients(model, 0.3, "30% wrong")
    yield "30% wrong, told 10%", curve(model, wrong=0.3, reliability=0.9)
    yield "30% wrong, told none", curve(model, wrong=0.3, reliability=1.0)
    yield "True, told 30% wrong", curve(model, reliability=0.7)
    second = folder / "wbcatt" / "second_rating.csv"
    rated_twice = data.test.take(np.flatnonzero(np.isin(data.test.ids, pd.read_csv(second).img_name)))
    yield "Rated twice: first rating", curve(model, cases=rated_twice)
    yield "Rated twice: second rating, the papers' IntCEM", curve(model, "learned", answers=second, evidence=False)
    yield "Rated twice: second rating, **default**", curve(model, answers=second)


def stopping(folder, seed):
    settings = Settings(backbone=RESNET, image_size=160, seed=seed)
    model = coachable.train(read_cells(folder), settings, guarantee=Guarantee(max_error=0.03))
    outcome = coachable.evaluate(model, policies=["ucp"], questions=0).stopping
    yield "Cells at 3% error", [outcome.share_decided, outcome.error, outcome.mean_questions / 100]


def birds(folder, seed):
    data = coachable.read_table(
        folder / "cub100/birds.csv", input="image", images="images", target="species", split="split"
    )
    model = coachable.train(data, Settings(backbone=RESNET, seed=seed))
    yield from ingredients(model, 0.0, "True")
    yield from ingredients(model, 0.1, "10% wrong")
    inner, crowd = model, folder / "cub100/crowd_answers.csv"
    yield "Crowd: the papers' IntCEM", curve(model, "learned", answers=crowd, evidence=False, reliability=1.0)
    ratings, policy = inner.ratings(crowd), inner.policy(inner.default_policy())
    belief = estimated_belief(inner, ratings, data.test, evidence=True)
    val, test = (trace(model.network, belief, policy, rated(inner, c, ratings)[1]) for c in (data.val, data.test))
    on_test, budget = test.curve(model.schema.target), val.curve(model.schema.target).argmax()
    yield "Crowd: **default**", on_test.tolist()
    yield "Crowd: lowest point against the start", [on_test.min() - on_test[0]]
    yield "Crowd: gain at the budget chosen on validation rows", [on_test[budget] - on_test[0]]


def nodules(folder, seed):
    """One radiologist answers, and the target is the mean of the others' malignancy."""
    options = {"input": "image", "images": "images", "target": "malignancy", "group": "patient"}
    data = coachable.read_table(folder / "lidc/nodules.csv", **options)
    model = coachable.train(data, Settings(backbone=RESNET, image_size=64, seed=seed))
    inner, readers = model, pd.read_csv(folder / "lidc/readers.csv")
    by_nodule = readers.groupby("image").malignancy
    others = ((by_nodule.transform("sum") - readers.malignancy) / (by_nodule.transform("count") - 1)).to_numpy()
    ratings, target = inner.ratings(readers[np.isfinite(others)]), model.schema.target
    standardised = ((others[np.isfinite(others)] - target.mean) / target.std).astype(np.float32)
    encoded = replace(rated(inner, data.test, ratings)[1], target=standardised[ratings.join(data.test.ids)[1]])
    rules = {"the papers' IntCEM": ("learned", inner.belief(evidence=False))}
    rules["**default**"] = inner.default_policy(), estimated_belief(inner, ratings, data.test, evidence=True)
    for name, (policy, belief) in rules.items():
        traced = trace(model.network, belief, inner.policy(policy), encoded)
        yield f"One radiologist: {name}", traced.curve(target).tolist()


def mnist(folder, seed):
    shared = read_config(Path(__file__).parent / "configs/mnist-add.toml", ["compare"])["train"]
    untethered = {"tether": 0, "epochs": 16}
    model = coachable.train(
        coachable.read_task("mnist-add", folder / "mnist"), Settings(**shared | untethered, seed=seed)
    )
    inner = model
    encoded, target = inner.encode(inner.split("test")), model.schema.target

    def auc(policy, evidence):
        chosen = inner.policy(policy)
        return trace(model.network, inner.belief(evidence=evidence), chosen, encoded).curve(target)

    default, plain = (auc(inner.default_policy(evidence), evidence) for evidence in (True, False))
    yield "The papers' IntCEM", auc("learned", False).tolist()
    yield "`--no-evidence`", plain.tolist()
    yield "**default**", default.tolist()
    yield "Lowest point against `--no-evidence`", [(default - plain).min()]


STUDIES = {
    cells: {"No answers": 0, "1": 1, "2": 2, "3": 3, "All 11": 11},
    stopping: {"Decided": 0, "Wrong among them": 1, "Questions a case": 2},
    birds: {"No answers": 0, "1": 1, "2": 2, "7": 7, "All 28": 28},
    nodules: {"No answers": 0, "1": 1, "3": 3, "All 6": 6},
    mnist: {"No answers": 0, "1": 1, "3": 3, "6": 6, "All 12": 12},
}


def table(study, by_seed):
    scale, decimals = (1, 3) if study is nodules else (100, 2)
    rows = [[study.__name__.capitalize(), *STUDIES[study]]]
    for name in by_seed[0]:
        values = scale * np.array([figures[name] for figures in by_seed]).T
        shown = [values[step] if step < len(values) else None for step in STUDIES[study].values()]
        rows.append(
            [name, *("" if v is None else f"{v.mean():.{decimals}f} ± {v.std(ddof=1):.{decimals}f}" for v in shown)]
        )
    return markdown_table(rows).replace("\\", "")


if __name__ == "__main__":
    data_folder, out, *names = sys.argv[1:]
    for study in (study for study in STUDIES if study.__name__ in names or not names):
        paths = [Path(out, f"{study.__name__}-{seed}.json") for seed in SEEDS]
        for seed, path in zip(SEEDS, paths, strict=True):
            if not path.exists():
                write_text(path, json.dumps(dict(study(Path(data_folder), seed))))
        print(table(study, [json.loads(path.read_text()) for path in paths]), end="\n\n", flush=True)
