from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from coachable.cli.shared import show


def compare(
    config: Annotated[Path, Argument(help="A TOML config with a [compare] table.")],
    out: Annotated[Path, Option(metavar="DIR", help="Runs that are finished there are skipped.")],
    data: Annotated[Path | None, Option(metavar="DIR", help="The folder that holds the config's data.")] = None,
    job: Annotated[int, Option(metavar="I", help="Which share of the runs to do, counted from 0.")] = 0,
    jobs: Annotated[int, Option(metavar="N", help="Into how many shares the runs are divided.")] = 1,
) -> None:
    """Train and evaluate a grid of models, settings and seeds, and write tables and curves."""
    import coachable

    comparison = coachable.compare(config, out, data=data, job=job, jobs=jobs)
    show(comparison)
    if comparison.failed:
        raise Exit(1)
