"""The TOML config: `[data]`, `[train]` and `[guarantee]` tables. It holds values and never runs code."""

import os
import tomllib
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import tomli_w

from coachable._utils.files import write_text
from coachable._utils.text import printable
from coachable.asking.stopping import Guarantee
from coachable.data.ambiguities import require_unambiguous
from coachable.data.cases import Data
from coachable.data.read import read_described
from coachable.data.roles import guessed_roles
from coachable.errors import InputError, listed, unknown
from coachable.options import Ambiguity, DataOptions
from coachable.schema import Concept
from coachable.settings import Settings
from coachable.tables.load import load_table, read_text
from coachable.tasks import TASKS, read_task

FORMAT_VERSION = 1

_PATH_KEYS = ("table", "folder", *(key for key, own in DataOptions.flags().items() if own.metavar in ("DIR", "TABLE")))
_TABLES: dict[str, Collection[str]] = {
    "data": {*DataOptions.model_fields, *_PATH_KEYS, "task"} - {"input_kinds"},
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
        config = tomllib.loads(read_text(path).replace("\r\n", "\n").replace("\r", "\n"))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} cannot be read as TOML: {error}.") from error
    if (version := config.pop("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise InputError(f"{path} has format version {version!r}. This coachable reads version {FORMAT_VERSION}.")
    for name in config:
        if name not in _TABLES and name not in further:
            raise InputError(f"{path}: {unknown('table', name, [*_TABLES, *further])}")
    for name, keys in _TABLES.items():
        if not isinstance(config.setdefault(name, {}), dict):
            raise InputError(f"{path}: {name} must be a table, written [{name}].")
        for key in config[name].keys() - set(keys):
            raise InputError(f"{path}, [{name}]: {unknown('key', key, keys)}")
    for key in config["data"].keys() & set(_PATH_KEYS):
        config["data"][key] = _each(config["data"][key], lambda name: str((data_folder or path.parent) / name))
    if data_folder and "task" in config["data"]:
        config["data"]["folder"] = str(data_folder)
    return config


def _each(paths: Any, change: Callable[[str], str]) -> Any:
    return [change(str(path)) for path in paths] if isinstance(paths, list) else change(str(paths))


def read_configured(options: dict[str, Any], inspecting: bool = False) -> Data:
    """The table or task that a `[data]` table names. When inspecting, roles are guessed and files may be absent."""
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
    table = load_table(options["table"])
    fields = {key: value for key, value in options.items() if key != "table"}
    if inspecting and not (fields.get("input") and fields.get("target")):
        fields |= guessed_roles(table, fields)
    for key, meaning in (("target", "the column to predict"), ("input", "the column of inputs")):
        if not fields.get(key):
            raise InputError(f"Name {meaning} with --{key}. {options['table']} has {listed(table.columns)}.")
    data = read_described(table, fields, check_files=not inspecting)
    require_unambiguous(() if inspecting else data.ambiguities)
    return data


_HOW_TO_EDIT = """\
# Edit this file, then run: coachable train --config FILE --out DIR
# kind: binary, categorical, multilabel, ordinal or continuous
# values: for an ordinal concept the lowest first, for a binary one "no" first
# question: what the expert reads
# cost: of asking, against the other concepts
# reliability: the share of right answers, where it does not depend on the expert. An instrument has 1.

"""


def write_config(path: Path, data: Data, config: Mapping[str, Mapping[str, Any]]) -> None:
    """The config with all that was inferred spelt out, and with paths relative to the new file."""
    if path.exists():
        raise InputError(f"{path} already exists, and any edits in it would be lost. Choose another name.")
    if data.task:
        raise InputError("A task defines its own schema, so there is none to edit.")

    def described(concept: Concept) -> dict[str, Any]:
        scale = concept.scale
        values = (scale.lowest, scale.highest) if scale and scale.declared else concept.values
        fields = {"kind": concept.kind, "values": values, "reliability": concept.reliability}
        return {key: value for key, value in fields.items() if value}

    layout, target = data.layout, data.schema.target
    describe = {c.name: described(c) | {"question": c.wording, "cost": c.cost} for c in data.schema.concepts}
    describe |= {target.name: described(target)} | {name: {"kind": kind} for name, kind in layout.kinds.items()}
    describe |= {part.columns[0]: {"kind": part.kind} for part in layout.parts if part.kind != "measurements"}
    is_open = {name for ambiguity in data.ambiguities for name in ambiguity.columns}  # A description would settle it.
    given = config["data"].get("describe", {})
    describe = {name: own for name, own in describe.items() if name not in is_open}
    describe |= {name: given[name] for name in is_open & given.keys()}
    unused = [name for name in layout.unused if name not in is_open]
    images = layout.images if len({cases.images for cases in data.splits.values()}) == 1 else None
    inferred = {"input": layout.input, "images": images, "split": layout.split, "ignore": unused}
    fields = {"target": target.name, **config["data"], **{key: value for key, value in inferred.items() if value}}
    for key in fields.keys() & set(_PATH_KEYS):
        fields[key] = _each(fields[key], lambda name: _relative(Path(name).absolute(), path.resolve().parent))
    choices = _choices(data.ambiguities, fields)
    tables = {name: table for name, table in {**config, "data": fields | {"describe": describe}}.items() if table}
    text = tomli_w.dumps({"format_version": FORMAT_VERSION, **tables})
    write_text(path, _HOW_TO_EDIT + text.replace("\n[data]\n", f"\n[data]\n{choices}", 1))


def _choices(ambiguities: Sequence[Ambiguity], fields: dict[str, Any]) -> str:
    """TOML with a line to uncomment for each reading. A list that gets such a line is removed from `fields`."""
    lines = ["Training stops until each of these points is settled. Uncomment the lines of one reading below."]
    by_key: dict[str, list[tuple[str, str]]] = {}
    for point, ambiguity in enumerate(ambiguities, 1):
        lines.append(f"{point}. {ambiguity.problem}")
        for meaning, options in ambiguity.readings.items():
            for key, value in options:
                by_key.setdefault(key, []).append((value, f"{point}: {meaning}"))
    lines = [f"# {' '.join(printable(line).split())}" for line in lines]
    for key, own in by_key.items():
        if key in ("group", "split"):
            lines += [f"# {key} = {_quoted(value)}  # {meaning}" for value, meaning in own]
        elif key == "split_codes":
            lines += [f"# {key}.{' = '.join(map(_quoted, value.split('=')))}  # {meaning}" for value, meaning in own]
        else:
            given = fields.pop(key, [])
            lines += [f"{key} = [", *(f"    {_quoted(v)}," for v in (given if isinstance(given, list) else [given]))]
            for value, meaning in own:
                values = value.split(",") if key in ("as_written", "ignore") else [value]
                lines.append(f"    # {', '.join(map(_quoted, values))},  # {meaning}")
            lines.append("]")
    return "\n".join([*lines, "", ""]) if ambiguities else ""


def _quoted(value: object) -> str:
    return tomli_w.dumps({"": str(value)}).partition(" = ")[2].strip()


def _relative(path: Path, folder: Path) -> str:
    """What lies far from the folder keeps its whole path."""
    is_near = path.resolve().is_relative_to(folder.parent) and folder.parent != folder.parent.parent
    return Path(os.path.relpath(path.resolve(), folder) if is_near else path).as_posix()
