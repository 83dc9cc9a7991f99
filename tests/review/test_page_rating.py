"""docs/rating.md, step by step: its own config and commands, with the expert in a real browser."""

import shlex
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import expect

import coachable
from coachable.review.rating.service import RatingService
from coachable.review.web import server
from tests.builders import write_pictures
from tests.review.browsing import assert_accessible, press, settle
from tests.test_docs import ROOT, blocks, shell_commands

PAGE = ROOT / "docs/rating.md"
KEYS = {
    "apple": ["0", "1", "1", "n", "8"],
    "leaf": ["1", "2", "2", "1", "Enter", "9"],
    "lamp": ["1", "c", "3", "n", "7"],
}
"""For each class, up to the last concept's Enter."""
SAID = {
    "apple": ["no", "small", "small", "(none)", "8.0"],
    "leaf": ["yes", "coarse", "medium", "rods", "9.0"],
    "lamp": ["yes", "", "big", "(none)", "7.0"],
}


@pytest.fixture
def labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("coachable.inputs.images.Images.default_backbone", "none")
    table = pd.read_csv(write_pictures(tmp_path, rows=120, size=8))[["image", "label"]]
    table.to_csv("labels.csv", index=False)
    Path("names.toml").write_text(next(code for file, _, code in blocks(PAGE) if file == "names.toml"))
    return table.set_index("image").label


def shown_image(service, page):
    number = int(page.locator("#case-name").inner_text().removeprefix("Case "))
    return service.store.rows("SELECT id FROM cases WHERE number = ?", number)[0][0]


def test_the_how_to(labels, cli, visit, monkeypatch):
    rated = []

    def expert(service, *_):
        page = visit(service)
        for count in range(12 if service.split == "train" else 3):
            expect(page.locator("#progress-text")).to_contain_text(f"{count} ")
            expect(page.locator("#stage img")).to_be_visible()
            rated.append(image := shown_image(service, page))
            assert labels[image] not in page.content() and image not in page.content()
            if count == 0:
                assert_accessible(page)
                press(page, "ArrowDown", "ArrowDown", "ArrowDown", "ArrowDown", "ArrowDown", "Enter")
                expect(page.get_by_text("Answer this first")).to_be_visible()
                expect(page.locator(".guess:visible")).to_have_count(0)
            if count == 0 and service.split == "test":
                press(page, "g")
                expect(page.locator(".guess:visible").first).to_be_visible()
            press(page, *KEYS[labels[image]], "Enter", "Enter")
        if service.split == "train":
            press(page, "z")
            assert shown_image(service, page) == rated[-1]
            page.locator("#rows input[inputmode]").fill("12,5")
            settle(page)
            press(page, "Enter", "Enter")
            assert_accessible(page)
        page.close()

    monkeypatch.setattr(server, "run", lambda service, *_: isinstance(service, RatingService) and expert(service))
    results = {}
    for line in shell_commands(PAGE):
        verb, *arguments = shlex.split(line)[1:]
        if line.startswith("coachable") and not {"new-cells/", "textbook.csv"} & set(arguments):
            result = results.setdefault(arguments[-1], cli(verb, *arguments, *["--port", 0] * (verb == "serve")))
            assert result.status == 0, result.err

    typical = coachable.load("taught").gallery().typical["granularity"]
    assert {example.label for example in typical["no"]} == {"apple"} and typical["yes"]
    assert "knows no concept yet" in results["unrated"].err
    assert "knows no" not in results["taught"].err + results["retrained"].err
    table = pd.read_csv("rated.csv", index_col="image", dtype=str, keep_default_na=False).drop(columns="label")
    assert set(table.pop("rated by")) == {"", "ann"}
    expected = {image: SAID[labels[image]] for image in rated[:12]}
    expected[rated[11]] = [*expected[rated[11]][:4], "12.5"]
    assert table[table.granularity != ""].T.to_dict("list") == expected
    model = coachable.load("taught")
    assert set(rated[12:]) <= set(model.split("test").ids)
    leaf = model.predict(f"images/{labels.index[labels == 'leaf'][-1]}")[0]
    assert (leaf.concepts["granule_type"].value, leaf.concepts["inclusions"].value) == ("coarse", ("rods",))
