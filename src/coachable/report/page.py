"""The report: one HTML page that needs no other file, no network and no script."""

from collections.abc import Callable
from datetime import date
from os import PathLike
from pathlib import Path, PureWindowsPath
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from coachable._utils.files import require_writable, write_text
from coachable._utils.text import counted
from coachable.asking.prediction import percent
from coachable.errors import InputError
from coachable.evaluation import answer_effects, tables
from coachable.evaluation.examples import value_in_words
from coachable.evaluation.page_figures import MOST_DOTS, PageFigures
from coachable.evaluation.results import Evaluation
from coachable.evaluation.summary import WEAK, metric_in_words
from coachable.explain import cards
from coachable.explain.explanation import Explanation
from coachable.inputs.previews import Preview, embedded, preview
from coachable.report import plots
from coachable.report.drawing import as_svg, narrow
from coachable.scoring.metrics import METRIC_NAMES
from coachable.scoring.numbers import format_interval, share
from coachable.suggesting.suggestion import Suggestions

_SVG = "image/svg+xml"
_TEMPLATES = Environment(
    loader=PackageLoader("coachable.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "counted": counted,
    "probability": percent,
    "share": share,
    "shares": lambda interval: format_interval("accuracy", interval),
    "rate": lambda rate: f"{100 * rate:.4g}%",
    "thousands": "{:,}".format,
}


def write_report(evaluation: Evaluation, file: str | PathLike[str], *, examples: bool = False) -> None:
    """Write the report as one HTML page, whole or not at all.

    Args:
        evaluation: From `coachable.evaluate`.
        file: Where to write it. An existing file is replaced.
        examples: Also show up to four cases step by step, with their inputs and ids.

    Raises:
        InputError: If `file` is a folder, or its name does not end in `.html`.
    """
    write_page(PageFigures(evaluation, examples), Path(file))


def write_page(page: PageFigures, file: Path) -> None:
    check_destination(file)
    write_text(file, _TEMPLATES.get_template("report.html").render(_contents(page)))


def write_explanation(explanation: Explanation, file: Path, name: str, input: Preview) -> None:
    page, target = _TEMPLATES.get_template("explanation.html"), explanation.schema.target.name
    write_text(file, page.render(shown=cards.shown(explanation), name=name, target=target, preview=input))


def write_suggestions(suggestions: Suggestions, file: Path, target: str) -> None:
    write_text(file, _TEMPLATES.get_template("suggestions.html").render(found=suggestions, target=target))


def check_destination(file: Path) -> None:
    """Refuse a file that a page cannot be written to."""
    if file.is_dir():
        raise InputError(f"{file} is a folder. Give the page a file name, such as {file / 'report.html'}.")
    if file.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"This writes an HTML page, so its name must end in .html, which {file} does not.")
    require_writable(file)


def _drawn(draw: Callable[..., Figure], *arguments: object) -> tuple[str, str]:
    """As data URLs, for a wide screen and for a phone."""
    wide = draw(*arguments)
    with narrow():
        return embedded(as_svg(wide), _SVG), embedded(as_svg(draw(*arguments)), _SVG)


def _contents(page: PageFigures) -> dict[str, Any]:
    evaluation, policy = page.evaluation, page.evaluation.experiment.policy
    source = evaluation.experiment.trials[0].cases.table.name
    return {
        "page": page,
        "evaluation": evaluation,
        "experiment": evaluation.experiment,
        "figure": evaluation.figure,
        "plots": plots,
        "drawn": _drawn,
        "in_words": value_in_words,
        "preview": lambda example: preview(example.inputs, 0),
        "explained": lambda example: cards.shown(example.explanation),
        "target": evaluation.schema.target,
        "cases": evaluation.experiment.distinct_cases,
        "table": PureWindowsPath(source).name,  # The page is passed on, so it names no folder.
        "metric": METRIC_NAMES[evaluation.metric],
        "metric_in_words": metric_in_words(evaluation),
        "policy": policy,
        "curve": evaluation.curves[policy],
        "questions": page.questions,
        "tables": tables,
        "date": date.today().isoformat(),
        "weak": WEAK,
        "most_dots": MOST_DOTS,
        "effect_cases": answer_effects.CASES,
    }
