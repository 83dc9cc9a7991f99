"""Small schemas, networks, tables and models for the tests."""

from contextlib import ExitStack, contextmanager
from functools import cache
from unittest import mock

import numpy as np
import pandas as pd
import torch
from PIL import Image

import coachable
from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.fitted import Choices, Fitted
from coachable.asking.policies import cloning
from coachable.belief import head, trees
from coachable.belief.answers import Answers
from coachable.belief.outcomes import Outcomes
from coachable.data.identity import hashes
from coachable.evaluation import rivals, spending
from coachable.nn import ConceptNetwork
from coachable.schema import Concept, Schema
from coachable.training.losses import Batch, Losses

MIXED = Schema(
    concepts=(
        Concept(name="round", kind="binary", values=("no", "yes")),
        Concept(name="colour", kind="categorical", values=("blue", "green", "red")),
        Concept(name="marks", kind="multilabel", values=("dots", "stripes")),
        Concept(name="grade", kind="ordinal", values=("1", "2", "3", "4"), mean=2.5, std=1.0),
        Concept(name="weight", kind="continuous", mean=10.0, std=2.0),
    ),
    target=Concept(name="label", kind="categorical", values=("a", "b", "c")),
)
QUICK = {"epochs": 2, "embedding_size": 4, "policy_layers": (16, 8), "batch_size": 64}

_LIMITS = ((head, "_MOST_STEPS", 5), (trees, "_MOST_TREES", 6), (cloning, "_DEMONSTRATIONS", 200))
_LIMITS += ((rivals, "_TREES", 2), (spending, "_UNPRICED_CASES", 2))
_FULL = [getattr(module, name) for module, name, _ in _LIMITS]


@contextmanager
def fitting(limits):
    with ExitStack() as stack:
        for (module, name, _), limit in zip(_LIMITS, limits, strict=False):
            stack.enter_context(mock.patch.object(module, name, limit))
        yield


def brief_fitting():
    """A context in which the heads and the trees take a few steps, not hundreds."""
    return fitting([brief for *_, brief in _LIMITS])


def full_fitting():
    return fitting(_FULL)


def ticks_schema(widths, classes):
    """The papers' shape: groups of binary slots, and a class."""
    concepts = (
        Concept(name=f"g{i}", kind="multilabel", values=tuple(map(str, range(w)))) for i, w in enumerate(widths)
    )
    target = Concept(name="y", kind="categorical", values=tuple(map(str, range(classes))))
    return Schema(concepts=tuple(concepts), target=target)


def untrained(schema, features=6, cases=16, seed=0, **fields):
    """A network with weights large enough for answers to matter, its losses, and a random batch."""
    torch.manual_seed(seed)
    settings = coachable.Settings(dropout=0.0, **fields).resolved({})
    network = ConceptNetwork(schema, features, settings)
    with torch.no_grad():
        network.head.first.weight *= 5
    labels = (torch.rand(cases, schema.slots) < 0.4).float()
    target = torch.randn(cases) if schema.target.is_numeric else torch.randint(schema.outputs, (cases,))
    batch = Batch(torch.randn(cases, features), labels, torch.ones_like(labels), labels, target)
    return network, Losses(schema, settings, Answers(labels, batch.known), target), batch


def encoded_of(batch):
    seeds = hashes(map(str, range(len(batch.target))))
    return EncodedCases(batch.inputs.numpy(), seeds, batch.labels.numpy(), batch.target.numpy())


def blank_fitted(network):
    """Nothing is fitted, so answers follow the papers' rule."""
    schema = network.schema
    outcomes = Outcomes(schema)
    counts, residual_std = torch.zeros(schema.outputs, len(outcomes)), torch.ones(schema.slots)
    return Fitted(counts, residual_std, network=network, outcomes=outcomes, choices=Choices())


def toy_frame(rows=300, seed=0, noise=1.0):
    """Noisy measurements of one concept of each kind, and three targets that the concepts determine."""
    rng = np.random.default_rng(seed)
    is_round, dots, stripes = rng.integers(2, size=(3, rows))
    colour, grade, weight = rng.integers(3, size=rows), rng.integers(4, size=rows), rng.normal(size=rows)
    signals = np.stack([is_round, dots, stripes, *(colour == i for i in range(3)), grade / 2, weight / 2], 1)
    frame = pd.DataFrame(2 * signals + noise * rng.normal(size=signals.shape)).add_prefix("x").round(3)
    amount = 2 * is_round + colour + dots + grade / 2 + weight / 2
    return frame.assign(
        round=np.array(["no", "yes"])[is_round],
        colour=np.array(["blue", "green", "red"])[colour],
        **{"marks::dots": dots, "marks::stripes": stripes},
        grade=grade + 1,
        weight=(10 + 2 * weight).round(2),
        amount=amount.round(3),
        label=np.array(["a", "b", "c"])[np.digitize(amount, [2.5, 4])],
        sick=np.where(amount > 3.25, "yes", "no"),
    )


TARGETS = ("label", "sick", "amount")


def toy_data(target="label", frame=None, **options):
    ignore = [other for other in TARGETS if other != target] + options.pop("ignore", [])
    return coachable.read_table(
        toy_frame() if frame is None else frame, input="x*", target=target, ignore=ignore, **options
    )


def toy_model(target="label"):
    """An IntCEM that has learnt the toy task, and its data. Tests must not change them."""
    return _trained_once(target)


@cache
@fitting([200, 45, 200])  # Whichever test asks first, it is the same model.
def _trained_once(target):
    data = toy_data(target, toy_frame(900))
    return coachable.train(data, coachable.Settings(**QUICK | {"epochs": 40, "learning_rate": 5e-3})), data


def write_pictures(folder, rows=60, size=24):
    """A table of noisy pictures whose colour and brightness give the class."""
    rng = np.random.default_rng(0)
    (folder / "images").mkdir(parents=True)
    records = []
    for row in range(rows):
        hue, bright = row % 2, row // 2 % 2
        pixels = rng.integers(40, size=(size, size, 3)) + 80 * bright
        pixels[..., hue] += 100
        Image.fromarray(pixels.astype(np.uint8)).save(folder / "images" / f"{row:03}.png")
        label = "lamp" if bright else ("apple", "leaf")[hue]
        records.append((f"{row:03}.png", ("red", "green")[hue], ("no", "yes")[bright], label))
    pd.DataFrame(records, columns=["image", "hue", "bright", "label"]).to_csv(folder / "table.csv", index=False)
    return folder / "table.csv"
