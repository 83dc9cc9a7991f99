import os
import shutil
import threading
from urllib.parse import urlsplit

import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import sync_playwright

from coachable.review.service import ReviewService
from coachable.review.store.database import store_folder
from coachable.review.web import server
from coachable.review.web.api import create_app
from coachable.review.web.guard import Access
from tests.review.browsing import sign_in


@pytest.fixture
def open_desk():
    """Starts as `serve` does, but ranks the whole queue first."""
    desks = []

    def start(model, source=None):
        desks.append(service := ReviewService(model, store_folder(model, None)))
        if source:
            service.fill(source)
        while service.ranker.rank_some():
            pass
        return service

    yield start
    for service in desks:
        service.close()


@pytest.fixture
def serve(open_desk):
    """A client that calls the app in this process, through no socket."""

    def start(model, source=None, access=None):
        app = create_app(open_desk(model, source), access or Access())
        return TestClient(app, base_url="http://127.0.0.1:8000/api/v1")

    return start


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("No chromium on PATH. On Debian, run: apt-get install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def open_page(browser, open_desk):  # So that a service closes after its server.
    """Serves on loopback, and opens a page. A script error, an alert or a request to elsewhere fails the test."""
    context, running, faults = browser.new_context(viewport={"width": 1280, "height": 800}), [], []
    context.clock.install()

    def run(service, access, port=0):
        listener, app = server.listen("127.0.0.1", port), server.make_server(service, access)
        address, thread = server.address(listener), threading.Thread(target=app.run, args=[[listener]])
        thread.start()
        running.append((app, thread))
        return address

    def restart(page, service):
        """Another server takes the place of the page's."""
        app, thread = running.pop()
        app.should_exit = True
        thread.join()
        run(service, Access(), urlsplit(page.url).port)

    def start(service, path="", token=None, address=None):
        address = address or run(service, Access(token))
        page = context.new_page()
        for event in ("pageerror", "dialog"):
            page.on(event, lambda fault: faults.append(fault))
        page.on("request", lambda r: r.url.removeprefix("blob:").startswith(address) or faults.append(r.url))
        page.goto(address + path)
        return page

    start.run, start.restart = run, restart
    yield start
    context.close()
    for app, thread in running:
        app.should_exit = True
        thread.join()
    assert faults == []


@pytest.fixture
def visit(open_page):
    """Opens the expert's page, and signs in as ann."""

    def start(service, token=None):
        page = open_page(service, token=token)
        sign_in(page, "ann", token)
        return page

    return start
