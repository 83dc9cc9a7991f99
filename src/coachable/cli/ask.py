from pathlib import Path
from typing import Annotated

from typer import Option

from coachable.cli import shared


def ask(
    folder: shared.ModelFolder,
    file: shared.CaseFile,
    case: shared.CaseId = None,
    images: shared.Images = None,
    reliability: shared.Reliability = None,
    hide_guesses: Annotated[
        bool, Option("--hide-guesses/--show-guesses", help="The model's guesses at concepts sway the answers.")
    ] = True,
    store: shared.StoreFolder = None,
    no_store: Annotated[bool, Option("--no-store", help="Keep nothing.")] = False,
    reviewer: Annotated[str | None, Option(metavar="NAME", help="By default, your login name.")] = None,
    device: shared.Device = None,
) -> None:
    """Answer the model's questions about one case, in the terminal."""
    import getpass
    from contextlib import closing
    from tempfile import TemporaryDirectory

    from coachable._utils.console import log
    from coachable.errors import InputError
    from coachable.review.service import ReviewService
    from coachable.review.store.database import store_folder
    from coachable.review.terminal import Conversation

    if store and no_store:
        raise InputError("Choose either --store or --no-store.")
    with (
        TemporaryDirectory() as scratch,
        closing(ReviewService(folder, store_folder(folder, Path(scratch) if no_store else store), device)) as service,
    ):
        service.trust(shared.parse_reliability(reliability, service.model.schema.names))
        name = (reviewer or "").strip() or ("you" if no_store else getpass.getuser())
        Conversation(service, service.add(file, case, images), name, guesses=not hide_guesses).run()
        if not no_store:
            log.info("The answers are kept in %s.", service.store.folder)
