import runpy
from pathlib import Path

import pytest

import coachable
from coachable.nn import Bottleneck
from tests.builders import toy_data

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def evaluation_of(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda name: runpy.run_path(str(EXAMPLES / f"own_{name}.py"))["evaluation"]


def test_an_own_policy_chooses_the_order(evaluation_of):
    evaluation = evaluation_of("policy")
    assert evaluation.asked["mine"] != evaluation.asked["learned"]
    assert evaluation.curves["mine"][0] < evaluation.curves["mine"][-1] == evaluation.curves["learned"][-1]


def test_an_own_bottleneck_learns_and_is_saved(evaluation_of):
    evaluation = evaluation_of("bottleneck")
    assert evaluation.reliance.share == pytest.approx(0, abs=1e-4)
    assert evaluation.baseline < evaluation.curves["random"][0] < evaluation.curves["random"][-1]
    assert type(coachable.load("wine-model").network.bottleneck).__name__ == "Codebook"


def test_both_answers_settle_an_own_task(evaluation_of):
    start, _, end = evaluation_of("task").curves["random"]
    assert start < 0.9 and end > 0.99


def test_a_bottleneck_must_be_known_and_cannot_replace_a_built_in_one():
    with pytest.raises(coachable.InputError, match="Did you mean 'embedding'.+import the module"):
        coachable.train(toy_data(), coachable.Settings(bottleneck="embeding"))
    with pytest.raises(coachable.InputError, match="'logit' is a built-in bottleneck"):
        type("Mine", (Bottleneck,), {}, name="logit")
