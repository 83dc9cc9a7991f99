import pytest


@pytest.fixture
def blank_plots(monkeypatch):
    """Plots are built but not rendered, which takes most of a report's time."""
    monkeypatch.setattr("coachable.report.page.as_svg", lambda figure: b"<svg/>")
