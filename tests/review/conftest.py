import pytest
from fastapi.testclient import TestClient

from coachable.review.api import create_app
from coachable.review.desk import Desk
from coachable.review.guard import Access
from coachable.review.store import store_folder


@pytest.fixture
def open_desk():
    """Starts as `serve` does, but ranks the whole queue first."""
    desks = []

    def start(model, source=None):
        desks.append(desk := Desk(model, store_folder(model, None)))
        if source:
            desk.fill(source)
        while desk.ranker.rank_some():
            pass
        return desk

    yield start
    for desk in desks:
        desk.close()


@pytest.fixture
def serve(open_desk):
    """A client that calls the app in this process, through no socket."""

    def start(model, source=None, access=None):
        app = create_app(open_desk(model, source), access or Access())
        return TestClient(app, base_url="http://127.0.0.1:8000/api/v1")

    return start
