"""The data options, which `train` and `inspect` share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from coachable.data.cases import Data

Target = Annotated[str | None, Option(metavar="COL", help="The column to predict.")]
Input = Annotated[
    list[str] | None, Option(metavar="COL,…", help="The column of image files or texts, or measurements.")
]
InputKind = Annotated[str | None, Option(metavar="KIND", help="image, text or measurements, if unclear.")]
Decimal = Annotated[str | None, Option(metavar="MARK", help="The decimal mark, where 1,234 is ambiguous.")]
Concepts = Annotated[list[str] | None, Option(metavar="NAME,…", help="By default, every remaining column.")]
Ignore = Annotated[list[str] | None, Option(metavar="COL,…", help="Columns that are no concepts.")]
Split = Annotated[str | None, Option(metavar="COL", help="A column that says train, val or test.")]
Val = Annotated[str | None, Option(metavar="TABLE", help="The validation cases.")]
Test = Annotated[str | None, Option(metavar="TABLE", help="The test cases.")]
SplitSeed = Annotated[int | None, Option(metavar="N", help="The seed of splits that are not given.")]
Group = Annotated[str | None, Option(metavar="COL", help="Rows that share this value stay in one split.")]
Id = Annotated[str | None, Option("--id", metavar="COL", help="By default the file name, else the row number.")]
Kinds = Annotated[list[str] | None, Option("--kind", metavar="NAME=KIND", help="Override a kind. Repeatable.")]
Missing = Annotated[list[str] | None, Option(metavar="TOKEN", help="A text that means no value. Repeatable.")]
TaskFolder = Annotated[str | None, Option("--data", metavar="DIR", help="A task's data folder.")]
Config = Annotated[Path | None, Option(metavar="FILE", help="A TOML config. Options win over it.")]


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def read_data(source: str | None, flags: dict[str, Any], kinds: list[str] | None, config: dict[str, Any]) -> "Data":
    from coachable.config import read_configured

    return read_configured(merged(source, flags, kinds, config))


def merged(
    source: str | None, flags: dict[str, Any], kinds: list[str] | None, config: dict[str, Any]
) -> dict[str, Any]:
    """A config's `[data]` table with the command line laid over it."""
    from coachable.errors import InputError
    from coachable.tasks import TASKS

    options = config | given(flags)
    if source is not None:
        options = {key: value for key, value in options.items() if key not in ("table", "task")}
        options["task" if source in TASKS and not Path(source).is_file() else "table"] = source
    for name in ("input", "concepts", "ignore"):
        if flags.get(name):
            options[name] = [part.strip() for entry in flags[name] for part in entry.split(",") if part.strip()]
    for entry in kinds or ():
        name, _, kind = entry.rpartition("=")
        if not name:
            raise InputError(f"--kind takes NAME=KIND, not {entry!r}.")
        described = options.setdefault("describe", {})
        before = described.get(name := name.strip())
        described[name] = {**(before if isinstance(before, dict) else {}), "kind": kind.strip().lower()}
    return options
