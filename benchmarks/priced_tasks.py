"""Priced tasks that are small enough to enumerate, with the best policy's expected total cost by dynamic programming.

A task is a table of probabilities with the axes (input, class, test, test, …). The input takes four values.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

import coachable
from coachable.asking.encoded_cases import EncodedCases
from coachable.data.identity import hashes
from coachable.data.new_cases import many_inputs
from coachable.scoring.spend import stop_by_price

INPUTS = 4


@dataclass(frozen=True)
class Task:
    joint: np.ndarray
    prices: dict[tuple[int, ...], float]
    """By the tests that come together."""

    def frame(self, cells):
        inputs, classes, *tests = np.unravel_index(cells, self.joint.shape)
        columns = {f"t{index}": np.array(["no", "yes"])[said] for index, said in enumerate(tests)}
        return pd.DataFrame({"x0": inputs % 2, "x1": inputs // 2, **columns, "label": np.array(list("abcd"))[classes]})

    def data(self, rows, seed=0):
        frame = self.frame(np.random.default_rng(seed).choice(self.joint.size, rows, p=self.joint.ravel()))
        describe = {name: {"reliability": 1} for name in frame.columns[2:-1]}
        panels = {}
        for tests, price in self.prices.items():
            if len(tests) == 1:
                describe[f"t{tests[0]}"]["cost"] = price
            else:
                panels[f"panel {tests[0]}"] = {"concepts": [f"t{test}" for test in tests], "cost": price}
        return coachable.read_table(frame, input="x*", target="label", describe=describe, panels=panels)

    def best_cost(self, mistake_cost):
        @cache
        def cost(asked):
            """Of going on from each input and answers to these questions, times their probability."""
            tests = {test + 2 for question in asked for test in question}
            table = self.joint.sum(tuple(set(range(2, self.joint.ndim)) - tests), keepdims=True)
            mass = table.sum(1, keepdims=True)
            best = mistake_cost * (mass - table.max(1, keepdims=True))
            for question in self.prices.keys() - asked:
                later = cost(asked | {question}).sum(tuple(test + 2 for test in question), keepdims=True)
                best = np.minimum(best, self.prices[question] * mass + later)
            return best

        return float(cost(frozenset()).sum())

    def model_costs(self, model, mistake_costs):
        """Exactly: every possible case is asked about, and counts by its probability."""
        frame, schema = self.frame(np.arange(self.joint.size)), model.schema
        features = model.encoder.features(many_inputs(frame, model.layout, None)[1])
        answers = np.hstack([[own.encode(said) for said in frame[own.name]] for own in schema.concepts])
        truth = np.array([schema.target.position(label) for label in frame.label])
        cases = EncodedCases(features, hashes(map(str, frame.index)), answers.astype(np.float32), truth)
        ended = stop_by_price(model.belief(None), None, cases, mistake_costs)
        return self.joint.ravel() @ (ended.spend + np.array(mistake_costs) * (ended.labels != truth[:, None]))


def _joint(prior, positive):
    """From P(input, class) and, for each test, P(yes | input, class)."""
    joint = prior / prior.sum()
    for own in positive:
        own = np.broadcast_to(own, prior.shape)
        joint = joint[..., None] * np.stack([1 - own, own], 2).reshape(*prior.shape, *[1] * (joint.ndim - 2), 2)
    return joint


def task(kind, seed):
    rng, classes = np.random.default_rng(seed), 3 if kind == "three classes" else 2
    prior = rng.dirichlet([4] * classes, INPUTS) * ([1, 0.1] if kind == "rare class" else 1)
    right = rng.uniform(0.65, 0.95, 5)
    prices = {(test,): round(float(rng.uniform(0.5, 1.5) * 12 * (own - 0.55)), 1) for test, own in enumerate(right)}
    positive = [
        np.where(np.arange(classes) == 1 + test % (classes - 1), own, 1 - own) for test, own in enumerate(right)
    ]
    if kind == "input chooses the test":
        positive = [np.where(np.arange(INPUTS)[:, None] % 2 == test % 2, own, 0.5) for test, own in enumerate(positive)]
    joint = _joint(prior, positive)
    if kind in ("parity", "copy"):  # The last two tests are coin flips that differ in class b, or are the same test.
        differ = 1 - np.eye(2)
        pair = np.stack([0.95 - 0.9 * differ, 0.05 + 0.9 * differ]) / 2
        pair = pair if kind == "parity" else np.stack([np.diag([0.85, 0.15]), np.diag([0.15, 0.85])])
        joint = _joint(prior, positive[:3])[..., None, None] * pair.reshape(2, 1, 1, 1, 2, 2)
    if kind == "panel":
        prices = {
            (0, 1, 2): round(0.6 * sum(prices[test,] for test in range(3)), 1),
            (3,): prices[3,],
            (4,): prices[4,],
        }
    return Task(joint, prices)


KINDS = ("independent", "rare class", "three classes", "panel", "parity", "copy", "input chooses the test")
