"""The page as a whole: for every model and input, closed in itself, and with names that stay text."""

import io
import json
import re
import shutil
from dataclasses import replace

import matplotlib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import coachable
from coachable import report
from coachable.inputs.kinds import Arrays, Images, Texts
from coachable.inputs.previews import preview
from coachable.report.drawing import narrow, short
from coachable.settings import MODELS
from tests.builders import QUICK, TARGETS, toy_data, toy_frame, toy_model, write_pictures
from tests.report.pages import SECTIONS, Page, page_of

PLOTS = [getattr(report, name) for name in report.__all__ if name.startswith("plot_")]
NAMES = {"colour": "<script>x()</script>", "label": r"$\oops{$ <i>", "x0": "x<u>"}
VALUES = {"a": r"$\nope$", "b": '"><img src=x>', "c": "猫 & {{ 7*7 }}", "red": "</td><em>"}


def quickly(data, **settings):
    return coachable.train(data, coachable.Settings(**QUICK | settings))


@pytest.fixture
def blank_plots(monkeypatch):
    monkeypatch.setattr("coachable.report.page.as_svg", lambda figure: b"<svg/>")


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    frame = toy_frame().replace(VALUES).rename(columns=NAMES)
    data = coachable.read_table(frame, input="x*", target=NAMES["label"], ignore=["sick", "amount"])
    evaluation = coachable.evaluate(quickly(data), data.test, policies={r"$\own$ <s>": "learned"})
    return evaluation, page_of(evaluation, tmp_path_factory.mktemp("hostile"), "rendered")


def test_names_stay_text_on_the_page(hostile):
    _, page = hostile
    assert not {tag for tag, _ in page.elements} & {"script", "u", "em", "s"}
    assert NAMES["label"] in page.text("summary") and NAMES["colour"] in page.text("concepts")
    assert all(name in page.text("cases") for name in (NAMES["x0"], VALUES["a"], VALUES["b"], VALUES["c"]))
    drawn = {element.text for plot in page.plots for element in plot.iter("{http://www.w3.org/2000/svg}text")}
    assert {NAMES["colour"], f"True {NAMES['label']}", VALUES["a"], VALUES["b"], VALUES["c"], r"$\own$ <s>"} <= drawn


def test_the_page_refers_to_nothing_outside_itself(hostile):
    _, page = hostile
    assert len(page.plots) == len(PLOTS) + 1  # The picture of what speaks for a class has no public function.
    anchors = {f"#{attributes['id']}" for _, attributes in page.elements if "id" in attributes}
    for _, attributes in page.elements:
        assert attributes.get("src", "data:").startswith("data:") and attributes.get("href", "#cases") in anchors
    assert not re.search(r"url\(|@import|://|<link|<iframe|<object", page.html)
    for value in (value for plot in page.plots for element in plot.iter() for value in element.attrib.values()):
        assert "://" not in value and not re.search(r"url\((?!#)", value)


@pytest.mark.filterwarnings("ignore:Glyph")
def test_plots_leave_matplotlib_as_it_was_and_draw_names_as_text_later(hostile):
    before = dict(matplotlib.rcParams)
    for plot in PLOTS:
        figure = plot(hostile[0])
        assert figure.canvas.manager is None  # pyplot does not know it.
        assert Image.open(io.BytesIO(figure._repr_png_())).width > 500  # As formulas, these names would raise.
    assert dict(matplotlib.rcParams) == before


def test_an_evaluation_displays_in_a_notebook(hostile):
    evaluation = hostile[0]
    shown = Page(evaluation._repr_html_())
    assert {tag for tag, _ in shown.elements} <= {"div", "p", "table", "thead", "tbody", "tr", "th", "td", "span", "br"}
    assert shown.text() == " ".join(repr(evaluation).split())
    assert shown.html.count("$") == shown.html.count("<span>$</span>") > 0


COMBINATIONS = [(model, TARGETS[index % 3]) for index, model in enumerate(MODELS) if model != "blackbox"]


