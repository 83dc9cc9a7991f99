"""Tables whose target is no linear function of the measurements."""

import itertools
from functools import cache

import numpy as np
import pytest
import torch
from coachable.learning.splines import forward_selection
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.metrics import root_mean_squared_error

import coachable
from benchmarks import generated
from tests.builders import QUICK

pytestmark = pytest.mark.brief_fitting

SIZES = (700, 150, 1000)


@cache
def trained(task):
    frame = generated.non_linear(task, 0, SIZES)
    data = coachable.read_table(frame, input="x*", target="y", split="split")
    model = coachable.train(data, coachable.Settings(**QUICK | {"cloning_epochs": 0}))
    return model, frame[frame.split != "test"], frame[frame.split == "test"]


def by_forest(forest, seen, test):
    return forest(30, random_state=0).fit(seen.filter(like="x"), seen.y).predict(test.filter(like="x"))


@pytest.mark.parametrize("task", ["thresholds", "skewed"])
def test_a_class_keeps_up_with_a_random_forest(task):
    model, seen, test = trained(task)
    ours = np.mean([int(found.label) for found in model.predict(test)] == test.y)
    assert ours > np.mean(by_forest(RandomForestClassifier, seen, test) == test.y) - 0.01
    evaluation = coachable.evaluate(model, policies=["random"], questions=0)
    assert evaluation.linear < evaluation.curves["random"][0] - 0.03


def test_a_number_beats_a_random_forest_and_its_interval_holds_after_saving(tmp_path):
    model, seen, test = trained("curved")
    model.save(tmp_path)
    predictions = coachable.load(tmp_path).predict(test)
    ours, (low, high) = [found.label for found in predictions], np.array([found.interval for found in predictions]).T
    forest = by_forest(RandomForestRegressor, seen, test)
    assert root_mean_squared_error(test.y, ours) < 0.8 * root_mean_squared_error(test.y, forest)
    assert 0.84 < np.mean((low < test.y) & (test.y < high)) < 0.96


def test_onnx_can_express_a_probe_with_splines():
    model = trained("curved")[0]
    probe, features = model.fitted.joint.probes.target, torch.tensor(model.encode(model.split("val")).features)

    class Graph(torch.nn.Module):
        def forward(self, features):
            return probe(features)

    (exported,) = torch.onnx.export(Graph().eval(), (features,), dynamo=True, verbose=False)(features)
    assert probe.splines and torch.allclose(exported, probe(features), atol=1e-4)


def test_a_linear_table_gets_no_splines():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(sum(SIZES), 8))
    frame = generated.table(inputs, inputs[:, :2] > 0, inputs.sum(1) + rng.normal(size=len(inputs)), SIZES)
    data = coachable.read_table(frame, input="x*", target="y", split="split")
    assert coachable.train(data, coachable.Settings(**QUICK)).fitted.joint.probes.target.splines is None


@pytest.mark.parametrize("seed", range(3))
def test_the_first_step_is_the_best_of_all_least_squares_fits(seed):
    rng = np.random.default_rng(seed)
    inputs = rng.normal(size=(300, 4))
    ramps = np.c_[np.ones(300), inputs.clip(0, 1), (inputs + 1).clip(0, 1)]
    target = ramps[:, 1 + seed] * ramps[:, 8] + 0.05 * rng.normal(size=300)
    target = (target - target.mean()) / target.std()

    def explained(pair):
        columns = np.c_[inputs, ramps[:, pair].prod(1)]
        return LinearRegression().fit(columns, target).score(columns, target)

    tensors = (torch.tensor(part).float() for part in (inputs, ramps, target[:, None]))
    first = forward_selection(*tensors, [0, 1, 2, 3, 4])[0]
    assert first == max(itertools.product(range(5), range(9)), key=explained) == (1 + seed, 8)
