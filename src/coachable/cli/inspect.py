import logging
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from coachable.cli import data_options as data
from coachable.cli.shared import AsJson, show, show_json


@data.takes_data_options
def inspect(
    flags: dict[str, Any],
    source: Annotated[str | None, Argument(metavar="TABLE", help="A table. BOOK.xlsx#SHEET names a sheet.")] = None,
    config: data.Config = None,
    write_config: Annotated[Path | None, Option(metavar="FILE", help="Write the schema as a config to edit.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show what is understood of a table, and warn of what looks wrong."""
    from coachable import config as configs
    from coachable._utils.console import log
    from coachable._utils.files import require_writable
    from coachable.data.checks import NO_CONCEPT, equal_measurements, warn_of_findings
    from coachable.data.summary import describe_fully, figures

    if write_config:
        require_writable(write_config)
    configured = configs.read_config(config)
    options = data.merged(source, flags, configured["data"])

    warnings: list[str] = []

    def note(record: logging.LogRecord) -> bool:
        warnings.extend([record.getMessage()] if record.levelno == logging.WARNING else [])
        return True

    log.addFilter(note)
    try:
        cases = configs.read_configured(options, inspecting=True)
        result = figures(cases) if as_json else describe_fully(cases)
        warn_of_findings(cases)
        if equal := equal_measurements(cases):
            log.warning("Warning: %s", equal)
        if not cases.schema.concepts:
            log.warning("Warning: %s", NO_CONCEPT.format(cases.train.table.name))
        for ambiguity in cases.ambiguities:
            log.warning("Training will stop until this is settled: %s", ambiguity)
    finally:
        log.removeFilter(note)
    if write_config:
        configs.write_config(write_config, cases, {**configured, "data": options})
        log.info("Wrote %s. Edit it, and pass it to train with --config.", write_config)
    if isinstance(result, dict):
        points = [
            {"problem": own.problem, "readings": {meaning: own.flags(meaning) for meaning in own.readings}}
            for own in cases.ambiguities
        ]
        show_json(
            result | {"ambiguities": points, "warnings": [warning.removeprefix("Warning: ") for warning in warnings]}
        )
    else:
        show(result)
