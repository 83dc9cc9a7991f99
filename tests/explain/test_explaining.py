"""Explanations, against rules that are known and against really giving the answers."""

import json
import shutil
from dataclasses import asdict, replace
from functools import cache
from itertools import combinations, permutations, product

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import coachable
from coachable.belief.decision import Costs
from coachable.explain import cards
from coachable.explain.counterfactual import Counterfactual
from coachable.explain.maps import FAITHFUL
from coachable.inputs.previews import Preview
from coachable.report.page import write_explanation
from tests.builders import QUICK, toy_data, toy_frame, toy_model, write_pictures
from tests.report.pages import Page
from tests.review.setups import ANSWERS, picture_folder, rewrite, toy_folder
from tests.tiny_bert import write_bert

LEARNING = QUICK | {"epochs": 30, "learning_rate": 5e-3}
BITS = ["a", "b", "c", "d"]


def bits_frame(rows, seed):
    """Four noisy yes/no concepts, and a fifth measurement that is no concept."""
    rng = np.random.default_rng(seed)
    bits = rng.integers(2, size=(rows, 5))
    frame = pd.DataFrame(4 * bits + rng.normal(size=bits.shape), columns=[f"x_{name}" for name in [*BITS, "hidden"]])
    frame[BITS] = np.array(["no", "yes"])[bits[:, :4]]
    targets = {"both": bits[:, 0] & bits[:, 1], "unnamed": bits[:, 4]}
    return frame.assign(**{name: np.array(["well", "ill"])[y] for name, y in targets.items()}).assign(
        amount=3 * bits[:, 0] - bits[:, 1] + rng.normal(0, 0.05, rows)
    )


@cache
def bits_model(target, seed=0):
    data = coachable.read_table(bits_frame(1000, seed), input="x_*", target=target, concepts=BITS)
    return coachable.train(data, coachable.Settings(**LEARNING))


def explanations(model, frame):
    return [model.open(row).explain() for _, row in frame.iterrows()]


@given(st.sampled_from(["label", "amount"]), st.integers(0, 99), st.sets(st.sampled_from(sorted(ANSWERS))))
@settings(max_examples=15)
def test_explaining_leaves_the_case_alone_and_hidden_guesses_stay_hidden(target, seed, answered):
    case = toy_model(target)[0].open(toy_frame(1, seed).iloc[0], reliability=0.9)
    for name in sorted(answered):
        case.answer(name, ANSWERS[name])
    before, found = case.prediction, case.explain()
    assert case.prediction == before
    assert case.explain().contributions == found.contributions
    hidden = json.dumps(asdict(cards.shown(found, hide_guesses=True)))
    assert {name for name in before.concepts if name in hidden} == answered


@pytest.mark.parametrize("target", ["both", "amount"])
def test_the_shares_are_the_exact_shapley_values(target):
    """The truth comes from really giving all 16 sets of answers, and the concepts are fair coins."""
    model, patterns = bits_model(target), list(product(["no", "yes"], repeat=4))

    def told(row, values):
        case = model.open(row)
        for name, value in zip(BITS, values, strict=True):
            case.answer(name, value, override=True)
        return case

    def score(prediction, explained):
        by_class = prediction.probabilities
        return by_class[explained.prediction.label] - by_class[explained.rival] if by_class else prediction.label

    for _, row in bits_frame(40, 4).drop_duplicates(["a", "b"]).iterrows():
        own = list(row[BITS])
        found = told(row, own).explain()
        scores = np.array([score(told(row, values).prediction, found) for values in patterns])
        agrees, exact = np.array(patterns) == own, np.zeros(4)
        for order in map(list, permutations(range(4))):
            exact[order] += np.diff([scores[agrees[:, order[:size]].all(1)].mean() for size in range(5)]) / 24
        tolerance = 0.04 * np.ptp(scores)
        assert [found.contributions[name] for name in BITS] == pytest.approx(exact, abs=tolerance)
        assert found.unexplained == pytest.approx(scores.mean(), abs=tolerance)
        assert np.abs(exact).max() > 2 * tolerance


