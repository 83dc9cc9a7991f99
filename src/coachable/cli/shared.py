"""Options and output that several verbs have in common."""

import gc
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

if TYPE_CHECKING:
    from coachable.model.model import Model

ModelFolder = Annotated[Path, Argument(metavar="DIR", help="A model folder.")]
OutFolder = Annotated[Path, Option(metavar="DIR", help="The model folder to write.")]
StoreFolder = Annotated[Path | None, Option(metavar="FOLDER", help="Where answers are kept. By default, DIR-review.")]
CaseFile = Annotated[Path, Argument(metavar="FILE", help="An image, a .txt file with one text, or a table.")]
CaseId = Annotated[str | None, Option(metavar="ID", help="Which case of a table or folder.")]
Images = Annotated[str | None, Option(metavar="DIR", help="The folder of the image files.")]
Answers = Annotated[Path | None, Option(metavar="TABLE", help="What experts said, joined on the case id.")]
Reliability = Annotated[
    list[str] | None,
    Option(metavar="[NAME=]R", help="How often the expert is right, for all concepts or for one. Repeatable."),
]
Positive = Annotated[str | None, Option(metavar="VALUE", help="The class that must not be missed.")]
MinSensitivity = Annotated[float | None, Option(metavar="RATE", help="The share of that class to find.")]
MistakeCost = Annotated[float | None, Option(metavar="PRICE", help="What a mistake costs, in the unit of the prices.")]
NoEvidence = Annotated[bool, Option("--no-evidence", help="Apply answers exactly as the papers do.")]
SkipUnreadable = Annotated[bool, Option("--skip-unreadable", help="Leave out absent or damaged images.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Device = Annotated[
    str | None, Option(metavar="NAME", help="cpu, cuda, cuda:1, mps, … By default, a GPU if there is one.")
]
KeepExamples = Annotated[
    bool, Option("--keep-examples", help="Put a few training cases in the folder, for the app to show.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace a model that is already there.")]


@contextmanager
def starting_up() -> Iterator[None]:
    """Keep the garbage collector away from the objects that imports make. It would take a quarter of a short run."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@starting_up()
def load_model(folder: Path, device: str | None) -> "Model":
    import coachable

    return coachable.load(folder, device=device)


def show(result: object) -> None:
    from coachable._utils.text import printable

    print(printable(str(result)))


def show_json(result: Any) -> None:
    print(json.dumps(result, allow_nan=False))


def parse_reliability(given: list[str] | None, names: list[str]) -> float | dict[str, float] | None:
    from coachable._utils.spelling import number
    from coachable.errors import InputError

    shares: dict[str, float] = {}
    for entry in given or ():
        name, _, text = entry.rpartition("=")
        if (share := number(text)) is None:
            raise InputError(f"--reliability takes a share such as 0.9, or NAME=0.9, not {entry!r}.")
        shares[name] = share
    overall = shares.pop("", None)
    if not shares:
        return overall
    return shares if overall is None else dict.fromkeys(names, overall) | shares
