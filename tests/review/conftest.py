import pytest
from fastapi.testclient import TestClient

from coachable.review.service import ReviewService
from coachable.review.store.database import store_folder
from coachable.review.web.api import create_app
from coachable.review.web.guard import Access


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
