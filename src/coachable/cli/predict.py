from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from coachable.cli import shared


def predict(
    folder: shared.ModelFolder,
    source: Annotated[Path, Argument(metavar="TABLE|FILE|FOLDER", help="The cases.")],
    images: shared.Images = None,
    answers: shared.Answers = None,
    reliability: shared.Reliability = None,
    no_evidence: shared.NoEvidence = False,
    skip_unreadable: shared.SkipUnreadable = False,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write a table: .csv, .xlsx or .json.")] = None,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add a column for every class's probability.")
    ] = False,
    as_json: shared.AsJson = False,
    device: shared.Device = None,
) -> None:
    """Give the label, its probability and the concept values behind it."""
    from dataclasses import asdict

    with shared.starting_up():
        from coachable._utils.text import as_csv
        from coachable.model.write_predictions import check_export, prediction_rows, write_predictions

    if out:
        check_export(out, inputs=(source, answers))
    model = shared.load_model(folder, device)
    stated = shared.parse_reliability(reliability, model.schema.names)
    found = model.predict(
        source,
        images=images,
        answers=answers,
        reliability=stated,
        evidence=not no_evidence,
        skip_unreadable=skip_unreadable,
    )
    if out:
        write_predictions(out, model.schema, found, probabilities)
        shared.show(f"Wrote {len(found):,} predictions to {out}.")
    elif as_json:
        shared.show_json([asdict(prediction) for prediction in found])
    elif len(found) == 1 and not probabilities:
        shared.show(f"{found[0].id}: {found[0]}")
    else:
        table = as_csv(prediction_rows(model.schema, found, probabilities))
        shared.show(table.replace("\r\n", "\n").removesuffix("\n"))
