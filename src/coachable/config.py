"""The TOML config: `[data]`, `[train]` and `[guarantee]` tables. It holds values and never runs code."""

import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

from coachable.asking.stopping import Guarantee
from coachable.data.cases import Data
from coachable.data.formats import existing, load_table
from coachable.data.options import DataOptions
from coachable.errors import InputError, listed, unknown
from coachable.reading import read_table
from coachable.settings import Settings
from coachable.tasks import TASKS, read_task

FORMAT_VERSION = 1

_PATH_KEYS = ("table", "folder", "val", "test", "calibration", "images")
_TABLES: dict[str, Collection[str]] = {
    "data": {*DataOptions.model_fields, *_PATH_KEYS, "task"},
    "train": Settings.model_fields,
    "guarantee": Guarantee.model_fields,
}


def read_config(path: Path | None, further: Collection[str] = (), data_folder: Path | None = None) -> dict[str, Any]:
    """The three tables, empty where absent, and any `further` ones.

    Paths are relative to `data_folder`, else to the file. For a task, `data_folder` is its folder.
    """
    if path is None:
        return {name: {} for name in _TABLES}
    try:
        config = tomllib.loads(existing(path).read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{path} cannot be read as TOML: {error}.") from error
    if (version := config.pop("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}. This coachable reads version {FORMAT_VERSION}.")
    for name in config:
        if name not in _TABLES and name not in further:
            raise InputError(f"{path}: {unknown('table', name, [*_TABLES, *further])}")
    for name, keys in _TABLES.items():
        if not isinstance(config.setdefault(name, {}), dict):
            raise InputError(f"{path}: {name} must be a table, written [{name}].")
        for key in config[name].keys() - set(keys):
            raise InputError(f"{path}, [{name}]: {unknown('key', key, keys)}")
    for key in config["data"].keys() & set(_PATH_KEYS):
        config["data"][key] = str((data_folder or path.parent) / str(config["data"][key]))
    if data_folder and "task" in config["data"]:
        config["data"]["folder"] = str(data_folder)
    return config


def read_configured(options: dict[str, Any]) -> Data:
    """The table or task that a `[data]` table names."""
    if "task" in options:
        if others := options.keys() - {"task", "folder"}:
            raise InputError(f"A task defines its own data, so it takes no {listed(sorted(others))}.")
        return read_task(options["task"], options.get("folder"))
    if "table" not in options:
        raise InputError(f"Give a table, or one of the tasks {', '.join(TASKS)}.")
    if not Path(options["table"]).exists() and not Path(options["table"]).suffix:
        raise unknown("table or task", options["table"], TASKS)
    if "folder" in options:
        raise InputError("--data is for a task's folder. For a table's image files, use --images.")
    for key, meaning in (("target", "the column to predict"), ("input", "the column of inputs")):
        if not options.get(key):
            columns = load_table(options["table"]).columns
            raise InputError(f"Name {meaning} with --{key}. {options['table']} has {listed(columns)}.")
    return read_table(**options)
