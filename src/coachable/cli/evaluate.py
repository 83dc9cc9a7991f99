from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from coachable.cli import shared


def evaluate(
    folder: shared.ModelFolder,
    table: Annotated[Path | None, Argument(metavar="[TABLE]", help="By default, the model's test split.")] = None,
    images: shared.Images = None,
    policy: Annotated[list[str] | None, Option(metavar="NAME", help="A policy, or all. Repeatable.")] = None,
    questions: Annotated[int | None, Option(metavar="N", help="Stop after this many questions.")] = None,
    wrong: Annotated[float, Option(metavar="RATE", help="Make each answer wrong with this probability.")] = 0.0,
    adversarial: Annotated[bool, Option("--adversarial", help="Flip every slot of every answer.")] = False,
    answers: shared.Answers = None,
    reliability: shared.Reliability = None,
    no_evidence: shared.NoEvidence = False,
    draws: Annotated[int, Option(metavar="N", help="Repetitions where order or answers are random.")] = 5,
    leakage: Annotated[bool, Option("--leakage", help="Also compute the Oracle Impurity Score.")] = False,
    folds: Annotated[
        str | None, Option(metavar="N|COLUMN", help="Cross-validate: train again for each fold or site.")
    ] = None,
    as_json: shared.AsJson = False,
    report: Annotated[Path | None, Option(metavar="FILE", help="Also write a self-contained HTML report.")] = None,
    examples: Annotated[bool, Option("--examples", help="Show up to four cases in the report and JSON.")] = False,
    device: shared.Device = None,
) -> None:
    """Show what each answer gains, what that costs, and how well each concept is predicted."""
    import coachable
    from coachable._utils.console import log
    from coachable.evaluation.page_figures import PageFigures

    if report:
        from coachable.report.page import check_destination, write_page

        check_destination(report)
    model = shared.load_model(folder, device)
    evaluation = coachable.evaluate(
        model,
        table,
        images=images,
        policies=policy,
        questions=questions,
        wrong=wrong,
        adversarial=adversarial,
        answers=answers,
        reliability=shared.parse_reliability(reliability, model.schema.names),
        evidence=not no_evidence,
        draws=draws,
        leakage=leakage,
        folds=int(folds) if folds and folds.removeprefix("-").isdecimal() else folds,
    )
    page = PageFigures(evaluation, examples, folder.resolve().name)
    if as_json:
        shared.show_json(evaluation.to_dict() | {"report": page.to_dict()})
    else:
        shared.show(evaluation)
    if report:
        log.info("Writing the report to %s", report)
        write_page(page, report)
