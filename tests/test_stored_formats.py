"""What an earlier release stored still opens, and gives the results that it gave then."""

import json
from pathlib import Path

import pytest

import coachable

STORED = Path(__file__).with_name("stored")


def results(model):
    cases = STORED / "cases.csv"
    found = [*model.predict(cases), *model.predict(cases, answers=cases, reliability=0.9)]
    evaluation = coachable.evaluate(model, cases, policies=["learned", "information", "cvi"])
    return {
        "labels": [prediction.label for prediction in found],
        "probabilities": [prediction.probability for prediction in found],
        "orders": [int(concept) for traced in evaluation.traces.values() for concept in traced.order.flat],
        "stopping": [evaluation.stopping.threshold, evaluation.stopping.mean_questions],
    }


def test_a_model_folder_of_version_1():
    expected = json.loads((STORED / "model-v1-results.json").read_text())
    assert results(coachable.load(STORED / "model-v1")) == {k: pytest.approx(v, abs=1e-4) for k, v in expected.items()}
