"""The expert's page where several people work: claims and uploads."""

import io

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from tests.review.browsing import assert_accessible, case_number, click, press, settle, sign_in
from tests.review.setups import new_picture, picture_folder, toy_folder, write_week


def holders(service, number):
    return list(service.look(number, "cy").holders)


def test_opening_a_case_claims_it_and_shows_who_has_what(visit, open_desk, tmp_path):
    service = open_desk(toy_folder(tmp_path, rows=3), tmp_path / "table.csv")
    first, second, third = (entry.number for entry in service.queue.page("open", 0, 3))
    service.answer(second, "bob", 0, "round", "yes")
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


def test_someone_who_only_looks_claims_and_stores_nothing(open_page, open_desk, tmp_path):
    service = open_desk(picture_folder(tmp_path))
    numbers = [service.upload(new_picture(seed), "", claim=False).number for seed in (1, 2)]
    numbers.sort(key=lambda number: service.queue[number].priority)
    sign_in(page := open_page(service), "lead", only_looks=True)
    page.reload()
    for number in (*numbers, numbers[0]):
        settle(page)
        press(page, "1", "c", "a", "o", "Enter")
        expect(page.locator("#remove")).to_be_hidden()
        assert (case_number(page), holders(service, number)) == (number, [])
        page.keyboard.press("l")
    assert service.store.rows("SELECT * FROM actions") == []


def test_another_name_gets_another_case_and_a_second_opinion_says_so(visit, open_desk, tmp_path):
    service = open_desk(picture_folder(tmp_path), write_week(tmp_path / "week", 1, 2))
    service.queue.set_double_share(1)
    page = visit(service)
    first = case_number(page)
    press(page, "1")
    page.locator("#reviewer").click()
    sign_in(page, "bob")
    assert case_number(page) != first and holders(service, first) == ["ann"]
    press(page, "a")
    expect(page.locator("#empty")).to_contain_text("with other reviewers. Waiting for a second opinion: 1 case.")

    service.decide(first, "ann", 1, "lamp")
    click(page, "Look again")
    expect(page.locator("#notices")).to_contain_text("Second opinion")
    assert service.next("cy") != first
    service.settle(first, "lead", 0, "leaf")
    page.reload()
    expect(page.locator("#final")).to_have_text("lead has made the final decision: leaf. Your own will not change it.")


def test_a_refusal_shows_though_the_dialog_was_closed_during_the_upload(visit, open_desk, tmp_path):
    page, held = visit(open_desk(picture_folder(tmp_path))), []
    page.route("**/cases?name=*", lambda route: held.append(route))
    click(page, "Add cases", "#empty")
    page.get_by_label("Images").set_input_files({"name": "bad.png", "mimeType": "image/png", "buffer": b"text"})
    with page.expect_request("**/cases?name=*"):
        click(page, "Add", "#add")
    click(page, "Close", "#add")
    held[0].continue_()
    expect(page.get_by_text("Not added. This file is not an image")).to_be_visible()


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
