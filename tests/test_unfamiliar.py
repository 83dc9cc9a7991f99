"""Inputs that are unlike the training data are flagged, asked about, and never decided on the network's word."""

import logging
from contextlib import closing
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image, ImageEnhance
from scipy.spatial.distance import mahalanobis

import coachable
from benchmarks import generated
from coachable.belief.novelty import familiarity, fit_novelty
from coachable.review.service import ReviewService
from tests.builders import QUICK, toy_frame, toy_model, write_pictures


def cases(sizes=(1500, 300, 2000), seed=0):
    """Two inputs give the class away, and six say nothing of it."""
    rng = np.random.default_rng(seed)
    bits = rng.integers(2, size=(sum(sizes), 2))
    inputs = np.hstack([5 * bits, np.zeros((len(bits), 6))]) + rng.normal(size=(len(bits), 8))
    return generated.table(inputs, bits, bits @ [1, 2], sizes)


def new_cases(**changes):
    return cases((0, 0, 400), seed=1).drop(columns="split").assign(**changes)


def other_lab():
    """An input that meant nothing is far off, and the two that mattered are swapped."""
    return new_cases(x0=lambda frame: 5 - frame.x0, x1=lambda frame: 5 - frame.x1, x2=lambda frame: frame.x2 + 10)


@cache
def trained():
    data = coachable.read_table(cases(), input="x*", target="y", split="split")
    settings = coachable.Settings(**QUICK)
    return coachable.train(data, settings, guarantee=coachable.Guarantee(max_error=0.1))


def test_false_alarms_are_rare_and_strange_inputs_are_flagged():
    assert 0 < coachable.evaluate(trained(), questions=0).unfamiliar < 0.015
    found = trained().predict(other_lab())
    assert all(
        prediction.unfamiliar and prediction.novelty > 1 and prediction.probability < 0.7 for prediction in found
    )
    assert "unlike the training data" in str(found[0])


def test_the_distance_is_mahalanobis_and_the_threshold_holds_on_new_cases():
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(30, 30)) + 4 * np.eye(30)
    train, val, new = (torch.tensor(rng.normal(size=(count, 30)) @ mixing).float() for count in (400, 20, 20_000))
    novelty = fit_novelty([range(10), range(10, 30)], train, val, is_fixed=True, is_pooled=False)
    expected = mahalanobis(new[0, :10], train[:, :10].mean(0), np.linalg.inv(np.cov(train[:, :10].T)))
    assert float(novelty.log_distances(new)[0, 0].exp()) == pytest.approx(expected, rel=0.02)
    assert 0.0005 < (novelty.scores(new) > 1).float().mean() < 0.02
    assert sum(tensor.numel() for tensor in novelty.named().values()) < 700  # Statistics, not cases.


def test_answers_recover_what_the_input_got_wrong():
    evaluation = coachable.evaluate(trained(), other_lab(), policies=["information"], reliability=1)
    start, _, end = evaluation.curves["information"]
    assert start < 0.05 and end > 0.99
    assert evaluation.drifted and "drifted" in evaluation.warnings[0] and "does not apply" in evaluation.caveat
    assert evaluation.stopping.wrong == 0 and evaluation.stopping.mean_questions > 1.9


@pytest.mark.parametrize("evidence", [True, False])
def test_no_threshold_decides_it_on_the_networks_word(evidence):
    state = trained().encode(coachable.evaluate(trained(), other_lab(), questions=0).experiment.trials[0].cases)
    assert (state.opened(trained().belief(1.0, evidence))[0].decision[1] < 0).all()
    assert trained().open(new_cases().iloc[0]).status == "decided"
    case = trained().open(other_lab().iloc[0])
    assert case.status == "open" and case.skip("c0") and case.skip("c1") and case.status == "referred"


def test_the_app_and_the_terminal_say_why_and_claim_no_guarantee(tmp_path, cli, monkeypatch):
    trained().save(tmp_path / "model")
    strange = other_lab().iloc[0]
    pd.concat([new_cases().head(1), other_lab().head(40)]).to_csv(tmp_path / "cases.csv", index=False)
    with closing(ReviewService(tmp_path / "model", tmp_path / "store")) as service:
        service.fill(tmp_path / "cases.csv")
        service.ranker.rank_some()
        assert "40 of 41 are unfamiliar" in service.ranker.drift
        assert service.queue.page("open", 40, 1)[0].number == 1 and service.look(1, "expert").advice.guaranteed
        before = service.look(2, "expert").advice
        for revision, name in enumerate(("c0", "c1")):
            after = service.answer(2, "expert", revision, name, str(int(strange[name])), override=True).advice
    assert (before.status, after.status, after.guaranteed) == ("ask", "enough", False)
    assert all("unlike the training data" in advice.text for advice in (before, after))
    monkeypatch.setattr("builtins.input", lambda _: "/quit")
    assert "unlike the training data" in cli("ask", tmp_path / "model", tmp_path / "cases.csv", "--case", "2").out


def test_a_batch_shows_a_change_that_single_cases_do_not(caplog):
    with caplog.at_level(logging.WARNING, "coachable"):
        trained().predict(new_cases())
        assert "drifted" not in caplog.text
        found = trained().predict(new_cases(x5=lambda frame: frame.x5 + 0.7))
    assert "drifted" in caplog.text and np.mean([prediction.unfamiliar for prediction in found]) < 0.03


def test_an_unfamiliar_number_gets_a_wide_interval():
    usual, strange = (
        toy_model("amount")[0].open(row.iloc[0]).prediction for row in (toy_frame(1), toy_frame(1).assign(x2=30))
    )
    assert strange.unfamiliar and not usual.unfamiliar
    assert np.ptp(strange.interval) > 1.3 * np.ptp(usual.interval)


def test_a_backbone_that_learns_is_watched_too(tmp_path):
    data = coachable.read_table(write_pictures(tmp_path, rows=400, size=16), input="image", target="label")
    coachable.train(data, coachable.Settings(**QUICK, backbone="small-cnn", image_size=16)).save(tmp_path / "model")
    model = coachable.load(tmp_path / "model")
    assert model.encoder.watched and all(
        model.open(Image.new("RGB", (16, 16), c)).prediction.unfamiliar for c in ("black", "white")
    )


@pytest.fixture
def frozen(tmp_path, untrained_timm):
    data = coachable.read_table(write_pictures(tmp_path, rows=400, size=32), input="image", target="label")
    settings = coachable.Settings(**QUICK, backbone="test_resnet.r160_in1k", image_size=32, skipped_features=0)
    coachable.train(data, settings).save(tmp_path / "model")
    return coachable.load(tmp_path / "model")


def test_a_frozen_backbones_first_layer_is_watched_with_its_first_stage(frozen):
    encoder, sources = frozen.encoder, frozen.split("test").inputs.sources
    assert encoder.stages[0] == [*range(encoder.stage_widths[0]), *range(encoder.width, encoder.total_width)]
    assert encoder.total_width > encoder.width == frozen.features(list(sources)).shape[1]
    flat = [ImageEnhance.Contrast(Image.open(source)).enhance(0.4) for source in sources]
    assert np.mean([prediction.unfamiliar for prediction in frozen.predict(flat)]) > 0.85


def test_every_usual_pattern_of_yes_no_inputs_is_fully_trusted():
    inputs = (torch.rand(1200, 2, generator=torch.Generator().manual_seed(0)) < 0.4).float()
    novelty = fit_novelty([[0, 1]], inputs[:1000], inputs[1000:], is_fixed=True, is_pooled=False)
    assert familiarity(novelty.scores(inputs)).min() > 0.999
