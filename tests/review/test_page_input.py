"""The page stores only what the reviewer meant: numbers, keys, overrides and undoing."""

import json

import pytest
from playwright.sync_api import expect

from coachable.review import export
from tests.review.browsing import (
    assert_accessible,
    await_reply,
    case_number,
    click,
    press,
    said,
    settle,
    stop_the_clock,
)
from tests.review.ratings import rating_folder
from tests.review.setups import picture_folder, rewrite


@pytest.fixture
def ratings(visit, open_desk, tmp_path):
    service = open_desk(rating_folder(tmp_path), tmp_path / "table.csv")
    return service, visit(service)


def enter(page, concept, *keys):
    click(page, concept, "#concepts")
    press(page, *keys)


def decision(service, number):
    return service.look(number, "ann").decision


def test_a_number_is_read_as_typed_and_confirmed_off_its_scale(ratings):
    service, page = ratings
    enter(page, "Subtlety")
    expect(page.locator("#question")).to_contain_text("From 1 to 5 in steps of 0.5")
    expect(page.locator("#question .option")).to_have_text(["1", "1.5", "2", "2.5", "3", "3.5", "4", "4.5", "5"])
    press(page, *"1,500", "Enter")
    expect(page.locator("#question-problem")).to_contain_text("could be 1.500 or 1500")
    assert_accessible(page)
    press(page, "Escape", *"3,5", "Enter")
    assert said(service, page) == {"subtlety": 3.5}

    for typed in ("2.2", "50"):
        enter(page, "Subtlety", *typed, "Enter")
        expect(page.get_by_role("alertdialog")).to_contain_text(f"{typed} is off the scale")
        press(page, "Enter", "Escape")  # A second Enter does not agree.
        assert said(service, page) == {"subtlety": 3.5}
    press(page, *"50", "Enter")
    assert_accessible(page)
    click(page, "Use 50")
    assert said(service, page) == {"subtlety": 50}
    expect(page.locator("#answers")).to_contain_text("off the scale")
    expect(page.locator("#prediction")).not_to_contain_text("Off the scale")
    expect(page.locator(".doubt")).to_have_count(0)  # The other answers are not blamed.

    number = case_number(page)
    click(page, "Override")
    press(page, *"-7", "Enter")
    expect(page.get_by_role("alertdialog")).to_contain_text("−7 is off the scale")
    click(page, "Go back")
    assert decision(service, number) is None
    page.locator("#relabel input").fill("2,5")
    press(page, "Enter")
    assert decision(service, number) == 2.5


def test_a_number_field_owns_the_keyboard(ratings):
    service, page = ratings
    number, field = case_number(page), page.locator("#question").get_by_role("textbox")
    enter(page, "Subtlety")
    for typed in ("absent", "12 microns", "ca. 3", "3-4"):
        page.keyboard.type(typed)
        press(page, "Enter")
        expect(page.locator("#question-problem")).to_have_text(f"“{typed}” is not a number.")
        press(page, "Escape")
    assert service.look(number, "ann").revision == 0

    press(page, "2")
    field.hover()
    page.mouse.wheel(0, -300)
    page.locator("#case-name").click()
    field.click()
    press(page, "4", "Enter")  # Going back to the field selected the 2.
    enter(page, "Base excess", *"-1", "Enter")
    enter(page, "Subtlety", "3", "Enter")
    assert said(service, page) == {"subtlety": 3, "base_excess": -1}
    enter(page, "Subtlety", "Alt+c")
    enter(page, "Base excess", "Escape", "c")
    assert said(service, page) == {"subtlety": None, "base_excess": None}


def test_accept_stores_a_step_of_the_scale(visit, open_desk, tmp_path):
    path = rating_folder(tmp_path) / "model.json"
    halves = '"lowest":1.0,"highest":5.0,"step":0.5'
    document = json.dumps(json.loads(path.read_text()), separators=",:")
    path.write_text(document.replace('"lowest":1.0,"highest":5.0,"step":null', halves))
    page = visit(service := open_desk(path.parent, tmp_path / "table.csv"))
    number = case_number(page)
    nearest = round(2 * service.look(number, "ann").prediction.label) / 2
    click(page, f"Accept malignancy {nearest:g}")
    assert decision(service, number) == nearest


