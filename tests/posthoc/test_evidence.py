"""Fitted evidence helps where it can, and costs nothing where it cannot."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import coachable
from coachable.asking.policies.simple import random
from coachable.scoring.trace import trace
from tests.builders import QUICK

SIZES = {"train": 600, "val": 500, "test": 1500}


def frame_of(task):
    rng, rows = np.random.default_rng(0), sum(SIZES.values())
    bits = rng.integers(2, size=(rows, 6))
    if task == "species":  # Each class has its own concepts, as birds do.
        label = rng.integers(12, size=rows)
        bits = (label[:, None] * 5 + 3) >> np.arange(6) & 1
    elif task == "duplicates":
        label = np.where(rng.random(rows) < 0.7, bits[:, 0], rng.integers(3, size=rows))
        bits[:, 1:5] = bits[:, :1]
    else:
        label = {"parity": bits[:, :3].sum(1) % 2, "sum": bits.sum(1) > 3, "smudged sum": bits.sum(1) > 3}[task].astype(
            int
        )
    inputs = pd.DataFrame(1.5 * bits + rng.normal(size=bits.shape)).add_prefix("x")
    if task == "smudged sum":  # Most concepts are plain to see, and the rest not at all.
        inputs[:] = (2 * bits - 1) * (rng.random(bits.shape) < 0.75)
    split = np.repeat(list(SIZES), list(SIZES.values()))
    return inputs.join(pd.DataFrame(bits).add_prefix("c")).assign(y=label, split=split)


@cache
def trained(task):
    data = coachable.read_table(frame_of(task), input="x*", target="y", split="split")
    deep = {"head_layers": (32,), "epochs": 60, "learning_rate": 5e-3} if task == "parity" else {}
    return coachable.train(data, coachable.Settings(**QUICK | {"epochs": 15} | deep))


def curve(task, policy="random", **options):
    return np.array(coachable.evaluate(trained(task), policies=[policy], **options).curves[policy])


def test_evidence_and_information_each_help_where_classes_have_their_own_concepts():
    plain, evidence, informed = curve("species", evidence=False), curve("species"), curve("species", "information")
    assert evidence[-1] > 0.995 > plain[-1] and evidence[3] > plain[3] + 0.03
    assert informed[2] > evidence[2] + 0.1 > plain[2] + 0.1


@pytest.mark.parametrize("wrong", [0.0, 0.2])
@pytest.mark.parametrize("task", ["parity", "sum", "duplicates"])
def test_evidence_costs_nothing_where_it_cannot_help(task, wrong):
    assert (curve(task, wrong=wrong) - curve(task, wrong=wrong, evidence=False)).min() > -0.01


def test_an_unreliable_answer_counts_most_where_the_model_is_unsure():
    model = trained("smudged sum")
    encoded = model.encode(model.split("test")).drawn("test", 0.2, model.schema, model.fitted)
    sceptical, plain = (trace(model.network, model.belief(0.8, e), random, encoded) for e in (True, False))
    sceptical, plain = sceptical.curve(model.schema.target), plain.curve(model.schema.target)
    assert model.belief(0.8).scepticism is not None
    assert sceptical[-1] > sceptical[0] > plain[-1]


def test_knowing_the_error_rate_pays():
    told, untold = (curve("species", wrong=0.35, reliability=r)[-1] for r in (None, 1.0))
    assert told > curve("species")[0] > untold


def test_probabilities_are_calibrated_under_wrong_answers():
    model = trained("species")
    encoded = model.encode(model.split("test")).drawn("test", 0.2, model.schema, model.fitted)
    traced = trace(model.network, model.belief(0.8), lambda state: state.predicted, encoded)
    assert np.abs((traced.confidence - (traced.labels == traced.truth[:, None])).mean(0)).max() < 0.04


def test_reliability_is_estimated_per_concept_without_the_test_rows():
    said = frame_of("species").filter(regex="^c|split")
    said["c0"] ^= np.random.default_rng(1).random(len(said)) < 0.4
    spoilt = said.assign(c1=said.c1.where(said.split != "test", 1 - said.c1))
    usual, other = (
        coachable.evaluate(trained("species"), answers=table, policies=["information"]) for table in (said, spoilt)
    )
    assert usual.reliability == other.reliability
    assert list(usual.reliability.values()) == pytest.approx([0.6, 1, 1, 1, 1, 1], abs=0.04)
    assert usual.asked["information"][0].get("c0", 0) < 0.02
    assert usual.curves["information"][-1] > curve("species", answers=said, reliability=1.0)[-1] + 0.03


def test_a_blank_uses_up_the_question_and_unrated_cases_are_left_out():
    frame = frame_of("species").astype(object).tail(100).assign(id=lambda f: f.index + 1)
    said = pd.concat([frame, frame.head(10)]).filter(regex="^c|id")
    said.loc[:, said.columns != "id"] = None
    evaluation = coachable.evaluate(trained("species"), answers=said, policies=["information"])
    assert (evaluation.cases, evaluation.left_out) == (110, 1400)
    assert len(set(evaluation.curves["information"])) == 1
