from pathlib import Path
from typing import Annotated

from typer import Option

from coachable.cli import shared


def explain(
    folder: shared.ModelFolder,
    file: shared.CaseFile,
    case: shared.CaseId = None,
    images: shared.Images = None,
    answer: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="An expert's answer. Repeatable.")] = None,
    reliability: shared.Reliability = None,
    similar: Annotated[int, Option(metavar="N", min=0, help="Also show so many similar training cases.")] = 0,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write a self-contained HTML page.")] = None,
    as_json: shared.AsJson = False,
    device: shared.Device = None,
) -> None:
    """Say why a case has its prediction, what would change it, and where the model looked."""
    import coachable
    from coachable.data.lists import split_cell
    from coachable.data.new_cases import chosen_row, many_inputs
    from coachable.inputs.previews import preview, shown_id

    if out:
        from coachable.report.page import check_destination, write_explanation

        check_destination(out)
    model = shared.load_model(folder, device)
    ids, inputs = many_inputs(file, model.layout, images)
    rows = chosen_row(ids, case, file)
    opened = model.case(inputs.take(rows), shared.parse_reliability(reliability, model.schema.names))
    for entry in answer or ():
        name, is_pair, value = entry.partition("=")
        if not is_pair:
            raise coachable.InputError(f"--answer takes NAME=VALUE, not {entry!r}.")
        concept = model.schema.concepts[model.schema.index(name)]
        opened.answer(name, split_cell(value, {*map(concept.key, concept.values)}) if concept.values else value)
    explanation = opened.explain(similar=similar)
    if as_json:
        shared.show_json(explanation.to_dict())
    else:
        shared.show(explanation)
    if out:
        write_explanation(explanation, out, shown_id(ids[rows[0]]), preview(inputs, int(rows[0])))
