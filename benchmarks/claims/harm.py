"""Whether true answers harm a plain CBM through a bug of ours: `python -m benchmarks.claims.harm DATA`

A CBM in plain PyTorch, which shares only frozen features and the split with coachable, meets the same answers. If the
harm were our bug, it would show none. Its last form cuts the target's gradient off from the concepts, so that nothing
teaches them to carry the target.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import nn

import coachable
from benchmarks.claims.runs import cell, show
from coachable.config import read_config, read_configured

FROZEN = {"finetune": False, "frozen_layers": (), "augmentation": "none", "epochs": 60}
CONFIGS = {"Nodules": ("nodules-incomplete", "lidc", FROZEN), "Reviews": ("reviews-incomplete", "cebab", {})}


def labels(data, file):
    """Per split: concepts, NaN where unrated, and the target, read from the file anew and standardised as needed."""
    table = pd.read_csv(file, na_values="no majority")
    table.index = table.image if "image" in table else (table.index + 1).astype(str)
    train, parts = table.loc[data.train.ids], []
    for name in (concept.name for concept in data.schema.concepts):
        if pd.api.types.is_numeric_dtype(table[name]):
            parts.append(((table[[name]] - train[name].mean()) / train[name].std(), False))
        else:
            parts.append((pd.get_dummies(table[name], dtype=float).where(table[name].notna()), True))
    concepts, target = pd.concat([part for part, _ in parts], axis=1), table[data.schema.target.name]
    scaled = (target - target[data.train.ids].mean()) / target[data.train.ids].std()
    by_split = [
        [torch.tensor(column.loc[cases.ids].to_numpy(np.float32)) for column in (concepts, scaled)]
        for cases in (data.train, data.test)
    ]
    return by_split, [(part.shape[1], is_category) for part, is_category in parts], target[data.train.ids].std()


def plain_cbm(features, by_split, groups, seed, leaky):
    """The standardised test RMSE without answers and with all."""
    torch.manual_seed(seed)
    (concepts, target), (test_concepts, test_target) = by_split
    inputs, test_inputs = ((each - features[0].mean(0)) / features[0].std() for each in features)
    widths = [width for width, _ in groups]
    scorer = nn.Linear(inputs.shape[1], sum(widths))
    head = nn.Sequential(nn.Linear(sum(widths), 50), nn.ReLU(), nn.Linear(50, 50), nn.ReLU(), nn.Linear(50, 1))

    def guess(inputs):
        parts = zip(scorer(inputs).split(widths, 1), groups, strict=True)
        return torch.cat([part.softmax(1) if is_category else part for part, (_, is_category) in parts], 1)

    optimiser = torch.optim.Adam([*scorer.parameters(), *head.parameters()], 1e-3)
    for _ in range(2000):
        rows = torch.randint(len(inputs), (64,))
        guesses = guess(inputs[rows])
        errors = torch.where(concepts[rows].isnan(), 0, guesses - concepts[rows].nan_to_num())
        missed = head(guesses if leaky else guesses.detach())[:, 0] - target[rows]
        optimiser.zero_grad()
        (missed.square() + errors.square().sum(1)).mean().backward()
        optimiser.step()
    with torch.no_grad():
        guesses = guess(test_inputs)
        answered = torch.where(test_concepts.isnan(), guesses, test_concepts)
        return [(head(values)[:, 0] - test_target).square().mean().sqrt().item() for values in (guesses, answered)]


def figures(data_folder, config, folder, changes):
    """Per model, [seeds, 2]: the test RMSE without answers and with all."""
    sections = read_config(Path(__file__).parents[1] / f"configs/{config}.toml", ["compare"], Path(data_folder, folder))
    data, found = read_configured(sections["data"]), {}
    by_split, groups, scale = labels(data, sections["data"]["table"])
    for seed in range(5):
        for name in ("cbm", "cbm-independent"):
            model = coachable.train(data, coachable.Settings(**sections["train"] | changes, model=name, seed=seed))
            curve = coachable.evaluate(model, data.test, policies=["influence"], evidence=False).curves["influence"]
            found.setdefault(f"coachable's `{name}`", []).append([curve[0], curve[-1]])
        features = [torch.tensor(model.encoder.features(cases.inputs)) for cases in (data.train, data.test)]
        for name, leaky in (("Plain PyTorch", True), ("The same, with the target's gradient cut", False)):
            found.setdefault(name, []).append(scale * np.array(plain_cbm(features, by_split, groups, seed, leaky)))
    return found


if __name__ == "__main__":
    tasks = {title: figures(sys.argv[1], *entry) for title, entry in CONFIGS.items()}
    rows = [
        [name, *(cell(values, 3) for found in tasks.values() for values in np.transpose(found[name]))]
        for name in tasks["Nodules"]
    ]
    show("Why answers do harm", [["RMSE", *(f"{title}, {n}" for title in tasks for n in ("none", "all"))], *rows])
