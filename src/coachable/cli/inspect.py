import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from coachable.cli import data_options as data
from coachable.cli.shared import AsJson, Images, SkipUnreadable, show, show_json


def inspect(
    source: Annotated[str | None, Argument(metavar="TABLE", help="A table. BOOK.xlsx#SHEET names a sheet.")] = None,
    target: data.Target = None,
    input: data.Input = None,
    input_kind: data.InputKind = None,
    images: Images = None,
    concepts: data.Concepts = None,
    ignore: data.Ignore = None,
    split: data.Split = None,
    val: data.Val = None,
    test: data.Test = None,
    split_seed: data.SplitSeed = None,
    group: data.Group = None,
    id: data.Id = None,
    kinds: data.Kinds = None,
    missing: data.Missing = None,
    decimal: data.Decimal = None,
    skip_unreadable: SkipUnreadable = False,
    folder: data.TaskFolder = None,
    config: data.Config = None,
    write_config: Annotated[Path | None, Option(metavar="FILE", help="Write the schema as a config to edit.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show what is understood of a table, and warn of what looks wrong."""
    from coachable import config as configs
    from coachable.console import log
    from coachable.data.findings import warn_of_findings
    from coachable.data.summary import describe_fully, figures

    flags = {"target": target, "input": input, "images": images, "concepts": concepts, "ignore": ignore}
    flags |= {"split": split, "val": val, "test": test, "group": group, "id": id, "missing": missing}
    flags |= {"input_kind": input_kind, "decimal": decimal, "folder": folder}
    further = {"split_seed": split_seed, "skip_unreadable": skip_unreadable or None}
    configured = configs.read_config(config)
    options = data.merged(source, {**flags, **further}, kinds, configured["data"])

    warnings: list[str] = []

    def note(record: logging.LogRecord) -> bool:
        warnings.extend([record.getMessage()] if record.levelno == logging.WARNING else [])
        return True

    log.addFilter(note)
    try:
        cases = configs.read_configured(options, inspecting=True)
        result = figures(cases) if as_json else describe_fully(cases)
        warn_of_findings(cases)
    finally:
        log.removeFilter(note)
    if write_config:
        configs.write_config(write_config, cases, {**configured, "data": options})
        log.info("Wrote %s. Edit it, and pass it to train with --config.", write_config)
    if isinstance(result, dict):
        show_json(result | {"warnings": [warning.removeprefix("Warning: ") for warning in warnings]})
    else:
        show(result)