@pytest.mark.parametrize(("model", "target"), [*COMBINATIONS, *(("blackbox", target) for target in TARGETS)])
def test_every_model_gets_every_section_or_the_reason(model, target, tmp_path):
    frame = toy_frame(160).astype(object)
    frame.loc[::7, ["colour", "marks::dots", "weight"]] = None
    data = toy_data(target, frame)
    page = page_of(coachable.evaluate(quickly(data, model=model), data.val, draws=1), tmp_path)
    on_asking = (
        {"spend", "policies", "wrong-answers", "effects", "questions", "cases"} if model == "blackbox" else set()
    )
    on_classes = {"classes"} if target == "amount" else set()
    assert page.sections == [section for section in SECTIONS if section not in on_asking | on_classes]
    assert not re.search(r"\b(nan|None)\b", " ".join(map(page.text, page.sections)))
    for section in ("summary", "concepts", "leakage"):
        assert ("A black box" in page.text(section)) == (model == "blackbox")
    for section in ("stopping", "calibration"):
        assert ("is a number" in page.text(section)) == (target == "amount")


def test_a_plot_without_meaning_says_why():
    model, data = toy_model("amount")
    evaluation = coachable.evaluate(model, data.test, questions=0)
    for plot in (report.plot_calibration, report.plot_stopping, report.plot_questions, report.plot_spend):
        with pytest.raises(coachable.InputError, match="'amount' is a number|asked no questions"):
            plot(evaluation)


def test_only_the_models_own_rule_is_called_a_guarantee(tmp_path):
    data = toy_data(frame=toy_frame(900, noise=0.3))
    settings = coachable.Settings(**QUICK | {"epochs": 15, "learning_rate": 5e-3})
    model = coachable.train(data, settings, guarantee=coachable.Guarantee(max_error=0.2))

    def stopping(model, **options):
        return page_of(coachable.evaluate(model, data.test, draws=1, **options), tmp_path).text("stopping")

    ruled, noisy, plain = stopping(model), stopping(model, wrong=0.3), stopping(model, evidence=False)
    unruled = stopping(toy_model()[0])
    assert all("A threshold picked from them carries no guarantee" in text for text in (ruled, noisy, plain, unruled))
    assert "guarantees with 90% confidence that at most 20% of the decided cases are wrong" in ruled
    assert "does not apply" not in ruled
    assert f"it decides {coachable.evaluate(model, data.test).stopping.share_decided:.1%}" in ruled
    assert "The guarantee does not apply" in noisy
    assert "The guarantee does not apply" in plain and "guarantees" not in plain
    assert "--max-error" in unruled and "guarantees" not in unruled


@given(st.lists(st.text("abc", min_size=1, max_size=12), min_size=1, max_size=4), st.sampled_from(" _"))
def test_a_long_name_is_wrapped_and_no_word_is_broken(words, between):
    with narrow():
        lines = short(between.join(words)).split("\n")
    assert [word for line in lines for word in line.split(between) if word] == words and max(map(len, lines)) <= 21


def shown_pixels(inputs):
    return np.asarray(Page(f'<img src="{preview(inputs, 0).picture}">').pictures[0])


def test_a_16_bit_picture_keeps_its_shades(tmp_path):
    Image.fromarray(np.array([[1000, 1400, 3000]], dtype=np.uint16)).save(tmp_path / "deep.png")
    assert shown_pixels(Images([tmp_path / "deep.png"]))[0, :, 0].tolist() == [0, 51, 255]


@pytest.mark.parametrize(("shape", "shown"), [((4, 6), (4, 6)), ((3, 4, 6), (4, 6)), ((5, 4, 6), (8, 18))])
def test_an_array_that_is_shaped_like_a_picture_is_shown_as_one(shape, shown):
    assert shown_pixels(Arrays.of(np.random.default_rng(0).normal(size=(2, *shape)))).shape == (*shown, 3)


def test_a_vector_is_shown_by_its_first_values():
    shown = preview(Arrays.of(np.arange(50.0).reshape(2, 25)), 1)
    assert (shown.values[0], shown.note) == (("[0]", "25"), "And 15 more.")


