"""Using the pages in real headless Chromium."""

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

expect.set_options(timeout=20_000)


def await_reply(page):
    expect(page.locator("main")).not_to_have_attribute("data-phase", "working")


def settle(page):
    """Until the page takes keys again. Its wait after each step is skipped."""
    await_reply(page)
    page.clock.fast_forward(350)
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")


def stop_the_clock(page):
    page.clock.pause_at(page.evaluate("Date.now() / 1000") + 5)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        settle(page)


def click(page, name, within="body"):
    page.locator(within).get_by_role("button", name=name).first.click()
    settle(page)


def said(service, page, reviewer="ann"):
    """The stored answers about the case that the page shows."""
    return {answer.concept: answer.value for answer in service.look(case_number(page), reviewer).answers}


def case_number(page):
    return int(page.evaluate("location.hash").removeprefix("#case="))


def is_in_sight(locator):
    """Whether its top and bottom edge are on the screen, and neither covered nor scrolled out of their box."""
    return locator.evaluate("""element => {
        const { left, width, top, bottom } = element.getBoundingClientRect();
        return [top + 2, bottom - 2].every((y) => element.contains(document.elementFromPoint(left + width / 2, y)));
    }""")


def assert_accessible(page):
    """By all of axe-core's default rules."""
    violations = Axe().run(page).response["violations"]
    assert [(rule["id"], node["target"], node["failureSummary"]) for rule in violations for node in rule["nodes"]] == []


def sign_in(page, name, token=None, only_looks=False):
    expect(page.get_by_label("Your name")).to_be_focused()
    page.get_by_label("Your name").fill(name)
    if only_looks:
        page.get_by_label("only looking").check()
    if token:
        page.get_by_label("Access token").fill(token)
    page.get_by_role("button", name="Start").click()
    expect(page.locator("#reviewer")).to_contain_text(name)
    expect(page.locator("#case:visible, #empty:visible, #report:visible")).to_have_count(1)
    settle(page)
