"""What the page shows, on small screens and when the server is slow or fails."""

from playwright.sync_api import expect

from tests.builders import toy_frame
from tests.review.browsing import assert_accessible, case_number, click, is_in_sight, press, said, settle
from tests.review.ratings import MEASURED, rating_folder, rating_frame
from tests.review.setups import picture_folder, rewrite, toy_folder

TOKEN = "0123456789abcdef"


def test_measurements_names_and_buttons_show_whole(visit, open_desk, tmp_path):
    rewrite(rating_folder(tmp_path), "malignancy", "eGFR_after_twelve_months")
    service = open_desk(tmp_path / "model", tmp_path / "table.csv")
    page = visit(service)
    prediction = service.look(case_number(page), "ann").prediction
    lowest, highest = (f"{float(f'{end:.3g}'):g}".replace("-", "−") for end in prediction.interval)
    assert f"90% interval: {lowest} to {highest}" in page.locator("#prediction").inner_text()
    assert "In 9 of 10 cases like this one" in page.locator("#prediction").inner_text()
    assert "eGFR after twelve months" in page.locator("#prediction").inner_text()
    assert page.locator("#stage dt").all_inner_texts()[:3] == ["pH", "eGFR", "Level 0"]
    for part in page.locator(".accept, .accept span").all():
        assert part.evaluate("part => part.scrollWidth <= part.clientWidth")

    page.set_viewport_size({"width": 390, "height": 664})
    click(page, "Pain", "#concepts")
    page.evaluate("scrollTo(0, 0)")
    assert [is_in_sight(value) for value in page.locator("#stage dd").all()] == [True] * 12
    page.locator("#question").evaluate("card => card.scrollIntoView({ block: 'end' })")
    assert [is_in_sight(option) for option in page.locator(".option").all()] == [True] * 11
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert_accessible(page)


def test_a_warning_leaves_send_in_sight(visit, open_desk, tmp_path):
    rewrite(toy_folder(tmp_path), "stripes", "stripes " * 60)
    toy_frame(1, noise=0).assign(x0=6).to_csv(tmp_path / "clear.csv", index=False)
    page = visit(open_desk(tmp_path / "model", tmp_path / "clear.csv"))
    page.set_viewport_size({"width": 1366, "height": 650})
    click(page, "Round", "#concepts")
    press(page, "0")
    click(page, "Marks", "#concepts")
    expect(page.locator(".doubt")).to_contain_text("Please check “Round: no”")
    assert [is_in_sight(page.locator(part)) for part in (".doubt", ".send", "#cant-tell", ".accept")] == [True] * 4
    page.emulate_media(color_scheme="dark")
    assert_accessible(page)
    press(page, "?")
    for explained in ("pts", "percentage points", "model 43%"):
        expect(page.locator("#help")).to_contain_text(explained)
    assert_accessible(page)


def test_drift_and_an_unfamiliar_input_show_without_the_queue(visit, open_desk, tmp_path):
    model = rating_folder(tmp_path)
    (rating_frame(25, 2)[MEASURED] + 9).to_csv(tmp_path / "far.csv", index=False)
    page = visit(open_desk(model, tmp_path / "far.csv"))
    page.set_viewport_size({"width": 1024, "height": 700})
    page.locator("#drift summary").click()
    expect(page.locator("#drift-text")).to_contain_text("25 of 25 are unfamiliar")
    assert [is_in_sight(page.locator(part)) for part in ("#drift", "#unfamiliar", ".accept")] == [True] * 3
    page.set_viewport_size({"width": 390, "height": 664})
    assert is_in_sight(page.locator("#unfamiliar"))


def test_a_slow_reply_shows_and_a_failed_image_can_be_tried_again(visit, open_desk, tmp_path):
    service = open_desk(picture_folder(tmp_path), tmp_path / "table.csv")
    page, held = visit(service), []
    page.route("**/answers", lambda route: held.append(route), times=1)
    page.keyboard.press("1")
    expect(page.get_by_text("Waiting for the server")).to_be_visible()
    page.keyboard.press("1")
    expect(page.locator("#waiting")).to_contain_text("was not used")
    page.keyboard.press("+")
    expect(page.locator("#stage")).to_have_class("zoomed")
    held[0].continue_()
    settle(page)
    assert len(said(service, page)) == 1

    page.route("**/image?size=4096", lambda route: route.abort())
    with page.expect_event("requestfailed"):
        page.keyboard.press("l")
    while not page.locator(".failure").count():
        page.clock.fast_forward(2000)  # The page tries three more times.
    settle(page)
    expect(page.locator("#stage")).to_contain_text("The image could not be loaded")
    assert "saved" not in page.locator("body").inner_text()
    press(page, "1", "a")
    assert service.look(case_number(page), "ann").revision == 0
    assert_accessible(page)
    page.unroute("**/image?size=4096")
    click(page, "Try again")
    press(page, "1")
    assert len(said(service, page)) == 1 and page.locator("#stage img").evaluate("image => image.naturalWidth") == 24


def test_a_page_of_the_list_that_is_gone_becomes_the_last(visit, open_desk, tmp_path):
    service = open_desk(toy_folder(tmp_path, rows=31), tmp_path / "table.csv")
    page = visit(service)
    click(page, "Next page")
    expect(page.locator("#queue-list li")).to_have_count(1)
    click(page, "Accept")
    expect(page.locator("#queue-list li")).to_have_count(30)


def test_the_token_dialog_stays_until_it_is_answered(open_page, open_desk, tmp_path):
    page = open_page(open_desk(toy_folder(tmp_path), tmp_path / "table.csv"), token=TOKEN)
    page.evaluate("localStorage.setItem('reviewer', 'ann')")
    page.reload()
    expect(page.get_by_label("Access token")).to_be_visible()
    press(page, "Escape", "Escape", "Escape")
    expect(page.get_by_label("Access token")).to_be_visible()
    assert_accessible(page)
    page.get_by_label("Access token").fill(TOKEN)
    press(page, "Enter")
    expect(page.locator("#case")).to_be_visible()