def test_a_text_is_quoted_as_text_and_cut_short(tmp_path, monkeypatch):
    monkeypatch.setattr("coachable.explain.explainer.places_of", lambda *_: [])  # This model reads no text.
    model, data = toy_model()
    evaluation = coachable.evaluate(model, data.test, draws=1)
    cases = replace(data.test, inputs=Texts([f"<q>{name}</q> " + "so " * 300 for name in data.test.ids]))
    experiment = replace(evaluation.experiment, trials=(replace(evaluation.experiment.trials[0], cases=cases),))
    text = page_of(replace(evaluation, experiment=experiment), tmp_path, "skipped").text("cases")
    quoted = re.findall(r"<q>(\d+)</q> [so ]{500,600}… Case (\d+)", text)
    assert quoted and all(inside == case for inside, case in quoted)


def test_a_hundred_classes_fit_on_the_page(tmp_path):
    frame = toy_frame(800)
    data = toy_data(frame=frame.assign(label=[f"kind {rank // 8}" for rank in frame.amount.argsort().argsort()]))
    page = page_of(coachable.evaluate(quickly(data), data.test, policies=["learned"]), tmp_path, "rendered")
    assert "commonest confusions among the 100 classes" in page.text("confusions")
    assert page.text("cases").count("(true)") == page.text("cases").count("others") > 0
    assert len(page.html) < 550_000


def test_by_default_neither_the_page_nor_the_json_holds_a_case_or_a_path(cli, tmp_path, blank_plots):
    table, model, file = write_pictures(tmp_path), tmp_path / "model", tmp_path / "report.html"
    data = coachable.read_table(table, input="image", images=tmp_path / "images", target="label")
    quickly(data, backbone="small-cnn", image_size=8).save(model)
    texts = [cli("evaluate", model, table, "--policy", "ucp", "--json", "--report", file).out, file.read_text("utf-8")]
    for text in texts:
        assert "accuracy" in text and tmp_path.name not in text
        assert not re.search(r"\d{3}\.png|data:image/(png|jpeg)", text)

    new = shutil.copy(tmp_path / "images/000.png", tmp_path / "new.png")
    for options, cases in (([], 0), (["--similar", "2"], 2)):
        for text in (cli("explain", model, new, "--json", "--out", file, *options).out, file.read_text("utf-8")):
            assert len(set(re.findall(r"\d{3}\.png", text))) == cases and tmp_path.name not in text


def test_the_command_writes_a_report_with_the_cases_own_pictures(cli, tmp_path, blank_plots):
    table, model, file = write_pictures(tmp_path), tmp_path / "model", tmp_path / "new" / "report.html"
    data = coachable.read_table(table, input="image", images=tmp_path / "images", target="label")
    quickly(data, backbone="small-cnn", image_size=8).save(model)
    result = cli("evaluate", model, table, "--policy", "ucp", "--wrong", "0.25", "--json", "--report", file)
    page = Page(file.read_text(encoding="utf-8"))
    assert "ucp The concept that the model is least sure of" in page.text("policies")
    assert f"Questions ucp 0 {json.loads(result.out)['curves']['ucp'][0]:.1%}" in page.text("policies")
    assert "wrong 25% of the time" in page.text("summary") and "25% wrong" in page.text("wrong-answers")
    page = page_of(coachable.evaluate(coachable.load(model), table, policies=["ucp"]), tmp_path, "skipped")
    assert str(tmp_path) not in page.html and page.pictures
    for name, picture in zip(re.findall(r"Case (\d+\.png)", page.text("cases")), page.pictures, strict=True):
        np.testing.assert_array_equal(picture, Image.open(tmp_path / "images" / name))

    content = table.read_bytes()
    for destination, message in ((table, "must end in .html"), (tmp_path, "is a folder")):
        refused = cli("evaluate", model, "--report", destination)
        assert (refused.status, refused.out) == (2, "") and message in refused.err
    assert table.read_bytes() == content
