"""The page in real headless Chromium."""

import pytest
from playwright.sync_api import expect

from coachable.review import export
from coachable.review.store import journal
from coachable.tables.layout import REVIEW_COLUMNS
from tests.builders import toy_frame
from tests.review.browsing import assert_accessible, click, press, settle
from tests.review.setups import picture_folder, rewrite, toy_folder

BY_ANN = dict.fromkeys(REVIEW_COLUMNS) | {"reviewed by": "ann", "could not tell": "round"}
MARKUP = "<img src=x onerror=alert(1)><b>hue</b>"
TOKEN = "0123456789abcdef"


def exported(service):
    header, *rows = export.answer_rows(service.store)
    return [{n: cell for n, cell in zip(header, row, strict=True) if not n.startswith("x")} for row in rows]


def test_a_whole_review_by_mouse(visit, open_desk, tmp_path):
    service = open_desk(toy_folder(tmp_path, rows=2), tmp_path / "table.csv")
    page, first = visit(service), service.queue.page("open", 0, 1)[0]
    question, before = page.locator("#question"), page.locator(".bars").inner_text()
    for _ in range(5):
        concept = service.look(first.number, "ann").question.concept
        expect(question).to_contain_text(concept, ignore_case=True)
        if concept == "marks":
            question.get_by_label("stripes").check()
        elif concept == "weight":
            question.get_by_role("textbox").fill("12.5")
        elif concept == "grade":
            question.get_by_label("I'm unsure").check()
        click(page, {"round": "Can't tell", "colour": "green", "grade": "4"}.get(concept, "Send"), "#question")
    expect(question).to_contain_text("No question is left")
    expect(page.locator("#answers li", has_text="Grade")).to_contain_text("unsure")
    assert page.locator(".bars").inner_text() != before

    click(page, "Colour", "#concepts")
    click(page, "red", "#question")
    label = service.look(first.number, "ann").prediction.label
    click(page, f"Accept {label}")
    expect(page.locator("#progress-text")).to_have_text("1 of 2 done")
    click(page, "Override")
    page.locator("#relabel select").select_option("b")
    click(page, "Save")
    expect(page.get_by_role("heading", name="All done")).to_be_visible()

    said = {"round": None, "colour": "red", "marks": "stripes", "grade": None, "weight": 12.5, "label": label}
    assert {"id": first.id, **said, **BY_ANN, "unsure answers": "grade = 4"} in exported(service)
    with page.expect_download() as download:
        click(page, "Export")
    assert f",,red,stripes,,12.5,{label}" in download.value.path().read_text()
    assert ",,,,,b" in download.value.path().read_text()


def test_a_whole_review_by_keyboard(visit, open_desk, tmp_path):
    rewrite(toy_folder(tmp_path, rows=2), "green", "one")
    service = open_desk(tmp_path / "model", tmp_path / "table.csv")
    page = visit(service)
    press(page, "Escape", "l")
    second = service.queue.page("open", 0, 2)[1]
    keys = {"round": "c", "colour": "2 1", "marks": "1 2 1 Enter", "grade": "u 3", "weight": "9 . 5 Enter"}
    while question := service.look(second.number, "ann").question:
        press(page, *keys.pop(question.concept).split())
    press(page, "o", "ArrowDown", "ArrowDown", "Enter")
    expect(page.locator("#progress-text")).to_have_text("1 of 2 done")
    settle(page)
    review = service.look(second.number, "ann")
    said = {"round": None, "colour": "one", "marks": "stripes", "grade": None, "weight": 9.5}
    label = list(review.prediction.probabilities)[1]
    assert exported(service) == [{"id": second.id, **said, "label": label, **BY_ANN, "unsure answers": "grade = 3"}]
    assert [answer.concept for answer in review.answers if answer.unsure] == ["grade"]
    press(page, "Escape", "a")
    expect(page.get_by_role("heading", name="All done")).to_be_focused()
    assert_accessible(page)
    press(page, "z")
    expect(page.locator("#progress-text")).to_have_text("1 of 2 done")


def test_undo_reload_and_a_lost_reply(visit, open_desk, tmp_path):
    service = open_desk(picture_folder(tmp_path), tmp_path / "table.csv")
    page = visit(service)
    seen = [page.locator("#case").inner_text()]
    page.route("**/answers", lambda route: (route.fetch(), route.abort()), times=1)
    for _ in range(2):
        press(page, "1")
        seen.append(page.locator("#case").inner_text())
    assert len(set(seen)) == 3 and len(list(export.log_rows(service.store))) == 1 + 2
    page.reload()
    settle(page)
    assert page.locator("#case").inner_text() == seen[2]
    press(page, "a", "z")
    for expected in seen[::-1]:
        assert page.locator("#case").inner_text() == expected
        click(page, "Undo", "#question") if expected != seen[0] else expect(page.locator("#undo")).to_be_disabled()

    service.answer(service.next("ann"), "ann", 6, "hue", "red")
    press(page, "c")
    expect(page.locator("#alert")).to_contain_text("another window")
    expect(page.locator("#answers")).to_contain_text("red")


def test_markup_is_shown_as_text_behind_a_token(visit, open_desk, tmp_path):
    model = picture_folder(tmp_path)
    for name in ("hue", "apple", "green"):
        rewrite(model, name, MARKUP.replace("hue", name))
    page = visit(open_desk(model), TOKEN)
    click(page, "Add cases", "#empty")
    file = {"name": f"{MARKUP}.png", "mimeType": "image/png", "buffer": (tmp_path / "images/000.png").read_bytes()}
    page.get_by_label("Images", exact=True).set_input_files(file)
    click(page, "Add", "#add")
    expect(page.locator("#added")).to_contain_text(f"{MARKUP}.png: Added. It is one of the model's training cases.")
    click(page, "Close", "#add")
    expect(page.locator("#case-name")).to_have_text(f"{MARKUP}.png")
    settle(page)
    click(page, MARKUP, "#concepts")
    expect(page.locator("#question-text")).to_have_text(f"{MARKUP}: <img src=x onerror=alert(1)><b>green</b> or red?")
    click(page, "<b>green</b>", "#question")
    expect(page.locator("#answers")).to_contain_text(MARKUP)
    expect(page.locator("#prediction")).to_contain_text("<b>apple</b>")
    expect(page.locator("img[src=x]")).to_have_count(0)

    picture = page.locator("#stage img")
    width = picture.bounding_box()["width"]
    press(page, "+")
    assert picture.evaluate("image => image.naturalWidth") == 24
    assert picture.bounding_box()["width"] == pytest.approx(1.5 * width, abs=1)


def test_a_doubtful_answer_is_flagged_and_guesses_are_hidden_until_asked_for(visit, open_desk, tmp_path):
    model = toy_folder(tmp_path)
    toy_frame(1, noise=0).assign(x0=6).to_csv(tmp_path / "clear.csv", index=False)
    page = visit(service := open_desk(model, tmp_path / "clear.csv"))
    click(page, "Round", "#concepts")
    assert "%" not in page.locator("#question").inner_text() + page.locator("#concepts").inner_text()
    press(page, "0")
    expect(page.locator(".doubt")).to_contain_text("Please check")
    press(page, "Escape", "g")
    expect(page.locator("#concepts")).to_contain_text("%")
    press(page, "g")
    page.reload()
    settle(page)
    click(page, "I'm sure")
    assert [action.saw_guess for action in journal.read(service.store, 1, "ann")] == [False, True]
    expect(page.locator(".doubt")).to_have_count(0)
    expect(page.locator("#answers")).to_contain_text("confirmed")
