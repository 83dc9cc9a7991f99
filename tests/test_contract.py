"""What must hold for every policy, on models that cover each pair of variant, concept kinds and target kind."""

from itertools import combinations, product

import numpy as np
import pytest
import torch

import coachable
from coachable.asking import policies
from coachable.belief.answers import Answers
from coachable.scoring.trace import trace
from coachable.settings import MODELS
from tests.builders import QUICK, TARGETS, toy_data, toy_frame

VARIANTS = {name: {"model": name} for name in MODELS} | {
    "intcem-mlp-latent": {"head_layers": (8,), "latent_units": 3, "start_mask": "growing", "wrong_answers": 0.2},
    "intervention-aware-latent": {"model": "latent-cbm", "objective": "intervention-aware", "answer_rate": 0.25},
}
KINDS = {"discrete": ["weight"], "all five": []}
DESIGN = [
    (variant, list(KINDS)[(i + j) % 2], target)
    for i, variant in enumerate(VARIANTS)
    for j, target in enumerate(TARGETS)
]


@pytest.fixture(scope="module", params=DESIGN, ids="-".join)
def trained(request):
    variant, kinds, target = request.param
    frame = toy_frame(160).astype(object)
    for seed, column in enumerate(["round", "colour", "marks::dots", "grade", "weight"]):
        frame.loc[np.random.default_rng(seed).random(len(frame)) < 0.15, column] = None
    data = toy_data(target, frame, ignore=KINDS[kinds])
    model = coachable.train(data, coachable.Settings(**QUICK | VARIANTS[variant]))
    return model, data, model.encode(data.test)


def traces(model, encoded, evidence=True):
    found = {name: model.policy(name) for name in model.policies}
    return {name: trace(model.network, model.belief(0.9, evidence), p, encoded) for name, p in found.items()}


def test_the_design_covers_every_pair():
    factors = VARIANTS, KINDS, TARGETS
    for i, j in combinations(range(len(factors)), 2):
        assert {(row[i], row[j]) for row in DESIGN} == set(product(factors[i], factors[j]))


def test_a_rows_result_does_not_depend_on_its_batch(trained):
    model, _, encoded = trained
    rows = np.array([7, 2])
    apart = traces(model, encoded.take(rows))
    for name, together in traces(model, encoded).items():
        np.testing.assert_allclose(apart[name].decision_values, together.decision_values[rows], atol=1e-4, err_msg=name)


@pytest.mark.parametrize("evidence", [True, False])
def test_each_concept_is_asked_once_and_all_policies_end_alike(trained, evidence):
    model, _, encoded = trained
    results = traces(model, encoded, evidence)
    for name, traced in results.items():
        assert (np.sort(traced.order, 1) == np.arange(len(model.schema.concepts))).all(), name
        np.testing.assert_allclose(traced.decision_values[:, -1], results["random"].decision_values[:, -1], atol=1e-4)
        np.testing.assert_allclose(traced.confidence[:, -1], results["random"].confidence[:, -1], atol=1e-4)


def test_saving_and_loading_changes_nothing(trained, tmp_path):
    model, data, _ = trained
    model.save(tmp_path / "model")
    loaded = coachable.load(tmp_path / "model")
    before, after = (coachable.evaluate(m, data.test, policies="all", wrong=0.2, draws=1) for m in (model, loaded))
    assert after.to_dict() == before.to_dict()
    assert loaded.predict(data.test) == model.predict(data.test)


def test_only_an_oracle_sees_labels(trained):
    model, _, encoded = trained
    other = encoded.take(np.roll(np.arange(len(encoded)), 1))
    relabelled = type(encoded)(encoded.features, encoded.seeds, encoded.answers, other.target)
    reanswered = type(encoded)(encoded.features, encoded.seeds, other.answers, other.target)
    usual, without_target, without_either = (traces(model, t) for t in (encoded, relabelled, reanswered))
    for name in set(model.policies) - {"skyline"}:
        np.testing.assert_array_equal(usual[name].order, without_target[name].order, err_msg=name)
        np.testing.assert_array_equal(usual[name].order[:, 0], without_either[name].order[:, 0], err_msg=name)
    if model.network.predicts_concepts:
        assert (usual["skyline"].order != without_either["skyline"].order).any()


def test_skylines_first_pick_equals_brute_force(trained):
    model, _, encoded = trained
    network, labels, target = model.network, Answers.of(encoded.answers), torch.tensor(encoded.target)
    encoding, merits = encoded.encoding(network), []
    for span in model.schema.spans:
        known = torch.zeros_like(labels.known)
        known[:, span] = labels.known[:, span]
        outputs = network.head(encoding.vectors(encoding.shift(labels.values, known)), encoding.latent)
        numeric = model.schema.target.is_numeric
        merits.append(-(outputs[:, 0] - target).abs() if numeric else outputs.softmax(1)[range(len(target)), target])
    merits = torch.stack(merits, 1)
    picks = trace(network, model.belief(evidence=False), policies.skyline, encoded, 1).order[:, 0]
    torch.testing.assert_close(merits[range(len(picks)), picks], merits.amax(1))


def test_a_case_follows_the_same_course_as_a_curve(trained):
    model, data, encoded = trained
    row = int(np.isfinite(encoded.answers).all(1).argmax())
    cells = {name: column.cells()[row] for name, column in data.test.table.columns.items()}
    cells["marks"] = [mark for mark in ("dots", "stripes") if cells[f"marks::{mark}"] == "1"]
    target, default = model.schema.target, model.default_policy()
    evaluation = coachable.evaluate(model, data.test, policies=list({default, "random"}), reliability=0.9, draws=1)
    for policy, name in ((None, default), ("random", "random")):
        case = model.open({column: cells[column] for column in model.layout.input}, reliability=0.9)
        traced = evaluation.traces[name]
        for step, position in enumerate(traced.order[row], 1):
            concept = case.next_question(policy).concept
            assert concept == model.schema.names[position], name
            prediction = case.answer(concept, cells[concept])
            if target.is_numeric:
                amount = traced.decision_values[row, step] * target.std + target.mean
                assert prediction.label == pytest.approx(amount, abs=1e-4)
            else:
                assert prediction.probability == pytest.approx(traced.confidence[row, step], abs=1e-4)
        assert case.next_question(policy) is None


def test_a_policy_without_meaning_is_refused_with_the_reason(trained):
    model, data, _ = trained
    assert {"random", "skyline"} <= set(model.policies)
    for name in set(policies.NAMES) - set(model.policies):
        with pytest.raises(coachable.InputError, match=f"'{name}' does not apply to this model: .+ Use one of"):
            coachable.evaluate(model, data.test, policies=[name])
