from pathlib import Path
from typing import Annotated

from typer import Option

from coachable.cli import shared


def export_answers(
    folder: shared.ModelFolder,
    out: Annotated[Path, Option(metavar="FILE", help="The .csv file to write.")],
    store: shared.StoreFolder = None,
    onto: Annotated[
        Path | None,
        Option(metavar="TABLE", help="Write this training table with its blanks filled, then the decided cases."),
    ] = None,
    log: Annotated[bool, Option("--log", help="Write every action, with its reviewer, time and model.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a file that is already there.")] = False,
) -> None:
    """Write what reviewers said as a table for train and evaluate --answers."""
    from contextlib import closing

    from coachable._utils.files import require_writable, write_text
    from coachable._utils.text import as_csv, counted
    from coachable.errors import InputError
    from coachable.model.storage import read_origins
    from coachable.review import export
    from coachable.review.store.database import Store, store_folder
    from coachable.review.training_table import training_rows

    if out.suffix.lower() != ".csv":
        raise InputError(f"{out} must end in .csv.")
    if out.exists() and not overwrite:
        raise InputError(f"{out} is already there. Choose another name, or replace it with --overwrite.")
    if log and onto:
        raise InputError("Choose either --log or --onto.")
    require_writable(out)
    with closing(Store(store_folder(folder, store), create=False)) as reviews:
        plain = export.log_rows if log else export.answer_rows
        rows = training_rows(reviews, onto, read_origins(folder)) if onto else list(plain(reviews))
    write_text(out, as_csv(rows))
    shared.show(f"Wrote {counted(len(rows) - 1, 'row')} to {out}.")
