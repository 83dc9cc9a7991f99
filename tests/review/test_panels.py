"""Concepts that come for one price are asked, stored and undone together."""

import io
import json

import pytest
from playwright.sync_api import expect

import coachable
from tests.review.browsing import assert_accessible, click, press, said
from tests.review.setups import Reviewer, toy_folder

PANEL = ["round", "colour", "marks", "grade", "weight"]


@pytest.fixture
def model(tmp_path):
    path = toy_folder(tmp_path, rows=1) / "model.json"
    document = json.loads(path.read_text())
    document["labels"]["panels"] = [{"name": "biopsy", "concepts": PANEL, "cost": 1}]
    path.write_text(json.dumps(document))
    return path.parent


def test_a_panel_is_stored_whole_or_not_at_all(model, serve, tmp_path):
    ann = Reviewer(serve(model, tmp_path / "table.csv"))
    assert ann.send(1, "panel", values={"round": "yes", "weight": "heavy"}).status_code == 422
    assert (ann.look(1)["revision"], sorted(ann.look(1)["question"]["together"])) == (0, sorted(PANEL))
    assert ann.answer(1, "grade", 2)["question"]["together"] == ["round", "colour", "marks", "weight"]


def test_the_page_asks_a_panel_as_one_form(model, open_desk, visit, tmp_path):
    page = visit(service := open_desk(model, tmp_path / "table.csv"))
    expect(page.locator("#question-text")).to_contain_text("Biopsy")
    press(page, "1", "c", "n", "3")
    click(page, "Send all")
    expect(page.locator(".rows li.picked")).to_contain_text("Answer this first")
    assert said(service, page) == {}
    assert_accessible(page)
    press(page, *"9.5", "Enter", "Enter")
    assert said(service, page) == {"round": "yes", "colour": None, "marks": [], "grade": "3", "weight": 9.5}
    press(page, "z")
    assert said(service, page) == {}


def test_the_terminal_predicts_again_only_after_the_whole_panel(model, cli, tmp_path, monkeypatch):
    lines = ["no", "/undo", "yes", "red", "/accept", "dots", "2?", "9.5", "/concepts", "/undo", "/concepts"]
    monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(lines)))
    result = cli("ask", model, tmp_path / "table.csv", "--no-store")
    assert "other results first" in result.err and "yes (answered)" in result.out
    assert (result.out.count("\nlabel: "), result.out.count("(answered)")) == (3, 5)


@pytest.mark.parametrize(("mistake_cost", "status"), [(1e4, "ask"), (0.01, "enough")])
def test_the_advice_stops_by_price(model, serve, tmp_path, mistake_cost, status):
    document = json.loads((model / "model.json").read_text())
    document["labels"]["panels"][0]["cost"] = 5
    (model / "model.json").write_text(json.dumps(document))
    coachable.update(coachable.load(model), mistake_cost=mistake_cost).save(tmp_path / "priced")
    review = Reviewer(serve(tmp_path / "priced", tmp_path / "table.csv")).look(1)
    assert (review["advice"]["status"], review["question"]["cost"]) == (status, 5) and "its price" in review["advice"][
        "text"
    ]