def test_it_leads_with_the_reasons_and_captions_a_map_with_what_was_said():
    case = bits_model("both").open({f"x_{name}": 4 for name in [*BITS, "hidden"]})
    first = str(case.explain()).splitlines()[0]
    assert first in {f"ill, mainly because {x} is “yes” and {y} is “yes”." for x, y in ("ab", "ba")}
    case.answer("a", "no", override=True)
    found = case.explain()
    assert "because a is “no”" in found.to_dict()["summary"] and found.summary.startswith("well, mainly")
    for text in (str(found), found._repr_html_()):
        assert "a: first guessed yes; you said no" in text
        assert "c: guessed" not in text


def test_a_label_that_is_given_to_be_safe_says_so_with_its_threshold():
    """Missing "ill" costs 19 false alarms, so the threshold is 1 / (1 + 19)."""
    model = bits_model("both")
    table = torch.tensor([[0.0, 19], [1, 0]] if model.schema.target.values[0] == "ill" else [[0.0, 1], [19, 0]])
    model = replace(model, fitted=replace(model.fitted, costs=Costs(table, torch.zeros(2), torch.zeros(5))))
    cases = (model.open({f"x_{name}": 4 for name in [*BITS, "hidden"]} | {"x_a": x}) for x in np.arange(0, 3, 0.1))
    found = next(case for case in cases if 0.05 < case.prediction.probabilities["ill"] < 0.5).explain()
    assert found.threshold == pytest.approx(0.05, rel=0.01)
    assert found.summary.startswith("ill, to be safe.") and "from a probability of 5% on" in found.summary
    assert "well is ahead of ill by" in str(found) and "by -" not in str(found)


def test_a_change_that_confirms_a_guess_and_similar_cases_of_another_class_are_called_so():
    found = bits_model("both").open({f"x_{name}": 4 for name in [*BITS, "hidden"]}).explain(similar=3)
    found = replace(found, counterfactual=Counterfactual({"a": "no", "b": "yes"}, "well", 0.9), overrides=None)
    assert "confirmed that b is “yes” (so far only a guess), and said that a is “no” (not “yes”)." in str(found)
    assert "not ill" not in str(found)
    others = [replace(example, label="well") for example in found.similar[1:]]
    assert "2 of the 3 are not ill" in str(replace(found, similar=[found.similar[0], *others]))


def test_irrelevant_concepts_get_next_to_no_share():
    found = explanations(bits_model("both"), bits_frame(40, 1))
    mean = pd.DataFrame(own.contributions for own in found).abs().mean()
    assert max(mean.c, mean.d) < 0.05 * min(mean.a, mean.b)
    assert np.median([own.unexplained_share for own in found]) < 0.2


def test_the_shares_of_a_sum_are_its_terms():
    frame = bits_frame(30, 1)
    found = pd.DataFrame(own.contributions for own in explanations(bits_model("amount"), frame))
    for name, weight in zip(BITS, (3, -1, 0, 0), strict=True):
        assert np.median(np.abs(found[name] - weight * ((frame[name] == "yes") - 0.5))) < 0.15


def test_a_label_that_no_concept_bears_on_is_called_unexplained():
    found = explanations(bits_model("unnamed"), bits_frame(20, 1))
    assert np.median([own.unexplained_share for own in found]) > 0.8
    assert sum("not explained by the concepts" in " ".join(own.warnings) for own in found) >= 18


@pytest.mark.parametrize("options", [{}, {"reliability": 0.85}, {"evidence": False}])
def test_a_counterfactual_really_gives_its_label(options):
    flipped = 0
    for row, (_, measurements) in enumerate(toy_frame(25, seed=3).iterrows()):
        case = toy_model()[0].open(measurements, **options)
        if row % 2:
            case.answer("colour", "red")
        label, found = case.prediction.label, case.explain().counterfactual
        for name, value in found.answers.items() if found else ():
            case.answer(name, value)
        if found:
            assert (case.prediction.label, case.prediction.probability) == (found.label, found.probability)
            flipped += found.label != label
    assert flipped >= 20


