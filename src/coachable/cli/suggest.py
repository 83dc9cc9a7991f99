from pathlib import Path
from typing import Annotated

from typer import Option

from coachable.cli import shared


def suggest(
    folder: shared.ModelFolder,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write an HTML page that shows training cases.")] = None,
    as_json: shared.AsJson = False,
    device: shared.Device = None,
) -> None:
    """Show what the model sees beyond the concepts, as pairs of training cases."""
    from coachable.suggesting.suggest import suggest

    if out:
        from coachable.report.page import check_destination, write_suggestions

        check_destination(out)
    model = shared.load_model(folder, device)
    found = suggest(model)
    if as_json:
        shared.show_json(found.to_dict())
    else:
        shared.show(found)
    if out:
        write_suggestions(found, out, model.schema.target.name)
