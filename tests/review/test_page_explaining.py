"""The explanation and the typical examples, in the app."""

from playwright.sync_api import expect

import coachable
from tests.builders import toy_frame
from tests.review.browsing import assert_accessible, case_number, press, said
from tests.review.setups import ANSWERS, Reviewer, picture_folder, toy_folder


def test_the_route_explains_this_reviewers_answers(serve, tmp_path):
    client = serve(toy_folder(tmp_path, rows=1), tmp_path / "table.csv")
    case = coachable.load(tmp_path / "model").open(toy_frame(1, seed=5).iloc[0])
    unanswered = case.explain().total
    Reviewer(client).answer(1, "colour", ANSWERS["colour"])
    case.answer("colour", ANSWERS["colour"])
    ann, bob = (client.get("cases/1/explanation", params={"reviewer": name}).json() for name in ("ann", "bob"))
    assert abs(ann["total"] - case.explain().total) < 1e-4 < abs(ann["total"] - bob["total"])
    assert abs(bob["total"] - unanswered) < 1e-4
    assert client.get("cases/9/explanation", params={"reviewer": "ann"}).status_code == 404


def test_choices_have_examples_and_w_explains(visit, open_desk, tmp_path):
    service = open_desk(picture_folder(tmp_path), tmp_path / "table.csv")
    page = visit(service)
    expect(page.locator("#question img:visible")).to_have_count(6)
    assert_accessible(page)
    page.get_by_role("button", name="Examples of red").click()
    assert page.locator("#gallery img").first.bounding_box()["width"] > 200
    assert_accessible(page)
    press(page, "Escape", "x")
    assert said(service, page) == {}
    expect(page.locator("#question img:visible")).to_have_count(0)

    press(page, "w")
    dialog = page.locator("#explanation")
    expect(dialog).to_contain_text("guesses, which are hidden")
    press(page, "Escape", "g", "w")
    expect(dialog).to_contain_text("Not explained by the concepts")
    expect(dialog).to_contain_text("The most similar training cases")
    assert (
        dialog.locator(".cards.image img").evaluate_all("all => all.map((one) => one.naturalWidth > 0)") == [True] * 2
    )
    assert_accessible(page)
    number = case_number(page)
    press(page, "1", "a", "Escape")
    assert (case_number(page), said(service, page)) == (number, {})