def test_no_fewer_answers_give_another_label_and_overrides_move_the_surest_cases():
    model, kinds = bits_model("both", seed=2), set()

    def label_after(row, answers, override):
        case = model.open(row)
        for name, value in answers:
            case.answer(name, value, override=override)
        return case.prediction.label

    for _, row in bits_frame(16, 2).iterrows():
        explanation = model.open(row).explain()
        found, override = explanation.counterfactual or explanation.overrides, explanation.counterfactual is None
        assert ("override" in cards.shown(explanation).change) == override
        assert label_after(row, found.answers.items(), override) == found.label != explanation.prediction.label
        kinds.add((override, len(found.answers)))
        for names in combinations(BITS, len(found.answers) - 1):
            for values in product(["no", "yes"], repeat=len(names)):
                assert label_after(row, zip(names, values, strict=True), override) == explanation.prediction.label
    assert kinds >= {(False, 1), (True, 1), (True, 2)}


def test_a_concepts_hottest_column_is_its_own_measurement():
    found = [own.maps[0] for own in explanations(bits_model("both"), bits_frame(20, 1))]
    for name in BITS:
        assert sum(own.parts[own.heat[name].argmax()] == f"x_{name}" for own in found) >= 18


def test_a_concepts_hottest_passage_is_the_one_that_speaks_of_it(tmp_path):
    rng = np.random.default_rng(0)
    food = rng.choice(["good", "bad"], 300)
    sentences = [
        rng.permutation([f"food {word} {word} {word}. ", "the the. ", "very very. ", "was was. "]) for word in food
    ]
    texts = [f"{''.join(own)}{row}" for row, own in enumerate(sentences)]
    frame = pd.DataFrame({"review": texts, "food": food, "stars": np.where(rng.random(300) < 0.8, food, "fair")})
    chosen = coachable.Settings(**LEARNING, backbone=str(write_bert(tmp_path)))
    model = coachable.train(coachable.read_table(frame, input="review", target="stars"), chosen)
    found = [model.open(text).explain().maps[0] for text in texts[:10]]
    assert all("".join(own.parts) == text for own, text in zip(found, texts, strict=False))
    assert sum("food" in own.parts[own.heat["food"].argmax()] for own in found) >= 9
    write_explanation(model.open(texts[0]).explain(), tmp_path / "why.html", "0", Preview(text=texts[0]))
    assert (tmp_path / "why.html").read_text("utf-8").count("very very.") == 1


