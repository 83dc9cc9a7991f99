"""Fitted policies on a task with a known answer: only `key` decides, and the input hides `key` and `noise`."""

import numpy as np
import pandas as pd
import pytest

import coachable
from tests.builders import QUICK


def trained(describe=None, model="intcem", twin=False):
    rng = np.random.default_rng(0)
    seen, key, noise = rng.integers(2, size=(3, 900))
    frame = pd.DataFrame({"seen": seen, "noise": noise, "key": key, "y": key} | ({"twin": key} if twin else {}))
    frame = frame.assign(x0=4 * seen + rng.normal(size=900), x1=key + rng.normal(size=900))
    data = coachable.read_table(frame, input="x*", target="y", describe=describe)
    return coachable.train(data, coachable.Settings(**QUICK | {"epochs": 25, "cloning_epochs": 10}, model=model))


def first_questions(model):
    asked = coachable.evaluate(model, policies="all", questions=1).asked
    return {policy: max(steps[0], key=steps[0].get) for policy, steps in asked.items()}


def test_each_policy_asks_what_it_is_meant_to():
    model = trained()
    first = first_questions(model)
    for policy in (
        "learned",
        "information",
        "cvi",
        "influence",
        "cloned-skyline",
        "skyline",
        model.default_policy(),
    ):
        assert first[policy] == "key", policy
    assert first["ucp"] == first["cva"] == "noise"
    assert model.fitted.choices.orders["cva"] == (1, 2, 0)


@pytest.mark.parametrize(("dear", "cheap"), [("key", "twin"), ("twin", "key")])
def test_of_two_equal_questions_the_cheap_one_is_asked(dear, cheap):
    first = first_questions(trained({dear: {"cost": 10}, "noise": {"cost": 3}}, twin=True))
    assert first["information"] == first["coop"] == cheap
