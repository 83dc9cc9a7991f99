"""The page stores only what the reviewer meant: numbers, keys, overrides and undoing."""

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
    expect(page.locator("#prediction")).to_contain_text("Off the scale of 1 to 5")
    press(page, "a")
    expect(page.get_by_role("alertdialog")).to_contain_text("malignancy is 1 to 5")
    press(page, "Escape")

    number = case_number(page)
    press(page, "o", *"-7", "Enter")
    expect(page.get_by_role("alertdialog")).to_contain_text("−7 is off the scale")
    click(page, "Go back")
    assert decision(service, number) is None
    page.locator("#relabel input").fill("2,5")
    press(page, "Enter")
    assert decision(service, number) == 2.5


def test_zoom_keys_and_the_wheel_leave_a_number_alone(ratings):
    service, page = ratings
    field = page.locator("#question").get_by_role("textbox")
    enter(page, "Subtlety", "-", "+", "3", "+", "=", "-")
    assert page.locator("#stage").evaluate("stage => stage.style.getPropertyValue('--zoom')") == "2.25"
    field.hover()
    page.mouse.wheel(0, -300)
    press(page, "ArrowUp", "f")
    expect(field).to_have_value("3")
    enter(page, "Base excess", *"-1-", "Enter")  # On a scale that goes below zero, a leading minus is a sign.
    assert said(service, page) == {"base_excess": -1}


def test_digits_mean_what_they_spell(ratings):
    service, page = ratings
    for keys, stored in ((["1", "0"], "10"), (["1", "Enter"], "1"), (["7"], "7"), (["1", "5", "0", "Enter"], "7")):
        enter(page, "Pain", *keys)
        assert said(service, page) == {"pain": stored}
    for key, stored in (("1", ["1", "yes"]), ("0", ["0", "no"])):
        enter(page, "Streaks", key)
        enter(page, "Round", key)
        assert [said(service, page)[name] for name in ("streaks", "round")] == stored


def test_a_second_key_within_350_ms_does_nothing(ratings):
    service, page = ratings
    stop_the_clock(page)
    enter(page, "Marks", "1")
    for actions, first in enumerate(("Enter", "c", "a"), 1):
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


def test_enter_ticks_a_box_and_none_has_its_own_key(ratings):
    service, page = ratings
    enter(page, "Marks", "Enter")
    expect(page.locator("#question-problem")).to_contain_text("press N for none")
    page.get_by_label("rings").press("Enter")
    expect(page.get_by_label("rings")).to_be_checked()
    assert said(service, page) == {}
    press(page, "Enter")
    assert said(service, page) == {"marks": ["rings"]}
    enter(page, "Marks", "2", "n")
    assert said(service, page) == {"marks": []}


def test_what_is_not_yet_sent_outlasts_other_keys(ratings):
    service, page = ratings
    number = case_number(page)
    enter(page, "Marks", "1", "3", "u", "g")
    enter(page, "Subtlety", "4", "g")
    for unsent in ("Marks", "Subtlety"):
        for key in "aol":
            press(page, key)
            expect(page.locator("#question-problem")).to_contain_text("not sent yet")
        expect(page.locator("#question-text")).to_contain_text(unsent)
        assert (case_number(page), decision(service, number)) == (number, None)
        press(page, "Enter")
    stored = [(answer.value, answer.unsure) for answer in service.look(number, "ann").answers]
    assert stored == [(["dots", "stripes"], True), (4, False)]


def test_undo_after_later_leaves_an_earlier_decision_alone(ratings):
    service, page = ratings
    first = case_number(page)
    press(page, "a")
    expect(page.locator("#undo")).to_contain_text("Undo last decision")
    press(page, "z")
    expect(page.locator("#toast")).to_contain_text("Withdrew your decision")
    press(page, "a", "l", "z")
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
    expect(page.locator("#relabel option")).to_have_count(2)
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
