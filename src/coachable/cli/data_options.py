"""The data options, which `train` and `inspect` share."""

import functools
import inspect
from collections.abc import Callable, Iterator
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
    "input": _texts("COL,…", "Any columns of images, texts and measurements."),
    "input_kind": _text("KIND", "image, text or measurements, if unclear."),
    "images": Images,
    "concepts": _texts("NAME,…", "By default, every remaining column."),
    "ignore": _texts("COL,…", "Columns that are no concepts."),
    "split": _text("COL", "A column that says train, val or test."),
    "val": _text("TABLE", "The validation cases."),
    "test": _text("TABLE", "The test cases."),
    "calibration": _text("TABLE", "The cases that set a stopping rule."),
    "class_concepts": _text("TABLE", "A textbook: each class's usual concept values."),
    "join": _texts("TABLE", "Further columns, matched on a shared one. Repeatable."),
    "split_codes": _texts("CODE=SPLIT,…", "What the split column's codes mean."),
    "split_seed": Annotated[int | None, Option(metavar="N", help="The seed of splits that are not given.")],
    "group": _text("COL", "Rows that share this value stay in one split."),
    "id": _text("COL", "By default the file name, else the row number.", "--id"),
    "kinds": _texts("NAME=KIND", "Override a kind. Repeatable.", "--kind"),
    "missing": _texts("TOKEN", "A text that means no value, or COL=TOKEN in one column. Repeatable."),
    "decimal": _text("MARK", "The decimal mark, where 1,234 is ambiguous."),
    "blank_is_no": _texts("COL,…", "Columns in which a blank means no."),
    "not_applicable": _texts("COL[=CODE],…", 'Where a blank, or this code, is the value "does not apply".'),
    "keep_case": _texts("COL,…", "Columns in which Rr is not rr."),
    "recode": _texts("COL:CODE=VALUE", "Read a code as another value. Repeatable."),
    "as_written": _texts("COL,…", "Columns that mean what they say, however they look."),
    "skip_rows": _texts("N,…", "The rows that are no cases, or none. By default, those that do not fit."),
    "keep_rows": _texts("COL=VALUE,…", "Only the labels of these rows count. Repeatable."),
    "unfilled": _texts("FORM", "A form's columns, where nothing but zeros is no rating. Repeatable."),
    "pool": _texts("NAME=COL,…", "One concept from a column per rater. Repeatable."),
    "skip_unreadable": SkipUnreadable,
    "folder": _text("DIR", "A task's data folder.", "--data"),
}
_COLUMN_LISTS = {"input", "concepts", "ignore", "blank_is_no", "not_applicable", "keep_case", "as_written"}
_ADDED_TO_CONFIG = {"missing", "recode", "as_written", "unfilled"}
"""These options add to a config's lists, so that settling one ambiguity keeps the others settled."""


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
    from coachable.tasks import TASKS

    options = config | flags
    if source is not None:
        options = {key: value for key, value in options.items() if key not in ("table", "task")}
        options["task" if source in TASKS and not Path(source).is_file() else "table"] = source
    options |= {name: _names(flags[name]) for name in flags.keys() & _COLUMN_LISTS}
    for name in flags.keys() & config.keys() & _ADDED_TO_CONFIG:
        options[name] = [*(config[name] if isinstance(config[name], list) else [config[name]]), *options[name]]
    if flags.get("split_codes"):
        options["split_codes"] = dict(_pairs(_names(flags["split_codes"]), "--split-codes takes CODE=SPLIT"))
    if flags.get("pool"):
        options["pool"] = {name: _names([own]) for name, own in _pairs(flags["pool"], "--pool takes NAME=COL,…")}
    for name, kind in _pairs(options.pop("kinds", ()), "--kind takes NAME=KIND"):
        described = options.setdefault("describe", {})
        before = described.get(name)
        described[name] = {**(before if isinstance(before, dict) else {}), "kind": kind.lower()}
    return options


def _names(entries: list[str]) -> list[str]:
    return [part.strip() for entry in entries for part in entry.split(",") if part.strip()]


def _pairs(entries: list[str], usage: str) -> Iterator[tuple[str, str]]:
    from coachable.errors import InputError

    for entry in entries:
        name, _, value = entry.rpartition("=")
        if not name:
            raise InputError(f"{usage}, not {entry!r}.")
        yield name.strip(), value.strip()
