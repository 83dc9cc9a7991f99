"""The data options, which `train` and `inspect` share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from coachable.cli.shared import Images, SkipUnreadable

Config = Annotated[Path | None, Option(metavar="FILE", help="A TOML config. Options win over it.")]


def _text(metavar: str, help: str, *names: str) -> Any:
    return Annotated[str | None, Option(*names, metavar=metavar, help=help)]


def _texts(metavar: str, help: str, *names: str) -> Any:
    return Annotated[list[str] | None, Option(*names, metavar=metavar, help=help)]


_OPTIONS = {
    "target": _text("COL", "The column to predict."),
    "input": _texts("COL,…", "The column of image files or texts, or measurements."),
    "input_kind": _text("KIND", "image, text or measurements, if unclear."),
    "images": Images,
    "concepts": _texts("NAME,…", "By default, every remaining column."),
    "ignore": _texts("COL,…", "Columns that are no concepts."),
    "split": _text("COL", "A column that says train, val or test."),
    "val": _text("TABLE", "The validation cases."),
    "test": _text("TABLE", "The test cases."),
    "calibration": _text("TABLE", "The cases that set a stopping rule."),
    "class_concepts": _text("TABLE", "A textbook: each class's usual concept values."),
    "split_seed": Annotated[int | None, Option(metavar="N", help="The seed of splits that are not given.")],
    "group": _text("COL", "Rows that share this value stay in one split."),
    "id": _text("COL", "By default the file name, else the row number.", "--id"),
    "kinds": _texts("NAME=KIND", "Override a kind. Repeatable.", "--kind"),
    "missing": _texts("TOKEN", "A text that means no value. Repeatable."),
    "decimal": _text("MARK", "The decimal mark, where 1,234 is ambiguous."),
    "skip_unreadable": SkipUnreadable,
    "folder": _text("DIR", "A task's data folder.", "--data"),
}


def takes_data_options(verb: Callable[..., None]) -> Callable[..., None]:
    """Typer sees the data options in place of the verb's `flags`, and the verb gets those that were given."""

    @functools.wraps(verb)
    def command(**arguments: Any) -> None:
        flags = {name: arguments.pop(name) for name in _OPTIONS}
        verb(flags=given(flags | {"skip_unreadable": flags["skip_unreadable"] or None}), **arguments)

    keyword = inspect.Parameter.KEYWORD_ONLY
    own = [p.replace(kind=keyword) for p in inspect.signature(verb).parameters.values() if p.name != "flags"]
    shared = [inspect.Parameter(name, keyword, default=None, annotation=kind) for name, kind in _OPTIONS.items()]
    command.__signature__ = inspect.Signature(shared + own)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in shared + own}
    return command


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def merged(source: str | None, flags: dict[str, Any], config: dict[str, Any]) -> dict[str, Any]:
    """A config's `[data]` table with the command line laid over it."""
    from coachable.errors import InputError
    from coachable.tasks import TASKS

    options = config | flags
    if source is not None:
        options = {key: value for key, value in options.items() if key not in ("table", "task")}
        options["task" if source in TASKS and not Path(source).is_file() else "table"] = source
    for name in ("input", "concepts", "ignore"):
        if flags.get(name):
            options[name] = [part.strip() for entry in flags[name] for part in entry.split(",") if part.strip()]
    for entry in options.pop("kinds", ()):
        name, _, kind = entry.rpartition("=")
        if not name:
            raise InputError(f"--kind takes NAME=KIND, not {entry!r}.")
        described = options.setdefault("describe", {})
        before = described.get(name := name.strip())
        described[name] = {**(before if isinstance(before, dict) else {}), "kind": kind.strip().lower()}
    return options
