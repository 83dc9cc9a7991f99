"""The report: one HTML page that needs no other file, no network and no script."""

from os import PathLike
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from coachable._utils.files import write_text
from coachable.asking.prediction import percent
from coachable.errors import InputError
from coachable.evaluation import diagnostics
from coachable.evaluation.examples import examples, outcomes, value_in_words
from coachable.evaluation.results import Evaluation, share, shown_steps
from coachable.evaluation.summary import metric_in_words, summarise
from coachable.report import plots
from coachable.report.drawing import as_svg
from coachable.report.previews import embedded, preview
from coachable.scoring.metrics import METRIC_NAMES
from coachable.scoring.numbers import counted, format_interval


def write_report(evaluation: Evaluation, file: str | PathLike[str]) -> None:
    """Write the report as one HTML page, whole or not at all. It shows the inputs and ids of up to four cases.

    Args:
        evaluation: From `coachable.evaluate`.
        file: Where to write it. An existing file is replaced.

    Raises:
        InputError: If `file` is a folder, or its name does not end in `.html`.
    """
    check_destination(Path(file))
    write_text(Path(file), _environment().get_template("report.html").render(_contents(evaluation)))


def check_destination(file: Path) -> None:
    if file.is_dir():
        raise InputError(f"{file} is a folder. Give the report a file name, such as {file / 'report.html'}.")
    if file.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report is an HTML page, so its name must end in .html, which {file} does not.")


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("coachable.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "counted": counted,
        "probability": percent,
        "share": lambda value: "–" if value is None else share(value),
        "shares": lambda interval: format_interval("accuracy", interval),
        "rate": lambda rate: f"{100 * rate:.4g}%",
        "thousands": "{:,}".format,
        "embedded": _embedded_plot,
    }
    return environment


def _embedded_plot(figure: Figure) -> str:
    return embedded(as_svg(figure), "image/svg+xml")


def _contents(evaluation: Evaluation) -> dict[str, Any]:
    policy, trace = diagnostics.leading_policy(evaluation), diagnostics.leading_trace(evaluation)
    target, questions, cases = evaluation.schema.target, trace.order.shape[1], diagnostics.distinct_cases(evaluation)
    contents = {
        "evaluation": evaluation,
        "experiment": evaluation.experiment,
        "figure": evaluation.figure,
        "plots": plots,
        "in_words": value_in_words,
        "preview": lambda row: preview(evaluation.experiment.cases.inputs, row),
        "target": target,
        "cases": cases,
        "table": Path(evaluation.experiment.cases.table.name).name,  # Without the sender's folders.
        "metric": METRIC_NAMES[evaluation.metric],
        "metric_in_words": metric_in_words(evaluation),
        "policy": policy,
        "curve": evaluation.curves[policy],
        "questions": questions,
        "steps": shown_steps(questions),
        "summary": summarise(evaluation),
        "outcomes": {name: int(among.sum()) for name, among in outcomes(trace, target).items()},
        "wrong_answers": diagnostics.WrongAnswers.of(evaluation) if questions else None,
        "mistakes": diagnostics.commonest_mistakes(evaluation),
        "impurity": diagnostics.impurity(evaluation),
        "examples": examples(evaluation) if questions else [],
    }
    if not target.is_numeric:
        contents["thresholds"] = diagnostics.stopping_table(trace)
        contents["calibration"] = [diagnostics.Calibration.of(trace, step) for step in (0, questions)]
    return contents
