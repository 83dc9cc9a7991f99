"""The expert's page where several people work: claims and uploads."""

import io

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from tests.review.browsing import assert_accessible, case_number, click, press, settle
from tests.review.setups import picture_folder, toy_folder


def holders(service, number):
    return list(service.look(number, "cy").holders)


def test_opening_a_case_claims_it_and_shows_who_has_what(visit, open_desk, tmp_path):
    service = open_desk(toy_folder(tmp_path, rows=3), tmp_path / "table.csv")
    first, second, third = (entry.number for entry in service.queue.page("open", 0, 3))
    service.answer(second, "bob", 0, "round", "yes", False, False)
    page = visit(service)
    rows = page.locator("#queue-list a")
    expect(rows.locator(".holder")).to_have_text(["with you", "with bob"])
    rows.nth(2).click()
    expect(rows.nth(2)).to_contain_text("with you")
    assert (holders(service, first), holders(service, third)) == ([], ["ann"])

    rows.nth(1).click()
    expect(page.locator("#holders")).to_have_text("bob is working on this case too.")
    settle(page)
    with page.expect_response("**/claim"):
        page.clock.fast_forward(30_000)
    claims = []
    page.on("request", lambda request: request.url.endswith("/claim") and claims.append(request))
    with page.expect_response("**/cases?*"):
        page.clock.fast_forward(30_000)
    assert claims == []  # Nobody has touched the page since.

    page.get_by_role("link", name="Team").click()
    expect(page).to_have_url(page.url.rpartition("/")[0] + "/team")
    for _ in range(200):  # The page that sent the release is gone, so its reply cannot be awaited.
        if holders(service, second) == ["bob"]:
            break
        page.wait_for_timeout(50)
    assert holders(service, second) == ["bob"]


def test_someone_who_only_looks_claims_nothing(open_page, open_desk, tmp_path):
    service = open_desk(toy_folder(tmp_path, rows=2), tmp_path / "table.csv")
    page, numbers = open_page(service), [entry.number for entry in service.queue.page("open", 0, 2)]
    page.get_by_label("Your name").fill("lead")
    page.get_by_label("only looking").check()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#case")).to_be_visible()
    page.reload()
    for number in (*numbers, numbers[0]):
        settle(page)
        assert (case_number(page), holders(service, number)) == (number, [])
        page.keyboard.press("l")


def test_several_files_are_added_with_duplicates_said_and_one_is_removed(visit, open_desk, tmp_path):
    def file(name, seed):
        out = io.BytesIO()
        Image.fromarray(np.random.default_rng(seed).integers(256, size=(24, 24, 3), dtype=np.uint8)).save(out, "PNG")
        return {"name": name, "mimeType": "image/png", "buffer": out.getvalue()}

    service = open_desk(picture_folder(tmp_path))
    page = visit(service)
    known = file("known.png", 0) | {"buffer": (tmp_path / "images/000.png").read_bytes()}
    files = [file("a.png", 1), file("b.png", 2), file("copy.png", 1), known, file("bad.png", 0) | {"buffer": b"text"}]
    click(page, "Add cases", "#empty")
    page.get_by_label("Images").set_input_files(files)
    click(page, "Add", "#add")
    outcomes = ["a.png: Added", "b.png: Added", "A duplicate of a.png", "one of the model's", "bad.png: Not added"]
    expect(page.locator("#added li")).to_contain_text(outcomes)
    expect(page.locator("#progress-text")).to_have_text("0 of 3 done")
    assert_accessible(page)

    page.locator("#added li", has_text="b.png").get_by_role("button", name="Open").click()
    expect(page.locator("#case-name")).to_have_text("b.png")
    expect(page.locator("#queue-list a", has_text="b.png")).to_contain_text("with you")
    settle(page)
    assert holders(service, case_number(page)) == ["ann"]
    click(page, "Remove", "#input")
    press(page, "Enter")
    assert service.queue.tally()["open"] == 3
    click(page, "Remove", "#input")
    click(page, "Remove", "#confirm")
    expect(page.locator("#progress-text")).to_have_text("0 of 2 done")
    expect(page.locator("#queue-list")).not_to_contain_text("b.png")