def test_digits_mean_what_they_spell(ratings):
    service, page = ratings
    for keys, stored in ((["1", "0"], "10"), (["1", "Enter"], "1"), (["7"], "7"), (["1", "5", "0", "Enter"], "7")):
        enter(page, "Pain", *keys)
        assert said(service, page) == {"pain": stored}
    press(page, "Escape", "Escape")
    for key, stored in (("1", ["1", "yes"]), ("0", ["0", "no"])):
        enter(page, "Streaks", "2", key)  # The wrong key does not block the next.
        enter(page, "Round", key)
        assert [said(service, page)[name] for name in ("streaks", "round")] == stored


def test_a_second_key_within_350_ms_does_nothing(ratings):
    service, page = ratings
    stop_the_clock(page)
    enter(page, "Marks", "1")
    for actions, first in enumerate(("Enter", "c", "a"), 1):
        if actions > 1:
            enter(page, "Round")
        page.keyboard.press(first)
        await_reply(page)
        for second in ("Enter", "0", "Enter", "a", "c", "z"):
            page.clock.run_for(340)
            page.keyboard.press(second)
            await_reply(page)
        assert len(list(export.log_rows(service.store))) == 1 + actions
        expect(page.locator("#waiting")).to_contain_text("too early")
        expect(page.locator("#back")).to_be_hidden()  # Nothing was typed or ticked either.
        settle(page)


def test_enter_never_ticks_a_box_and_none_has_its_own_key(ratings):
    service, page = ratings
    enter(page, "Marks", "Enter")
    expect(page.locator("#question-problem")).to_contain_text("press N for none")
    page.get_by_label("rings").check()
    page.get_by_label("dots").check()
    page.get_by_label("dots").uncheck()
    press(page, "Enter")
    assert said(service, page) == {"marks": ["rings"]}
    enter(page, "Marks", "2", "n")
    assert said(service, page) == {"marks": []}


def test_what_is_not_yet_sent_outlasts_other_keys(ratings):
    service, page = ratings
    number = case_number(page)
    enter(page, "Marks", "1", "3", "u", "g")
    enter(page, "Subtlety", "4", "Alt+g")
    page.reload()
    settle(page)
    for unsent in ("Marks", "Subtlety"):
        for button in ("Accept", "Override", "Later"):
            click(page, button)
            expect(page.locator("#question-problem")).to_contain_text("not sent yet")
        expect(page.locator("#question-text")).to_contain_text(unsent)
        assert (case_number(page), decision(service, number)) == (number, None)
        click(page, "Send")
    stored = [(answer.value, answer.unsure) for answer in service.look(number, "ann").answers]
    assert stored == [(["dots", "stripes"], True), (4, False)]


def test_undo_after_later_leaves_an_earlier_decision_alone(ratings):
    service, page = ratings
    first = case_number(page)
    press(page, "Escape", "a")
    expect(page.locator("#undo")).to_contain_text("Undo last decision")
    press(page, "Escape", "z")
    expect(page.locator("#toast")).to_contain_text("Withdrew your decision")
    press(page, "Escape", "a", "Escape", "l", "Escape", "z")
    expect(page.locator("#undo")).to_be_disabled()
    assert decision(service, first) is not None


def test_an_override_saves_the_class_that_was_typed_on_the_case_that_was_shown(visit, open_desk, tmp_path):
    model = picture_folder(tmp_path)
    for old, bird in (
        ("apple", "Red_cockaded_Woodpecker"),
        ("leaf", "Red_winged_Blackbird"),
        ("lamp", "Rusty_Blackbird"),
    ):
        rewrite(model, old, bird)
    service = open_desk(model, tmp_path / "table.csv")
    page = visit(service)
    first, search = case_number(page), page.get_by_role("searchbox")
    press(page, "o")
    for vague in ("", "Red", "Robin"):
        search.fill(vague)
        press(page, "Enter")
        expect(page.locator("#relabel .problem")).not_to_be_empty()
    search.fill("blackb")
    expect(page.locator("#relabel option")).to_have_count(2 + 1)  # And the offer of a new class.
    assert_accessible(page)
    search.clear()
    page.keyboard.type("Red-winged Blackbird")
    press(page, "Enter")
    assert decision(service, first) == "Red_winged_Blackbird"

    second = case_number(page)
    press(page, "l", "o", "ArrowDown")
    third = case_number(page)
    page.go_back()
    expect(page.locator("#relabel")).to_be_hidden()
    press(page, "Enter")
    assert (case_number(page), decision(service, second), decision(service, third)) == (second, None, None)
