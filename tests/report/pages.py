"""A written report, read back as a browser would read it."""

import base64
import io
from html.parser import HTMLParser
from unittest import mock
from xml.etree import ElementTree

from PIL import Image

from coachable.report import page, write_report

BLANK = "data:image/svg+xml;base64,"
SECTIONS = [
    "summary",
    "spend",
    "policies",
    "baselines",
    "wrong-answers",
    "stopping",
    "concepts",
    "effects",
    "confusions",
    "classes",
]
SECTIONS += ["calibration", "leakage", "questions", "cases"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.html, self.elements, self._words, self._section = html, [], {}, None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        if tag in ("header", "section", "nav", "footer"):
            self._section = dict(attributes).get("id")
        if tag not in ("b", "span"):
            self.handle_data(" ")

    def handle_data(self, data):
        self._words.setdefault(self._section, []).append(data)

    @property
    def sections(self):
        return [name for name in self._words if name]

    def text(self, section=None):
        return " ".join("".join(self._words[section]).split())

    def _embedded(self, plots):
        """Heat maps are left out."""
        images = (attributes for tag, attributes in self.elements if tag == "img")
        sources = (image["src"] for image in images if not image.get("alt", "").startswith("Where"))
        return [base64.b64decode(src.partition(",")[2]) for src in sources if src.startswith("data:image/svg") == plots]

    @property
    def plots(self):
        return [ElementTree.fromstring(svg) for svg in self._embedded(plots=True)]

    @property
    def pictures(self):
        return [Image.open(io.BytesIO(content)) for content in self._embedded(plots=False)]


def _built(draw, *arguments):
    draw(*arguments)
    return BLANK, BLANK


def page_of(evaluation, folder, plots="built"):
    """Plots take most of a report's time. They are "rendered", only "built" for a wide screen, or "skipped"."""
    drawn = {"rendered": page._drawn, "built": _built, "skipped": lambda *_: (BLANK, BLANK)}[plots]
    with mock.patch.object(page, "_drawn", drawn):
        write_report(evaluation, folder / "report.html", examples=True)
    return Page((folder / "report.html").read_text(encoding="utf-8"))
