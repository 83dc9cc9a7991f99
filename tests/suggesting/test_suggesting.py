"""Suggestions, against tasks whose hidden concept is known."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from sklearn import linear_model
from sklearn.metrics import roc_auc_score

import coachable
from coachable.suggesting import ridge
from coachable.suggesting.suggest import suggest
from tests.builders import QUICK
from tests.report.pages import Page
from tests.suggesting.tasks import COMPLETE, HIDDEN, KNOWN, task, trained
from tests.tiny_bert import write_bert


@cache
def suggested(name, rated=600, model="intcem"):
    frame, hidden = task(HIDDEN[name], 900)
    frame.loc[rated:, KNOWN] = None
    return suggest(trained(frame[:600], {"model": model})), frame, hidden


@given(st.integers(0, 999), st.integers(1, 30))
@settings(max_examples=10)
def test_the_ridge_regression_is_scikit_learns_at_its_best_penalty(seed, columns):
    rng = np.random.default_rng(seed)
    inputs, groups = rng.normal(size=(60, columns)), rng.integers(20, size=60)
    inputs, target = inputs - inputs.mean(0), inputs[:, 0] + rng.normal(size=60)
    fit, out_of_fold = ridge.Ridge(inputs, groups).fit(target[:, None])
    expected, centred = {}, target - target.mean()
    for penalty in ridge._PENALTIES * np.square(inputs).sum(0).mean():
        expected[penalty] = np.empty(60)
        for fold in ridge.folds_of(groups):
            assert not set(groups[fold]) & set(groups[~fold])
            other = linear_model.Ridge(penalty, fit_intercept=False).fit(inputs[~fold], centred[~fold])
            expected[penalty][fold] = other.predict(inputs[fold]) + target.mean()
    best = min(expected, key=lambda penalty: np.square(expected[penalty] - target).sum())
    assert out_of_fold[:, 0] == pytest.approx(expected[best])
    assert fit(inputs)[:, 0] == pytest.approx(linear_model.Ridge(best).fit(inputs, target).predict(inputs))


@pytest.mark.parametrize(("name", "rated"), [("and", 600), ("xor", 600), ("product", 600), ("classes", 60)])
def test_the_hidden_concept_is_found_once(name, rated):
    (found, *others), frame, hidden = suggested(name, rated)
    assert not others or rated < 600
    assert abs(roc_auc_score(hidden[600:], found.score(frame[600:])) - 0.5) > (0.4 if rated == 600 else 0.3)
    assert found.gain > 0.2 and not found.shortcuts
    assert (found.after < found.before) == (name == "product") == (found.classes == ())
    assert found.depends_on == "a" or name not in ("xor", "product")


def test_a_pair_has_the_same_ratings_and_differs_in_the_hidden_concept():
    (found,), frame, hidden = suggested("and")
    training = found.model.split("train")
    row_of = dict(zip(training.ids, training.table.positions, strict=True))
    assert found.classes == (found.pairs[0].high.label, found.pairs[0].low.label) and len(found.pairs) == 4
    for pair in found.pairs:
        low, high = row_of[pair.low.id], row_of[pair.high.id]
        assert list(frame.loc[low, KNOWN]) == list(frame.loc[high, KNOWN]) and not pair.differs
        assert hidden[low] != hidden[high]
        assert found.score(frame.iloc[[low, high]]) == pytest.approx([pair.low.score, pair.high.score], abs=1e-4)
    assert 10 < hidden[[row_of[id] for id in found.to_rate[:40]]].sum() < 35


@pytest.mark.parametrize(("name", "rated"), [("parity", 600), ("noisy", 600), ("number", 600), ("and", 60)])
def test_nothing_is_suggested_where_the_concepts_suffice_or_the_rest_is_noise(name, rated):
    frame = task(COMPLETE[name])[0]
    frame.loc[rated:, KNOWN] = None
    found = suggest(trained(frame))
    assert found == [] and "no suggestion" in str(found)


def test_the_repeated_rows_of_a_patient_make_no_suggestion():
    frame = task(COMPLETE["noisy"], 100, columns=80)[0].rename_axis("patient").reset_index()
    frame = frame.loc[frame.index.repeat(6)].assign(x0=np.arange(600) % 7)
    assert suggest(trained(frame, group="patient")) == []


def test_the_gain_is_measured_on_all_cases_that_the_features_were_not_learnt_from():
    model = suggested("and")[0][0].model
    training, validation = (len(model.split(name)) for name in ("train", "val"))
    for seen in (100, training):
        found = suggest(replace(model, records=replace(model.records, is_seen=np.arange(training) < seen)))
        assert f"on {training - seen + validation} held-out cases" in found.summary


def test_a_search_on_few_cases_says_that_they_are_too_few():
    assert "too few" in suggest(trained(task(COMPLETE["and"], 30)[0])).summary


def test_too_few_ratings_are_refused_with_the_remedy():
    frame = task(HIDDEN["and"], 200)[0]
    frame.loc[18:, KNOWN] = None
    with pytest.raises(coachable.InputError, match=r"needs 20 rated cases.*--rate"):
        suggest(trained(frame))


def test_latent_units_are_shown_with_pairs_at_their_own_ends():
    found = suggested("sum", model="latent-cbm")[0]
    assert found.latent_units and not suggested("and")[0].latent_units
    model, unit = found[0].model, found.latent_units[0]
    latent = model.encode(model.split("test")).encoding(model.network).latent[:, int(unit.title.split()[-1]) - 1]
    assert np.corrcoef(unit.score(model.split("test")), latent)[0, 1] == pytest.approx(1)
    assert all(pair.low.score < pair.high.score for pair in unit.pairs) and unit.title in str(found)


def test_a_direction_that_follows_the_site_is_called_a_shortcut_in_text_json_and_the_page(tmp_path, cli):
    frame, hidden = task(HIDDEN["and"])
    frame = frame.assign(site=np.array(["north", "south"])[hidden]).replace("class 1", "<i>ill</i>")
    frame.to_csv(tmp_path / "table.csv", index=False)
    trained(tmp_path / "table.csv").save(tmp_path / "model")
    assert "may be a shortcut" in cli("suggest", tmp_path / "model", "--out", tmp_path / "page.html").out
    (found,) = json.loads(cli("suggest", tmp_path / "model", "--json").out)["suggestions"]
    assert found["shortcuts"] == ["site"] and set(found["classes"]) == {"class 0", "<i>ill</i>"}
    page = Page((tmp_path / "page.html").read_text("utf-8"))
    assert "may be a shortcut" in page.text() and "shows training cases" in page.text()
    assert "<i>ill" not in page.html and tmp_path.name not in page.html


@pytest.mark.parametrize("place", ["border", "centre"])
def test_a_mark_at_the_border_is_called_a_shortcut_and_one_in_the_centre_is_not(place, tmp_path):
    rng, rows = np.random.default_rng(0), []
    for row in range(240):
        pixels, (hue, mark) = rng.integers(60, size=(16, 16, 3)), rng.integers(2, size=2)
        pixels[4:8, 4:12, hue] = 255
        pixels[(slice(2), slice(None), 2) if place == "border" else (slice(8, 12), slice(4, 12), 2)] += 190 * mark
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / f"{row}.png")
        rows.append((f"{row}.png", ("red", "green")[hue], "abcd"[2 * hue + mark], "AB"[mark], "AB"[row % 2]))
    pd.DataFrame(rows, columns=["image", "hue", "label", "site", "day"]).to_csv(tmp_path / "table.csv", index=False)
    data = coachable.read_table(tmp_path / "table.csv", input="image", images=tmp_path, target="label", concepts="hue")
    found = suggest(
        coachable.train(data, coachable.Settings(**QUICK, evidence=False, backbone="small-cnn", image_size=16))
    )[0]
    assert set(found.shortcuts) == {"site", *["the picture's border"] * (place == "border")}
    assert found.pairs[0].high.maps[0].picture.startswith("data:image/")


def test_a_text_beside_measurements_gets_passages_and_columns(tmp_path):
    frame, hidden = task(HIDDEN["and"], 300, columns=4)
    frame["note"] = [f"the the. food {('bad', 'good')[own]}. was {row}" for row, own in enumerate(hidden)]
    data = coachable.read_table(frame, input=["note", "x0", "x1"], target="y", concepts=KNOWN)
    found = suggest(
        coachable.train(data, coachable.Settings(**QUICK, evidence=False, backbone=str(write_bert(tmp_path))))
    )[0]
    assert abs(roc_auc_score(hidden, found.score(frame)) - 0.5) > 0.4
    for pair in found.pairs:
        passages, columns = zip(pair.low.maps, pair.high.maps, strict=True)
        assert any("food" in own.peak for own in passages)
        assert {name for own in columns for name, _ in own.parts} <= {"x0", "x1"}
