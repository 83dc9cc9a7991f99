"""The data options, which `train` and `inspect` share."""

import functools
import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from coachable.errors import InputError
from coachable.options import DataOptions

Config = Annotated[Path | None, Option(metavar="FILE", help="A TOML config. Options win over it.")]


def _typed(name: str) -> Any:
    """The annotation from which Typer makes this option's flag."""
    flag, default = DataOptions.flags()[name], DataOptions.model_fields[name].default
    is_list = isinstance(default, tuple | dict) or flag.metavar.endswith(",…")
    kind: Any = list[str] if is_list else type(default) if isinstance(default, int) else str
    return Annotated[kind | None, Option(f"--{name.replace('_', '-')}", metavar=flag.metavar or None, help=flag.help)]


_OPTIONS = {name: _typed(name) for name in DataOptions.flags()} | {
    "kinds": Annotated[list[str] | None, Option("--kind", metavar="NAME=KIND", help="Override a kind. Repeatable.")],
    "folder": Annotated[str | None, Option("--data", metavar="DIR", help="A task's data folder.")],
}


def takes_data_options(verb: Callable[..., None]) -> Callable[..., None]:
    """Typer sees the data options in place of the verb's `flags`, and the verb gets those that were given."""

    @functools.wraps(verb)
    def command(**arguments: Any) -> None:
        flags = {name: arguments.pop(name) for name in _OPTIONS}
        verb(flags=given(flags), **arguments)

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
    for name, flag in DataOptions.flags().items():
        if name in flags and flag.metavar.endswith(",…"):
            options[name] = _names(flags[name])
        if name in flags and name in config and flag.adds:
            options[name] = [*(config[name] if isinstance(config[name], list) else [config[name]]), *options[name]]
    if flags.get("split_codes"):
        options["split_codes"] = dict(_pairs(options["split_codes"], "--split-codes takes CODE=SPLIT"))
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
    for entry in entries:
        name, _, value = entry.rpartition("=")
        if not name:
            raise InputError(f"{usage}, not {entry!r}.")
        yield name.strip(), value.strip()
