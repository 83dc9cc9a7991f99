"""Using the pages in real headless Chromium."""

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

expect.set_options(timeout=20_000)


def settle(page):
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        settle(page)


def click(page, name, within="body"):
    page.locator(within).get_by_role("button", name=name).first.click()
    settle(page)


def assert_accessible(page):
    """By all of axe-core's default rules."""
    violations = Axe().run(page).response["violations"]
    assert [(rule["id"], node["target"], node["failureSummary"]) for rule in violations for node in rule["nodes"]] == []