def test_a_map_peaks_at_the_mark_and_goes_back_through_the_crop(tmp_path):
    """The pictures are twice as wide as high, so the model sees their middle half."""
    rng, rows = np.random.default_rng(0), []
    for row in range(300):
        pixels, (top, left), hue = rng.integers(60, size=(32, 64, 3)), rng.integers(2, size=2), row % 2
        pixels[4 + 16 * top : 12 + 16 * top, 20 + 16 * left : 28 + 16 * left, hue] = 255
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / f"{row}.png")
        rows.append((f"{row}.png", ("red", "green")[hue], "abc"[hue + (row % 5 == 0)], top, left))
    frame = pd.DataFrame(rows, columns=["image", "hue", "label", "top", "left"])
    data = coachable.read_table(frame, input="image", images=tmp_path, target="label", concepts="hue")
    settings = coachable.Settings(**LEARNING | {"epochs": 12}, backbone="small-cnn", image_size=16, whole_picture=False)
    model, hits = coachable.train(data, settings), 0
    for case in frame.head(12).itertuples():
        (found,) = model.open(tmp_path / case.image).explain().maps
        heat = found.heat["hue"]
        hits += tuple(2 * np.array(np.unravel_index(heat.argmax(), heat.shape)) // len(heat)) == (case.top, case.left)
    assert hits >= 11
    assert found.box == pytest.approx((0.25, 0, 0.75, 1), abs=0.02)
    assert f"{len(heat)} by {len(heat)} squares" in found.note


def test_a_map_that_failed_the_covering_check_is_not_shown(tmp_path, untrained_timm):
    data = coachable.read_table(write_pictures(tmp_path), input="image", images="images", target="label")
    coachable.train(data, coachable.Settings(**QUICK, image_size=64)).save(tmp_path / "model")
    document = json.loads((tmp_path / "model/model.json").read_text())
    assert document["choices"]["map_ratios"]["image"].keys() == {"hue", "bright"}
    document["choices"]["map_ratios"]["image"] = {"hue": FAITHFUL + 0.1, "bright": 1.05}
    (tmp_path / "model/model.json").write_text(json.dumps(document))
    (found,) = coachable.load(tmp_path / "model").open(tmp_path / "images/000.png").explain().maps
    assert found.heat.keys() == {"hue"}
    assert "no map of bright" in found.note


@pytest.mark.parametrize("name", ["blackbox", "cbm", "latent-cbm"])
def test_other_models_explain_what_they_can(name):
    model = coachable.train(
        toy_data("amount" if "latent" in name else "label"), coachable.Settings(**QUICK, model=name)
    )
    found = model.open(toy_frame(1).iloc[0]).explain()
    assert bool(found.contributions) == (name != "blackbox")
    assert (found.unexplained_share == 1) == (name == "blackbox")
    assert json.loads(json.dumps(found.to_dict()))["total"] == found.total


def test_examples_come_from_the_table_and_are_kept_only_on_request(tmp_path, caplog):
    model, table = coachable.load(picture_folder(tmp_path)), pd.read_csv(tmp_path / "table.csv", index_col="image")
    for value, examples in model.gallery().typical["hue"].items():
        assert [table.hue[example.id] for example in examples] == [value] * 3
        assert {example.id for example in examples} <= {*model.split("train").ids}
    picture = shutil.copy(tmp_path / "images/000.png", tmp_path / "new.png")
    assert [example.label for example in model.open(picture).explain(similar=3).similar] == ["apple"] * 3

    model.save(tmp_path / "bare")
    model.save(tmp_path / "full", keep_examples=True)
    shutil.rmtree(tmp_path / "images")
    assert "data:image" not in (tmp_path / "bare/model.json").read_text()
    assert coachable.load(tmp_path / "bare").open(picture).explain(similar=3).similar == []
    assert "no training examples to show" in caplog.text
    assert coachable.load(tmp_path / "full").gallery().typical == model.gallery().typical
    assert coachable.load(tmp_path / "full").open(picture).explain(similar=1).similar[0].label == "apple"
    with pytest.raises(coachable.InputError, match="not at hand"):
        coachable.load(tmp_path / "bare").save(tmp_path / "again", keep_examples=True)


def test_the_command_gives_text_json_and_a_page(tmp_path, cli):
    rewrite(toy_folder(tmp_path, rows=1), "round", "<i>round</i>")
    arguments = ["explain", tmp_path / "model", tmp_path / "table.csv", "--answer", "marks=dots;stripes"]
    case = coachable.load(tmp_path / "model").open(toy_frame(1, seed=5).iloc[0])
    case.answer("marks", ["dots", "stripes"])
    assert json.loads(cli(*arguments, "--json").out)["contributions"] == pytest.approx(case.explain().contributions)
    assert str(case.explain()) in cli(*arguments, "--out", tmp_path / "why.html").out
    page = Page((tmp_path / "why.html").read_text())
    assert "&lt;i&gt;round" in page.html
    assert "<i>round" not in page.html
    assert not [tag for tag, attributes in page.elements if tag == "script" or "//" in attributes.get("href", "")]
    assert "NAME=VALUE" in cli(*arguments, "--answer", "red").err
