"""The rating page keeps what was entered, and stores it only for the case that was shown."""

import socket
import socketserver
import threading
from contextlib import ExitStack, closing, suppress
from urllib.parse import urlsplit

import httpx
import pandas as pd
import pytest
from playwright.sync_api import expect

import coachable
from coachable.review.rating.service import RatingService
from coachable.review.store.reviews import reviewed
from coachable.review.web.guard import Access
from tests.builders import QUICK, write_pictures
from tests.review.browsing import assert_accessible, click, is_in_sight, press, settle, sign_in

NAMES = {
    "size": {"kind": "continuous", "values": [5, 25]},
    "marks": {"kind": "multilabel", "values": ["dots", "rings"]},
    "grade": {"kind": "ordinal", "values": [1, 2, 3, 4]},
    "stage": {"kind": "ordinal", "values": [2, 3, 4, 5]},
}
TOKEN = "0123456789abcdef"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("form")
    pd.read_csv(write_pictures(home, size=8))[["image", "label"]].to_csv(home / "labels.csv", index=False)
    for model, names in (("model", NAMES), ("wider", NAMES | {"wet": {"values": ["no", "yes"]}})):
        data = coachable.read_table(home / "labels.csv", input="image", images="images", target="label", describe=names)
        coachable.train(data, coachable.Settings(**QUICK, backbone="none", image_size=4)).save(home / model)
    return home


@pytest.fixture
def rating(home, tmp_path):
    with ExitStack() as stack:
        yield lambda model="model", store="store", split="train": stack.enter_context(
            closing(RatingService(home / model, tmp_path / store, split))
        )


def stored(service):
    return [{name: a.value for name, a in case.by_reviewer["ann"].items()} for case in reviewed(service.store)]


def row(page, name):
    return page.locator(".rows li", has_text=name)


def fill_in(page):
    """By mouse, and without confirming any row."""
    row(page, "Size").get_by_role("textbox").fill("22")
    row(page, "Marks").get_by_label("rings").check()
    for name in ("Grade", "Stage"):
        row(page, name).get_by_role("button", name="3").click()


FILLED = {"size": 22, "marks": ["rings"], "grade": "3", "stage": "3"}


def test_entries_outlast_a_reload_and_no_change_is_dropped(rating, visit):
    page = visit(service := rating())
    fill_in(page)
    page.reload()
    settle(page)
    click(page, "Save")
    assert stored(service) == [FILLED]

    press(page, "7")
    page.reload()
    settle(page)
    click(page, "Previous case")
    row(page, "Size").get_by_role("textbox").click()
    press(page, *"11")
    click(page, "Save")
    assert stored(service) == [FILLED | {"size": 11}]
    expect(row(page, "Size").get_by_role("textbox")).to_have_value("7")

    fill_in(page)
    click(page, "Save")
    click(page, "Previous case")
    row(page, "Marks").get_by_label("dots").check()
    click(page, "Previous case")
    expect(row(page, "Marks")).to_contain_text("This change is not saved")
    press(page, "Escape", "z")
    expect(page.locator("#case-name")).to_have_text("Case 1")


def test_a_restart_under_an_open_page(rating, visit, open_page):
    page = visit(first := rating())
    fill_in(page)
    other = rating(store="other", split="test")
    other.next("bob")  # Its case 1 is another picture.
    open_page.restart(page, other)
    click(page, "Save")
    expect(page.locator("#alert")).to_contain_text("nothing was saved")
    assert stored(other) == []

    open_page.restart(page, first)
    page.reload()
    settle(page)
    first.close()
    open_page.restart(page, wider := rating("wider"))
    click(page, "Save")
    expect(page.locator("#progress-text")).to_have_text("1 rated, 1 of them in part")
    press(page, "1", "Enter")
    assert stored(wider) == [FILLED | {"wet": "yes"}]


def test_on_a_phone_the_picture_stays_and_a_step_keeps_its_place(rating, open_page, browser):
    with browser.new_context(viewport={"width": 390, "height": 664}, has_touch=True, is_mobile=True) as phone:
        phone.clock.install()
        (page := phone.new_page()).goto(open_page.run(rating(), Access()))
        sign_in(page, "ann")
        sizes = [button.bounding_box() for button in page.locator(".option, .cant-tell").all()]
        assert min(min(box["width"], box["height"]) for box in sizes) >= 44
        threes = [row(page, name).get_by_role("button", name="3").bounding_box()["x"] for name in ("Grade", "Stage")]
        assert threes[0] == threes[1]
        page.locator("#save").scroll_into_view_if_needed()
        assert page.evaluate("scrollY") > 100 and is_in_sight(page.locator("#stage img"))
        assert_accessible(page)


def relay(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


def test_the_token_behind_a_proxy_with_a_name_of_its_own(rating, open_page):
    """The browser takes every name under .localhost for loopback. The proxy passes `Host` on."""
    service = rating()
    port = urlsplit(open_page.run(service, Access.of("127.0.0.1", ["lab.localhost"], TOKEN))).port

    class Proxy(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as upstream:
                threading.Thread(target=relay, args=(self.request, upstream), daemon=True).start()
                relay(upstream, self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Proxy) as proxy:
        proxy.daemon_threads, outer = True, proxy.server_address[1]
        threading.Thread(target=proxy.serve_forever, args=[0.05], daemon=True).start()
        sign_in(page := open_page(None, address=f"http://lab.localhost:{outer}/"), "ann", TOKEN)
        fill_in(page)
        click(page, "Save")
        with httpx.Client(base_url=f"http://127.0.0.1:{outer}/api/v1", trust_env=False) as client:
            statuses = [client.get("model", headers={"Host": h}).status_code for h in ("lab.localhost", "x.localhost")]
        proxy.shutdown()
    assert (stored(service), statuses) == ([FILLED], [401, 403])
