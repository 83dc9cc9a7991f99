from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from coachable.cli import shared


def ask(
    folder: shared.ModelFolder,
    file: Annotated[Path, Argument(metavar="FILE", help="An image, a .txt file with one text, or a table.")],
    case: Annotated[str | None, Option(metavar="ID", help="Which case of a table or folder.")] = None,
    images: shared.Images = None,
    reliability: shared.Reliability = None,
    hide_guesses: Annotated[bool, Option("--hide-guesses", help="Keep the model's guesses at concepts back.")] = False,
    store: Annotated[Path | None, Option(metavar="FOLDER", help="Keep the answers here, as serve does.")] = None,
    reviewer: Annotated[str | None, Option(metavar="NAME", help="By default, your login name.")] = None,
    device: shared.Device = None,
) -> None:
    """Answer the model's questions about one case, in the terminal."""
    import getpass
    from contextlib import closing
    from tempfile import TemporaryDirectory

    from coachable.review.service import ReviewService
    from coachable.review.store.database import store_folder
    from coachable.review.terminal import Conversation

    with (
        TemporaryDirectory() as scratch,
        closing(ReviewService(folder, store_folder(folder, store or Path(scratch)), device)) as service,
    ):
        service.trust(shared.parse_reliability(reliability, service.model.schema.names))
        name = (reviewer or "").strip() or (getpass.getuser() if store else "you")
        Conversation(service, service.add(file, case, images), name, guesses=not hide_guesses).run()
